"""Decides which steps a file runs: which test variants, in what order and at what shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_triton_sim.diagnosis.wording import assignments
from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.model import Note, Shapes
from pytest_triton_sim.recording.policy import identity
from pytest_triton_sim.recording.policy.launches import IDEAL_ELEMENTS
from pytest_triton_sim.recording.policy.variants import (
    Variant,
    likely_larger,
    most_different,
    widened_shape,
)
from pytest_triton_sim.recording.steps import (
    KernelGoal,
    RequiredCase,
    Step,
    StepRun,
    Want,
    earlier_run,
)

MAX_VARIANTS = 8
MAX_VARIANTS_OF_ALL = 512
_MAX_LARGE_TRIES = 3
_MAX_FORMS = 12
#: Variants of one test that may miss a kernel before the search for it is given up.
_MAX_FRUITLESS = 3
_MAX_SKIPS = 200
WIDTHS = (4096, 8192, 16384)
#: The work may grow much faster than the widened size, so each try has this budget of elements.
MAX_WIDENED_WORK = 2**29
_NO_GOAL = KernelGoal("", (), (), is_likely=False)

#: Yields the next step, and is sent its run.
Steps = Generator[Step, StepRun, None]


@dataclass(frozen=True)
class CollectedTest:
    """A test function. `markers` has each valid one by index, with the variants that bear it."""

    variants: Sequence[Variant]
    markers: Mapping[int, tuple[Marker, Sequence[Variant]]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Search:
    """The search for the launches of the kernel at `place`, with its `runs` so far."""

    place: str
    goal: KernelGoal
    shapes: Shapes
    runs: list[StepRun] = field(default_factory=list)

    def is_led_to_by(self, test: CollectedTest) -> bool:
        return test.variants[0].owner in self.goal.owners

    def runs_of(self, variants: Sequence[Variant]) -> dict[Variant, StepRun]:
        """The runs of those variants that have run with their own arguments."""
        plain = {r.step.test: r for r in self.runs if not (r.step.marker or r.step.widened)}
        return {variant: plain[variant.id] for variant in variants if variant.id in plain}

    def sizes(self, variants: Sequence[Variant] | None = None) -> list[int]:
        """The elements of the kernel's launches: all, or those by some variants."""
        runs = self.runs if variants is None else self.runs_of(variants).values()
        return [launch.elements for run in runs for launch in run.launches_of(self.place)]


def steps_for(
    want: Want, tests: Sequence[CollectedTest], goals: Mapping[str, KernelGoal], may_widen: bool
) -> Steps:
    """Yields the steps that a want asks for. Some may have run already, for another."""
    if want.step is not None:
        yield from _cheapest_steps(want.step, want.place, tests)
    elif want.place is not None:
        goal = goals.get(want.place, _NO_GOAL)
        yield from _kernel_steps(_Search(want.place, goal, want.shapes), tests, may_widen)
    elif want.case is not None:
        yield from _required_steps(want.case, tests)
    elif want.marker is not None:
        function, index = want.marker
        for test in tests:
            if test.variants[0].function == function and index in test.markers:
                yield from _marker_steps(test, index, [])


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
    want: Want, file: str, inputs: Sequence[Any], sizes: Sequence[int]
) -> tuple[list[int], str]:
    """The indices of the inputs that a `ModelNew` is called on, and why."""
    indices = range(len(inputs))
    if want.case is not None:
        own = [i for i in indices if want.case.matches(generated_step(file, inputs[i], i + 1))]
        return own[:1], "baseline"
    if want.shapes == "small":
        return [min(indices, key=lambda index: sizes[index] or math.inf)], "smallest"
    largest_first = sorted(indices, key=lambda index: -sizes[index])
    if want.shapes == "large":
        return largest_first[:1], "largest"
    return largest_first[:MAX_VARIANTS_OF_ALL], "every"


def _once(step: Step, runs: list[StepRun]) -> Generator[Step, StepRun, StepRun]:
    """Returns a step's run, having yielded the step unless it is among `runs`."""
    if (run := earlier_run(runs, step)) is None:
        runs.append(run := (yield step))
    return run


def _cheapest_steps(known: Step, place: str | None, tests: Sequence[CollectedTest]) -> Steps:
    """Yields a test's cheapest variant that is not skipped; if that misses, the `known` one."""
    variants = (v for test in tests for v in test.variants if v.function == known.function)
    for variant in sorted(variants, key=lambda each: each.cost)[:_MAX_SKIPS]:
        run = yield _step(variant)
        if place in run.ending.launches:
            return
        if run.outcome != "skipped":
            break
    yield from repeated_step(tests, known)


def _marker_steps(test: CollectedTest, index: int, runs: list[StepRun]) -> Steps:
    """Yields the first variant that is not skipped. Under a budget, it yields them all."""
    marker, bearers = test.markers[index]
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


def _required_steps(case: RequiredCase, tests: Sequence[CollectedTest]) -> Steps:
    """Yields the steps of the markers on a baseline's test, or else the variant that it names."""
    runs: list[StepRun] = []
    for test in (test for test in tests if case.id.startswith(test.variants[0].function)):
        for index in test.markers:
            yield from _marker_steps(test, index, runs)
    variants = [variant for test in tests for variant in test.variants]
    if not any(case.matches(run.step) for run in runs) and (step := _step_for(case, variants)):
        yield from _once(step, runs)


