"""Loads, stores, atomics and block pointers, on a `Memory`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.memory import Memory
from pytest_triton_sim.interpreter.values import data_of, meter

#: What memory holds that nobody has written. It spoils a sum, but not a product with zero.
GARBAGE = 61
#: An access takes about as long as so many other operations on its tile.
_ACCESS_COST = 4
_UPDATES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("ADD", "FADD"), np.add),
    **dict.fromkeys(("MIN", "UMIN"), np.minimum),
    **dict.fromkeys(("MAX", "UMAX"), np.maximum),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "XCHG": lambda old, new: new,
}
_memory = [Memory(())]


def use(memory: Memory) -> None:
    _memory[0] = memory


def _active(data: Any, mask: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    whole = np.broadcast_to(data, shape)
    return whole.ravel() if np.all(mask) else whole[np.broadcast_to(mask, shape)]


def _load(addresses: NDArray[Any], mask: Any, other: Any, kind: Any) -> NDArray[Any]:
    meter.charge(_ACCESS_COST * addresses.size)
    outside = values.stored(np.array([GARBAGE * kind.is_floating()]), kind)
    active = _active(addresses, mask, addresses.shape).view(np.int64)
    found = values.loaded(_memory[0].load(active, outside), kind)
    if found.size == addresses.size:
        return found.reshape(addresses.shape)
    padded = np.full(addresses.shape, other, found.dtype)
    padded[np.broadcast_to(mask, addresses.shape)] = found
    return padded


def _store(addresses: NDArray[Any], mask: Any, data: Any, kind: Any) -> None:
    meter.charge(_ACCESS_COST * addresses.size)
    active = _active(addresses, mask, addresses.shape).view(np.int64)
    _memory[0].store(active, values.stored(_active(data, mask, addresses.shape), kind))


def _update(pointers: Any, mask: Any, change: Callable[..., Any], *operands: Any) -> Any:
    """An atomic's old values. Lanes with the same address take turns."""
    kind, shape = pointers.get_element_ty(), pointers.data.shape
    addresses, old = pointers.data.ravel(), np.zeros(pointers.data.size, values.numpy_type(kind))
    given = [np.broadcast_to(each.data, shape).ravel() for each in operands]
    waiting = np.flatnonzero(np.broadcast_to(mask, shape))
    for number, _ in _memory[0].buffers_at(addresses[waiting].view(np.int64)):
        _memory[0].buffers[number].is_accumulated = True
    while len(waiting):
        firsts = np.unique(addresses[waiting], return_index=True)[1]
        lanes, waiting = waiting[firsts], np.delete(waiting, firsts)
        old[lanes] = _load(addresses[lanes], True, 0, kind)
        _store(addresses[lanes], True, change(old[lanes], *(x[lanes] for x in given)), kind)
    return type(pointers)(old.reshape(shape), kind)


def install(builder: Any) -> None:
    def load(pointers: Any, mask: Any, other: Any, *_: Any) -> Any:
        kind, padding = pointers.get_element_ty(), 0 if other is None else other.data
        return type(pointers)(_load(pointers.data, mask.data, padding, kind), kind)

    def store(pointers: Any, value: Any, mask: Any, *_: Any) -> None:
        _store(pointers.data, mask.data, value.data, pointers.get_element_ty())

    def update(operation: Any, pointers: Any, value: Any, mask: Any, *_: Any) -> Any:
        return _update(pointers, mask.data, _UPDATES[operation.name], value)

    def swap(pointers: Any, expected: Any, value: Any, *_: Any) -> Any:
        return _update(pointers, True, lambda x, y, z: np.where(x == y, z, x), expected, value)

    builder.create_masked_load, builder.create_masked_store = load, store
    builder.create_atomic_rmw, builder.create_atomic_cas = update, swap


@dataclass(frozen=True)
class _BlockPointer:
    """Ours, as Triton's lets negative offsets pass its check, and later versions have none."""

    base: Any
    shape: list[int]
    strides: list[int]
    offsets: list[int]
    block_shape: list[int]

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    type = dtype

    def advance(self, offsets: Any) -> _BlockPointer:
        moved = zip(self.offsets, _integers(offsets), strict=True)
        return replace(self, offsets=list(map(sum, moved)))

    def lanes(self, checked: Any) -> tuple[NDArray[Any], Any]:
        """Each element's address, and whether it is inside the `checked` axes."""
        width = max(self.dtype.element_ty.primitive_bitwidth // 8, 1)
        spans = (np.arange(x, x + n) for x, n in zip(self.offsets, self.block_shape, strict=True))
        axes = np.ix_(*spans)
        steps = (axis * (stride * width) for axis, stride in zip(axes, self.strides, strict=True))
        inside = ((axes[at] >= 0) & (axes[at] < self.shape[at]) for at in _integers(checked or ()))
        addresses = functools.reduce(np.add, steps, data_of(self.base).astype(np.int64))
        return addresses, functools.reduce(operator.and_, inside, np.array(True))


def _integers(given: Any) -> list[int]:
    given = data_of(given)
    return [
        int(data_of(each)) for each in ([given] if isinstance(given, int | np.ndarray) else given)
    ]


def with_block_pointers(load: Callable[..., Any], store: Callable[..., Any]) -> dict[str, Any]:
    """The language's functions that take block pointers, by name."""

    def make(
        base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
    ) -> Any:
        return _BlockPointer(base, *map(_integers, (shape, strides, offsets, block_shape)))

    def any_load(pointer: Any, *args: Any, care_padding: bool = True, **options: Any) -> Any:
        if not isinstance(pointer, _BlockPointer):
            return load(pointer, *args, **options)
        checked = args[2] if args[2:] else options.get("boundary_check")
        padding, kind = np.nan if options.get("padding_option") == "nan" else 0, pointer.dtype
        found = _load(*pointer.lanes(checked), padding, kind.element_ty)
        return values.tensor(found, kind.element_ty)

    def any_store(pointer: Any, value: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(pointer, _BlockPointer):
            return store(pointer, value, *args, **options)
        checked = args[1] if args[1:] else options.get("boundary_check")
        return _store(*pointer.lanes(checked), data_of(value), pointer.dtype.element_ty)

    def advance(base: Any, offsets: Any) -> Any:
        return base.advance(offsets)

    return {"make_block_ptr": make, "advance": advance, "load": any_load, "store": any_store}
