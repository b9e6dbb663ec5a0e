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
#: After a smaller gain the other neighbours are tried too, or the search would drift on a plateau.
_STRIDE = 1.01


@dataclass(frozen=True)
class Trial:
    """A schedule with its estimate.

    It must fit as the compiler lowers it, or in the way that is `allowed`, as its start needs that.
    """

    point: Point
    launch: Launch
    case: Case
    allowed: str | None = None

    @property
    def lowering(self) -> str | None:
        return self.case.work.lowering if self.case.work else None

    @property
    def footprints(self) -> object:
        return self.case.work and self.case.work.footprints

    @property
    def cycles(self) -> float:
        """Infinite unless it compiles, fits, stays in bounds and has an estimate to trust."""
        is_out = fault(self.case) or why_unusable(self.case)
        return (
            math.inf
            if is_out or self.lowering not in (None, self.allowed)
            else self.case.cycles or 0
        )


@dataclass(frozen=True)
class Search:
    """`estimate` compiles a launch. `compare` says whether a trial does the `start`'s job."""

    space: Space
    start: Trial
    cores: int
    estimate: Callable[[Launch], Case]
    compare: Callable[[Trial], Sameness]
    trials: list[Trial] = field(default_factory=list)
    #: The trials of an option that wins next to nothing.
    _idle: list[Trial] = field(default_factory=list)
    #: The knobs that have been changed once, with the same job as the result.
    _trusted: set[object] = field(default_factory=set)

    def finalists(self) -> list[tuple[Trial, Sameness]]:
        """The best schedules that beat the start, the fastest first."""
        reached, exhausted = [self.start], []
        # When the best has no better neighbour, those of the next best may be.
        while waiting := [x for x in _fastest(reached)[:FINALISTS] if x not in exhausted]:
            if not self._step(waiting[0], reached):
                exhausted.append(waiting[0])
        found: list[tuple[Trial, Sameness]] = []
        for trial in _fastest([each for each in self.trials if each not in self._idle]):
            if trial.cycles >= self.start.cycles or len(found) == FINALISTS:
                break
            is_tie = any(trial.cycles == other.cycles for other, _ in found)
            if not is_tie and (sameness := self.compare(trial)).is_same:
                found.append((trial, sameness))
        return found

    def _step(self, origin: Trial, reached: list[Trial]) -> bool:
        """Tries neighbours until one is clearly faster, and says if one was. Adds to `reached`."""
        for point in moves.neighbours(self.space, origin.point, origin.case, self.cores):
            if len(self.trials) >= MAX_COMPILES:
                break
            if (launch := self.space.launch_at(point)) is None or self._is_known(point, launch):
                continue
            trial = Trial(point, launch, self.estimate(launch), self.start.lowering)
            self.trials.append(trial)
            if point.keys() != origin.point.keys() and trial.cycles * _STRIDE >= origin.cycles:
                self._idle.append(trial)
            elif trial.cycles < origin.cycles and self._is_plausible(trial, origin):
                reached.append(trial)
                if trial.cycles * _STRIDE < origin.cycles:
                    return True
            elif origin.cycles <= trial.cycles < math.inf:
                reached += [trial] * (trial.footprints == origin.footprints)
        return False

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
        changed = {
            name for name, value in trial.point.items() if self.start.point.get(name) != value
        }
        is_familiar = changed <= self._trusted and trial.footprints == best.footprints
        if not is_familiar and not self.compare(trial).is_same:
            return False
        self._trusted.update(changed)
        return True


def _fastest(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda each: (each.cycles, len(each.point)))
