"""Reads one launch of `msprof op` on a device: `OpBasicInfo.csv` and `PipeUtilization.csv`.

One launch:    OPPROF_*/<Metric>.csv
Several:       OPPROF_*/[device<N>/]<kernel>/<index>/<Metric>_<stamp>.csv
"""

from __future__ import annotations

import math
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.captures import layout, log
from pytest_triton_sim.captures.csv_table import TableRow, read_bytes
from pytest_triton_sim.captures.device import blocks, cells, names
from pytest_triton_sim.captures.device.samples import Sample, designs
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.captures.limits import LIMITS
from pytest_triton_sim.model import CoreKind, Counters, Note

_BASIC, _PIPES = "opbasicinfo", "pipeutilization"
#: No chip has more cores of a kind. A table may lack blocks only of a larger grid.
_MOST_CORES = 72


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


def read(table: Path, chip: chips.Chip | None, logged: log.Log) -> Sample:
    """Reads a launch. `chip` is the device's, if that is known."""
    pipes = _beside(table, _PIPES)
    if table == pipes:
        return _sample_from_pipes(table)
    row, duration = _read_basic_info(table, logged)
    kernel = _read_name(row, table, logged)
    programs = cells.count(row, "block dim") or 0
    kind = cells.text(row, "op type").lower()
    # Except on a 950, a Cube + Vector kernel's ratios are over the task's whole microseconds.
    is_over_task = kind == "mix" and not (chip and chips.is_950(chip.name))
    counters, timed = _read_pipes(pipes, int(duration) if is_over_task else None)
    kinds = {*counters, *timed}
    has_cube = "cube" in kinds if kinds else kind != "vector"
    lead: CoreKind = "cube" if has_cube and not kernel.endswith("_mix_aiv") else "vector"
    current, rated = _read_clock(row, "current freq"), _read_clock(row, "rated freq")
    notes = []
    if current and rated and current < 0.95 * rated:
        notes.append(Note("slow-clock", {"current": current, "rated": rated}))
    own = timed.get(lead, [])
    if pipes and not counters and len(own) < programs:
        if programs <= _MOST_CORES:
            raise blocks.cut_short(pipes, f"it times {len(own)} of the launch's {programs} blocks")
        notes.append(Note("some-blocks", {"listed": len(own), "blocks": programs}))

    per_cube = 1 if lead == "cube" else 2
    at_once = sum(block.microseconds for block in own) / duration
    cube_cores = _possible_cube_cores(chip, rated, at_once / per_cube)
    fewest = chip.cube_cores if chip else min(cube_cores, default=0)
    # Blocks that shared no core ran side by side, so the longest fills most of the task.
    longest = max((block.microseconds for block in own), default=0)
    if programs <= per_cube * fewest or (programs <= _MOST_CORES and longest > duration * 0.6):
        counters |= {kind: blocks.slowest(each) for kind, each in timed.items()}
    else:
        waves = math.ceil(programs / (per_cube * (fewest or 24)))
        counters |= {kind: blocks.mean(each, waves) for kind, each in timed.items()}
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


def _read_basic_info(table: Path, logged: log.Log) -> tuple[TableRow, float]:
    """Reads the only row of `OpBasicInfo.csv`, and the task's microseconds in it."""
    rows = list(cells.open_table(table, "op name", "task duration(us)").rows())
    if len(rows) != 1:
        raise CaptureError(f"{table} should have one row, and has {len(rows)}. Profile again.")
    if duration := cells.number(rows[0], "task duration(us)"):
        return rows[0], duration
    if logged.channel_refused:
        raise CaptureError(f"{table} has no duration. {log.WHY_CHANNEL_REFUSED}")
    raise CaptureError(f"{table} has no duration: {log.WHY_NO_DURATION}.")


def _read_name(row: TableRow, table: Path, logged: log.Log) -> str:
    name = cells.text(row, "op name")
    in_folder = [table.parent.parent.name] if table.parent.name.isdecimal() else []
    for launched in (in_folder, logged.kernels):
        # A name that starts so is mangled indeed, and reads better as the table has it.
        name = names.restore(name, (each for each in launched if not each.startswith("_Z")))
    return name


def _read_pipes(
    table: Path | None, ratios_over: float | None
) -> tuple[dict[CoreKind, Counters], dict[CoreKind, list[blocks.Block]]]:
    """Reads either the counters of the whole launch, or those of each block."""
    if table is None:
        return {}, {}
    if counters := blocks.read_single_core(table):
        return counters, {}
    return {}, blocks.read(table, ratios_over)


def _possible_cube_cores(chip: chips.Chip | None, mhz: int | None, busy: float) -> tuple[int, ...]:
    """The table names no chip, but that has this clock, and no fewer cores than were busy."""
    # The rarer 950s count only if nothing else fits, or few tables would show their cores.
    for candidates in (designs(chip), chips.DESIGNS_OF_950.values()):
        if fitting := {cores for cores, clock in candidates if clock == mhz and cores >= busy}:
            return tuple(sorted(fitting))
    return ()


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


def _sample_from_pipes(table: Path) -> Sample:
    """Makes do with `PipeUtilization.csv`, for a launch whose `OpBasicInfo.csv` is gone."""
    counters, timed = _read_pipes(table, None)
    counters |= {kind: blocks.slowest(each) for kind, each in timed.items()}
    if not counters or max(map(len, timed.values()), default=0) > _MOST_CORES:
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
