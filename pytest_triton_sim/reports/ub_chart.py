"""The geometry of the map of UB: a row for each tile, with a bar for each of its copies."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pytest_triton_sim.diagnosis.sentences import type_name
from pytest_triton_sim.model import Case, KernelResult, UbBuffer
from pytest_triton_sim.reports import phrases

#: A tile that takes less than this part of the used room is only counted.
_VISIBLE = 0.005


@dataclass(frozen=True)
class Bar:
    """One copy of a tile, in percent of the used room."""

    left: float
    width: float


@dataclass(frozen=True)
class TileRow:
    buffer: UbBuffer
    copies: list[Bar]
    #: Its type and shape, as in `fp32[8x256]`.
    tile: str
    #: Its line's number, with the file if that is not the kernel's.
    place: str
    #: The text of that line.
    text: str


@dataclass(frozen=True)
class UbChart:
    rows: list[TileRow]
    #: How many tiles have no row.
    smaller: int
    #: The bytes up to the end of the highest tile, and the size of UB.
    used: int
    capacity: int


def chart(row: KernelResult, case: Case) -> UbChart | None:
    """Lays out a case's map of UB, if it has one."""
    if case.ub_map is None or case.work is None or not (used := case.work.ub_bytes):
        return None
    texts = {
        (source.file, number): text.strip()
        for source in row.sources
        for number, text in enumerate(re.split(r"\r?\n", source.text), source.line)
    }

    def tile_row(buffer: UbBuffer) -> TileRow:
        copies = [Bar(100 * start / used, 100 * buffer.size / used) for start in buffer.offsets]
        shape = "x".join(map(str, buffer.shape))
        tile = f"{type_name(buffer.element)}[{shape}]" if buffer.element else ""
        place = phrases.place(buffer.file, buffer.line, short=True)
        if buffer.file == row.file:
            place = str(buffer.line or "")
        text = texts.get((buffer.file or "", buffer.line or 0), "")
        return TileRow(buffer, copies, tile, place, text)

    buffers = case.ub_map.buffers
    rows = [tile_row(each) for each in buffers if each.size >= _VISIBLE * used]
    smaller = case.ub_map.smaller + len(buffers) - len(rows)
    return UbChart(rows, smaller, used, case.work.ub_capacity)
