"""The operations of calls that run on the vector unit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator.operations import UB_BLOCK_BYTES, Operation, ceil_div
from pytest_triton_sim.estimator.values import View

#: A vector instruction handles this many bytes in each repeat.
_REPEAT_BYTES = 256


def elementwise(instrs: list[str], result: int, site: int, args: Sequence[Any]) -> list[Operation]:
    """Each of the instructions over the call's largest tile."""
    tiles = [each for each in args[: result + 1] if type(each) is View]
    tile = max(tiles, key=lambda view: view.elements)
    if not (elements := tile.elements):
        return []
    element = max([view.element for view in tiles], key=bits)
    repeats = _repeats(tile, element)
    steps = [(instr, repeats, 0 if i else elements) for i, instr in enumerate(instrs)]
    if result > 1 and tile.sizes[-1] > 1:  # A column is first spread over whole blocks.
        steps[:0] = [("VBRCB", _repeats(each, element), 0) for each in tiles if each.sizes[-1] == 1]
    return _chain(site, element, *steps)


def reduce(
    fold: str, with_index: bool, along_rows: bool, site: int, args: Sequence[Any]
) -> list[Operation]:
    source = args[0]
    if not source.elements:
        return []
    repeats = _repeats(source, source.element)
    steps = [(fold, repeats, source.elements)]
    if with_index:
        steps += [("VCMPV", repeats, 0), ("VSEL", repeats, 0)]
    if along_rows:  # Each row is folded to one repeat, which is then reduced across its lanes.
        rows = source.elements // source.sizes[-1]
        steps.append(("VCADD" if fold == "VADD" else "VCMAX", rows, 0))
    return _chain(site, source.element, *steps)


def scan(instr: str, site: int, args: Sequence[Any]) -> list[Operation]:
    """One instruction for each row, which has to wait for the row before it."""
    source = args[0]
    if not source.elements:
        return []
    rows = source.sizes[0]
    step = instr, max(rows, _repeats(source, source.element)), source.elements
    return [_chain(site, source.element, step)[-1]._replace(calls=rows)]


def _repeats(view: View, element: str) -> int:
    """The repeats for a tile. One covers part of a row, or short rows padded to whole blocks."""
    row = view.sizes[-1] if view.sizes and view.strides[-1] <= 1 else 1
    blocks = view.elements // row * ceil_div(row * bits(element), 8 * UB_BLOCK_BYTES)
    return ceil_div(blocks * UB_BLOCK_BYTES, _REPEAT_BYTES)


@functools.lru_cache(maxsize=1 << 14)
def _chain(site: int, element: str, *steps: tuple[str, int, int]) -> list[Operation]:
    """The operations of a template's steps: (instruction, repeats, elements that count as work).

    Each step sets its own length, and needs the result of the step before.
    """
    operations, mask = [], Operation("set_mask", site, "MOVEMASK", "VECTOR")
    for number, (instr, repeats, elements) in enumerate(steps, 1):
        step = Operation("chained_vector" if steps[number:] else "vector", site, instr, "VECTOR")
        operations += [mask, step._replace(repeats=repeats, element=element, elements=elements)]
    return operations
