"""A Report from a capture that somebody else made, with only its files and log to go by."""

from __future__ import annotations

import functools
import linecache
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.captures import layout, log, sources
from pytest_triton_sim.captures.layout import CapturedLaunch, CaptureError
from pytest_triton_sim.captures.profile import read_profile
from pytest_triton_sim.diagnosis.diagnose import diagnose
from pytest_triton_sim.gate.verdict import conclude
from pytest_triton_sim.model import SCHEMA, Case, KernelResult, Note, Report, Status, worst


def report_on(capture: Path, root: Path, soc: str | None, log_path: Path | None) -> Report:
    """A row per kernel and a case per launch. Paths under `root` are shown relative to it."""
    launches = layout.find_launches(capture)
    if not launches:
        raise CaptureError(_nothing_in(capture))
    runs: dict[Path | None, list[CapturedLaunch]] = {}
    for launch in launches:
        runs.setdefault(launch.run, []).append(launch)
    cases: dict[str, list[Case]] = {}
    socs = set()
    for peers in runs.values():
        found = log_path or layout.find_log(peers[0], capture, only_run=len(runs) == 1)
        said = log.read(found) if found else log.Log()
        socs.add(soc or said.soc)
        for launch in peers:
            case = _case(launch, said, len(peers) == 1, soc or said.soc, root)
            case = replace(case, log=_shown(found, root) if found else None)
            cases.setdefault(_name(launch, said, len(launches) == 1, root), []).append(case)
    operator = _shown(capture, root)
    rows = tuple(_row(operator, name, own) for name, own in cases.items())
    partial = [case for row in rows for case in row.cases if case.status != "profiled"]
    problems = tuple(f"the capture of {case.id} is partial" for case in partial)
    chip = socs.pop() if len(socs) == 1 else None
    return conclude(Report(SCHEMA, "msprof", chip, kernels=rows, problems=problems))


def _case(launch: CapturedLaunch, said: log.Log, alone: bool, soc: str | None, root: Path) -> Case:
    folder = _shown(launch.folder, root)
    case = Case(_place(launch, root), "profiled", capture=folder)
    if cut := _cut_short(launch, said):
        status, cause = cut
        return replace(case, status=status, reason=f"{status}: {cause}, so its data is partial")
    durations = said.durations if alone and len(said.kernels) < 2 else {}
    profile = read_profile(launch, soc=soc, durations=durations)
    if said.crash:
        note = Note("crash-after-capture", {"crash": said.crash})
        profile = replace(profile, notes=(note, *profile.notes))
    return diagnose(case, replace(profile, capture=folder), functools.partial(_locate, root))


def _cut_short(launch: CapturedLaunch, said: log.Log) -> tuple[Status, str] | None:
    """Partial tables look normal, so only the log and the tool's own marks can tell."""
    if launch.tool_was_killed:
        return "failed", "msprof was killed before it had finished writing"
    if _another_followed(launch, said):
        return None
    if said.stopped:
        cause = "msprof's timeout" if said.timed_out else "an interrupt"
        return "timeout", f"the log shows that {cause} stopped the application"
    if said.crash and not (launch.completed or said.parsed_after_exit):
        return "failed", f"the application {said.crash}, and nothing shows that the launch ended"
    if launch.completed is False:
        return "failed", "the launch has no dump/object_dump.txt, which marks its end"
    return None


def _another_followed(launch: CapturedLaunch, said: log.Log) -> bool:
    """Each launch is waited for, so only the last can have been cut."""
    return said.kernels[:-1].count(launch.kernel) > launch.index


def _name(launch: CapturedLaunch, said: log.Log, alone: bool, root: Path) -> str:
    logged = said.kernels[0] if len(set(said.kernels)) == 1 else None
    if name := launch.kernel or logged:
        return name.removesuffix("_mix_aic").removesuffix("_mix_aiv")
    return "(unnamed)" if alone else _place(launch, root)


def _place(launch: CapturedLaunch, root: Path) -> str:
    table = launch.cores[0].instructions
    is_lone_table = len(launch.cores) == 1 and table.parent == launch.folder
    return _shown(table if is_lone_table else launch.folder, root)


def _row(operator: str, name: str, cases: list[Case]) -> KernelResult:
    status = worst(case.status for case in cases)
    reason = next(case.reason for case in cases if case.status == status)
    return KernelResult(f"{operator}::{name}", name, operator, 0, status, reason, tuple(cases))


def _locate(root: Path, file: str, line: int) -> tuple[str, str]:
    if (own := sources.local_copy(file, root)) is None:
        return file, ""
    return _shown(own, root), linecache.getline(str(own), line).strip()


def _shown(path: Path, root: Path) -> str:
    path, root = path.resolve(), root.resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _nothing_in(capture: Path) -> str:
    message = f"{capture} holds no instr_exe table of `msprof op simulator`."
    for path in layout.logs_in(capture):
        if kernels := ", ".join(dict.fromkeys(log.parse(layout.peek(path)).kernels)):
            message += f" {path.name} is the log of a run that profiled {kernels}."
            break
    return f"{message} Name the OPPROF_* folder that the tool wrote, or one *_instr_exe.csv."
