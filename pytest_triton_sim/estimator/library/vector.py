"""Calls that run on the vector unit."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator import costs
from pytest_triton_sim.estimator.library.common import Model, ceil, views
from pytest_triton_sim.estimator.trace import Event, Kind
from pytest_triton_sim.estimator.walk.values import View

#: The instructions that each element passes through, by the start of the call's name.
_ELEMENTWISE = {
    "vadds|vsub_vs": ("VADDS",),
    "vsub_sv": ("VMULS", "VADDS"),
    "vcmps?": ("VCMPV",),
    "vcast": ("VCONV",),
    "vshls?": ("VSHL",),
    "vshrs?": ("VSHR",),
    "vxor": ("VAND", "VNOT", "VOR", "VAND"),
    "vpow": ("VLN", "VMUL", "VEXP"),
    "copy_ubuf_to_ubuf": ("VCOPY",),
    "broadcast_scalar": ("MOVEV",),
    "broadcast_last_axis": ("VBRCB", "VCOPY"),
    "broadcast": ("VCOPY",),
    "arange": ("VADDS",),
    "transpose_without_last_axis": ("VCOPY",),
    "transpose": ("VNCHWCONV",),
    "gather|flip|interleave": ("VGATHER",),
    "deinterleave": ("VREDUCEV2",),
    "mul_extended": ("VCONV", "VMUL", "VSHR", "VCONV"),
    "sort": ("VBS32", "VMS4V2", "VMS4V2", "VREDUCEV2"),
    **{name.lower(): (name,) for name in costs.PER_REPEAT},
}
_TWO_SOURCES = (
    r"v(add|sub|mul|div|max|min|and|or|xor|cmp|shl|shr|pow)s?_|gather|interleave|mul_extended"
)
_FOLDS = {"sum": "VADD", "prod": "VMUL", "max": "VMAX", "min": "VMIN", "andi": "VAND"}


def model(name: str) -> Model | None:
    if found := re.match(r"(?:enablevcg?_)?reduce_([a-z]+)(_with_index)?\w*?_(a*r\w*?)_", name):
        fold = _FOLDS.get(found[1], "VOR")
        return functools.partial(_reduce, fold, bool(found[2]), found[3].endswith("r"))
    if name.startswith(("cumsum", "cumprod")):
        return functools.partial(_scan, "VADD" if "sum" in name else "VMUL")
    for pattern, instructions in _ELEMENTWISE.items():
        if re.match(f"(?:{pattern})_", name):
            return functools.partial(_elementwise, instructions, result_position(name))
    return None


def result_position(name: str) -> int:
    """Which argument a vector call writes. Sources come before it, and scratch space after."""
    if name.startswith("arange"):
        return 0
    if name.startswith("vsel"):
        return 3
    return 2 if re.match(_TWO_SOURCES, name) else 1


@functools.lru_cache(maxsize=1 << 14)
def _vector(site: int, instr: str, repeats: int, width: int, elements: int) -> Event:
    rate = costs.PER_REPEAT[instr] * (2 if width == 16 and instr in costs.SLOWER_IN_HALF else 1)
    latency = costs.VECTOR_LATENCY
    return Event(
        Kind.RUN, site, instr, "VECTOR", repeats * rate, latency, "vector_elements", elements
    )


@functools.cache
def _set_mask(site: int) -> Event:
    return Event(Kind.RUN, site, "MOVEMASK", "VECTOR", costs.SET_MASK)


def _repeats(view: View, width: int) -> int:
    """A repeat covers part of one row, or several short rows that are padded to whole blocks."""
    row = view.sizes[-1] if view.sizes else 1
    if view.sizes and view.strides[-1] > 1:
        row = 1
    blocks = view.elements // row * ceil(row * width, 8 * costs.BURST_BYTES)
    return ceil(blocks * costs.BURST_BYTES, costs.REPEAT_BYTES)


def _in_turn(site: int, events: list[Event]) -> list[Event]:
    """Each step of a template sets its own length, and needs the result of the step before."""
    *earlier, last = events
    steps = [*(each._replace(busy=each.busy + each.latency, latency=0) for each in earlier), last]
    return [event for step in steps for event in (_set_mask(site), step)]


def _elementwise(
    instructions: tuple[str, ...], result_at: int, site: int, args: Sequence[Any]
) -> list[Event]:
    tiles = views(args[: result_at + 1])
    tile = max(tiles, key=lambda view: view.elements)
    if not (elements := tile.elements):
        return []
    width = max([bits(view.element) for view in tiles])
    repeats = _repeats(tile, width)
    events = [
        _vector(site, instr, repeats, width, 0 if position else elements)
        for position, instr in enumerate(instructions)
    ]
    if result_at > 1 and tile.sizes[-1] > 1:  # A column is first spread over whole blocks.
        columns = [view for view in tiles if view.sizes[-1] == 1]
        events[:0] = [_vector(site, "VBRCB", _repeats(each, width), width, 0) for each in columns]
    return _in_turn(site, events)


def _reduce(
    fold: str, with_index: bool, along_rows: bool, site: int, args: Sequence[Any]
) -> list[Event]:
    source = args[0]
    if not source.elements:
        return []
    width = bits(source.element)
    repeats = _repeats(source, width)
    events = [_vector(site, fold, repeats, width, source.elements)]
    if with_index:
        events += [_vector(site, instr, repeats, width, 0) for instr in ("VCMPV", "VSEL")]
    if along_rows:  # Each row is folded to one repeat, which is then reduced across its lanes.
        rows = source.elements // source.sizes[-1]
        events.append(_vector(site, "VCADD" if fold == "VADD" else "VCMAX", rows, width, 0))
    return _in_turn(site, events)


def _scan(instr: str, site: int, args: Sequence[Any]) -> list[Event]:
    """One instruction for each row, which has to wait for the row before it."""
    source = args[0]
    if not source.elements:
        return []
    width, rows = bits(source.element), source.sizes[0]
    event = _vector(site, instr, max(rows, _repeats(source, width)), width, source.elements)
    return [event._replace(busy=event.busy + (rows - 1) * costs.VECTOR_LATENCY, calls=rows)]
