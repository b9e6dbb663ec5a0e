"""Decides which driver files are recorded for a kernel, and what each of them looks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_triton_sim.discovery.drivers import MAX_CANDIDATES, Candidate, Plan
from pytest_triton_sim.model import Kernel, Shapes
from pytest_triton_sim.recording.policy.launches import IDEAL_ELEMENTS
from pytest_triton_sim.recording.steps import (
    FoundMarker,
    KernelGoal,
    ListedTest,
    StepRun,
    SwitchedOffTest,
)

#: Up to this many files that lead to a kernel are all searched for the best size. Where there are
#: more, the first that launches it will do.
_FEW_FILES = 3
#: The first few files of a kernel try several variants of each test to reach it.
_LIKELY_FILES = 2


@dataclass(frozen=True)
class Recording:
    """What one driver file gave for one want. Its launches' files are in `folder`."""

    candidate: Candidate
    runs: Sequence[StepRun]
    folder: str = ""
    goals: Mapping[str, KernelGoal] = field(default_factory=dict)
    switched_off: Sequence[SwitchedOffTest] = ()
    problems: Sequence[str] = ()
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
    """The kernels that each file and kind of driver looks for. `places` are by kernel id.

    It covers unselected kernels too, so that selection changes no case.
    """
    goals: dict[tuple[str, str], dict[str, KernelGoal]] = {}
    for id, place in places.items():
        for rank, each in enumerate(plan.candidates.get(id, ())[:MAX_CANDIDATES]):
            is_likely = rank < _LIKELY_FILES and each.distance is not None
            goal = KernelGoal(id, each.owners, each.leading, is_likely, is_first=rank == 0)
            goals.setdefault((each.file, each.kind), {})[place] = goal
    return goals


def likely_files(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """The files that the search for an unmarked kernel will nearly always record."""
    others = [each for each in candidates[1:] if each.distance is not None and each.kind == "test"]
    return [*candidates[:1], *(others if _are_few(candidates) else ())]


def next_file(
    place: str, candidates: Sequence[Candidate], recordings: Sequence[Recording], shapes: Shapes
) -> Candidate | None:
    """The file to record next for an unmarked kernel, or None if no other is worth it."""
    found = [
        (recording.candidate.file, launch)
        for recording in recordings
        for run in recording.runs
        for launch in run.launches_of(place)
        if not run.step.widened
    ]
    reliable = [launch for _, launch in found if launch.reliable]
    if shapes == "small" and any(launch.elements == IDEAL_ELEMENTS for launch in reliable):
        return None
    leaves_cores_idle = shapes == "large" and all(x.programs < x.cores for x in reliable)
    goes_on = shapes == "all" or leaves_cores_idle or _are_few(candidates)
    tried = [recording.candidate for recording in recordings]
    for candidate in (each for each in candidates[:MAX_CANDIDATES] if each not in tried):
        if found and not (goes_on and candidate.distance is not None):
            break
        # If its tests launched the kernel, it need not run as a script too.
        if all(file != candidate.file for file, _ in found):
            return candidate
    return None


def _are_few(candidates: Sequence[Candidate]) -> bool:
    return sum(candidate.distance is not None for candidate in candidates) <= _FEW_FILES
