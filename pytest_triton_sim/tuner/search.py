"""Climbs from a launch to the fastest schedule of the same job, within a bound on compiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_triton_sim.diagnosis.cases import fault, why_untrusted
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.tuner import moves
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.sameness import Sameness
from pytest_triton_sim.tuner.space import Point, Space


@dataclass(frozen=True)
class Trial:
    """A schedule with its estimate."""

    point: Point
    launch: Launch
    measurement: Measurement

    @property
    def footprints(self) -> object:
        work = self.measurement.work
        return work.footprints if work else None

    @property
    def cycles(self) -> float:
        """Infinite unless it compiles, fits, has no hazard and has an estimate to trust."""
        if fault(self.measurement) or why_untrusted(self.measurement):
            return math.inf
        return self.measurement.cycles or 0


#: Says whether the search may move on to a trial from the one before it.
MayMove = Callable[[Trial, Trial], bool]


@dataclass(frozen=True)
class Search:
    """One climb through a space of schedules."""

    space: Space
    start: Trial
    #: How many of the chip's cores can run the kernel.
    cores: int
    #: Compiles and estimates a launch.
    estimate: Callable[[Launch], Measurement]
    #: Says whether a trial does the same job as the start.
    compare: Callable[[Trial], Sameness]
    #: Says the same for every recorded shape of the call, which takes longer.
    confirm: Callable[[Trial], Sameness]
    #: Every schedule that was estimated, in order.
    trials: list[Trial] = field(default_factory=list)
    #: The trials of an option that wins next to nothing.
    _idle: list[Trial] = field(default_factory=list)
    #: The knobs that have been changed once, with the same job as the result.
    _trusted: set[object] = field(default_factory=set)

    def finalists(self) -> list[tuple[Trial, Sameness]]:
        """The best schedules that beat the start, the fastest first."""
        self._climb([self.start], self._is_plausible)
        found = self._confirmed()
        best = found[0][0] if found else self.start
        if any(each.cycles < best.cycles and self.compare(each).is_same for each in self._useful):
            # The climb has led to schedules that another shape rules out, and passed others by.
            self._climb([best], lambda trial, origin: self.confirm(trial).is_same)
            found = self._confirmed()
        return found

    @property
    def _useful(self) -> list[Trial]:
        return _fastest([each for each in self.trials if each not in self._idle])

    def _climb(self, reached: list[Trial], may_move: MayMove) -> None:
        exhausted = []
        # When the best has no better neighbour, those of the next best may be.
        while waiting := [x for x in _fastest(reached)[: LIMITS.finalists] if x not in exhausted]:
            if not self._step(waiting[0], reached, may_move):
                exhausted.append(waiting[0])

    def _confirmed(self) -> list[tuple[Trial, Sameness]]:
        found: list[tuple[Trial, Sameness]] = []
        for trial in self._useful:
            if trial.cycles >= self.start.cycles or len(found) == LIMITS.finalists:
                break
            is_tie = any(trial.cycles == other.cycles for other, _ in found)
            if not is_tie and (sameness := self.confirm(trial)).is_same:
                found.append((trial, sameness))
        return found

    def _step(self, origin: Trial, reached: list[Trial], may_move: MayMove) -> bool:
        """Tries neighbours until one is clearly faster, and says if one was. Adds to `reached`."""
        for point in moves.neighbours(self.space, origin.point, origin.measurement, self.cores):
            if len(self.trials) >= LIMITS.compiles:
                break
            if (launch := self.space.launch_at(point)) is None or self._is_known(point, launch):
                continue
            trial = Trial(point, launch, self.estimate(launch))
            self.trials.append(trial)
            is_clearly_faster = trial.cycles * LIMITS.least_gain < origin.cycles
            sets_new_option = point.keys() != origin.point.keys()
            if sets_new_option and not is_clearly_faster:
                self._idle.append(trial)
            elif trial.cycles < origin.cycles and may_move(trial, origin):
                reached.append(trial)
                if is_clearly_faster:
                    return True
            elif origin.cycles <= trial.cycles < math.inf and trial.footprints == origin.footprints:
                reached.append(trial)
        return False

    def _is_known(self, point: Point, launch: Launch) -> bool:
        """Whether it has been tried, or has no tile smaller than one that did not fit."""
        for each in (self.start, *self.trials):
            if launch == each.launch:
                return True
            failure = each.measurement.failure
            overflows_alike = failure and failure.overflow and launch.options == each.launch.options
            if overflows_alike and all(point[t] >= each.point[t] for t in self.space.knobs.tiles):
                return True
        return False

    def _is_plausible(self, trial: Trial, best: Trial) -> bool:
        """Whether the search may move on from a trial, which seems to do the same job.

        Comparing is slow. So before the end, only a new knob or new traffic calls for it.
        """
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
