"""Decides why a kernel was not launched. `recording/reasons.py` puts the answer into words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.steps import StepRun, file_of


@dataclass(frozen=True)
class TriedFile:
    """A file that was run for a kernel, and did not launch it."""

    candidate: Candidate
    #: The runs of its tests that lead to the kernel.
    runs: list[StepRun]
    #: If none of those ran because the project deselects them, the name of one.
    switched_off: str | None
    #: Whether one launched the kernel where it expected an error.
    is_misused: bool
    #: How many variants of those that pass were not run.
    variants_left: int


@dataclass(frozen=True)
class Unreached:
    """The search for a kernel that was not launched, where no single failure explains it."""

    #: The files that were run and that lead to it, likeliest first.
    tried: list[TriedFile]
    #: The files of other kernels of the same name that were launched.
    same_named_files: set[str]


def why_not_launched(name: str, place: str, search: SearchResult) -> StepRun | Unreached:
    """The run whose failure kept a kernel from being launched, or else what was tried."""
    runs = [run for recording in (*search.explored, *search.required) for run in recording.runs]
    files = {file_of(each.place) for run in runs for each in run.recorded if each.name == name}
    leading = _leading_files(search.explored, {file_of(place), *files})
    if failure := _find_failure(leading):
        return failure
    tried = [_summarize(recording, place) for recording in leading]
    return Unreached(tried, files)


def is_far_from_kernel(run: StepRun, search: SearchResult) -> bool:
    """Whether only a long chain of names leads from a run's file to the kernel."""
    own = (each for each in search.explored if any(run is other for other in each.runs))
    return all(each.candidate.is_far for each in own)


def find_whole(place: str, search: SearchResult) -> str | None:
    """The name of a launched kernel that the code at a place is a part of."""
    runs = (run for recording in (*search.explored, *search.required) for run in recording.runs)
    return next((each.name for run in runs for each in run.recorded if place in each.parts), None)


def find_hiding_guess(run: StepRun) -> Note | None:
    """A guess that may have kept a run from launching a kernel.

    One that was read in a file through which none of its launches went is a check of their results.
    """
    if not run.recorded:
        return run.ending.guess
    guess = run.ending.deciding_guess
    launching = {file_of(place) for each in run.recorded for place in each.callers}
    return guess if guess and guess.file in launching else None


def _leading_files(recordings: Sequence[Recording], homes: set[str]) -> list[Recording]:
    """The recordings whose tests are tests of a kernel, which is in one of the `homes`.

    A library's table of all its operators makes a chain of names from any test to any kernel. So a
    long chain counts only if it is among the shortest, and its test launches nothing unrelated.
    """
    named = [each for each in recordings if each.candidate.leading]
    nearest = min((each.candidate.distance or 0 for each in named), default=0)

    def leads(recording: Recording) -> bool:
        distance = recording.candidate.distance or 0
        if not recording.candidate.is_far:
            return distance <= nearest + LIMITS.spare_blamed_distance
        runs = _runs_that_may_launch(recording)
        launched = {file_of(place) for run in runs for place in run.ending.launches}
        return distance <= nearest + 1 and (not launched or not homes.isdisjoint(launched))

    return list(filter(leads, named))


def _find_failure(recordings: list[Recording]) -> StepRun | None:
    """The first run that broke and would probably have launched the kernel otherwise.

    Only files that are as near to the kernel as the likeliest one count. Once a test has passed
    without the launch, a failure of its other variants or of a later file explains nothing.
    """
    for recording in recordings:
        if (recording.candidate.distance or 0) > (recordings[0].candidate.distance or 0):
            return None
        runs = _runs_that_may_launch(recording)
        passed = {run.step.owner for run in runs if run.outcome == "passed"}
        for run in runs:
            if run.broke and run.step.owner not in passed:
                return run
        if passed:
            return None
    return None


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


def _summarize(recording: Recording, place: str) -> TriedFile:
    skipped = [r for r in recording.runs if r.step.kind == "import" and r.outcome == "skipped"]
    runs = skipped + _runs_that_may_launch(recording)
    has_own = any(run.step.kind != "import" for run in runs)
    is_misused = any(place in run.ending.misused for run in runs)
    switched_off = None if has_own else _find_switched_off(recording)
    left = _count_variants_left(recording, runs)
    return TriedFile(recording.candidate, runs, switched_off, is_misused, left)


def _count_variants_left(recording: Recording, runs: list[StepRun]) -> int:
    passing = {run.step.function for run in runs if run.outcome == "passed"}
    ran = Counter(function for function, _ in {(run.step.function, run.step.test) for run in runs})
    return sum(
        max(0, test.variants - ran[test.function])
        for test in recording.listed
        if test.function in passing and test.owner in recording.candidate.leading
    )


def _find_switched_off(recording: Recording) -> str | None:
    """The name of a test that leads to the kernel and that the project deselects, if any."""
    owners = (test.owner for test in recording.switched_off)
    return next((owner for owner in owners if owner in recording.candidate.leading), None)
