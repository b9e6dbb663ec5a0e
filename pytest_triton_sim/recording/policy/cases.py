"""Decides which recorded launches are a kernel's cases, and what to try after a timeout."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.limits import LIMITS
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
    """A kernel whose cases are wanted, with the files that may give them."""

    kernel: Kernel
    #: The real path of its file, and its line.
    place: str
    #: The files that may launch it, likeliest first.
    candidates: Sequence[Candidate]
    #: The markers that cover it, each with its file.
    markers: Mapping[FoundMarker, Candidate]
    #: Its cases in the baseline, each with its driver's file unless that is gone or not to be run.
    baseline: Sequence[tuple[Case, Candidate | None]]
    #: Finds the places of the project's other kernels of its name. It is slow, and seldom needed.
    same_named: Callable[[], Collection[str]]
    #: The size of launch that is wanted.
    shapes: Shapes = "small"
    #: True for the simulator, which may crash on more programs than the chip has cores.
    prefers_small_grids: bool = False


@dataclass(frozen=True)
class CaseSource:
    """Where a case comes from."""

    #: The file's recording, which holds the run.
    recording: Recording
    #: The run of the case's driver.
    run: StepRun
    #: The launch that shows the case. None if the driver should have made one, and did not.
    launch: RecordedLaunch | None

    @property
    def size(self) -> int:
        return self.launch.elements if self.launch else 0


@dataclass(frozen=True)
class SearchResult:
    """A kernel's cases, and the files that were recorded to find them."""

    #: One for each case.
    choices: Sequence[CaseSource]
    #: The recordings for its markers and its baseline's cases.
    required: Sequence[Recording]
    #: The recordings of its candidate files, likeliest first.
    explored: Sequence[Recording] = ()
    #: Whether it has more candidate files than are ever tried.
    has_untried_files: bool = False
    #: How many variants of its drivers no case stands for.
    unchecked: int = 0


def search(query: KernelQuery) -> Generator[tuple[Candidate, Want], Recording, SearchResult]:
    """Yields the files to record, each with what is wanted of it, and returns the cases.

    Each marker and each of the baseline's cases gives a case. Without these, the best launch
    of the candidate files does, or with `all` shapes the best of each kind.
    """
    required: list[Recording] = []
    marked: list[CaseSource] = []
    for marker, marked_file in query.markers.items():
        recording = yield marked_file, Want(marker=(marker.function, marker.index))
        required.append(recording)
        marked += _choose_for_marker(recording, marker, query)

    choices = list(marked)
    lost: list[Case] = []  # The baseline's cases whose driver is gone.
    for old, file in query.baseline:
        case = as_required(old)
        if any(case.matches(choice.run.step) for choice in marked):
            continue
        choice = None
        if file:
            recording = yield file, Want(case=case)
            required.append(recording)
            choice = _choose_for_baseline(recording, old, query, choices)
        if choice is None:
            lost.append(old)
        elif not any(choice.run is each.run and choice.launch is each.launch for each in choices):
            choices.append(choice)
    if marked or (choices and not lost and query.shapes != "all"):
        return SearchResult(choices, required)

    explored: list[Recording] = []
    while file := next_file(query.place, query.candidates, explored, query.shapes):
        recording = yield file, Want(place=query.place, shapes=query.shapes)
        explored.append(recording)
    found = _choices_in_files(explored, query.place)
    found.sort(key=lambda each: (_successor_rank(each, lost), _rank(each, query)))
    if query.shapes == "all":
        choices += _one_of_each_kind(found, choices)
    else:
        choices += [each for each in found if all(each.run is not c.run for c in choices)][:1]
    return SearchResult(choices, required, explored, len(query.candidates) > LIMITS.max_files)


def after_timeout(choice: CaseSource, explored: Sequence[Recording]) -> CaseSource | Step | None:
    """What to try after a case timed out.

    It is the next smaller launch that was recorded. If there is none, it is the step to record with
    its marker's shape halved. It is None if the shape cannot be halved either.
    """
    step, marker = choice.run.step, choice.run.step.marker
    if choice.launch is not None:
        if marker:
            others = _choices_in_run(choice.recording, choice.run, choice.launch.place)
        else:
            others = _choices_in_files(explored or [choice.recording], choice.launch.place)
        if smaller := [other for other in others if other.size < choice.size]:
            return max(smaller, key=lambda each: each.size)
    can_halve = marker and marker.shape and marker.halved(step.shape) != step.shape
    return replace(step, shrunk=step.shrunk + 1) if can_halve else None


