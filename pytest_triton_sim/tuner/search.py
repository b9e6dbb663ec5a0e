"""Climbs from a launch to the fastest schedule of the same job, within a bound on compiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_triton_sim.diagnosis.cases import blocker, fault, why_unusable
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Case
from pytest_triton_sim.tuner import moves
from pytest_triton_sim.tuner.same_job import Sameness
from pytest_triton_sim.tuner.space import Point, Space

MAX_COMPILES = 40
#: So many of the best are reported, and confirmed with the real tool.
FINALISTS = 3


@dataclass(frozen=True)
class Trial:
    """A schedule with its estimate."""

    point: Point
    launch: Launch
    case: Case

    @property
    def cycles(self) -> float:
        """Infinite unless it compiles, fits, stays in bounds and has an estimate to trust."""
        return math.inf if fault(self.case) or why_unusable(self.case) else self.case.cycles or 0


@dataclass(frozen=True)
class Search:
    """`estimate` compiles a launch. `compare` says whether a trial does the `start`'s job."""

    space: Space
    start: Trial
    cores: int
    estimate: Callable[[Launch], Case]
    compare: Callable[[Trial], Sameness]
    trials: list[Trial] = field(default_factory=list)
    #: The knobs that have been changed once, with the same job as the result.
    _trusted: set[object] = field(default_factory=set)

    def finalists(self) -> list[tuple[Trial, Sameness]]:
        """The best schedules that beat the start, the fastest first."""
        best = self.start
        while better := self._step(best):
            best = better
        found: list[tuple[Trial, Sameness]] = []
        for trial in sorted(self.trials, key=lambda each: each.cycles):
            if trial.cycles >= self.start.cycles or len(found) == FINALISTS:
                break
            if (sameness := self.compare(trial)).is_same:
                found.append((trial, sameness))
        return found

    def _step(self, best: Trial) -> Trial | None:
        """The first neighbour that is faster, and looks to do the same job."""
        for point in moves.neighbours(self.space, best.point, best.case, self.cores):
            if len(self.trials) >= MAX_COMPILES:
                break
            if (launch := self.space.launch_at(point)) is None or self._is_known(point, launch):
                continue
            self.trials.append(trial := Trial(point, launch, self.estimate(launch)))
            if trial.cycles < best.cycles and self._is_plausible(trial, best):
                return trial
        return None

    def _is_known(self, point: Point, launch: Launch) -> bool:
        """Whether it has been tried, or has no tile smaller than one that did not fit."""
        tiles = self.space.knobs.tiles
        return any(
            launch == each.launch
            or (
                (found := blocker(each.case)) is not None
                and found.rule == "ub-overflow"
                and launch.options == each.launch.options
                and all(point[name] >= each.point[name] for name in tiles)
            )
            for each in (self.start, *self.trials)
        )

    def _is_plausible(self, trial: Trial, best: Trial) -> bool:
        """Interpreting is slow, so only a new knob or new traffic needs it before the end."""
        changed = {name for name, value in trial.point.items() if best.point.get(name) != value}
        before, after = (each.case.work and each.case.work.footprints for each in (best, trial))
        if not (changed <= self._trusted and before == after) and not self.compare(trial).is_same:
            return False
        self._trusted.update(changed)
        return True
