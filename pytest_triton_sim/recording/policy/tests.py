"""Decides which steps a file runs: which test variants, in what order and at what shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_triton_sim.diagnosis.wording import assignments
from pytest_triton_sim.discovery.marker import Marker, covers
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.policy import identity
from pytest_triton_sim.recording.policy.launches import IDEAL_ELEMENTS
from pytest_triton_sim.recording.policy.variants import Variant, most_different, widened_shape
from pytest_triton_sim.recording.steps import KernelGoal, RequiredCase, Step, StepRun, earlier_run

MAX_VARIANTS = 8
#: Variants in a row that may reach no new kernel before the search for one is given up.
_MAX_FRUITLESS = 3
_MAX_SKIPS = 200
WIDTHS = (4096, 8192, 16384)
#: The work may grow much faster than the widened size, so each try has this budget of elements.
MAX_WIDENED_WORK = 2**29

#: Yields the next step, and is sent its run.
Steps = Generator[Step, StepRun, None]


@dataclass(frozen=True)
class CollectedTest:
    """A test function. `markers` has each valid one by index, with the variants that bear it."""

    variants: Sequence[Variant]
    markers: Mapping[int, tuple[Marker, Sequence[Variant]]] = field(default_factory=dict)


def file_steps(
    tests: Sequence[CollectedTest],
    goals: Mapping[str, KernelGoal],
    required: Sequence[RequiredCase],
    history: Sequence[StepRun],
    may_widen: bool,
) -> Steps:
    """Yields the steps of markers, of unmarked tests while they may help, then of a baseline.

    `history` has the runs of the file's earlier processes, which a crash or a timeout ended.
    """
    runs = list(history)
    for test in tests:
        for index, (marker, bearers) in test.markers.items():
            yield from _marker_steps(marker, index, bearers, runs)
    named = {owner for goal in goals.values() for owner in goal.owners}
    # Tests that name the way to a kernel go first; the others may yet reach it unseen.
    for test in sorted(tests, key=lambda test: test.variants[0].owner not in named):
        yield from _unmarked_steps(test, goals, runs)
    variants = [variant for test in tests for variant in test.variants]
    if may_widen:
        yield from _widened_steps(variants, goals, runs)
    # Last, so that a baseline changes nothing about the search for other kernels.
    for case in required:
        if not any(case.matches(run.step) for run in runs) and (step := _step_for(case, variants)):
            yield from _once(step, runs)


def repeated_step(tests: Sequence[CollectedTest], step: Step) -> Steps:
    """Yields a step of another process, built anew, as JSON may have changed its arguments."""
    for test in tests:
        for variant in (variant for variant in test.variants if variant.id == step.test):
            if (index := step.marker_index) is not None:
                yield _marked_step(variant, step.id, test.markers[index][0], index, step.shrunk)
            elif again := _widened_step(variant, step.widened) if step.widened else _step(variant):
                yield again


def generated_step(file: str, inputs: Any, number: int | None = None) -> Step:
    """The step that calls a file's `ModelNew`, on the `number`th of its task's inputs."""
    function = f"{file}::ModelNew"
    id = function if number is None else f"{function}[case {number}]"
    parameters = identity.parameters({"inputs": inputs})
    return Step(id, "generated", function=function, parameters=parameters)


def choose_inputs(
    file: str, inputs: Sequence[Any], sizes: Sequence[int], required: Sequence[RequiredCase]
) -> tuple[int, bool]:
    """The index of a baseline's inputs for a `ModelNew` and True, else the smallest and False."""
    for index, each in enumerate(inputs):
        if any(case.matches(generated_step(file, each, index + 1)) for case in required):
            return index, True
    return min(range(len(inputs)), key=lambda index: sizes[index] or math.inf), False


def _once(step: Step, runs: list[StepRun]) -> Generator[Step, StepRun, StepRun]:
    """Returns a step's run, having yielded the step unless it is among `runs`."""
    if (run := earlier_run(runs, step)) is None:
        runs.append(run := (yield step))
    return run


def _marker_steps(
    marker: Marker, index: int, bearers: Sequence[Variant], runs: list[StepRun]
) -> Steps:
    """Yields the first variant that is not skipped. Under a budget, it yields them all."""
    done: list[dict[str, Any]] = []
    for variant in bearers:
        rest = {key: value for key, value in variant.arguments.items() if key not in marker.shape}
        if marker.shape and any(_identical(rest, each) for each in done):
            continue
        # Later variants add to the id what tells them from the first.
        first = done[0] if done else rest
        differing = identity.parameters({k: v for k, v in rest.items() if v is not first.get(k)})
        id = f"{variant.function}[{assignments(marker.shape | differing, ',')}]"
        step = _marked_step(variant, id if marker.shape else variant.id, marker, index)
        run = yield from _once(step, runs)
        if run.outcome != "skipped":
            done.append(rest)
            if marker.max_cycles is None or run.outcome != "passed":
                return


