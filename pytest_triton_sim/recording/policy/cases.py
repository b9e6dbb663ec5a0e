"""Decides which recorded launches are a kernel's cases, and what to try after a timeout."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.diagnosis.cases import without_number
from pytest_triton_sim.discovery.drivers import MAX_CANDIDATES, Candidate
from pytest_triton_sim.gate.comparison import total
from pytest_triton_sim.model import Case, Kernel
from pytest_triton_sim.recording.policy.files import Recording, next_file
from pytest_triton_sim.recording.policy.launches import distance_from_ideal
from pytest_triton_sim.recording.steps import (
    FoundMarker,
    RecordedLaunch,
    RequiredCase,
    Step,
    StepRun,
)


@dataclass(frozen=True)
class KernelQuery:
    """A kernel whose cases are wanted, with the files that may give them.

    `markers` are those that cover it, and `baseline` has its required cases. Each comes with its
    driver's file, unless that is gone or not to be run. `same_named` gives the places of the
    project's other kernels of that name; it is slow, and seldom needed.
    """

    kernel: Kernel
    place: str
    candidates: Sequence[Candidate]
    markers: Mapping[FoundMarker, Candidate]
    baseline: Sequence[tuple[Case, Candidate | None]]
    same_named: Callable[[], Collection[str]]


@dataclass(frozen=True)
class Choice:
    """The run that a case comes from, and its `launch`, unless the run failed to make one."""

    recording: Recording
    run: StepRun
    launch: RecordedLaunch | None

    @property
    def size(self) -> int:
        return self.launch.elements if self.launch else 0


@dataclass(frozen=True)
class SearchResult:
    """A kernel's cases, and the files that were recorded to find them.

    `required` are the files with its markers or baseline cases, and `explored` its candidates.
    """

    choices: Sequence[Choice]
    required: Sequence[Recording]
    explored: Sequence[Recording] = ()
    has_untried_files: bool = False


def search(query: KernelQuery) -> Generator[Candidate, Recording, SearchResult]:
    """Yields the files to record, and returns the cases.

    Each marker and each of the baseline's cases gives a case. Else the best launch does.
    """
    required, choices, lost = [], [], []
    for marker, marked_file in query.markers.items():
        required.append((yield marked_file))
        choices += _of_marker(required[-1], marker, query)
    is_marked = bool(choices)
    for old, file in query.baseline:
        case = as_required(old)
        if any(case.matches(choice.run.step) for choice in choices):
            continue
        if file:
            required.append((yield file))
        if file and (choice := _of_baseline(required[-1], case, query.place)):
            choices.append(choice)
        else:
            lost.append(old)
    if is_marked or (choices and not lost):
        return SearchResult(choices, required)
    explored: list[Recording] = []
    while file := next_file(query.place, query.candidates, explored):
        explored.append((yield file))
    found = _launches(explored, query.place)
    found = [each for each in found if all(each.run is not other.run for other in choices)]
    choices += sorted(found, key=lambda each: (_successor_rank(each, lost), _rank(each)))[:1]
    return SearchResult(choices, required, explored, len(query.candidates) > MAX_CANDIDATES)


def after_timeout(choice: Choice, explored: Sequence[Recording]) -> Choice | Step | None:
    """The next smaller recorded launch, else the step to record with its marker's shape halved."""
    step, marker = choice.run.step, choice.run.step.marker
    if choice.launch is not None:
        others = _launches(explored or [choice.recording], choice.launch.place)
        if marker:
            others = _of_run(choice.recording, choice.run, choice.launch.place)
        if smaller := [other for other in others if other.size < choice.size]:
            return max(smaller, key=lambda each: each.size)
    can_halve = marker and marker.shape and marker.halved(step.shape) != step.shape
    return replace(step, shrunk=step.shrunk + 1) if can_halve else None


def largest(recording: Recording, run: StepRun, place: str) -> Choice:
    """A run's largest launch of a kernel, which is the one that shows a marker's case."""
    made = _of_run(recording, run, place)
    return max(made, key=lambda each: each.size, default=Choice(recording, run, None))


def as_required(case: Case) -> RequiredCase:
    return RequiredCase(without_number(case.id), case.driver, has_total=total(case) is not None)


def _of_marker(recording: Recording, marker: FoundMarker, query: KernelQuery) -> list[Choice]:
    """A marker's cases, whether or not they made the launch. Empty if it means other kernels."""
    place, runs = query.place, recording.runs_of(marker)
    choices = [largest(recording, run, place) for run in runs]
    if not any(choice.launch for choice in choices):
        if not marker.kernels and place not in recording.interrupted_goals(marker):
            return []
        if query.kernel.name in marker.kernels:
            # A bare name that several kernels bear means those that the test launches, or reaches.
            others = set(query.same_named())
            if any(launch.place in others for run in runs for launch in run.recorded):
                return []
            if place not in recording.goals and not others.isdisjoint(recording.goals):
                return []
    return [each for each in choices if each.launch or each.run.outcome != "passed"] or choices[-1:]


def _of_baseline(recording: Recording, case: RequiredCase, place: str) -> Choice | None:
    """The counterpart of a baseline's case, or None if its driver is gone."""
    own = (run for run in recording.runs if case.matches(run.step))
    if run := min(own, key=lambda run: run.step.id != case.id, default=None):
        if case.driver and case.driver.marked:
            return largest(recording, run, place)
        return min(_of_run(recording, run, place), key=_rank, default=Choice(recording, run, None))
    # Its file does not import, or is skipped: that is how the driver itself has ended.
    for run in (r for r in recording.runs if r.step.kind == "import" and r.outcome != "passed"):
        step = replace(run.step, id=case.id)
        if driver := case.driver:
            step = replace(step, function=driver.id, parameters=driver.parameters)
        return Choice(recording, StepRun(step, ending=run.ending), None)
    return None


def _of_run(recording: Recording, run: StepRun, place: str) -> list[Choice]:
    return [Choice(recording, run, launch) for launch in run.launches_of(place)]


def _launches(recordings: Iterable[Recording], place: str) -> list[Choice]:
    return [c for each in recordings for run in each.runs for c in _of_run(each, run, place)]


def _rank(choice: Choice) -> tuple[bool, bool, float]:
    """Sorts the tests' own shapes first, then computed inputs, then a size near the ideal."""
    unreliable = not (choice.launch and choice.launch.reliable)
    return bool(choice.run.step.widened), unreliable, distance_from_ideal(choice.size)


def _successor_rank(choice: Choice, lost: Sequence[Case]) -> int:
    """Sorts a `lost` case's test under a new name first, then a launch of such a case's size."""
    step = choice.run.step
    code = [(case.driver.digest, case.driver.parameters) for case in lost if case.driver]
    if step.digest and (step.digest, step.parameters) in code:
        return 0
    sizes = (max((math.prod(t.shape) for t in case.tensors.values()), default=0) for case in lost)
    return 1 if choice.size in sizes else 2
