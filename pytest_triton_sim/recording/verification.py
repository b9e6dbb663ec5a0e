"""Says whether a kernel's results are right, by the assertions of the drivers that launch it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.model import Case, KernelResult, Note, Verification
from pytest_triton_sim.recording.policy.cases import Choice, SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import StepRun, Want

#: Besides those of its cases, so many of a kernel's drivers are judged.
_MAX_OTHER_DRIVERS = 2

Verdict = tuple[bool | None, Verification]


def verified(
    row: KernelResult, recordings: Recordings, place: str, search: SearchResult
) -> KernelResult:
    """The row of the kernel at `place`, with a verdict on each case that made a launch."""
    found = _verdicts(recordings, place, search)

    def judged(case: Case) -> Case:
        verdict, how = found.get(case.driver.id if case.driver else "", (None, None))
        return replace(case, verified=verdict, verification=how)

    return replace(row, cases=tuple(map_configs(judged, case) for case in row.cases))


def _verdicts(recordings: Recordings, place: str, search: SearchResult) -> dict[str, Verdict]:
    """The verdict for each case's driver, by its id.

    A mismatch in any driver counts for all. A case whose own cannot tell takes another's pass.
    """
    drivers = _drivers(recordings, place, search)
    own = dict.fromkeys(_driver(choice.run) for choice in search.choices)
    wanted = [*own, *[name for name in drivers if name not in own][:_MAX_OTHER_DRIVERS]]
    found = {name: _judge(recordings, place, drivers[name]) for name in wanted if name in drivers}
    rank = {False: 0, True: 1, None: 2}
    return {
        name: min([found[name], *found.values()], key=lambda verdict: rank[verdict[0]])
        for name in own
        if name in found
    }


def _driver(run: StepRun) -> str:
    return run.step.function or run.step.id


def _drivers(recordings: Recordings, place: str, search: SearchResult) -> dict[str, list[Choice]]:
    """The runs that launched the kernel, by their driver. The smallest come first."""
    own = [choice.recording for choice in search.choices]
    files: list[Recording] = [*search.explored]
    if not files:  # A marker or a baseline chose the cases, and no other test has run.
        candidates = dict.fromkeys(each.candidate for each in own)
        files = [recordings.record(each, Want(place=place)) for each in candidates]
    runs = [
        Choice(file, run, max(launches, key=lambda launch: launch.elements))
        for file in (*own, *files)
        for run in file.runs
        if (launches := run.launches_of(place))
    ]
    drivers: dict[str, list[Choice]] = {}
    for choice in sorted(runs, key=lambda each: (bool(each.run.step.widened), each.size)):
        drivers.setdefault(_driver(choice.run), []).append(choice)
    return drivers


def _judge(recordings: Recordings, place: str, known: Sequence[Choice]) -> Verdict:
    """The verdict of a driver's cheapest variant; on a device, of all the `known` ones."""
    runs, candidate = [choice.run for choice in known], known[0].recording.candidate
    if not recordings.setup.device and candidate.kind != "generated":
        want = Want(place=place, step=runs[0].step)
        runs = [*recordings.verify(candidate, want).runs[-1:]] or [StepRun(runs[0].step)]
    found = [_verdict(run, place) for run in runs]
    return next((each for each in found if each[0] is False), found[0])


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
        why = Note("driver-stopped", {"how": ending.outcome, "why": ending.reason})
    else:
        why = Note("nothing-asserted" if is_launched else "not-launched-again")
    return None, Verification(run.step.id, word_note(why))
