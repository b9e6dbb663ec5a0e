"""The operations of calls that run on the vector unit."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_triton_sim.chips import Architecture
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator import operations
from pytest_triton_sim.estimator.operations import Operation, hand_over
from pytest_triton_sim.estimator.values import View
from pytest_triton_sim.system.arithmetic import cdiv

#: A sort works on pairs of a 32-bit value and its 32-bit index.
_PAIR_BYTES = 8
#: Storing a mask's address in UB takes as long as this many scalar instructions.
_MASK_ADDRESS_INSTRUCTIONS = 12


class _Step(NamedTuple):
    """One vector instruction of a template."""

    instr: str
    #: Its repeats, over all its calls.
    repeats: int
    #: The elements that count as useful work. Only one step of a template has them.
    elements: int = 0
    #: How often it is issued. Each call waits for the one before.
    calls: int = 1


def elementwise(
    instrs: list[str], result: int, arch: Architecture, site: int, args: Sequence[Any]
) -> list[Operation]:
    """Runs each of the instructions over the call's largest tile."""
    tiles = [each for each in args[: result + 1] if type(each) is View]
    tile = max(reversed(tiles), key=lambda view: view.elements)
    if not (elements := tile.elements):
        return []
    if len({each.misalignment(arch.ub_block_bytes) for each in tiles if each.element != "i1"}) > 1:
        return _by_scalar(site, elements, len(tiles) - 1)
    element = max([view.element for view in tiles], key=bits)
    repeats = _repeats(arch, tile, element)
    steps = [_Step(instr, repeats, 0 if i else elements) for i, instr in enumerate(instrs)]
    if result > 1 and tile.sizes[-1] > 1:  # A column is first spread over whole blocks.
        columns = [each for each in tiles if each.sizes[-1] == 1]
        steps[:0] = [_Step("VBRCB", _repeats(arch, each, element)) for each in columns]
    return _chain(site, len(tile.sizes), element, *steps)


def select(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """A select. The scalar unit waits for Vector to drain, and gives it the mask's address."""
    listed = elementwise(["VSEL"], 3, arch, site, args)
    if not listed or listed[-1].instr != "VSEL":
        return listed
    call, *steps = listed
    address = Operation("arithmetic", site, "ALU", "SCALAR", repeats=_MASK_ADDRESS_INSTRUCTIONS)
    set_mask = Operation("chained_vector", site, "MOVEMASK", "VECTOR", element="i32")
    return [call, *hand_over(site, "VECTOR", "SCALAR"), address, set_mask, *steps]


def reduce(
    fold: str, along_rows: bool, arch: Architecture, site: int, args: Sequence[Any]
) -> list[Operation]:
    """Folds a tile in halves. A row ends as one repeat, which is then reduced across its lanes."""
    source, target = args[:2]
    if not source.elements:
        return []
    repeats, rows = _repeats(arch, source, source.element), source.elements // source.sizes[-1]
    if along_rows:
        halved = repeats // rows
        steps = [_Step(fold, repeats, 0, _levels(halved, 2))] if halved > 1 else []
        steps.append(_Step("VCADD" if fold == "VADD" else "VCMAX", rows, source.elements))
    else:
        halved = source.elements // max(target.elements, 1)
        steps = [_Step(fold, repeats, source.elements, _levels(halved, 2))]
    return _chain(site, 2, source.element, *steps)


def reduce_with_index(
    along_rows: bool, arch: Architecture, site: int, args: Sequence[Any]
) -> list[Operation]:
    """An argmax or argmin, a row at a time. The scalar unit reads the winner of each row."""
    source = args[0]
    if not source.elements:
        return []
    repeats, rows = _repeats(arch, source, source.element), source.elements // source.sizes[-1]
    if not along_rows:
        compare = _Step("VCMPV", repeats, source.elements, rows)
        return _chain(site, 2, source.element, compare, _Step("VSEL", 2 * repeats, 0, rows))
    best = _chain(site, 2, source.element, _Step("VCMAX", repeats, source.elements, rows))
    return best + _by_scalar(site, 2 * rows, 1)


def scan(instr: str, arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """One instruction for each row, which has to wait for the row before it."""
    source = args[0]
    if not source.elements:
        return []
    rows = source.sizes[-2] if source.sizes[1:] else source.elements
    repeats = max(rows, _repeats(arch, source, source.element))
    return _chain(site, 2, source.element, _Step(instr, repeats, source.elements, rows))


def sort(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """Sorts short runs, merges them until one is left, and parts the values from their indices."""
    source = args[0]
    if not source.elements:
        return []
    runs = cdiv(source.elements, arch.sorted_run)
    pairs = cdiv(source.elements * _PAIR_BYTES, arch.repeat_bytes)
    passes = _levels(runs, arch.merged_runs)
    merge = [_Step("VMS4V2", pairs * passes, 0, passes)] if runs > 1 else []
    steps = _Step("VBS32", runs, source.elements), *merge, _Step("VREDUCEV2", pairs)
    return _chain(site, 2, source.element, *steps)


def _levels(leaves: int, branches: int) -> int:
    """The depth of a tree with that many leaves, and at least 1."""
    return max(1, math.ceil(math.log2(max(leaves, 1)) / math.log2(branches)))


def _by_scalar(site: int, elements: int, sources: int) -> list[Operation]:
    """The loop that a template falls back to, as it does when its tiles are not aligned alike."""
    each = Operation("arithmetic", site, "ALU", "SCALAR")
    return [
        *hand_over(site, "VECTOR", "SCALAR"),
        operations.scalar_load(site, "ub", sources * elements),
        each._replace(repeats=elements, multiplies=elements, elements=elements),
        operations.scalar_store(site, "ub", elements),
    ]


def _repeats(arch: Architecture, view: View, element: str) -> int:
    """The repeats for a tile. One covers part of a row, or eight rows that each fit in a block."""
    row = view.sizes[-1] if view.sizes and view.strides[-1] <= 1 else 1
    row_bytes, rows = cdiv(row * bits(element), 8), view.elements // row
    if row_bytes <= arch.ub_block_bytes:
        return cdiv(rows * arch.ub_block_bytes, arch.repeat_bytes)
    return rows * cdiv(row_bytes, arch.repeat_bytes)


@functools.lru_cache(maxsize=1 << 14)
def _chain(site: int, axes: int, element: str, *steps: _Step) -> list[Operation]:
    """The operations of a template, each of whose steps needs the result of the one before."""
    chain = [operations.call(site, axes)]
    for number, (instr, repeats, elements, calls) in enumerate(steps, 1):
        step = Operation("chained_vector" if steps[number:] else "vector", site, instr, "VECTOR")
        chain.append(
            step._replace(repeats=repeats, element=element, elements=elements, calls=calls)
        )
    return chain
