"""Makes a Report from a capture that somebody else made, with only its files and log to go by."""

from __future__ import annotations

import functools
import linecache
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.captures import layout, log, losses, user_files
from pytest_triton_sim.captures.device import report as device
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.captures.layout import CapturedLaunch
from pytest_triton_sim.captures.profile import read_profile
from pytest_triton_sim.diagnosis.diagnose import SourceLine, diagnose
from pytest_triton_sim.gate.verdict import conclude
from pytest_triton_sim.launch.statements import statements
from pytest_triton_sim.model import SCHEMA, Case, KernelResult, Note, Report, Status, worst


def report_on(capture: Path, root: Path, soc: str | None, log_path: Path | None) -> Report:
    """Diagnoses a capture, with a row for each kernel and a case for each launch.

    Paths under `root` are shown relative to it.
    """
    tables = device.find_tables(capture.resolve())
    of_device = [*tables.launches, *tables.summaries]
    launches = [] if of_device and capture.is_file() else layout.find_launches(capture)
    if not launches and of_device:
        show = functools.partial(_show_path, root=root)
        return device.report_on(capture.resolve(), tables, soc, log_path, show)
    if not launches:
        raise CaptureError(_explain_no_tables(capture))
    runs: dict[Path | None, list[CapturedLaunch]] = {}
    for launch in launches:
        runs.setdefault(launch.run, []).append(launch)
    cases: dict[str, list[Case]] = {}
    socs = set()
    for run, peers in runs.items():
        found = log_path or layout.find_log(run, capture, only_run=len(runs) == 1)
        logged = log.read(found) if found else log.Log()
        socs.add(soc or logged.soc)
        for launch in peers:
            case = _diagnose_launch(launch, logged, len(peers) == 1, soc or logged.soc, root)
            case = replace(case, log=_show_path(found, root) if found else None)
            name = _kernel_name(launch, logged, len(launches) == 1, root)
            cases.setdefault(name, []).append(case)
    operator = _show_path(capture, root)
    rows = tuple(_make_row(operator, name, own) for name, own in cases.items())
    partial = [case for row in rows for case in row.cases if case.status != "profiled"]
    problems = tuple(f"the capture of {case.id} is partial" for case in partial)
    chip = socs.pop() if len(socs) == 1 else None
    notes: tuple[str, ...] = ()
    if of_device:
        notes = (f"{_show_path(of_device[0], root)} is from a device: name it to read it",)
    return conclude(Report(SCHEMA, "msprof", chip, kernels=rows, problems=problems, notes=notes))


def _diagnose_launch(
    launch: CapturedLaunch, logged: log.Log, alone: bool, soc: str | None, root: Path
) -> Case:
    folder = _show_path(launch.folder, root)
    case = Case(_launch_path(launch, root), "profiled", capture=folder)
    if partial := _why_partial(launch, logged):
        status, why = partial
        return replace(case, status=status, reason=f"{status}: {why}, so its data is partial")
    durations = logged.durations if alone and len(logged.kernels) < 2 else {}
    may_be_streamed = not logged.parsed_after_exit and (not soc or chips.streams_events(soc))
    expected = losses.Expected() if may_be_streamed else None
    profile = read_profile(launch, soc=soc, durations=durations, expected=expected)
    has_end = any(row.instr == losses.END for core in profile.cores.values() for row in core.rows)
    if soc and may_be_streamed and profile.reliable and not has_end:
        profile = replace(profile, notes=(*profile.notes, Note("no-end")))
    if logged.crash:
        note = Note("crash-after-capture", {"crash": logged.crash})
        profile = replace(profile, notes=(note, *profile.notes))
    if logged.error:
        note = Note("simulator-error", {"line": logged.error})
        profile = replace(profile, notes=(note, *profile.notes))
    timeline = profile.timeline and _show_path(Path(profile.timeline), root)
    return diagnose(
        case, replace(profile, capture=folder, timeline=timeline), functools.partial(_locate, root)
    )


def _why_partial(launch: CapturedLaunch, logged: log.Log) -> tuple[Status, str] | None:
    """The status and reason, if the log or the tool's marks show that the tables are partial."""
    if launch.tool_was_killed:
        return "failed", "msprof was killed before it had finished writing"
    if _another_followed(launch, logged):
        return None
    if logged.stopped:
        stopper = "msprof's timeout" if logged.timed_out else "an interrupt"
        return "timeout", f"the log shows that {stopper} stopped the application"
    if logged.crash and not (launch.completed or logged.parsed_after_exit):
        return "failed", f"the application {logged.crash}, and nothing shows that the launch ended"
    if launch.completed is False:
        return "failed", "the launch has no dump/object_dump.txt, which marks its end"
    return None


def _another_followed(launch: CapturedLaunch, logged: log.Log) -> bool:
    """Whether a later launch started, which proves that this one ended."""
    return logged.kernels[:-1].count(launch.kernel) > launch.index


def _kernel_name(launch: CapturedLaunch, logged: log.Log, alone: bool, root: Path) -> str:
    only = logged.kernels[0] if len(set(logged.kernels)) == 1 else None
    if name := launch.kernel or only:
        return name.removesuffix("_mix_aic").removesuffix("_mix_aiv")
    return "(unnamed)" if alone else _launch_path(launch, root)


def _launch_path(launch: CapturedLaunch, root: Path) -> str:
    table = launch.cores[0].instructions
    is_lone_table = len(launch.cores) == 1 and table.parent == launch.folder
    return _show_path(table if is_lone_table else launch.folder, root)


def _make_row(operator: str, name: str, cases: list[Case]) -> KernelResult:
    status = worst(case.status for case in cases)
    reason = next(case.reason for case in cases if case.status == status)
    return KernelResult(f"{operator}::{name}", name, operator, 0, status, reason, tuple(cases))


def _locate(root: Path, file: str, line: int) -> SourceLine:
    own = user_files.local_copy(file, root)
    if own is None:
        return SourceLine(file)
    text = linecache.getline(str(own), line).strip()
    return SourceLine(_show_path(own, root), text, line in _heads(own))


def _heads(file: Path) -> frozenset[int]:
    """The lines of a file's `def`s and loop heads."""
    try:
        return statements("".join(linecache.getlines(str(file)))).heads
    except (SyntaxError, ValueError):  # A capture may also name C++ files.
        return frozenset()


def _show_path(path: Path, root: Path) -> str:
    path, root = path.resolve(), root.resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _explain_no_tables(capture: Path) -> str:
    message = (
        f"{capture} holds no instr_exe table of `msprof op simulator`, and no table of a device."
    )
    for path in layout.logs_in(capture):
        if kernels := ", ".join(dict.fromkeys(log.parse(layout.read_if_possible(path)).kernels)):
            message += f" {path.name} is the log of a run that profiled {kernels}."
            break
    return (
        f"{message} Name the OPPROF_* folder that the tool wrote, or one *_instr_exe.csv, "
        "op_summary_*.csv or kernel_details.csv."
    )
