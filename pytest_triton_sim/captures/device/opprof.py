"""Reads one launch of `msprof op` on a device: `OpBasicInfo.csv` and `PipeUtilization.csv`.

One launch:    OPPROF_*/<Metric>.csv
Several:       OPPROF_*/[device<N>/]<kernel>/<index>/<Metric>_<stamp>.csv
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.captures import layout, resaved, tables
from pytest_triton_sim.captures.device import cells
from pytest_triton_sim.captures.device.samples import DESIGNS, Sample
from pytest_triton_sim.captures.layout import CaptureError
from pytest_triton_sim.captures.resaved import TableRow
from pytest_triton_sim.model import CoreKind, Counters, Note

_BASIC, _PIPES = "opbasicinfo", "pipeutilization"
_PREFIXES: dict[CoreKind, str] = {"cube": "aic_", "vector": "aiv_"}
#: No chip has more cores of a kind. A table may lack blocks only of a larger grid.
_MOST_CORES = 72


@dataclass(frozen=True)
class _Block:
    """One program's run on one core. `times` has each pipe's microseconds."""

    id: str
    core: str
    microseconds: float
    cycles: int | None
    busy: dict[str, float]
    times: dict[str, float]


def find(capture: Path) -> list[Path]:
    """One table of each launch under a folder, in order; or of the launch that a file is from."""
    files = layout.csv_files(capture) if capture.is_dir() else [capture]
    own = [file for file in files if file.name.lower().startswith((_BASIC, _PIPES))]
    found = {_beside(file, _BASIC) or file for file in own}
    # A copy beside a table is no second launch.
    longest_first = sorted(found, key=lambda file: -len(file.name))
    distinct = {(f.parent, tables.read_bytes(f, cells.MAX_TABLE_BYTES)): f for f in longest_first}
    return sorted(distinct.values(), key=lambda file: layout.natural(str(file)))


def read(table: Path) -> Sample:
    pipes = _beside(table, _PIPES)
    blocks = _blocks(pipes) if pipes else {}
    if table == pipes:
        return _without_basics(table, blocks)
    rows = list(cells.rows(table, "op name", "task duration(us)"))
    if len(rows) != 1 or not (duration := cells.number(rows[0], "task duration(us)")):
        raise CaptureError(f"{table} should have one row, with a duration. Profile again.")
    (row,) = rows
    kernel, programs = cells.text(row, "op name"), int(cells.number(row, "block dim") or 0)
    has_cube = "cube" in blocks if blocks else cells.text(row, "op type").lower() != "vector"
    lead: CoreKind = "cube" if has_cube and not kernel.endswith("_mix_aiv") else "vector"
    current, rated = (_clock(row, f"{which} freq") for which in ("current", "rated"))
    notes = []
    if current and rated and current < 0.95 * rated:
        notes.append(Note("slow-clock", {"current": round(current), "rated": round(rated)}))
    own = blocks.get(lead, [])
    if pipes and len(own) < programs:
        if programs <= _MOST_CORES:
            raise _cut_short(pipes, f"it times {len(own)} of the launch's {programs} blocks")
        notes.append(Note("some-blocks", {"listed": len(own), "blocks": programs}))
    per_cube = 1 if lead == "cube" else 2
    at_once = sum(block.microseconds for block in own) / duration
    fitting = {cores for cores, mhz in DESIGNS if mhz == rated and cores * per_cube >= at_once}
    cube_cores = tuple(sorted(fitting))
    # Blocks that shared no core ran side by side, so together they fill most of the task.
    has_own_cores = programs <= per_cube * min(cube_cores, default=0) or (
        programs <= _MOST_CORES and max((b.microseconds for b in own), default=0) > duration * 0.6
    )
    waves = math.ceil(programs / (per_cube * min(cube_cores, default=24)))
    counters = {
        kind: _slowest(each) if has_own_cores else _mean(each, waves)
        for kind, each in blocks.items()
    }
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


def _beside(table: Path, metric: str) -> Path | None:
    """The same launch's table of a metric. Their time stamps may differ."""
    if table.name.lower().startswith(metric):
        return table
    files = sorted(table.parent.iterdir())
    found = [f for f in files if f.name.lower().startswith(metric) and f.suffix.lower() == ".csv"]
    stamp = table.stem.partition("_")[2]
    same = [file for file in found if file.stem.partition("_")[2] == stamp]
    if not same and found[1:]:
        raise CaptureError(
            f"{found[0].name} and {found[1].name} may both belong to {table}. "
            "Keep each launch's tables in a folder of their own."
        )
    return next(iter(same or found), None)


def _clock(row: TableRow, column: str) -> float | None:
    return None if row.cells.get(column) == "-1" else cells.number(row, column)


def _blocks(table: Path) -> dict[CoreKind, list[_Block]]:
    found: dict[CoreKind, list[_Block]] = {}
    sizes: Counter[str] = Counter()
    for row in cells.rows(table, "block_id"):
        id, core = str(row.get("block_id", resaved.count)), cells.text(row, "sub_block_id")
        sizes[id] += 1
        for kind, prefix in _PREFIXES.items():
            if time := cells.number(row, f"{prefix}time(us)"):
                column = f"{prefix}total_cycles"
                cycles = row.get(column, resaved.count) if cells.text(row, column) else None
                busy = cells.busy(row, prefix, time)
                times = cells.by_pipe(row, prefix, "_time(us)")
                times = times or {pipe: part * time for pipe, part in busy.items()}
                block = _Block(id, core, time, cycles or None, busy, times)
                found.setdefault(kind, []).append(block)
    if not sizes:
        raise _cut_short(table, "it has a header but no rows")
    if (last := [*sizes.values()][-1]) < (first := next(iter(sizes.values()))):
        raise _cut_short(table, f"its last block has {last} of {first} rows")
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


def _without_basics(table: Path, blocks: dict[CoreKind, list[_Block]]) -> Sample:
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
    return CaptureError(
        f"{table} is cut short: {how}. Use the file as msprof wrote it, or profile again."
    )
