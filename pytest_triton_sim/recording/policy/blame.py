"""Decides why a kernel was not launched. `recording/reasons.py` puts the answer into words."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.steps import StepRun, file_of


@dataclass(frozen=True)
class TriedFile:
    """A file that was run for a kernel, and did not launch it."""

    candidate: Candidate
    #: The runs of its tests that lead to the kernel, or all its runs if none of those ran.
    runs: list[StepRun]
    #: If none of those ran because the project deselects them, the name of one.
    switched_off: str | None


@dataclass(frozen=True)
class Unreached:
    """The search for a kernel that was not launched, where no single failure explains it."""

    #: The files that were run, likeliest first.
    tried: list[TriedFile]
    #: Whether there are less likely files, which were not run.
    has_untried_files: bool
    #: The files of other kernels of the same name that were launched.
    same_named_files: set[str]
    #: Whether no file is a real test of it. Each only imports its module, or is many names away
    #: and did not pass.
    is_far: bool


def why_not_launched(name: str, search: SearchResult) -> StepRun | Unreached:
    """The run whose failure kept the kernel `name` from being launched, or else what was tried."""
    # A file whose tests only use other methods of a class on the way is not worth a mention.
    relevant = [r for r in search.explored if r.candidate.leading or r.candidate.distance is None]
    if failure := _find_failure(relevant):
        return failure
    runs = [run for recording in (*search.explored, *search.required) for run in recording.runs]
    files = {file_of(each.place) for run in runs for each in run.recorded if each.name == name}
    tried = [_summarize(recording) for recording in relevant]
    return Unreached(tried, search.has_untried_files, files, all(map(_is_far, relevant)))


def find_whole(place: str, search: SearchResult) -> str | None:
    """The name of a launched kernel that the code at a place is a part of."""
    runs = (run for recording in (*search.explored, *search.required) for run in recording.runs)
    return next((each.name for run in runs for each in run.recorded if place in each.parts), None)


def _find_failure(recordings: list[Recording]) -> StepRun | None:
    """The first run that broke and would probably have launched the kernel otherwise.

    Only files that are as near to the kernel as the likeliest one count. Once a test has passed
    without the launch, a failure of its other variants or of a later file explains nothing.
    """
    for recording in recordings:
        distance = recording.candidate.distance
        if distance is None or distance > (recordings[0].candidate.distance or 0):
            return None
        runs = _runs_that_may_launch(recording)
        passed = {run.step.owner for run in runs if run.outcome == "passed"}
        for run in runs:
            is_about_others = distance > LIMITS.max_blamed_distance and bool(run.ending.launches)
            if run.broke and run.step.owner not in passed and not is_about_others:
                return run
        if passed:
            return None
    return None


def _is_far(recording: Recording) -> bool:
    distance = recording.candidate.distance
    has_passed = any(run.outcome == "passed" for run in _runs_that_may_launch(recording))
    return distance is None or (distance > LIMITS.max_blamed_distance and not has_passed)


def _runs_that_may_launch(recording: Recording) -> list[StepRun]:
    """The file's import if that broke, and the runs of its drivers that lead to the kernel.

    What leads to the kernel may be a fixture, and no test. Then the runs of all its tests count.
    """
    leading = recording.candidate.leading
    steps = [run for run in recording.runs if run.step.kind != "import" and not run.step.widened]
    own = [run for run in steps if run.step.owner in (*leading, None)]
    if not own and not _find_switched_off(recording) and leading == recording.candidate.owners:
        own = steps
    return [run for run in recording.runs if run.step.kind == "import" and run.broke] + own


def _summarize(recording: Recording) -> TriedFile:
    runs = [run for run in recording.runs if run.step.kind != "import" or run.outcome != "passed"]
    runs = [run for run in runs if not run.step.widened]
    own = [run for run in runs if run.step.owner in recording.candidate.leading]
    if own:
        return TriedFile(recording.candidate, own, None)
    return TriedFile(recording.candidate, runs, _find_switched_off(recording))


def _find_switched_off(recording: Recording) -> str | None:
    """The name of a test that leads to the kernel and that the project deselects, if any."""
    owners = (test.owner for test in recording.switched_off)
    return next((owner for owner in owners if owner in recording.candidate.leading), None)
