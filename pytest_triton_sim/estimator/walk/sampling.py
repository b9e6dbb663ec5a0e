"""Infers what many items do from a few: the blocks of a grid, or the rounds of a loop."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

#: Multiples of the golden ratio spread evenly and have no period.
_GOLDEN = 0.6180339887498949
#: If the samples change more often than this, bisection cannot be trusted to find every change.
_FEW_CHANGES = 3


def sample_runs(size: int, samples: int, probe: Callable[[int], T]) -> list[tuple[int, T]]:
    """Returns runs of (length, result) that cover `range(size)`, from about `samples` probes.

    Where results change at only a few points, as at a masked tail, bisection finds those points
    and the runs are exact. Otherwise each sample stands for the stretch that it was drawn from.
    """
    at = functools.cache(probe)
    if size <= max(samples, 3):
        return _merged([(1, at(index)) for index in range(size)])
    strata = max(samples, 3) - 2
    edges = [0, *(1 + (size - 2) * i // strata for i in range(strata + 1)), size]
    # An uneven step, so that no period of the items hides between the samples.
    stretches = [
        (end - start, start + int((0.5 + (i - 1) * _GOLDEN) % 1 * (end - start)))
        for i, (start, end) in enumerate(itertools.pairwise(edges))
    ]
    sampled = _merged([(length, at(index)) for length, index in stretches])
    results = [result for _, result in sampled]
    if len(results) > _FEW_CHANGES + 1 or any(results.count(each) > 1 for each in results):
        return sampled
    runs = [(1, at(0))]
    for (_, low), (_, high) in itertools.pairwise(stretches):
        runs += _bisect(low, high, at, spare=2)
    return _merged(runs)


def _bisect(low: int, high: int, at: Callable[[int], T], spare: int) -> list[tuple[int, T]]:
    """Runs for the items after `low`, up to `high`. Only `spare` new results may turn up."""
    if high - low == 1 or at(low) == at(high):
        return [(high - low, at(high))]
    middle = (low + high) // 2
    if at(middle) not in (at(low), at(high)):
        if not spare:
            return [(high - low - 1, at(middle)), (1, at(high))]
        spare -= 1
    return _bisect(low, middle, at, spare) + _bisect(middle, high, at, spare)


def _merged(runs: list[tuple[int, T]]) -> list[tuple[int, T]]:
    groups = itertools.groupby(runs, key=lambda run: run[1])
    return [(sum(length for length, _ in group), result) for result, group in groups]
