"""Turns one captured launch into a Profile, by the slowest core of each kind."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pytest_triton_sim import chips
from pytest_triton_sim.captures import losses, tables, trace, user_files
from pytest_triton_sim.captures.busy import Busy, busy_pipes
from pytest_triton_sim.captures.errors import error_at
from pytest_triton_sim.captures.layout import CapturedLaunch, CoreFiles
from pytest_triton_sim.model import Core, CoreKind, LineCycles, Note, Profile, Row, TimeAxis
from pytest_triton_sim.system.activity import TICKS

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
    #: The cycles of all its instructions, which overlap in time.
    summed_cycles: int
    #: Its elapsed time, if its trace or the log gives that.
    microseconds: float | None
    #: Each address's call stack, from its trace.
    stacks: Mapping[int, str]
    #: How busy each pipe is, from its trace.
    busy: dict[str, Busy] | None
    #: The trace that holds it.
    trace: Path | None
    #: Whether its table has the kernel's last instruction.
    has_end: bool


def read_profile(
    launch: CapturedLaunch,
    *,
    soc: str | None = None,
    durations: Mapping[str, float] | None = None,
    user_file: user_files.UserFile = user_files.outside_libraries,
    expected: losses.Expected | None = None,
) -> Profile:
    """Reads a launch, or raises `CaptureError` unless every table is whole.

    `durations` has each core's microseconds from the log, for cores without a trace. A capture that
    lacks something `expected` gives an unreliable profile.
    """
    notes: list[Note] = []
    every_core = [
        _read_totals(files, path, timeline, (durations or {}).get(files.name))
        for files, path, timeline in _read_timelines(launch, notes)
    ]
    ends = {kind: [each.has_end for each in every_core if each.kind == kind] for kind in _KINDS}
    lost = losses.find(expected, ends) if expected else []
    user_file = functools.cache(user_file)
    cores: dict[CoreKind, Core] = {}
    for kind in _KINDS:
        if peers := [totals for totals in every_core if totals.kind == kind]:
            cores[kind] = _read_core(_slowest(peers, notes), peers, soc, user_file, notes)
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
        reliable=not lost,
        notes=(*lost, *notes),
        capture=str(launch.folder),
        microseconds=slowest.microseconds or None,
        timeline=str(slowest.trace) if slowest.trace else None,
    )


def _read_timelines(
    launch: CapturedLaunch, notes: list[Note]
) -> Iterator[tuple[CoreFiles, Path | None, trace.Timeline | None]]:
    """Yields each core with its trace. The large merged trace is read only if a core needs it."""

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
            timeline = merged().get(core.name)
            if timeline is None and len(launch.cores) == 1:
                timeline = merged().get(None)
            yield core, launch.merged_trace if timeline else None, timeline


def _read_totals(
    files: CoreFiles, path: Path | None, timeline: trace.Timeline | None, logged: float | None
) -> _CoreTotals:
    columns = tables.read_instructions(files.instructions)
    pipes = columns["pipe"]
    if files.lines is not None:
        tables.read_lines(files.lines)  # A damaged table of any core is refused.
    busy = None
    if timeline is not None:
        frame = tables.to_frame(columns)
        _check_no_row_is_lost(files, frame, timeline)
        busy = busy_pipes(timeline, frame)
    # A 310P core does both kinds of work, and a renamed table names no core.
    is_cube = "cubecore" in files.name or (
        "veccore" not in files.name and not set(pipes).isdisjoint(_CUBE_PIPES)
    )
    return _CoreTotals(
        files,
        "cube" if is_cube else "vector",
        int(columns["cycles"][pipes != "USERMARK"].sum()),
        timeline.end - timeline.start if timeline else logged,
        timeline.stacks if timeline else {},
        busy,
        path,
        bool((columns["instr"] == losses.END).any()),
    )


def _check_no_row_is_lost(files: CoreFiles, frame: pd.DataFrame, timeline: trace.Timeline) -> None:
    """Refuses a table that was cut between two rows, whose trace has more calls."""
    rows = frame[frame["pipe"] != "USERMARK"]
    listed = set(zip(rows["addr"].tolist(), rows["call_count"].tolist(), strict=True))
    if listed < timeline.calls.items():
        problem = (
            f"the table is cut short: it ends after {len(listed)} of the "
            f"{len(timeline.calls)} instructions in the core's trace.json"
        )
        raise error_at(files.instructions, len(frame) + 1, problem)


def _slowest(peers: list[_CoreTotals], notes: list[Note]) -> _CoreTotals:
    if all(peer.microseconds is not None for peer in peers):
        # Rounded to under a cycle, so that single-precision noise does not break a tie.
        return max(peers, key=lambda peer: (round(peer.microseconds or 0, 4), peer.summed_cycles))
    if len(peers) > 1:
        notes.append(Note("untimed-cores", {"core": peers[0].kind}))
    return max(peers, key=lambda peer: peer.summed_cycles)


def _read_core(
    totals: _CoreTotals,
    peers: list[_CoreTotals],
    soc: str | None,
    user_file: user_files.UserFile,
    notes: list[Note],
) -> Core:
    frame = tables.to_frame(tables.read_instructions(totals.files.instructions))
    stacks = {"", *totals.stacks.values()}
    places = {stack: _innermost_frame(stack, user_file) for stack in stacks}
    columns = [frame[name].tolist() for name in ("addr", "instr", "pipe", "call_count", "cycles")]
    rows = tuple(
        Row(instr, pipe, calls, cycles, *places[totals.stacks.get(address, "")])
        for address, instr, pipe, calls, cycles in zip(*columns, strict=True)
    )
    inclusive: tuple[LineCycles, ...] = ()
    if totals.files.lines is not None and not any(row.file for row in rows):
        inclusive = tuple(_read_inclusive_lines(totals.files.lines, user_file))
    if totals.microseconds is None:
        return Core(totals.files.name, rows, None, inclusive)
    mhz = chips.simulator_mhz(soc) if soc else _infer_clock(frame, notes)
    elapsed = round(totals.microseconds * mhz)
    pipes = totals.busy or {}
    times = [round(peer.microseconds * mhz) for peer in peers if peer.microseconds is not None]
    ticks = tuple(round(totals.microseconds * n / (TICKS - 1), 3) for n in range(TICKS))
    return Core(
        totals.files.name,
        rows,
        elapsed,
        inclusive,
        busy={pipe: round(busy.part * elapsed) for pipe, busy in pipes.items()} or None,
        activity={pipe: busy.activity for pipe, busy in pipes.items()},
        peers=tuple(times) if len(times) == len(peers) else (),
        axis=TimeAxis(ticks) if pipes else None,
    )


def _read_inclusive_lines(path: Path, user_file: user_files.UserFile) -> Iterator[LineCycles]:
    for file, line, cycles in tables.read_lines(path):
        own = user_file(file, line) if line and cycles else None
        if own:
            yield LineCycles(own, line, cycles)


def _innermost_frame(stack: str, user_file: user_files.UserFile) -> tuple[str | None, int | None]:
    for frame in stack.splitlines():
        file, _, line = frame.strip().rpartition(":")
        number = int(line) if line.isdecimal() and len(line) < 10 else 0
        if number and (own := user_file(file, number)):
            return own, number
    return None, None


def _infer_clock(frame: pd.DataFrame, notes: list[Note]) -> int:
    """Finds the clock in MHz. A row that ran once gives one span in both cycles and time."""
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