def _unmarked_steps(
    test: CollectedTest, goals: Mapping[str, KernelGoal], runs: list[StepRun]
) -> Steps:
    """Yields the cheapest variant, then others while they may reach a kernel or a better size."""
    own = {place: goal for place, goal in goals.items() if test.variants[0].owner in goal.owners}
    is_open = any(not _has_case(place, goal, runs) for place, goal in own.items())
    if not is_open and goals.keys() <= _largest_sizes(runs).keys():
        return
    sought = {place for place, goal in own.items() if is_open and goal.is_likely}
    waiting = sorted((v for v in test.variants if not v.is_marked), key=lambda v: v.cost)
    tried: list[Variant] = []
    fruitless = skips = 0
    while waiting and len(tried) < MAX_VARIANTS and skips < _MAX_SKIPS:
        unreached = sought - _largest_sizes(runs).keys()
        worth_seeking = unreached if fruitless < _MAX_FRUITLESS else ()
        variant = _next_variant(waiting, tried, worth_seeking, runs)
        if variant is None:
            return
        waiting.remove(variant)
        run = yield from _once(_step(variant), runs)
        if run.outcome == "timeout" or run.ending.out_of_memory:
            return  # The rest are no cheaper.
        if run.outcome == "skipped":
            skips += 1
        else:
            tried.append(variant)
            fruitless = 0 if any(map(run.launches_of, unreached)) else fruitless + 1


def _next_variant(
    waiting: list[Variant], tried: list[Variant], unreached: Collection[str], runs: list[StepRun]
) -> Variant | None:
    """The cheapest; then a different one for an `unreached` kernel, or a dearer for a small one."""
    if not tried:
        return waiting[0]
    if unreached:
        return most_different(waiting, tried)
    ids, sizes = {variant.id for variant in tried}, _largest_sizes(runs)
    launched = _largest_sizes(run for run in runs if run.step.test in ids)
    if all(sizes[place] >= IDEAL_ELEMENTS for place in launched):
        return None
    dearest = max(variant.cost for variant in tried)
    return next((variant for variant in waiting if variant.cost > dearest), None)


def _widened_steps(
    variants: list[Variant], goals: Mapping[str, KernelGoal], runs: list[StepRun]
) -> Steps:
    """Yields a test that worked again, with wider rows, for each kernel that is still unreached.

    A wrapper often has a `_tiled` sibling for rows wider than any test's, which production uses.
    """
    worked = {r.step.test for r in runs if r.recorded and not (r.step.marker or r.step.widened)}
    cheapest = sorted((v for v in variants if v.id in worked), key=lambda v: v.cost)
    for place, goal in goals.items():
        own = [variant for variant in cheapest if goal.is_likely and variant.owner in goal.owners]
        for variant, width in itertools.product(own[:1], WIDTHS):
            if place not in _largest_sizes(runs) and (step := _widened_step(variant, width)):
                yield from _once(step, runs)


def _step_for(case: RequiredCase, variants: list[Variant]) -> Step | None:
    """The step that a baseline's case came from, if its test still has that variant."""
    own = [variant for variant in variants if case.id.startswith(variant.function)]
    own.sort(key=lambda variant: (variant.id != case.id, variant.cost))
    widths = () if case.driver and case.driver.marked else WIDTHS
    widened = (_widened_step(variant, width) for variant in own for width in widths)
    steps = itertools.chain(map(_step, own), filter(None, widened))
    return next(filter(case.matches, steps), None)


def _has_case(place: str, goal: KernelGoal, runs: list[StepRun]) -> bool:
    """Whether a kernel has a launch that none could better: of the ideal size, or its marker's."""
    return any(
        launch.elements == IDEAL_ELEMENTS
        or (run.step.marker and covers(run.step.marker.kernels, goal.id, launch.name))
        for run in runs
        for launch in run.launches_of(place)
    )


def _largest_sizes(runs: Iterable[StepRun]) -> dict[str, int]:
    """The elements of each launched kernel's largest launch, by its place."""
    sizes: dict[str, int] = {}
    for launch in (launch for run in runs for launch in run.recorded):
        sizes[launch.place] = max(launch.elements, sizes.get(launch.place, 0))
    return sizes


def _step(variant: Variant, shape: Mapping[str, Any] = {}) -> Step:
    """The step that runs a variant, with `shape` in place of its own arguments."""
    return Step(
        id=variant.id,
        kind="test",
        test=variant.id,
        owner=variant.owner,
        shape={**variant.sizes, **shape},
        function=variant.function,
        parameters=identity.parameters({**variant.arguments, **shape}),
    )


def _marked_step(variant: Variant, id: str, marker: Marker, index: int, shrunk: int = 0) -> Step:
    shape = marker.shape
    for _ in range(shrunk):
        shape = marker.halved(shape)
    step = replace(_step(variant, marker.shape), id=id, shape=shape or variant.sizes)
    return replace(step, marker=marker, marker_index=index, shrunk=shrunk)


def _widened_step(variant: Variant, width: int) -> Step | None:
    if not (shape := widened_shape(variant, width)):
        return None
    label = assignments(shape, ",")
    id, note = f"{variant.function}[{label}]", Note("widened", {"shape": label})
    return replace(_step(variant, shape), id=id, widened=width, note=note)


def _identical(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether both hold the very same objects, as arguments such as tensors cannot be compared."""
    return one.keys() == other.keys() and all(one[key] is other[key] for key in one)
