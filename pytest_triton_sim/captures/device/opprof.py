"""Reads one launch of `msprof op` on a device: `OpBasicInfo.csv` and `PipeUtilization.csv`.

One launch:    OPPROF_*/<Metric>.csv
Several:       OPPROF_*/[device<N>/]<kernel>/<index>/<Metric>_<stamp>.csv
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.captures import layout
from pytest_triton_sim.captures.cell_types import COUNT
from pytest_triton_sim.captures.csv_table import TableRow, read_bytes
from pytest_triton_sim.captures.device import cells
from pytest_triton_sim.captures.device.samples import DESIGNS, Sample
from pytest_triton_sim.captures.errors import FIX, CaptureError
from pytest_triton_sim.captures.limits import LIMITS
from pytest_triton_sim.model import CoreKind, Counters, Note

_BASIC, _PIPES = "opbasicinfo", "pipeutilization"
_PREFIXES: dict[CoreKind, str] = {"cube": "aic_", "vector": "aiv_"}
#: No chip has more cores of a kind. A table may lack blocks only of a larger grid.
_MOST_CORES = 72


@dataclass(frozen=True)
class _Block:
    """One program's run on one core."""

    #: The table's `block_id` and `sub_block_id`.
    id: str
    core: str
    microseconds: float
    cycles: int | None
    #: Each pipe's busy part of that time.
    busy: dict[str, float]
    #: Each pipe's microseconds.
    times: dict[str, float]


def find(capture: Path) -> list[Path]:
    """Finds one table of each launch under a folder, or of the launch that a file belongs to."""
    files = layout.csv_files(capture) if capture.is_dir() else [capture]
    own = [file for file in files if file.name.lower().startswith((_BASIC, _PIPES))]
    found = {_beside(file, _BASIC) or file for file in own}
    # A copy beside a table is no second launch. Of equal files, the shortest name is kept.
    distinct = {}
    for file in sorted(found, key=lambda file: -len(file.name)):
        distinct[file.parent, read_bytes(file, LIMITS.device_table_bytes)] = file
    return sorted(distinct.values(), key=lambda file: layout.natural_key(str(file)))


def read(table: Path) -> Sample:
    pipes = _beside(table, _PIPES)
    blocks = _read_blocks(pipes) if pipes else {}
    if table == pipes:
        return _sample_from_blocks(table, blocks)
    row, duration = _read_basic_info(table)
    kernel = cells.text(row, "op name")
    programs = cells.count(row, "block dim") or 0
    has_cube = "cube" in blocks if blocks else cells.text(row, "op type").lower() != "vector"
    lead: CoreKind = "cube" if has_cube and not kernel.endswith("_mix_aiv") else "vector"
    current, rated = _read_clock(row, "current freq"), _read_clock(row, "rated freq")
    notes = []
    if current and rated and current < 0.95 * rated:
        notes.append(Note("slow-clock", {"current": current, "rated": rated}))
    own = blocks.get(lead, [])
    if pipes and len(own) < programs:
        if programs <= _MOST_CORES:
            raise _cut_short(pipes, f"it times {len(own)} of the launch's {programs} blocks")
        notes.append(Note("some-blocks", {"listed": len(own), "blocks": programs}))

    # The table does not name the chip, which has this clock and a core for each running block.
    per_cube = 1 if lead == "cube" else 2
    at_once = sum(block.microseconds for block in own) / duration
    fitting = {cores for cores, mhz in DESIGNS if mhz == rated and cores * per_cube >= at_once}
    cube_cores = tuple(sorted(fitting))
    fits_the_chip = programs <= per_cube * min(cube_cores, default=0)
    # Blocks that shared no core ran side by side, so the longest fills most of the task.
    longest = max((block.microseconds for block in own), default=0)
    if fits_the_chip or (programs <= _MOST_CORES and longest > duration * 0.6):
        counters = {kind: _slowest(each) for kind, each in blocks.items()}
    else:
        waves = math.ceil(programs / (per_cube * min(cube_cores, default=24)))
        counters = {kind: _mean(each, waves) for kind, each in blocks.items()}
    cycles = max((core.cycles or 0 for core in counters.values()), default=0) or None
    return Sample(
        kernel,
        duration,
        lead,
        programs or None,
        counters,
        cycles,
        rated or current,
        cube_cores,
        capture=str(table.parent),
        notes=tuple(notes),
    )


