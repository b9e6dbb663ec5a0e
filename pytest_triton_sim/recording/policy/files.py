"""Decides which driver files are recorded for a kernel, and what each of them looks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_triton_sim.discovery.drivers import Candidate, Plan
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.model import Kernel, Shapes
from pytest_triton_sim.recording.steps import (
    FoundMarker,
    KernelGoal,
    ListedTest,
    StepRun,
    SwitchedOffTest,
)


@dataclass(frozen=True)
class Recording:
    """What one driver file gave for one want."""

    #: The file, and how it was run.
    candidate: Candidate
    #: Its import, and the steps that the want asked for.
    runs: Sequence[StepRun]
    #: The folder with the files of its launches.
    folder: str = ""
    #: The kernels that it may launch, by place.
    goals: Mapping[str, KernelGoal] = field(default_factory=dict)
    #: Its tests that the project deselects.
    switched_off: Sequence[SwitchedOffTest] = ()
    #: Mistakes to tell the user of, such as a test id that matches nothing.
    problems: Sequence[str] = ()
    #: All its tests that are switched on, whether or not they ran.
    listed: Sequence[ListedTest] = ()

    def runs_of(self, marker: FoundMarker) -> list[StepRun]:
        """A marker's runs. Skipped variants count only if no other ran."""
        key = marker.function, marker.index
        runs = [run for run in self.runs if (run.step.function, run.step.marker_index) == key]
        return [run for run in runs if run.outcome != "skipped" or run.recorded] or runs[-1:]

    def interrupted_goals(self, marker: FoundMarker) -> set[str]:
        """The places of the kernels that a marker's test leads to, if it stopped before its end."""
        # A budget must not lapse because its test was skipped.
        stopped = {
            run.step.owner
            for run in self.runs_of(marker)
            if run.broke or (run.outcome != "passed" and marker.max_cycles is not None)
        }
        return {place for place, goal in self.goals.items() if not stopped.isdisjoint(goal.leading)}


def candidates_of(kernel: Kernel, kernels: Sequence[Kernel], plan: Plan) -> tuple[Candidate, ...]:
    """The files that may launch a kernel, likeliest first."""
    if not kernel.inlined:
        return plan.candidates[kernel.id]
    # Host code never names it, so only a neighbour's driver could show a launch of it.
    neighbours = (k for k in kernels if k.file == kernel.file and not k.inlined)
    return next((plan.candidates[k.id][:1] for k in neighbours), ())


def goals_by_driver(
    plan: Plan, places: Mapping[str, str]
) -> dict[tuple[str, str], dict[str, KernelGoal]]:
    """For each file and kind of driver, the kernels that it may launch, by place.

    `places` has the place of each kernel by its id. Kernels that are not selected are included, so
    that a selection changes no case.
    """
    goals: dict[tuple[str, str], dict[str, KernelGoal]] = {}
    for id, place in places.items():
        for rank, each in enumerate(plan.candidates.get(id, ())[: LIMITS.max_files]):
            is_likely = rank < LIMITS.likely_files and each.distance is not None
            goal = KernelGoal(id, each.owners, each.leading, is_likely, is_first=rank == 0)
            goals.setdefault((each.file, each.kind), {})[place] = goal
    return goals


def likely_files(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """The files that the search for an unmarked kernel will nearly always record."""
    others = [each for each in candidates[1:] if each.distance is not None and each.kind == "test"]
    if _are_few(candidates):
        return [*candidates[:1], *others]
    return candidates[:1]


def next_file(
    place: str, candidates: Sequence[Candidate], recordings: Sequence[Recording], shapes: Shapes
) -> Candidate | None:
    """The file to record next for an unmarked kernel, or None if no other is worth it.

    Files are tried until one launches it. Others follow for a better size if there are few of
    them, if all shapes are wanted, or if large ones are and every launch leaves cores idle.
    """
    found = [
        (recording.candidate.file, launch)
        for recording in recordings
        for run in recording.runs
        for launch in run.launches_of(place)
        if not run.step.widened
    ]
    recorded = (launch for each in recordings for run in each.runs for launch in run.recorded)
    if not found and any(place in launch.parts for launch in recorded):
        return None  # It is a part of another kernel.
    reliable = [launch for _, launch in found if launch.reliable]
    if shapes == "small" and any(launch.elements == LIMITS.ideal_elements for launch in reliable):
        return None
    leaves_cores_idle = shapes == "large" and all(each.programs < each.cores for each in reliable)
    wants_more = shapes == "all" or leaves_cores_idle or _are_few(candidates)
    tried = [recording.candidate for recording in recordings]
    for candidate in candidates[: LIMITS.max_files]:
        if candidate in tried:
            continue
        only_imports_it = candidate.distance is None
        if found and (only_imports_it or not wants_more):
            return None
        # If its tests launched the kernel, it need not run as a script too.
        if all(file != candidate.file for file, _ in found):
            return candidate
    return None


def _are_few(candidates: Sequence[Candidate]) -> bool:
    return sum(candidate.distance is not None for candidate in candidates) <= LIMITS.few_files
