"""Gives a launch's tensors their addresses, and an access the address and mask of each lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_triton_sim.accesses import elementwise, tiles
from pytest_triton_sim.accesses.kernel import Kernel, Type, mask_of
from pytest_triton_sim.accesses.tiles import Array, Integers, Mask, Tile, Value
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.memory import address_of, buffer_of
from pytest_triton_sim.launch import values
from pytest_triton_sim.launch.spec import Launch

#: Gives the elements of a type at some bytes of a storage, unless they are unknown.
Read = Callable[[int, Integers, Type], Array | None]
_PADS_WITH_NAN = "2"
_ADDRESS_BYTES = 8


def argument(launch: Launch, name: str) -> Value:
    if tensor := launch.tensors.get(name):
        return tiles.constant(address_of(tensor.storage, tensor.offset * tensor.itemsize))
    number = values.unpack(launch.scalars[name], lambda _: None)
    if isinstance(number, bool):
        return tiles.from_array(np.array([number]))
    if isinstance(number, int):
        return tiles.constant(number - 2**64 if number >= 2**63 else number)
    return tiles.constant(float(np.float32(number))) if isinstance(number, float) else None


def program_ids(programs: Any, grid: Sequence[int]) -> tuple[Any, ...]:
    """The id along each axis of the grid, for the numbers of some programs."""
    return np.unravel_index(programs, grid, order="F")


def width_of(pointer: Type) -> int:
    """The bytes of the element that a pointer points to."""
    return max(pointer.bits // 8, 1)


def lanes(op: Op, get: Callable[[int], Value], kernel: Kernel) -> tuple[Tile | None, Mask]:
    """The addresses of an access, if they are known, and its mask."""
    pointer, masked_by = get(op.operands[0]), mask_of(op)
    if isinstance(pointer, tuple):
        return _block_lanes(pointer, kernel.type_of(op.operands[0]), op.integers("boundaryCheck"))
    mask = Mask() if masked_by is None else get(masked_by)
    return (
        pointer if isinstance(pointer, Tile) else None,
        mask if isinstance(mask, Mask) else Mask(is_known=False),
    )


def _block_lanes(pointer: Sequence[Tile], kind: Type, checked: Sequence[int]) -> tuple[Tile, Mask]:
    rank = len(kind.shape)
    address, *rest = (Tile((x.dense().reshape(-1, *[1] * rank),)) for x in pointer)
    sizes, strides, offsets = rest[:rank], rest[rank : 2 * rank], rest[2 * rank :]
    conditions = []
    for axis, lane in enumerate(np.ix_(*map(np.arange, kind.shape))):
        index = offsets[axis] + Tile((lane[None],))
        address += index * strides[axis] * width_of(kind)
        if axis in checked:
            conditions += [index - sizes[axis], index * -1 + -1]
    return address, tiles.below_zero(*conditions)


def load(
    op: Op, get: Callable[[int], Value], kernel: Kernel, address: Tile, mask: Mask, read: Read
) -> Value:
    """What a load gives. It is unknown if one of its lanes is."""
    kind, rank = kernel.type_of(op.results[0]), address.terms[0].ndim - 1
    padding = tiles.constant(np.nan if op.attribute("padding") == _PADS_WITH_NAN else 0, rank)
    other = tiles.to_array(get(op.operands[2]) if op.operands[2:] else padding, rank)
    is_active = tiles.to_array(mask, rank)
    if other is None or is_active is None:
        return None
    tiles.check_broadcast(arrays := [address.dense(), is_active, other])
    places, is_active, other = np.broadcast_arrays(*arrays)
    found: Array = other.astype(elementwise.carrier(kind))
    storages = buffer_of(places)
    for storage in kernel.storages_behind(op.operands[0]):
        own = is_active & (storages == storage)
        if own.any():
            if (data := read(storage, places[own] - address_of(storage, 0), kind)) is None:
                return None
            found[own], is_active = data, is_active & ~own
    return None if is_active.any() else tiles.from_array(found)


def integers_at(data: Array, places: Integers, kind: Type) -> Integers | None:
    """The integers at some bytes of a storage, unless one is outside it or not aligned."""
    width = _ADDRESS_BYTES if kind.is_pointer else width_of(kind)
    elements = data[: len(data) // width * width].view(f"i{width}")
    indices = places // width
    if ((indices < 0) | (indices >= len(elements)) | (places % width != 0)).any():
        return None
    return elements[indices].astype(np.int64)