def _read_basic_info(table: Path) -> tuple[TableRow, float]:
    """Reads the only row of `OpBasicInfo.csv`, and the task's microseconds in it."""
    rows = list(cells.open_table(table, "op name", "task duration(us)").rows())
    duration = cells.number(rows[0], "task duration(us)") if len(rows) == 1 else None
    if not duration:
        raise CaptureError(f"{table} should have one row, with a duration. Profile again.")
    return rows[0], duration


def _beside(table: Path, metric: str) -> Path | None:
    """Finds the same launch's table of a metric, whose name may have another time stamp."""
    if table.name.lower().startswith(metric):
        return table
    files = sorted(table.parent.iterdir())
    found = [f for f in files if f.name.lower().startswith(metric) and f.suffix.lower() == ".csv"]
    stamp = table.stem.partition("_")[2]
    same = [file for file in found if file.stem.partition("_")[2] == stamp]
    if not same and len(found) > 1:
        raise CaptureError(
            f"{found[0].name} and {found[1].name} may both belong to {table}. "
            "Keep each launch's tables in a folder of their own."
        )
    return next(iter(same or found), None)


def _read_clock(row: TableRow, column: str) -> int | None:
    return None if row.text(column) == "-1" else cells.count(row, column)


def _read_blocks(table: Path) -> dict[CoreKind, list[_Block]]:
    found: dict[CoreKind, list[_Block]] = {}
    rows_of_block: Counter[str] = Counter()
    for row in cells.open_table(table, "block_id").rows():
        id = str(row.value("block_id", COUNT.parse))
        core = cells.text(row, "sub_block_id")
        rows_of_block[id] += 1
        for kind, prefix in _PREFIXES.items():
            if time := cells.number(row, f"{prefix}time(us)"):
                cycles = cells.count(row, f"{prefix}total_cycles")
                busy = cells.busy(row, prefix, time)
                times = cells.by_pipe(row, prefix, "_time(us)")
                times = times or {pipe: part * time for pipe, part in busy.items()}
                block = _Block(id, core, time, cycles or None, busy, times)
                found.setdefault(kind, []).append(block)
    sizes = list(rows_of_block.values())
    if not sizes:
        raise _cut_short(table, "it has a header but no rows")
    if sizes[-1] < sizes[0]:
        raise _cut_short(table, f"its last block has {sizes[-1]} of {sizes[0]} rows")
    return found


def _slowest(blocks: list[_Block]) -> Counters:
    slowest = max(blocks, key=lambda block: block.microseconds)
    name = f"block{slowest.id}.{slowest.core}".rstrip(".")
    peers = tuple(block.cycles or 0 for block in blocks)
    return Counters(slowest.microseconds, slowest.busy, slowest.cycles, name, peers)


def _mean(blocks: list[_Block], waves: int) -> Counters:
    """An average core, where each ran several blocks and the table does not say which."""
    time = sum(block.microseconds for block in blocks)
    busy = {pipe: sum(b.times.get(pipe, 0) for b in blocks) / time for pipe in blocks[0].times}
    return Counters(time / len(blocks) * waves, busy)


def _sample_from_blocks(table: Path, blocks: dict[CoreKind, list[_Block]]) -> Sample:
    """Makes do with `PipeUtilization.csv`, for a launch whose `OpBasicInfo.csv` is gone."""
    counters = {kind: _slowest(each) for kind, each in blocks.items()}
    if not counters or max(map(len, blocks.values())) > _MOST_CORES:
        raise CaptureError(
            f"{table} does not give the launch's time. Put OpBasicInfo.csv beside it."
        )
    slowest = max(counters.values(), key=lambda core: core.microseconds)
    lead: CoreKind = "cube" if "cube" in counters else "vector"
    return Sample(
        "(unnamed)",
        slowest.microseconds,
        lead,
        None,
        counters,
        slowest.cycles,
        capture=str(table.parent),
        notes=(Note("no-basic-info"),),
    )


def _cut_short(table: Path, how: str) -> CaptureError:
    return CaptureError(f"{table} is cut short: {how}. {FIX}")