def largest(recording: Recording, run: StepRun, place: str) -> CaseSource:
    """A run's largest launch of a kernel, which is the one that shows a marker's case."""
    made = _choices_in_run(recording, run, place)
    return max(made, key=lambda each: each.size, default=CaseSource(recording, run, None))


def as_required(case: Case) -> RequiredCase:
    return RequiredCase(case.run_id, case.driver, has_total=total(case) is not None)


def _choose_for_marker(
    recording: Recording, marker: FoundMarker, query: KernelQuery
) -> list[CaseSource]:
    """A marker's cases, whether or not they made the launch. Empty if it means other kernels."""
    place, runs = query.place, recording.runs_of(marker)
    choices = [largest(recording, run, place) for run in runs]
    is_launched = any(choice.launch for choice in choices)
    if not is_launched and _means_other_kernels(recording, marker, query):
        return []
    return [each for each in choices if each.launch or each.run.outcome != "passed"] or choices[-1:]


def _means_other_kernels(recording: Recording, marker: FoundMarker, query: KernelQuery) -> bool:
    """Whether a marker whose test did not launch this kernel was never meant for it."""
    if not marker.kernels:
        return query.place not in recording.interrupted_goals(marker)
    if query.kernel.name not in marker.kernels:
        return False
    # A name that several kernels bear means those that the test launches, or leads to.
    others = set(query.same_named())
    if any(launch.place in others for run in recording.runs_of(marker) for launch in run.recorded):
        return True
    return query.place not in recording.goals and not others.isdisjoint(recording.goals)


def _choose_for_baseline(
    recording: Recording, old: Case, query: KernelQuery, taken: Sequence[CaseSource]
) -> CaseSource | None:
    """The counterpart of a baseline's case, or None if its driver is gone."""
    case, place = as_required(old), query.place

    def likeness(choice: CaseSource) -> tuple[object, ...]:
        is_taken = any(choice.launch is each.launch for each in taken)
        return is_taken, choice.size != _size_of(old), _rank(choice, query)

    own = (run for run in recording.runs if case.matches(run.step))
    if run := min(own, key=lambda run: run.step.id != case.id, default=None):
        if case.driver and case.driver.marked:
            return largest(recording, run, place)
        blank = CaseSource(recording, run, None)
        return min(_choices_in_run(recording, run, place), key=likeness, default=blank)
    # If its file does not import, or is skipped, the driver is taken to have ended that way.
    for run in recording.runs:
        if run.step.kind == "import" and run.outcome != "passed":
            step = replace(run.step, id=case.id)
            if case.driver:
                step = replace(step, function=case.driver.id, parameters=case.driver.parameters)
            return CaseSource(recording, StepRun(step, ending=run.ending), None)
    return None


def _choices_in_run(recording: Recording, run: StepRun, place: str) -> list[CaseSource]:
    return [CaseSource(recording, run, launch) for launch in run.launches_of(place)]


def _choices_in_files(recordings: Iterable[Recording], place: str) -> list[CaseSource]:
    return [
        c for each in recordings for run in each.runs for c in _choices_in_run(each, run, place)
    ]


def _rank(choice: CaseSource, query: KernelQuery) -> tuple[float, ...]:
    """The sort key of a launch, the best first.

    Size counts last: one that is widened, unreliable or too large for the simulator is worse than
    any that is not.
    """
    launch = choice.launch
    assert launch is not None
    is_oversized = query.prefers_small_grids and launch.programs > launch.cores
    drawbacks = bool(choice.run.step.widened), not launch.reliable, is_oversized
    if query.shapes == "small":
        return *drawbacks, distance_from_ideal(launch.elements)
    return *drawbacks, -launch.elements, -launch.programs


def _one_of_each_kind(
    found: Sequence[CaseSource], chosen: Sequence[CaseSource]
) -> list[CaseSource]:
    """The first of each kind of launch that is not among the `chosen`."""
    known = {kind_of(each.launch) for each in chosen if each.launch}
    firsts: dict[object, CaseSource] = {}
    for each in found:
        if each.launch and kind_of(each.launch) not in known:
            firsts.setdefault(kind_of(each.launch), each)
    return list(firsts.values())


def _successor_rank(choice: CaseSource, lost: Sequence[Case]) -> int:
    """The sort key of a launch as a replacement for one of the baseline's `lost` cases.

    The same test under a new name comes first, and then any launch of the same size.
    """
    step = choice.run.step
    code = [(case.driver.digest, case.driver.parameters) for case in lost if case.driver]
    if step.digest and (step.digest, step.parameters) in code:
        return 0
    return 1 if choice.size in map(_size_of, lost) else 2


def _size_of(case: Case) -> int:
    return max((math.prod(tensor.shape) for tensor in case.tensors.values()), default=0)
