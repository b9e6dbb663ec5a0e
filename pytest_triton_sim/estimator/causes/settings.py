"""Compiles the sizes that a cause asks for, so that a gain is that of a launch that exists."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pytest_triton_sim.diagnosis.rules import LEAST_GAIN
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.launch.knobs import resized
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding

Sizes = dict[str, int]


def confirm(what_if: WhatIf, finding: Finding, candidates: Iterable[Sizes]) -> Finding | None:
    """The finding with the best of the candidates that were tried, or None if none wins enough.

    They come from the boldest down. Without a compiler, the finding keeps its what-if's gain.
    """
    if what_if.trials is None:
        return finding
    if what_if.is_near_limit:
        return None
    best, best_gain = None, LEAST_GAIN
    for _, sizes in zip(range(LIMITS.compiled_settings), candidates, strict=False):
        launch = resized(what_if.walked.launch, sizes)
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
    return replace(finding, gain=best_gain, figures=figures)


def larger_sizes(launch: Launch, names: Iterable[str], factor: int, most: float) -> Iterator[Sizes]:
    """Values for some sizes, from a tile of `factor` times the work down to one of twice.

    The smallest size is doubled each time, up to `most`. Last, each other size is doubled alone.
    """
    names, steps = set(names), list[Sizes]()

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
            yield steps[number - 1]
    yield from ({name: value} for name, value in growable({})[1:])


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
    figures: Figures = {"settings": ", ".join(f"{name}={x}" for name, x in changed.items())}
    if len(changed) == 1:
        ((name, value),) = changed.items()
        figures |= {"name": name, "now": before.scalars[name], "then": value}
    if after.grid != before.grid:
        last = max((axis for axis, size in enumerate(before.grid) if size > 1), default=0)
        figures["grid"] = "x".join(map(str, after.grid[: last + 1]))
    return figures
