"""Turns one captured launch into a Profile, by the slowest core of each kind."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pytest_triton_sim import chips
from pytest_triton_sim.captures import tables, trace, user_files
from pytest_triton_sim.captures.busy import Busy, busy_pipes
from pytest_triton_sim.captures.layout import CapturedLaunch, CaptureError, CoreFiles
from pytest_triton_sim.model import Core, CoreKind, LineCycles, Note, Profile, Row

_KINDS: tuple[CoreKind, ...] = ("cube", "vector")
_CUBE_PIPES = ("CUBE", "MTE1", "FIXP")
#: Every clock that the simulator has, in MHz, from its default down.
_CLOCKS = (1850, 1800, 1650, 1224, 1060, 800, 550, 500)
#: Under this share, cycles without a line are the usual prologue.
_UNATTRIBUTED_WORTH_A_NOTE = 0.10


@dataclass(frozen=True)
class _CoreTotals:
    """Enough of a core to tell whether it is the slowest."""

    files: CoreFiles
    kind: CoreKind
    summed_cycles: int
    microseconds: float | None
    stacks: Mapping[int, str]
    busy: dict[str, Busy] | None
    trace: Path | None


def read_profile(
    launch: CapturedLaunch,
    *,
    soc: str | None = None,
    durations: Mapping[str, float] | None = None,
    user_file: user_files.UserFile = user_files.outside_libraries,
) -> Profile:
    """Reads a launch, or raises `CaptureError` unless every table is whole.

    `durations` are the log's, for each core.
    """
    notes: list[Note] = []
    every_core = [
        _totals_of(files, path, timeline, (durations or {}).get(files.name))
        for files, path, timeline in _timelines(launch, notes)
    ]
    user_file = functools.cache(user_file)
    cores: dict[CoreKind, Core] = {}
    for kind in _KINDS:
        if peers := [totals for totals in every_core if totals.kind == kind]:
            cores[kind] = _core(_slowest(peers, notes), peers, soc, user_file, notes)
    if all(core.elapsed is None for core in cores.values()):
        notes.append(Note("no-elapsed-time"))
    elif soc and not chips.is_known(soc):
        notes.append(Note("unknown-chip", {"soc": soc, "mhz": chips.simulator_mhz(soc)}))
    notes += _gaps_in_lines(cores)
    slowest = max(every_core, key=lambda core: core.microseconds or 0)
    return Profile(
        "simulator",
        cores.get("cube"),
        cores.get("vector"),
        notes=tuple(notes),
        capture=str(launch.folder),
        microseconds=slowest.microseconds or None,
        timeline=str(slowest.trace) if slowest.trace else None,
    )


def _timelines(
    launch: CapturedLaunch, notes: list[Note]
) -> Iterator[tuple[CoreFiles, Path | None, trace.Timeline | None]]:
    """Each core with its trace, one at a time. The merged trace is the largest, and comes last."""

    def read(path: Path | None) -> dict[str | None, trace.Timeline]:
        try:
            return trace.read(path) if path else {}
        except trace.DamagedTrace as error:
            shown = str((path or launch.folder).relative_to(launch.folder))
            notes.append(Note("damaged-trace", {"path": shown, "damage": str(error)}))
            return {}

    merged = functools.cache(lambda: read(launch.merged_trace))
    for core in launch.cores:
        own = read(core.trace)
        if timeline := own.get(core.name) or own.get(None):
            yield core, core.trace, timeline
        else:
            timeline = merged().get(core.name) or (
                merged().get(None) if not launch.cores[1:] else None
            )
            yield core, launch.merged_trace if timeline else None, timeline


def _totals_of(
    files: CoreFiles, path: Path | None, timeline: trace.Timeline | None, logged: float | None
) -> _CoreTotals:
    frame = tables.read_instructions(files.instructions)
    if files.lines is not None:
        tables.read_lines(files.lines)
    if timeline is not None:
        _check_no_row_is_lost(files, frame, timeline)
    pipes = frame["pipe"].to_numpy()
    # A 310P core does both kinds of work, and a renamed table names no core.
    is_cube = "cubecore" in files.name or (
        "veccore" not in files.name and not set(pipes).isdisjoint(_CUBE_PIPES)
    )
    return _CoreTotals(
        files,
        "cube" if is_cube else "vector",
        int(frame["cycles"].to_numpy()[pipes != "USERMARK"].sum()),
        timeline.end - timeline.start if timeline else logged,
        timeline.stacks if timeline else {},
        busy_pipes(timeline, frame) if timeline else None,
        path,
    )


def _check_no_row_is_lost(files: CoreFiles, frame: pd.DataFrame, timeline: trace.Timeline) -> None:
    """Refuses a table that was cut between two rows, whose trace has more calls."""
    rows = frame[frame["pipe"] != "USERMARK"]
    listed = set(zip(tables.addresses(rows), rows["call_count"].tolist(), strict=True))
    if listed < timeline.calls.items():
        raise CaptureError(
            f"{files.instructions}, line {len(frame) + 1}: the table is cut short: it ends after "
            f"{len(listed)} of the {len(timeline.calls)} instructions in the core's trace.json. "
            "Use the file as msprof wrote it, or profile again."
        )


def _slowest(peers: list[_CoreTotals], notes: list[Note]) -> _CoreTotals:
    if all(peer.microseconds is not None for peer in peers):
        # Rounded to under a cycle, so that single-precision noise does not break a tie.
        return max(peers, key=lambda peer: (round(peer.microseconds or 0, 4), peer.summed_cycles))
    if len(peers) > 1:
        notes.append(Note("untimed-cores", {"core": peers[0].kind}))
    return max(peers, key=lambda peer: peer.summed_cycles)


def _core(
    totals: _CoreTotals,
    peers: list[_CoreTotals],
    soc: str | None,
    user_file: user_files.UserFile,
    notes: list[Note],
) -> Core:
    frame = tables.read_instructions(totals.files.instructions)
    innermost = {stack: _innermost(stack, user_file) for stack in {"", *totals.stacks.values()}}
    columns = (frame[name].tolist() for name in ("instr", "pipe", "call_count", "cycles"))
    rows = tuple(
        Row(instr, pipe, calls, cycles, *innermost[totals.stacks.get(address, "")])
        for address, instr, pipe, calls, cycles in zip(
            tables.addresses(frame), *columns, strict=True
        )
    )
    inclusive: tuple[LineCycles, ...] = ()
    if totals.files.lines is not None and not any(row.file for row in rows):
        inclusive = tuple(
            LineCycles(own, line, cycles)
            for file, line, cycles in tables.read_lines(totals.files.lines)
            if line and cycles and (own := user_file(file, line))
        )
    if totals.microseconds is None:
        return Core(totals.files.name, rows, None, inclusive)
    mhz = chips.simulator_mhz(soc) if soc else _clock_of(frame, notes)
    elapsed, pipes = round(totals.microseconds * mhz), (totals.busy or {}).items()
    times = [round(peer.microseconds * mhz) for peer in peers if peer.microseconds is not None]
    return Core(
        totals.files.name,
        rows,
        elapsed,
        inclusive,
        busy={pipe: round(busy.part * elapsed) for pipe, busy in pipes} or None,
        activity={pipe: busy.activity for pipe, busy in pipes},
        peers=tuple(times) if len(times) == len(peers) else (),
    )


def _innermost(stack: str, user_file: user_files.UserFile) -> tuple[str | None, int | None]:
    for frame in stack.splitlines():
        file, _, line = frame.strip().rpartition(":")
        number = int(line) if line.isdecimal() and len(line) < 10 else 0
        if number and (own := user_file(file, number)):
            return own, number
    return None, None


def _clock_of(frame: pd.DataFrame, notes: list[Note]) -> int:
    """The clock in MHz, from rows that ran once and so give one span in both units."""
    once = frame[frame["call_count"] == 1]
    error = {mhz: (once["cycles"] / mhz - once["running_time(us)"]).abs() for mhz in _CLOCKS}
    fitting = [mhz for mhz in _CLOCKS if (error[mhz] <= 0.00501).all()]
    mhz = (fitting or _CLOCKS)[0]
    if len(fitting) != 1:
        notes.append(Note("unnamed-chip", {"mhz": mhz}))
    return mhz


def _gaps_in_lines(cores: Mapping[CoreKind, Core]) -> Iterator[Note]:
    if not any(core.inclusive_lines or any(r.file for r in core.rows) for core in cores.values()):
        yield Note("no-lines")
        return
    for kind, core in cores.items():
        rows = [row for row in core.rows if row.pipe != "USERMARK"]
        total = sum(row.cycles for row in rows)
        placed = sum(row.cycles for row in rows if row.file)
        placed += sum(line.cycles for line in core.inclusive_lines)
        if core.inclusive_lines:
            yield Note("inclusive-lines")
        if total - placed > _UNATTRIBUTED_WORTH_A_NOTE * total:
            how = "unattributed-at-least" if core.inclusive_lines else "unattributed"
            yield Note(how, {"share": 1 - placed / total, "core": kind.title()})
