"""Lists the tiles in UB, each with the source line that first uses it.

The compiler's plan gives their places. Its lines are of little use: tiles of one type mostly get
the same line. So a tile's line is that of the first op in the final IR that works on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_triton_sim.compiler.allocations import Allocation
from pytest_triton_sim.compiler.failures import in_user_code, is_plain_line
from pytest_triton_sim.compiler.ir import locations, types
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.sites import tile_elements
from pytest_triton_sim.estimator.walk.scalars import constant
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import UbBuffer, UbMap
from pytest_triton_sim.system.arithmetic import cdiv

#: The ops that work on a tile's contents.
_USERS = ("func.call", "memref.store")


class _Tile(NamedTuple):
    """What tells a tile in the plan and in the IR to be the same."""

    offset: int
    kind: types.MemRef | None
    made_at: Place | None


def map_ub(walked: WalkedLaunch, allocations: Sequence[Allocation]) -> UbMap | None:
    """Returns the map of the `allocations` in UB, or None if there are none."""
    used_at = _first_uses(walked)
    found: dict[UbBuffer, None] = {}
    for each in allocations:
        made_at = in_user_code(locations.frames(each.location), walked.launch)
        places = used_at.get(_Tile(min(each.offsets, default=0), each.tile, made_at))
        for place in places or (made_at,):
            found[_buffer(each, place)] = None
    buffers = [each for each in found if each.size and each.offsets]
    if not buffers:
        return None
    by_size = sorted(buffers, key=lambda each: -each.size * len(each.offsets))
    largest = set(by_size[: walked.limits.ub_buffers])
    listed = [
        replace(each, shared=_is_shared(each, buffers)) for each in buffers if each in largest
    ]
    listed.sort(key=lambda each: (each.offsets, each.line or 0))
    return UbMap(tuple(listed), len(buffers) - len(listed))


def _buffer(allocation: Allocation, place: Place | None) -> UbBuffer:
    file, line = place or (None, None)
    offsets, tile = tuple(sorted(allocation.offsets)), allocation.tile
    buffer = UbBuffer(offsets, allocation.size, file=file, line=line, scratch=allocation.is_scratch)
    if tile is None or not all(tile.shape):
        return buffer
    # The plan gives tiles that share a place the size of the largest.
    size = min(allocation.size, cdiv(tile_elements(tile) * types.bits(tile.element), 8))
    shape = tuple(length or 0 for length in tile.shape)
    return replace(buffer, size=size, shape=shape, element=tile.element)


def _is_shared(buffer: UbBuffer, buffers: Sequence[UbBuffer]) -> bool:
    return any(
        start < other_start + other.size and other_start < start + buffer.size
        for other in buffers
        if other is not buffer
        for start in buffer.offsets
        for other_start in other.offsets
    )


def _first_uses(walked: WalkedLaunch) -> dict[_Tile, list[Place]]:
    """The line of each tile's first use. Tiles that look alike have a line each."""
    module = walked.module
    ops = list(module.root.inside())
    made_by = {value: op for op in ops for value in op.results}
    first_use: dict[Op, Place] = {}
    for op in ops:
        place = walked.sites.places[op.index]
        # What the compiler hoists or adds gets the line of a `def` or a loop, which tells little.
        if op.name in _USERS and place and is_plain_line(place, walked.launch):
            for value in op.operands:
                for cast in _placements(value, module, made_by):
                    first_use.setdefault(cast, place)
    places: defaultdict[_Tile, list[Place]] = defaultdict(list)
    for cast, place in first_use.items():
        address = made_by.get(cast.operands[0])
        if address and address.name == "arith.constant":
            kind = types.memref(module.types[cast.results[0]])
            made_at = in_user_code(module.frames(cast), walked.launch)
            places[_Tile(constant(address, "i64"), kind, made_at)].append(place)
    return places


def _placements(value: int, module: Module, made_by: dict[int, Op]) -> Iterator[Op]:
    """The ops that place the tiles in UB which a value may be a view of."""
    op, kind = made_by.get(value), types.memref(module.types[value])
    if op is None or op.regions or kind is None or kind.space != "ub":
        return
    if op.name == "hivm.hir.pointer_cast":
        yield op
        return
    for operand in op.operands:
        yield from _placements(operand, module, made_by)