def _kernel_steps(search: _Search, tests: Sequence[CollectedTest], may_widen: bool) -> Steps:
    """Yields variants of the tests that name the way to a kernel, then of others if need be."""
    for test in sorted(tests, key=lambda test: not search.is_led_to_by(test)):
        is_own, sizes = search.is_led_to_by(test), search.sizes()
        if sizes and (not is_own or (search.shapes == "small" and IDEAL_ELEMENTS in sizes)):
            break
        for index in test.markers:
            yield from _marker_steps(test, index, search.runs)
        variants = sorted((v for v in test.variants if not v.is_marked), key=lambda v: v.cost)
        yield from _cheap_steps(search, variants, is_own and search.goal.is_likely)
        is_leading = test.variants[0].owner in search.goal.leading
        if is_leading and search.goal.is_likely:
            yield from _other_forms(search, variants)
        if search.shapes != "small" and (is_leading or search.sizes(variants)):
            yield from (_large_steps if search.shapes == "large" else _all_steps)(search, variants)
    if may_widen and search.goal.is_likely:
        yield from _widened_steps(search, [t for t in tests if search.is_led_to_by(t)])


def _cheap_steps(search: _Search, variants: list[Variant], may_seek: bool) -> Steps:
    """Yields the cheapest variant; then different ones for no launch, or dearer for a small one."""
    waiting, tried, skips = list(variants), list[Variant](), 0
    while waiting and len(tried) < MAX_VARIANTS and skips < _MAX_SKIPS:
        variant: Variant | None = None
        if not tried:
            variant = waiting[0]
        elif not (sizes := search.sizes()):
            is_hopeful = may_seek and len(tried) < _MAX_FRUITLESS
            variant = most_different(waiting, tried) if is_hopeful else None
        elif search.shapes == "small" and max(sizes) < IDEAL_ELEMENTS and search.sizes(tried):
            dearest = max(each.cost for each in tried)
            variant = next((each for each in waiting if each.cost > dearest), None)
        if variant is None:
            return
        waiting.remove(variant)
        run = yield from _once(_step(variant), search.runs)
        if run.outcome == "timeout" or run.ending.out_of_memory:
            return  # The rest are no cheaper.
        if run.outcome == "skipped":
            skips += 1
        else:
            tried.append(variant)


def _other_forms(search: _Search, variants: list[Variant]) -> Steps:
    """Yields the cheapest variant of each untried rank and axis, until there is a launch."""
    cheapest = {variant.form: variant for variant in reversed(variants)}
    for variant in sorted(cheapest.values(), key=lambda each: each.cost)[:_MAX_FORMS]:
        runs = search.runs_of(variants)
        if search.sizes() or any(r.outcome == "timeout" for r in runs.values()):
            return
        if all(each.form != variant.form for each in runs):
            yield from _once(_step(variant), search.runs)


def _large_steps(search: _Search, variants: list[Variant]) -> Steps:
    """Yields the dearest variants that look like those that launch the kernel."""
    tries = 0
    for _ in range(_MAX_SKIPS):
        runs = search.runs_of(variants)
        hits = [
            v for v, run in runs.items() if any(x.reliable for x in run.launches_of(search.place))
        ]
        misses = [v for v, run in runs.items() if v not in hits and run.outcome != "skipped"]
        variant = likely_larger([v for v in variants if v not in runs], hits, misses)
        is_too_dear = any(
            run.outcome == "timeout" or (run.ending.out_of_memory and not hits)
            for run in runs.values()
        )
        if variant is None or is_too_dear or tries >= (_MAX_LARGE_TRIES if hits else 1):
            return
        run = yield from _once(_step(variant), search.runs)
        tries += run.outcome != "skipped"


def _all_steps(search: _Search, variants: list[Variant]) -> Steps:
    for variant in (*variants[:-1][: MAX_VARIANTS_OF_ALL - 1], *variants[-1:]):
        if any(run.outcome == "timeout" for run in search.runs_of(variants).values()):
            return  # The rest are no cheaper.
        yield from _once(_step(variant), search.runs)


def _widened_steps(search: _Search, tests: Sequence[CollectedTest]) -> Steps:
    """Yields a test that worked again, with wider rows, while the kernel is unreached.

    A wrapper often has a `_tiled` sibling for rows wider than any test's, which production uses.
    """
    runs = search.runs_of([variant for test in tests for variant in test.variants])
    worked = sorted((v for v, run in runs.items() if run.recorded), key=lambda v: v.cost)
    dearest = [v for v in worked[1:] if search.shapes != "small" and widened_shape(v, WIDTHS[0])]
    for variant, width in itertools.product([*dearest[-1:], *worked[:1]], WIDTHS):
        if not search.sizes() and (step := _widened_step(variant, width)):
            yield from _once(step, search.runs)


def _step_for(case: RequiredCase, variants: list[Variant]) -> Step | None:
    """The step that a baseline's case came from, if its test still has that variant."""
    own = [variant for variant in variants if case.id.startswith(variant.function)]
    own.sort(key=lambda variant: (variant.id != case.id, variant.cost))
    widths = () if case.driver and case.driver.marked else WIDTHS
    widened = (_widened_step(variant, width) for variant in own for width in widths)
    steps = itertools.chain(map(_step, own), filter(None, widened))
    return next(filter(case.matches, steps), None)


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
