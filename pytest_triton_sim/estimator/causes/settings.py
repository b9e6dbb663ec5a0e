"""Compiles the sizes that a cause asks for, so that a gain is that of a launch that exists."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis.rules import LEAST_GAIN, is_near
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.launch.knobs import even_sizes, knobs, resized
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding
from pytest_triton_sim.system.arithmetic import cdiv

Sizes = dict[str, int]


def confirm(what_if: WhatIf, finding: Finding, candidates: Iterable[Launch]) -> Finding | None:
    """The finding with the best of the candidates that were tried, or None if none wins enough.

    They come from the boldest down. Without a compiler, the finding keeps its what-if's gain.
    """
    if what_if.trials is None:
        return finding
    if is_near(what_if.bound) or (finding.gain or 0) < LEAST_GAIN:
        return None
    best, best_gain = None, LEAST_GAIN
    for launch in itertools.islice(candidates, LIMITS.compiled_settings):
        trial = what_if.try_launch(launch)
        if trial is None or not does_the_same_work(trial.walked, what_if.walked):
            continue
        gain = what_if.cycles / trial.cycles
        if best and gain < best_gain:
            break
        if gain >= best_gain:
            best, best_gain = launch, gain
            if gain >= LIMITS.enough_of_a_gain * (finding.gain or 1):
                break
    if best is None:
        return None
    figures = finding.figures | changes(what_if.walked.launch, best)
    return replace(finding, gain=best_gain, figures=figures | {"foretold": finding.gain or 1})


def without_repeats(findings: Sequence[Finding]) -> list[Finding]:
    """Of findings that name the same settings, keeps the one whose cause explains most."""
    confirmed = [found for found in findings if "foretold" in found.figures]
    confirmed.sort(key=lambda found: float(found.figures["foretold"]))
    kept = {(x.figures.get("settings"), x.figures.get("grid")): x for x in confirmed}
    return [found for found in findings if found not in confirmed or found in kept.values()]


def larger_tiles(launch: Launch, names: Iterable[str], factor: int) -> Iterator[Launch]:
    """The launch with some sizes raised, from `factor` times the tile down to twice.

    The smallest size is doubled each time. Last, each other size is doubled alone.
    """
    names, steps = set(names), list[Sizes]()
    most = LIMITS.longest_side if launch.multiplies else math.inf

    def growable(sizes: Sizes) -> list[tuple[str, int]]:
        grown = replace(launch, scalars=launch.scalars | sizes)
        free = [x for x in tile_sizes(grown) if x.name in names and x.can_grow and x.value < most]
        free.sort(key=lambda size: (size.value, not size.in_loop))
        return [(size.name, size.grown(2)) for size in free]

    sizes: Sizes = {}
    while len(steps) < math.log2(factor) and (free := growable(sizes)):
        sizes = sizes | dict(free[:1])
        steps.append(sizes)
    # An overflow is mostly by one step. If it is by more, halving the way is quicker.
    count = len(steps)
    for number in dict.fromkeys((count, count - 1, (count - 1) // 2, 1)):
        if 0 < number <= count:
            yield resized(launch, steps[number - 1])
    yield from (resized(launch, {name: value}) for name, value in growable({})[1:])


def spread_over(launch: Launch, programs: int) -> list[Launch]:
    """Launches that deal the work out to about so many programs, where settings can do that."""
    found, now = knobs(launch), math.prod(launch.grid)
    launches = []
    for axis, count in found.open_axes.items():
        size = max(1, programs * launch.grid[axis] // now)
        grid = (*launch.grid[:axis], size, *launch.grid[axis + 1 :])
        scalars = launch.scalars | ({count: size} if count else {})
        launches.append(replace(launch, scalars=scalars, grid=grid))
    for shares in found.shares:
        for name, length in shares.items():
            others = max(1, now // cdiv(length, launch.scalars[name]))
            sizes = _sizes_for(length, programs // others) if others <= programs else []
            launches += [resized(launch, {name: size}) for size in sizes]
    return [each for each in launches if each.grid != launch.grid]


def _sizes_for(length: int, pieces: int) -> list[int]:
    """Sizes that cut a length into about so many pieces. Without a mask, it takes a divisor."""
    aligned, exact = even_sizes(length, pieces)[0], cdiv(length, pieces)
    divisors = (size for size in range(exact, 2 * exact + 1) if length % size == 0)
    return list(dict.fromkeys([aligned, *itertools.islice(divisors, 1)]))


def does_the_same_work(trial: WalkedLaunch, own: WalkedLaunch) -> bool:
    """Whether a trial covers the tensors as the launch does. Else its grid did not follow."""
    if trial.addresses.overruns and not own.addresses.overruns:
        return False
    pairs = zip(trial.traffic.footprints, own.traffic.footprints, strict=True)
    return all(
        math.isclose(new.written, old.written, rel_tol=LIMITS.same_work) for new, old in pairs
    )


def changes(before: Launch, after: Launch) -> Figures:
    """The figures that say what to set."""
    changed = {name: x for name, x in after.scalars.items() if x != before.scalars[name]}
    figures: Figures = {}
    if changed:
        figures["settings"] = ", ".join(f"{name}={value}" for name, value in changed.items())
    if len(changed) == 1:
        ((name, value),) = changed.items()
        figures |= {"name": name, "now": before.scalars[name], "then": value}
    if after.grid != before.grid:
        sizes = enumerate(map(max, before.grid, after.grid))
        last = max(axis for axis, size in sizes if size > 1)
        figures["grid"] = "x".join(map(str, after.grid[: last + 1]))
    return figures
