"""Chooses which variants of an unmarked test to run. Nothing here depends on timing."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any

import pytest

from pytest_triton_sim.recording.child import memory
from pytest_triton_sim.recording.child.markers import parameters
from pytest_triton_sim.recording.job import IDEAL_ELEMENTS
from pytest_triton_sim.recording.journal import Journal, Run

MAX_VARIANTS = 8
#: Variants in a row that may reach no new kernel before the search for one is given up.
_PATIENCE = 3
#: The search tries no variant that looks this many times as costly as the cheapest, unless it
#: is cheap anyway.
_MAX_COST_RATIO = 64
_ALWAYS_AFFORDABLE = 2**22
_MAX_SKIPS = 200


def explore(
    variants: list[pytest.Function],
    wanted: Collection[str],
    journal: Journal,
    run: Callable[[pytest.Function], Run],
) -> None:
    """Run the cheapest variant, then others while they may reach a kernel or a better size."""
    waiting = sorted(variants, key=cost)
    tried: list[pytest.Function] = []
    fruitless = skips = 0
    while waiting and len(tried) < MAX_VARIANTS and skips < _MAX_SKIPS:
        sizes = largest_launches(journal.runs)
        if not tried:
            variant: pytest.Function | None = waiting[0]
        elif fruitless < _PATIENCE and any(place not in sizes for place in wanted):
            variant = _most_different(waiting, tried)
        elif _could_grow(journal, tried, sizes):
            variant = next((v for v in waiting if cost(v) > max(map(cost, tried))), None)
        else:
            variant = None
        if variant is None:
            return
        waiting.remove(variant)
        ran = run(variant)
        if ran.outcome == "timeout" or memory.ADVICE in ran.reason:
            return  # The rest are no cheaper.
        if ran.outcome == "skipped":
            skips += 1
        else:
            tried.append(variant)
            gained = largest_launches(journal.runs).keys() - sizes.keys()
            fruitless = 0 if any(place in wanted for place in gained) else fruitless + 1


def largest_launches(runs: Iterable[Run]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for run in runs:
        for launch in run.recorded:
            sizes[launch.place] = max(launch.elements, sizes.get(launch.place, 0))
    return sizes


def cost(variant: pytest.Function) -> int:
    """A guess at a variant's work: the product of the sizes among its parameters."""
    return math.prod(n for value in parameters(variant).values() for n in _dimensions(value))


def _dimensions(value: Any) -> list[int]:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return [value] if type(value) is int and value > 0 else []
    found = [n for item in value for n in _dimensions(item)]
    is_offsets = len(value) > 1 and type(value[0]) is int and value[0] == 0
    return found[-1:] if is_offsets else found


def _could_grow(journal: Journal, tried: list[pytest.Function], sizes: dict[str, int]) -> bool:
    """Whether a kernel that this test launches has been seen only below the ideal size."""
    tests = {variant.nodeid for variant in tried}
    own = largest_launches(run for run in journal.runs if run.step.test in tests)
    return any(sizes[place] < IDEAL_ELEMENTS for place in own)


def _most_different(
    waiting: list[pytest.Function], tried: list[pytest.Function]
) -> pytest.Function | None:
    """Wrappers choose kernels by flags and by width. Among equals, the cheapest wins."""
    seen = {(key, repr(value)) for variant in tried for key, value in parameters(variant).items()}
    ceiling = max(cost(tried[0]) * _MAX_COST_RATIO, _ALWAYS_AFFORDABLE)
    widest_tried = max(map(_width, tried))

    def novelty(variant: pytest.Function) -> tuple[int, int, bool]:
        new = [v for key, v in parameters(variant).items() if (key, repr(v)) not in seen]
        width = _width(variant)
        flags = sum(not _dimensions(value) for value in new)
        return width.bit_length() if width >= 2 * widest_tried else 0, flags, bool(new)

    best = max((v for v in waiting if cost(v) <= ceiling), key=novelty, default=None)
    return best if best is not None and novelty(best)[2] else None


def _width(variant: pytest.Function) -> int:
    return max((n for value in parameters(variant).values() for n in _dimensions(value)), default=1)
