"""What the source and the IR say of each op before it runs: its line, its loop and its tile."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pytest_triton_sim.compiler.failures import in_user_code
from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.walk.dataflow import address_operands
from pytest_triton_sim.launch.spec import Launch

#: Starting a program is no op of the IR, and has this site.
START_SITE = -1
_VIEWS = ("subview", "cast", "collapse_shape", "expand_shape", "select")


@dataclass(frozen=True)
class Sites:
    """Facts by the number of an op.

    `places` are innermost lines in the user's code. `plain` is the same, but for an op on a `def`
    or on a loop's head, which has the line of the nearest library call. `lowered` has the loop
    around each op that the compiler made of a tile, and `grid_loops` are those that it made of the
    grid. `tiles` has the whole tile of each transfer that a mask may trim.
    """

    places: dict[int, Place | None] = field(default_factory=dict)
    plain: dict[int, Place] = field(default_factory=dict)
    lowered: dict[int, int] = field(default_factory=dict)
    grid_loops: set[int] = field(default_factory=set)
    tiles: dict[int, types.MemRef] = field(default_factory=dict)


def read_sites(module: Module, launch: Launch, loops_over_grid: bool) -> Sites:
    sites = Sites()
    sites.plain[START_SITE] = start = Place(*launch.program_id_place)
    ops = list(module.root.inside())
    known = {op.location: op for op in ops}
    own = {location: in_user_code(module.frames(op), launch) for location, op in known.items()}

    def is_plain(place: Place | None) -> bool:
        return bool(place and (found := launch.function_at(*place)) and found.is_plain(place.line))

    plain = {location: place for location, place in own.items() if place and is_plain(place)}

    def line_of_work(op: Op) -> Place | None:
        calls = (each for each in (op, *op.inside()) if each.name == "func.call")
        return next((plain[each.location] for each in calls if each.location in plain), None)

    def visit(parent: Op, around: Place | None, nearest: Place, loop: int | None) -> None:
        for block in parent.blocks():
            lines = list(map(line_of_work, block.ops))
            # A wait stands before the op that needs it, so the next line is the nearer.
            following = next(filter(None, reversed(lines)), nearest)
            for op, line in zip(reversed(block.ops), reversed(lines), strict=True):
                sites.places[op.index] = place = own[op.location] or around
                following = line or following
                sites.plain[op.index] = plain.get(op.location, following)
                if loop is not None:
                    sites.lowered[op.index] = loop
                inner = loop
                if op.name == "scf.for" and is_plain(place) and _is_over_elements(op):
                    inner = op.index if loop is None else loop
                elif op.name == "scf.for" and loops_over_grid and parent.name == "func.func":
                    sites.grid_loops.add(op.index)
                visit(op, place, sites.plain[op.index], inner)

    visit(module.root, None, start, None)
    made_by = {value: op for op in ops for value in op.results}
    for op in ops:
        if op.name == "func.call" and (tile := _trimmed_tile(op, module, made_by)):
            sites.tiles[op.index] = tile
    return sites


def _is_over_elements(loop: Op) -> bool:
    """Whether a loop on a plain line is the compiler's. The user's may get such a line too."""
    is_scalar = not any(op.name == "func.call" for op in loop.inside())
    return is_scalar or "ExtractedLoadOrStore" in loop.attributes


def _trimmed_tile(call: Op, module: Module, made_by: dict[int, Op]) -> types.MemRef | None:
    """The tile of which a transfer moves a part, if both its ends are cut from one of that size."""

    def wholes(value: int) -> list[types.MemRef]:
        found = []
        while (op := made_by.get(value)) and op.name.partition(".")[2] in _VIEWS:
            value = op.operands[op.name == "arith.select"]
            whole = types.memref(module.types[value])
            if op.name == "memref.subview" and whole and all(whole.shape):
                found.append(whole)
        return found

    if not (in_global := address_operands(call, module)):
        return None
    on_chip = wholes(call.operands[call.operands[0] == in_global[0]])
    sizes = {tile_elements(each) for each in on_chip if each.space == "ub"}
    return next((each for each in wholes(in_global[0]) if tile_elements(each) in sizes), None)


def tile_elements(tile: types.MemRef) -> int:
    return math.prod(size or 0 for size in tile.shape)
