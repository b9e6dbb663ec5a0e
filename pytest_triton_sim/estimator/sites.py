"""What the source and the IR say of each op before it runs: its line, its loop and its tile."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pytest_triton_sim.compiler.failures import in_user_code, is_plain_line
from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.walk.dataflow import address_operands, is_grid_loop
from pytest_triton_sim.launch.spec import Launch

#: Starting a program is no op of the IR, and has this site.
START_SITE = -1
#: The ops that make one view of another, without their dialect.
_VIEWS = ("subview", "cast", "collapse_shape", "expand_shape", "select")


@dataclass(frozen=True)
class Sites:
    """Facts about the ops of the IR, by their number."""

    #: The innermost line of the user's code that each op comes from.
    places: dict[int, Place | None] = field(default_factory=dict)
    #: The line to report for each op. It is the same, unless that is a `def` or a loop's head,
    #: which tells a reader little. Such an op gets the line of the nearest library call.
    plain: dict[int, Place] = field(default_factory=dict)
    #: Where the compiler turned a tile into a loop over its elements, that loop for each op in it.
    lowered: dict[int, int] = field(default_factory=dict)
    #: The whole tile of each transfer that a mask may trim.
    tiles: dict[int, types.MemRef] = field(default_factory=dict)


def read_sites(module: Module, launch: Launch) -> Sites:
    sites = Sites()
    sites.plain[START_SITE] = start = Place(*launch.program_id_place)
    ops = list(module.root.inside())
    known = {op.location: op for op in ops}
    own = {location: in_user_code(module.frames(op), launch) for location, op in known.items()}
    plain = {at: place for at, place in own.items() if place and is_plain_line(place, launch)}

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
                if op.name == "scf.for" and is_plain_line(place, launch) and _is_over_elements(op):
                    inner = op.index if loop is None else loop
                visit(op, place, sites.plain[op.index], inner)

    visit(module.root, None, start, None)
    made_by = {value: op for op in ops for value in op.results}
    for op in ops:
        if op.name == "func.call" and (tile := _trimmed_tile(op, module, made_by)):
            sites.tiles[op.index] = tile
    return sites


def _is_over_elements(loop: Op) -> bool:
    """Whether a loop on a plain line is the compiler's. The user's may get such a line too."""
    if is_grid_loop(loop):
        return False
    is_scalar = not any(op.name == "func.call" for op in loop.inside())
    return is_scalar or "ExtractedLoadOrStore" in loop.attributes


def _trimmed_tile(call: Op, module: Module, made_by: dict[int, Op]) -> types.MemRef | None:
    """The tile of which a transfer moves a part, if both its ends are cut from one of that size."""

    def wholes(value: int) -> list[types.MemRef]:
        """The tiles that a view is cut from, the nearest first."""
        found = []
        while (op := made_by.get(value)) and op.name.partition(".")[2] in _VIEWS:
            value = op.operands[1] if op.name == "arith.select" else op.operands[0]
            whole = types.memref(module.types[value])
            if op.name == "memref.subview" and whole and all(whole.shape):
                found.append(whole)
        return found

    if not (in_global := address_operands(call, module)):
        return None
    source, target = call.operands[:2]
    on_chip = wholes(target if source == in_global[0] else source)
    sizes = {tile_elements(each) for each in on_chip if each.space == "ub"}
    return next((each for each in wholes(in_global[0]) if tile_elements(each) in sizes), None)


def tile_elements(tile: types.MemRef) -> int:
    return math.prod(size or 0 for size in tile.shape)
