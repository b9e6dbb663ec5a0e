"""Finds the steady state of a loop, so that the scheduler need not go through all its rounds.

A loop that couples Cube and Vector has no pace on one core alone. So checkpoints are taken of all
the cores at once, and a period is a stretch after which each is back at the same instruction.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_triton_sim.estimator.operations import InstructionTrace, Operation


@dataclass(eq=False)
class LoopRun:
    """One pass through a loop."""

    body: InstructionTrace
    #: The rounds that are left, the present one included.
    left: int
    #: Whether the loop signals another core or waits for one.
    coupled: bool = False
    #: The index in `body` of the next thing to issue.
    position: int = 0
    #: For each round so far, a checkpoint of every core that takes part.
    history: list[list[Checkpoint]] = field(default_factory=list)


class Checkpoint(NamedTuple):
    """A core's state between two rounds."""

    #: The loops that it is in, outermost first.
    runs: tuple[LoopRun, ...]
    #: The `position` that each of them had then.
    positions: list[int]
    #: The rounds that each of them had `left` then.
    left: list[int]
    #: The last operation on each pipe.
    latest: dict[str, Operation]
    #: How often each flag is raised and not yet waited for.
    queued: dict[object, int]
    #: The clocks of all pipes, and then the times at which those flags were raised.
    clocks: tuple[int, ...]
    #: The cycles charged to each operation so far.
    spent: Counter[Operation]


def find_period(
    history: list[list[Checkpoint]], longest: int
) -> tuple[list[Checkpoint], int] | None:
    """Looks for a period of up to `longest` rounds.

    Returns the checkpoints one period before the latest, and how many more periods there will be.
    """
    rounds, now = len(history) - 1, history[-1]
    gives_up = rounds >= 2 * longest
    periods = range(1, min(rounds, longest) + 1)
    for period in reversed(periods) if gives_up else periods:
        before = history[-1 - period]
        if (pace := _pace(before, now)) is None:
            continue
        settled = gives_up or _moves_as_one(before, pace)
        settled |= 2 * period <= rounds and pace == _pace(history[-1 - 2 * period], before)
        if settled and (times := _periods_left(before, now)):
            return before, times
    return None


def rounds_between(before: Checkpoint, now: Checkpoint) -> list[int]:
    """How many rounds each of a core's loops has made. One that began anew has made none."""
    return list(map(operator.sub, before.left, now.left))


def _pace(before: list[Checkpoint], now: list[Checkpoint]) -> list[int] | None:
    """How far each clock has moved; None unless every core is back where it was."""
    if not all(map(_at_same_place, before, now)):
        return None
    pairs = zip(before, now, strict=True)
    return [step for old, new in pairs for step in map(operator.sub, new.clocks, old.clocks)]


def _moves_as_one(before: list[Checkpoint], pace: list[int]) -> bool:
    """Whether all clocks that move do so together, so that the next period starts as this one did.

    One that stands still must be behind them, or they may only have caught up with it.
    """
    clocks = list(zip((clock for core in before for clock in core.clocks), pace, strict=True))
    slowest = min((clock for clock, step in clocks if step), default=math.inf)
    return len(set(pace) - {0}) < 2 and all(step or clock <= slowest for clock, step in clocks)


def _at_same_place(old: Checkpoint, new: Checkpoint) -> bool:
    if (old.positions, old.latest, old.queued) != (new.positions, new.latest, new.queued):
        return False
    loops = zip(old.runs, new.runs, rounds_between(old, new), strict=True)
    return all(a is b or (a.body is b.body and not rounds) for a, b, rounds in loops)


def _periods_left(before: list[Checkpoint], now: list[Checkpoint]) -> int:
    """The periods until the first loop ends. Only the first core is between two rounds."""
    periods = []
    for number, (old, new) in enumerate(zip(before, now, strict=True)):
        under_way = 1 if number else 0
        for left, rounds in zip(new.left, rounds_between(old, new), strict=True):
            if rounds:
                periods.append((left - under_way) // rounds)
    return min(periods)
