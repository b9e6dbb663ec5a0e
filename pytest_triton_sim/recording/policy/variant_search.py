"""The strategies that choose which variants of a test run for a kernel that has no marker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.model import Shapes
from pytest_triton_sim.recording.policy.queue import VariantQueue
from pytest_triton_sim.recording.policy.variant_steps import (
    Steps,
    plain_step,
    run_once,
    widened_step,
)
from pytest_triton_sim.recording.policy.variants import (
    Variant,
    likely_larger,
    most_different,
    widened_shape,
)
from pytest_triton_sim.recording.steps import StepRun


@dataclass(frozen=True)
class VariantSearch:
    """The search of one file for the launches of one kernel.

    Each `try_` method is a strategy. It takes variants, the cheapest first, and yields steps.
    """

    #: The kernel's file and line.
    place: str
    #: The size of launch that is wanted.
    shapes: Shapes
    #: The runs so far, of all the file's tests.
    runs: list[StepRun] = field(default_factory=list)

    def sizes(self, variants: Sequence[Variant] | None = None) -> list[int]:
        """The size of each launch of the kernel so far, or of those that these variants made."""
        runs = self.runs if variants is None else self._runs_of(variants).values()
        return [launch.elements for run in runs for launch in run.launches_of(self.place)]

    def try_cheap(self, variants: Sequence[Variant], is_likely: bool) -> Steps:
        """Runs the cheapest variant that is not skipped, and perhaps a few more.

        If the test `is_likely` to launch the kernel but has not, the most different ones follow.
        Costlier ones follow while the launches are too small.
        """
        waiting, tried, skips = list(variants), list[Variant](), 0
        while waiting and len(tried) < LIMITS.max_small_variants and skips < LIMITS.max_skips:
            variant = self._next_cheap(waiting, tried, is_likely)
            if variant is None:
                return
            waiting.remove(variant)
            run = yield from run_once(plain_step(variant), self.runs)
            if run.outcome == "timeout" or run.ending.out_of_memory:
                return  # The rest are no cheaper.
            if run.outcome == "skipped":
                skips += 1
            else:
                tried.append(variant)

    def try_other_forms(self, variants: Sequence[Variant]) -> Steps:
        """Runs the cheapest variant of each untried rank and axis, until there is a launch."""
        cheapest = {variant.form: variant for variant in reversed(variants)}
        for variant in sorted(cheapest.values(), key=lambda each: each.cost)[: LIMITS.max_forms]:
            if self.sizes() or self._has_timed_out(variants):
                return
            if all(each.form != variant.form for each in self._runs_of(variants)):
                yield from run_once(plain_step(variant), self.runs)

    def try_queue(self, variants: Sequence[Variant]) -> Steps:
        """Runs the test's queue, as far as the shapes that are wanted go."""
        queue = VariantQueue(variants, self.shapes)
        while variant := queue.take():
            queue.note(variant, (yield from run_once(plain_step(variant), self.runs)))

    def try_large(self, variants: Sequence[Variant]) -> Steps:
        """Looks for a larger launch, if the costliest variants went to another kernel.

        Those that look like the ones that launch this kernel go first.
        """
        tries = 0
        for _ in range(LIMITS.max_skips):
            runs = self._runs_of(variants)
            hits = [variant for variant, run in runs.items() if self._launches_reliably(run)]
            misses = [v for v, run in runs.items() if v not in hits and run.outcome != "skipped"]
            if not hits or self._has_timed_out(variants) or tries >= LIMITS.max_large_variants:
                return
            if max(hits + misses, key=lambda variant: variant.cost) in hits:
                return
            variant = likely_larger([each for each in variants if each not in runs], hits, misses)
            if variant is None:
                return
            run = yield from run_once(plain_step(variant), self.runs)
            if run.outcome != "skipped":
                tries += 1

    def try_wider(self, variants: Sequence[Variant]) -> Steps:
        """Runs variants that launched other kernels again with longer rows, until one launches it.

        A wrapper often keeps a separate kernel for rows that are longer than those of any test.
        """
        worked = [variant for variant, run in self._runs_of(variants).items() if run.recorded]
        chosen = worked[:1]
        if self.shapes != "small":
            # A larger variant has more rows, so its launch is more likely to fill the chip.
            larger = [each for each in worked[1:] if widened_shape(each, LIMITS.widths[0])]
            chosen = larger[-1:] + chosen
        for variant in chosen:
            for width in LIMITS.widths:
                if self.sizes():
                    return
                if step := widened_step(variant, width):
                    yield from run_once(step, self.runs)

    def _next_cheap(
        self, waiting: Sequence[Variant], tried: Sequence[Variant], is_likely: bool
    ) -> Variant | None:
        if not tried:
            return waiting[0]
        sizes = self.sizes()
        if not sizes:
            may_go_on = is_likely and len(tried) < LIMITS.max_misses
            return most_different(waiting, tried) if may_go_on else None
        if max(sizes) < LIMITS.ideal_elements and self.sizes(tried):
            highest = max(each.cost for each in tried)
            return next((each for each in waiting if each.cost > highest), None)
        return None

    def _runs_of(self, variants: Sequence[Variant]) -> dict[Variant, StepRun]:
        """The runs of those variants that have run with their own arguments."""
        plain = {r.step.test: r for r in self.runs if not (r.step.marker or r.step.widened)}
        return {variant: plain[variant.id] for variant in variants if variant.id in plain}

    def _has_timed_out(self, variants: Sequence[Variant]) -> bool:
        return any(run.outcome == "timeout" for run in self._runs_of(variants).values())

    def _launches_reliably(self, run: StepRun) -> bool:
        return any(launch.reliable for launch in run.launches_of(self.place))
