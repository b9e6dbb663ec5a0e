"""Decides which recorded launches are a kernel's cases, and what to try after a timeout."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.discovery.drivers import Candidate, LeftOut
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
    #: Whether launches are estimated, which is quick enough to give every run a case.
    estimates: bool = True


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

    @property
    def run_key(self) -> tuple[object, ...]:
        """Identifies its run, which several wants may have asked for."""
        step = self.run.step
        return self.recording.folder, step.id, step.test, step.marker_index

    @property
    def launch_key(self) -> tuple[object, ...]:
        return self.run_key, self.launch and self.launch.files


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
    #: Set if some of the files that were not tried do lead to it, and do not only import it.
    left_out: LeftOut | None = None

    def real_launches(self, place: str) -> list[CaseSource]:
        """The kernel's recorded launches that a device would see too, the smallest first."""
        every = _choices_in_files((*self.required, *self.explored), place)
        distinct = {each.launch_key: each for each in every}.values()
        real = (x for x in distinct if x.launch and not (x.launch.guess or x.run.step.widened))
        return sorted(real, key=lambda each: each.size)


def search(query: KernelQuery) -> Generator[tuple[Candidate, Want], Recording, SearchResult]:
    """Yields the files to record, each with what is wanted of it, and returns the cases.

    Each marker gives a case, and so do the launches of the candidate files, unless a marker has
    chosen. The baseline's cases are added last, so that a baseline never makes a run check less.
    """
    required: list[Recording] = []
    choices: list[CaseSource] = []
    has_chosen = False
    for marker, marked_file in query.markers.items():
        recording = yield marked_file, Want(marker=(marker.function, marker.index))
        required.append(recording)
        marked = _choose_for_marker(recording, marker, query)
        has_chosen |= bool(marked) and (marker.chooses_cases or query.shapes == "small")
        choices += marked

    explored: list[Recording] = []
    while not has_chosen and (
        file := next_file(query.place, query.candidates, explored, query.shapes)
    ):
        recording = yield file, Want(place=query.place, shapes=query.shapes)
        explored.append(recording)
    found = sorted(_choices_in_files(explored, query.place), key=lambda each: _rank(each, query))
    choices += _choose_unmarked(found, choices, query)

    for old, file in query.baseline:
        if _is_covered(old, choices):
            continue
        choice = None
        if file:
            recording = yield file, Want(case=as_required(old))
            required.append(recording)
            choice = _choose_for_baseline(recording, old, query, choices)
        choice = choice or _find_successor(old, found)
        if choice and all(choice.launch_key != each.launch_key for each in choices):
            choices.append(choice)
    has_untried_files = not has_chosen and len(query.candidates) > LIMITS.max_files
    return SearchResult(choices, required, explored, has_untried_files)


def after_timeout(choice: CaseSource, explored: Sequence[Recording]) -> CaseSource | Step | None:
    """What to try after a case timed out.

    It is the next smaller launch of its run, or of the `explored` files. If there is none, it is
    the step to record with its marker's shape halved. It is None if that cannot be halved either.
    """
    step, marker = choice.run.step, choice.run.step.marker
    if choice.launch is not None:
        if marker or not explored:
            others = _choices_in_run(choice.recording, choice.run, choice.launch.place)
        else:
            others = _choices_in_files(explored, choice.launch.place)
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


def _choose_unmarked(
    found: Sequence[CaseSource], marked: Sequence[CaseSource], query: KernelQuery
) -> list[CaseSource]:
    """The cases among the launches that were `found`, which come with the best first."""
    if query.shapes == "small":
        return list(found[:1])
    taken = {each.run_key for each in marked}
    as_written = [each for each in found if not each.run.step.widened]
    left = [each for each in as_written or found if each.run_key not in taken]
    of_each_kind = _firsts(left, lambda each: each.launch and kind_of(each.launch))
    if not query.estimates:
        return of_each_kind
    # A case answers for all the launches of its run. With `all`, each kind is shown as well.
    chosen = _firsts(left, lambda each: each.run_key)
    if query.shapes == "all":
        chosen += of_each_kind
    keys = {each.launch_key for each in chosen}
    return [each for each in left if each.launch_key in keys]


def _firsts(choices: Sequence[CaseSource], key: Callable[[CaseSource], object]) -> list[CaseSource]:
    """The first choice for each value of `key`."""
    firsts: dict[object, CaseSource] = {}
    for each in choices:
        firsts.setdefault(key(each), each)
    return list(firsts.values())


def _is_covered(old: Case, choices: Sequence[CaseSource]) -> bool:
    """Whether one of the choices can be compared with a baseline's case."""
    case = as_required(old)
    return any(
        case.matches(each.run.step)
        and (case.has_total or each.run.step.marker or each.size == old.elements)
        for each in choices
    )


def _choose_for_baseline(
    recording: Recording, old: Case, query: KernelQuery, taken: Sequence[CaseSource]
) -> CaseSource | None:
    """The counterpart of a baseline's case, or None if its driver is gone."""
    case, place = as_required(old), query.place

    def likeness(choice: CaseSource) -> tuple[object, ...]:
        is_taken = any(choice.launch_key == each.launch_key for each in taken)
        return is_taken, choice.size != old.elements, _rank(choice, query)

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

    Size counts last: one that is expected to fail, widened, unreliable or too large for the
    simulator is worse than any that is not.
    """
    launch = choice.launch
    assert launch is not None
    is_oversized = query.prefers_small_grids and launch.programs > launch.cores
    step = choice.run.step
    drawbacks = step.expects_failure, bool(step.widened), not launch.reliable, is_oversized
    if query.shapes == "small":
        return *drawbacks, distance_from_ideal(launch.elements)
    return *drawbacks, -launch.elements, -launch.programs


def _find_successor(old: Case, found: Sequence[CaseSource]) -> CaseSource | None:
    """The launch to compare with a baseline's case whose driver is gone.

    It is from the same test under a new name, or else any launch of the same size.
    """
    code = old.driver and old.driver.digest and (old.driver.digest, old.driver.parameters)
    renamed = [each for each in found if (each.run.step.digest, each.run.step.parameters) == code]
    same_size = (each for each in renamed or found if each.size == old.elements)
    return next(same_size, renamed[0] if renamed else None)
