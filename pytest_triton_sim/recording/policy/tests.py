"""Decides which steps a file runs for a want: for a marker, a baseline's case or a kernel."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_triton_sim.diagnosis.wording import assignments
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.recording.policy import identity
from pytest_triton_sim.recording.policy.variant_search import VariantSearch
from pytest_triton_sim.recording.policy.variant_steps import (
    Steps,
    marked_step,
    plain_step,
    run_once,
    widened_step,
)
from pytest_triton_sim.recording.policy.variants import Variant
from pytest_triton_sim.recording.steps import KernelGoal, RequiredCase, Step, StepRun, Want

#: The goal for a kernel to which nothing in the file is known to lead.
_NO_GOAL = KernelGoal("", (), (), is_likely=False)


@dataclass(frozen=True)
class CollectedTest:
    """A test function, as pytest collected it."""

    #: Its parametrizations, in pytest's order. There is at least one.
    variants: Sequence[Variant]
    #: Each of its valid markers by index, with the variants that bear it.
    markers: Mapping[int, tuple[Marker, Sequence[Variant]]] = field(default_factory=dict)

    @property
    def function(self) -> str:
        return self.variants[0].function

    @property
    def owner(self) -> str:
        return self.variants[0].owner

    @property
    def unmarked(self) -> list[Variant]:
        """Its variants that bear no marker, the cheapest first."""
        return _cheapest_first([each for each in self.variants if not each.is_marked])


def steps_for(want: Want, tests: Sequence[CollectedTest], may_widen: bool) -> Steps:
    """Yields the steps that a want asks for. Some may have run already, for another want."""
    if want.place is not None:
        search = VariantSearch(want.place, want.shapes)
        yield from _steps_for_kernel(search, want.goal or _NO_GOAL, tests, may_widen)
    elif want.case is not None:
        yield from _steps_for_baseline(want.case, tests)
    elif want.marker is not None:
        function, index = want.marker
        for test in tests:
            if test.function == function and index in test.markers:
                yield from _steps_for_marker(test, index, [])


def repeated_step(tests: Sequence[CollectedTest], step: Step) -> Steps:
    if rebuilt := rebuilt_step(tests, step):
        yield rebuilt


def rebuilt_step(tests: Sequence[CollectedTest], step: Step) -> Step | None:
    """A step of another process, built anew, as JSON may have changed its arguments."""
    for test in tests:
        for variant in test.variants:
            if variant.id != step.test:
                continue
            if step.marker_index is not None:
                marker, _ = test.markers[step.marker_index]
                return marked_step(variant, step.id, marker, step.marker_index, step.shrunk)
            return widened_step(variant, step.widened) if step.widened else plain_step(variant)
    return None


def _steps_for_kernel(
    search: VariantSearch, goal: KernelGoal, tests: Sequence[CollectedTest], may_widen: bool
) -> Steps:
    """Applies the strategies to each test from which names lead to the kernel.

    If the file has no such test, it may still launch the kernel through a fixture or a computed
    name. Then its tests run in turn until one does.

    Larger shapes go on from where small ones stop, so that they never check less.
    """
    own = [test for test in tests if test.owner in goal.owners]

    def look_for_launch(test: CollectedTest) -> Steps:
        for index in test.markers:
            yield from _steps_for_marker(test, index, search.runs)
        yield from search.try_cheap(test.unmarked, is_likely=bool(own) and goal.is_likely)
        if test.owner in goal.leading and goal.is_likely:
            yield from search.try_other_forms(test.unmarked)

    for test in own or tests:
        sizes = search.sizes()
        if (sizes and not own) or LIMITS.ideal_elements in sizes:
            break
        yield from look_for_launch(test)
    if search.shapes != "small":
        for test in own or tests:
            yield from look_for_launch(test)
            if test.owner in goal.leading or search.sizes(test.unmarked):
                yield from search.try_queue(test.unmarked)
                yield from search.try_large(test.unmarked)
    if may_widen and goal.is_likely:
        yield from search.try_wider(_cheapest_first([v for test in own for v in test.variants]))


def _steps_for_marker(test: CollectedTest, index: int, runs: list[StepRun]) -> Steps:
    """Yields variants until one is not skipped. If the marker has a budget, it yields them all."""
    marker, variants = test.markers[index]
    done: list[dict[str, Any]] = []  # For each variant that ran, its arguments outside the shape.
    for variant in variants:
        rest = {key: value for key, value in variant.arguments.items() if key not in marker.shape}
        id = variant.id
        if marker.shape:
            if any(_are_identical(rest, each) for each in done):
                continue
            # The id has the shape, and whatever tells this variant from the first.
            first = done[0] if done else rest
            differing = {key: value for key, value in rest.items() if value is not first.get(key)}
            label = assignments(marker.shape | identity.parameters(differing), ",")
            id = f"{variant.function}[{label}]"
        run = yield from run_once(marked_step(variant, id, marker, index), runs)
        if run.outcome != "skipped":
            done.append(rest)
            if marker.max_cycles is None or run.outcome != "passed":
                return


def _steps_for_baseline(case: RequiredCase, tests: Sequence[CollectedTest]) -> Steps:
    """Yields the steps of the markers on a case's test, and the case's own if none of them is."""
    runs: list[StepRun] = []
    own = [test for test in tests if case.id.startswith(test.function)]
    for test in own:
        for index in test.markers:
            yield from _steps_for_marker(test, index, runs)
    if any(case.matches(run.step) for run in runs):
        return
    if step := _find_step(case, [variant for test in own for variant in test.variants]):
        yield from run_once(step, runs)


def _find_step(case: RequiredCase, variants: Sequence[Variant]) -> Step | None:
    """The step that a baseline's case came from, if its test still has that variant."""
    likeliest = sorted(variants, key=lambda variant: (variant.id != case.id, variant.cost))
    widths = () if case.driver and case.driver.marked else LIMITS.widths
    plain = (plain_step(variant) for variant in likeliest)
    widened = (widened_step(variant, width) for variant in likeliest for width in widths)
    for step in itertools.chain(plain, widened):
        if step and case.matches(step):
            return step
    return None


def _cheapest_first(variants: Sequence[Variant]) -> list[Variant]:
    return sorted(variants, key=lambda variant: variant.cost)


def _are_identical(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether both hold the very same objects, as arguments such as tensors cannot be compared."""
    return one.keys() == other.keys() and all(one[key] is other[key] for key in one)
