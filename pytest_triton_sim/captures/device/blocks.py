"""Reads `PipeUtilization.csv`: the time and the busy pipes of each program on each core."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.captures.cell_types import COUNT
from pytest_triton_sim.captures.csv_table import TableRow
from pytest_triton_sim.captures.device import cells
from pytest_triton_sim.captures.errors import FIX, CaptureError
from pytest_triton_sim.model import CoreKind, Counters

_PREFIXES: dict[CoreKind, str] = {"cube": "aic_", "vector": "aiv_"}


@dataclass(frozen=True)
class Block:
    """One program's run on one core."""

    #: The table's `block_id` and `sub_block_id`.
    id: str
    core: str
    microseconds: float
    cycles: int | None
    #: Each pipe's busy part of that time.
    busy: dict[str, float]


def read(table: Path, ratios_over: float | None = None) -> dict[CoreKind, list[Block]]:
    """Reads the blocks. `ratios_over` is the base of the ratios, if that is not a core's time."""
    found: dict[CoreKind, list[Block]] = {}
    rows_of_block: Counter[str] = Counter()
    for row in cells.open_table(table, "block_id").rows():
        id = str(row.value("block_id", COUNT.parse))
        core = cells.text(row, "sub_block_id")
        rows_of_block[id] += 1
        for kind, prefix in _PREFIXES.items():
            if time := cells.number(row, f"{prefix}time(us)"):
                cycles = cells.count(row, f"{prefix}total_cycles")
                busy = _read_busy(row, prefix, time, ratios_over or time)
                found.setdefault(kind, []).append(Block(id, core, time, cycles or None, busy))
    sizes = list(rows_of_block.values())
    if not sizes:
        raise cut_short(table, "it has a header but no rows")
    if sizes[-1] < sizes[0]:
        raise cut_short(table, f"its last block has {sizes[-1]} of {sizes[0]} rows")
    return found


def read_single_core(table: Path) -> dict[CoreKind, Counters]:
    """Reads a 310P's table, whose one row is the mean of all blocks. Another gives nothing."""
    opened = cells.open_table(table, ("block_id", "aic_vec_ratio"))
    if opened.header.position("block_id") is not None:
        return {}
    rows = list(opened.rows())
    time = cells.number(rows[0], "aic_time(us)") if len(rows) == 1 else None
    if not time:
        raise CaptureError(f"{table} has no block_id, so it should have one timed row. {FIX}")
    # One core does both kinds of work. The row's cycles are the sum over all blocks.
    busy = _read_busy(rows[0], "aic_", time, time)
    return {"cube" if busy.get("CUBE") else "vector": Counters(time, busy)}


def slowest(blocks: list[Block]) -> Counters:
    last = max(blocks, key=lambda block: block.microseconds)
    name = f"block{last.id}.{last.core}".rstrip(".")
    peers = tuple(block.cycles or 0 for block in blocks)
    return Counters(last.microseconds, last.busy, last.cycles, name, peers)


def mean(blocks: list[Block], waves: int) -> Counters:
    """An average core, where each ran several blocks and the table does not say which."""
    time = sum(block.microseconds for block in blocks)
    busy = {
        pipe: sum(block.busy.get(pipe, 0) * block.microseconds for block in blocks) / time
        for pipe in blocks[0].busy
    }
    return Counters(time / len(blocks) * waves, busy)


def cut_short(table: Path, how: str) -> CaptureError:
    return CaptureError(f"{table} is cut short: {how}. {FIX}")


def _read_busy(row: TableRow, prefix: str, time: float, ratios_over: float) -> dict[str, float]:
    """Each pipe's part of the core's `time`, by its own time if given: a ratio's base varies."""
    ratios = cells.by_pipe(row, prefix, "_ratio")
    times = {pipe: ratio * ratios_over for pipe, ratio in ratios.items()}
    times |= cells.by_pipe(row, prefix, "_time(us)")
    return {pipe: round(spent / time, 6) for pipe, spent in times.items()}
