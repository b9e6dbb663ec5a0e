"""Decides which recorded launches are a kernel's cases, and what to try after a timeout."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.diagnosis.cases import without_number
from pytest_triton_sim.discovery.drivers import MAX_CANDIDATES, Candidate
from pytest_triton_sim.gate.comparison import total
from pytest_triton_sim.model import Case, Kernel, Shapes
from pytest_triton_sim.recording.policy.files import Recording, next_file
from pytest_triton_sim.recording.policy.launches import distance_from_ideal, kind_of
from pytest_triton_sim.recording.steps import (
    FoundMarker,
    RecordedLaunch,
    RequiredCase,
    Step,
    StepRun,
    Want,
)


@dataclass(frozen=True)
class KernelQuery:
    """A kernel whose cases are wanted, with the files that may give them.

    `markers` are those that cover it, and `baseline` has its required cases. Each comes with its
    driver's file, unless that is gone or not to be run. `same_named` gives the places of the
    project's other kernels of that name; it is slow, and seldom needed. The simulator
    `prefers_small_grids`: it may crash on more programs than the chip has cores.
    """

    kernel: Kernel
    place: str
    candidates: Sequence[Candidate]
    markers: Mapping[FoundMarker, Candidate]
    baseline: Sequence[tuple[Case, Candidate | None]]
    same_named: Callable[[], Collection[str]]
    shapes: Shapes = "small"
    prefers_small_grids: bool = False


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
    unchecked: int = 0


def search(query: KernelQuery) -> Generator[tuple[Candidate, Want], Recording, SearchResult]:
    """Yields the files to record, each with what is wanted of it, and returns the cases.

    Each marker and each of the baseline's cases gives a case. Else the best launch does, or with
    `all` shapes the best of each kind.
    """
    required, choices, lost = [], [], []
    for marker, marked_file in query.markers.items():
        required.append((yield marked_file, Want(marker=(marker.function, marker.index))))
        choices += _of_marker(required[-1], marker, query)
    marked = list(choices)
    for old, file in query.baseline:
        case = as_required(old)
        if any(case.matches(choice.run.step) for choice in marked):
            continue
        if file:
            required.append((yield file, Want(case=case)))
        if not (file and (choice := _of_baseline(required[-1], old, query, choices))):
            lost.append(old)
        elif not any(choice.run is each.run and choice.launch is each.launch for each in choices):
            choices.append(choice)
    if marked or (choices and not lost and query.shapes != "all"):
        return SearchResult(choices, required)
    explored: list[Recording] = []
    while file := next_file(query.place, query.candidates, explored, query.shapes):
        explored.append((yield file, Want(place=query.place, shapes=query.shapes)))
    found = _launches(explored, query.place)
    found.sort(key=lambda each: (_successor_rank(each, lost), _rank(each, query)))
    if query.shapes == "all":
        choices += _one_of_each_kind(found, choices)
    else:
        choices += [each for each in found if all(each.run is not c.run for c in choices)][:1]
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


def _of_baseline(
    recording: Recording, old: Case, query: KernelQuery, taken: Sequence[Choice]
) -> Choice | None:
    """The counterpart of a baseline's case, or None if its driver is gone."""
    case, place = as_required(old), query.place

    def likeness(choice: Choice) -> tuple[object, ...]:
        is_taken = any(choice.launch is each.launch for each in taken)
        return is_taken, choice.size != _size_of(old), _rank(choice, query)

    own = (run for run in recording.runs if case.matches(run.step))
    if run := min(own, key=lambda run: run.step.id != case.id, default=None):
        if case.driver and case.driver.marked:
            return largest(recording, run, place)
        blank = Choice(recording, run, None)
        return min(_of_run(recording, run, place), key=likeness, default=blank)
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


def _rank(choice: Choice, query: KernelQuery) -> tuple[float, ...]:
    """Sorts the tests' own shapes first, then computed inputs, then the size that is wanted."""
    launch = choice.launch
    assert launch is not None
    is_oversized = query.prefers_small_grids and launch.programs > launch.cores
    doubts = bool(choice.run.step.widened), not launch.reliable, is_oversized
    if query.shapes == "small":
        return *doubts, distance_from_ideal(launch.elements)
    return *doubts, -launch.elements, -launch.programs


def _one_of_each_kind(found: Sequence[Choice], chosen: Sequence[Choice]) -> list[Choice]:
    """The first of each kind of launch that is not among the `chosen`."""
    known = {kind_of(each.launch) for each in chosen if each.launch}
    firsts: dict[object, Choice] = {}
    for each in found:
        if each.launch and kind_of(each.launch) not in known:
            firsts.setdefault(kind_of(each.launch), each)
    return list(firsts.values())


def _successor_rank(choice: Choice, lost: Sequence[Case]) -> int:
    """Sorts a `lost` case's test under a new name first, then a launch of such a case's size."""
    step = choice.run.step
    code = [(case.driver.digest, case.driver.parameters) for case in lost if case.driver]
    if step.digest and (step.digest, step.parameters) in code:
        return 0
    return 1 if choice.size in map(_size_of, lost) else 2


def _size_of(case: Case) -> int:
    return max((math.prod(tensor.shape) for tensor in case.tensors.values()), default=0)
