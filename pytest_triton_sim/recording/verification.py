"""Says whether a kernel's results are right, by the assertions of the drivers that launch it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.model import MEASURED, Case, Config, KernelResult, Note, Verification
from pytest_triton_sim.recording.policy.cases import CaseSource, SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import StepRun, Want

#: Besides those of its cases, so many of a kernel's drivers are judged.
_MAX_OTHER_DRIVERS = 2

Verdict = tuple[bool | None, Verification]


def verify(
    row: KernelResult, recordings: Recordings, place: str, search: SearchResult
) -> KernelResult:
    """The row of the kernel at `place`, with a verdict on each case that made a launch."""
    if not search.choices:
        return row
    drivers = _runs_by_driver(recordings, place, search)
    own = dict.fromkeys(_driver_id(choice.run) for choice in search.choices)
    wanted = [*own, *[name for name in drivers if name not in own][:_MAX_OTHER_DRIVERS]]

    def with_verdict(case: Case) -> Case:
        """A mismatch in any driver decides. Else a pass in any does, its own driver's first."""
        if case.driver is None or case.driver.id not in drivers:
            return case
        config = case.config_settings if case.status in MEASURED else None
        found = (
            _judge(recordings, place, drivers[name], config)
            for name in dict.fromkeys([case.driver.id, *wanted])
            if name in drivers
        )
        verdict, how = min(found, key=lambda each: (False, True, None).index(each[0]))
        return replace(case, verified=verdict, verification=how)

    return replace(row, cases=tuple(map_configs(with_verdict, case) for case in row.cases))


def _driver_id(run: StepRun) -> str:
    return run.step.function or run.step.id


def _runs_by_driver(
    recordings: Recordings, place: str, search: SearchResult
) -> dict[str, list[CaseSource]]:
    """The runs that launched the kernel, by their driver. The smallest come first."""
    own = [choice.recording for choice in search.choices]
    files: list[Recording] = [*search.explored]
    if not files:  # A marker chose the cases, and no other test has run.
        candidates = dict.fromkeys(each.candidate for each in own)
        files = [recordings.record(each, Want(place=place)) for each in candidates]
    runs = [
        CaseSource(file, run, max(launches, key=lambda launch: launch.elements))
        for file in (*own, *files)
        for run in file.runs
        if (launches := run.launches_of(place))
    ]
    drivers: dict[str, list[CaseSource]] = {}
    for choice in sorted(runs, key=lambda each: (bool(each.run.step.widened), each.size)):
        drivers.setdefault(_driver_id(choice.run), []).append(choice)
    return drivers


def _judge(
    recordings: Recordings, place: str, known: Sequence[CaseSource], config: Config | None
) -> Verdict:
    """The verdict of a driver's cheapest variant; on a device, of all the `known` ones."""
    runs, candidate = [choice.run for choice in known], known[0].recording.candidate
    if not recordings.setup.device and candidate.kind != "generated":
        want = Want(place=place, step=runs[0].step)
        interpreted = recordings.verify(candidate, want, {}).runs
        runs = [interpreted[-1] if interpreted else StepRun(runs[0].step)]
        # All kernels share that run, in which each has its first config. Another needs its own.
        if config and runs[0].ending.checks.configs.get(place, config) != config:
            runs += recordings.verify(candidate, want, {place: config}).runs[-1:]
    found = [_verdict(run, place) for run in runs]
    for verdict in found:
        if verdict[0] is False:
            return verdict
    return found[0] if recordings.setup.device else found[-1]


def _verdict(run: StepRun, place: str) -> Verdict:
    ending, checks = run.ending, run.ending.checks
    is_launched = place in ending.launches
    if checks.is_mismatch and is_launched and not run.step.widened:
        return False, Verification(run.step.id, ending.reason)
    if place in checks.strays:
        why = Note("stray-store", {"tensor": checks.strays[place]})
    elif place in checks.checked:
        return True, Verification(run.step.id)
    elif checks.unjudged:
        why = checks.unjudged
    elif ending.outcome != "passed":
        why = Note("driver-stopped", {"how": f"{ending.outcome}: {ending.reason}".rstrip(": ")})
    else:
        why = Note("nothing-asserted" if is_launched else "not-launched-again")
    return None, Verification(run.step.id, word_note(why))
