"""Loads, stores and atomics, on a `Memory`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.memory import Memory
from pytest_triton_sim.interpreter.observations import seen
from pytest_triton_sim.interpreter.values import meter

#: The value of memory that nobody has written. It is not zero, so that a kernel that adds it in
#: gets a wrong result. It is not NaN, so that one that multiplies it by zero gets a right one.
GARBAGE = 61
#: An access takes about as long as this many other operations on its tile.
_ACCESS_COST = 4
#: The atomics, by Triton's names.
_UPDATES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("ADD", "FADD"), np.add),
    **dict.fromkeys(("MIN", "UMIN"), np.minimum),
    **dict.fromkeys(("MAX", "UMAX"), np.maximum),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "XCHG": lambda old, new: new,
}
#: Holds the memory of the running launch.
_memory = [Memory(())]


def use(memory: Memory) -> None:
    _memory[0] = memory


def _active(data: Any, mask: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """The lanes of a tile that are inside the mask, as a flat array."""
    whole = np.broadcast_to(data, shape)
    if np.all(mask):
        return whole.ravel()
    seen.note_partial_mask()
    return np.asarray(whole[np.broadcast_to(mask, shape)])


def load(addresses: NDArray[Any], mask: Any, other: Any, kind: Any) -> NDArray[Any]:
    """Loads elements of a Triton type. Lanes outside the mask get `other`."""
    meter.charge(_ACCESS_COST * addresses.size)
    # A stray integer may become an index or a loop bound, for which zero is harmless.
    outside = values.stored(np.array([GARBAGE if kind.is_floating() else 0]), kind)
    active = _active(addresses, mask, addresses.shape).view(np.int64)
    found = values.loaded(_memory[0].load(active, outside), kind)
    if found.size == addresses.size:
        return found.reshape(addresses.shape)
    padded = np.full(addresses.shape, other, found.dtype)
    padded[np.broadcast_to(mask, addresses.shape)] = found
    return padded


def store(addresses: NDArray[Any], mask: Any, data: Any, kind: Any) -> None:
    meter.charge(_ACCESS_COST * addresses.size)
    active = _active(addresses, mask, addresses.shape).view(np.int64)
    _memory[0].store(active, values.stored(_active(data, mask, addresses.shape), kind))


def _update(pointers: Any, mask: Any, change: Callable[..., Any], *operands: Any) -> Any:
    """Runs an atomic, and returns the old values. Lanes with the same address take turns."""
    kind, shape = pointers.get_element_ty(), pointers.data.shape
    addresses, old = pointers.data.ravel(), np.zeros(pointers.data.size, values.numpy_type(kind))
    given = [np.broadcast_to(each.data, shape).ravel() for each in operands]
    waiting = _active(np.arange(len(addresses)).reshape(shape), mask, shape)
    while len(waiting):
        firsts = np.unique(addresses[waiting], return_index=True)[1]
        lanes, waiting = waiting[firsts], np.delete(waiting, firsts)
        old[lanes] = load(addresses[lanes], True, 0, kind)
        store(addresses[lanes], True, change(old[lanes], *(x[lanes] for x in given)), kind)
    return type(pointers)(old.reshape(shape), kind)


def install(builder: Any) -> None:
    def masked_load(pointers: Any, mask: Any, other: Any, *_: Any) -> Any:
        kind, padding = pointers.get_element_ty(), 0 if other is None else other.data
        return type(pointers)(load(pointers.data, mask.data, padding, kind), kind)

    def masked_store(pointers: Any, value: Any, mask: Any, *_: Any) -> None:
        store(pointers.data, mask.data, value.data, pointers.get_element_ty())

    def update(operation: Any, pointers: Any, value: Any, mask: Any, *_: Any) -> Any:
        return _update(pointers, mask.data, _UPDATES[operation.name], value)

    def swap(pointers: Any, expected: Any, value: Any, *_: Any) -> Any:
        return _update(pointers, True, lambda x, y, z: np.where(x == y, z, x), expected, value)

    builder.create_masked_load, builder.create_masked_store = masked_load, masked_store
    builder.create_atomic_rmw, builder.create_atomic_cas = update, swap
