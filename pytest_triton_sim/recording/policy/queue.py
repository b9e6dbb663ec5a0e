"""Orders the variants of a test, so that the first few take as many of its paths as they can."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.model import DIVISOR, Shapes
from pytest_triton_sim.recording.policy.variants import Variant, dimensions_of, form_of
from pytest_triton_sim.recording.steps import StepRun


class _Traits(NamedTuple):
    """What a variant would show, in the order in which it counts."""

    #: Its dtypes and flags, and the ranks of its shapes.
    flags: frozenset[object]
    #: Its sizes that have a ragged tail or are the largest of their parameter, and whether it is
    #: the cheapest variant.
    edges: frozenset[object]
    #: The value of each parameter.
    values: frozenset[object]


class VariantQueue:
    """The variants of one test: the largest first, and then those that add most that is untried.

    The order does not depend on the kernel, so all of a test's kernels share its runs.
    """

    def __init__(self, variants: Sequence[Variant], shapes: Shapes) -> None:
        # Sorted by their values, so that reordering a test's parameters changes no choice.
        self._waiting = sorted(variants, key=lambda variant: variant.sort_key)
        self._traits = _describe(variants)
        self._shown = _Traits(frozenset(), frozenset(), frozenset())
        self._takes_all = shapes == "all"
        self._taken = self._worked = self._skipped = self._timeouts = 0

    def take(self) -> Variant | None:
        """The next variant to run, or None if the queue has gone far enough."""
        most = LIMITS.max_all_variants if self._takes_all else LIMITS.max_default_variants
        has_given_up = self._timeouts > 1 or self._skipped >= LIMITS.max_skips
        if not self._waiting or self._taken >= most or has_given_up:
            return None
        variant = max(self._waiting, key=self._priority)
        new_flags, new_edges, _ = self._count_new(variant)
        is_needed = self._worked and (new_flags or new_edges)
        if self._taken >= LIMITS.whole_test_variants and not (is_needed or self._takes_all):
            return None
        self._waiting.remove(variant)
        return variant

    def note(self, variant: Variant, run: StepRun | None = None) -> None:
        """Takes account of a variant's run. One that got nowhere leaves its traits to another."""
        if run and run.outcome == "skipped" and not run.recorded:
            self._skipped += 1
            return
        self._taken += 1
        if run and run.outcome == "timeout":
            self._timeouts += 1
            self._waiting = [each for each in self._waiting if each.cost < variant.cost]
        elif not run or run.outcome == "passed" or (run.recorded and not run.ending.out_of_memory):
            self._worked += 1
            pairs = zip(self._shown, self._traits[variant], strict=True)
            self._shown = _Traits(*(shown | own for shown, own in pairs))

    def _priority(self, variant: Variant) -> tuple[int, ...]:
        new_flags, new_edges, new_values = self._count_new(variant)
        broken = self._taken - self._worked
        if self._timeouts or broken >= LIMITS.max_large_variants:
            # The large ones do not work, and each may cost a whole timeout.
            return bool(new_flags or new_edges), -variant.cost
        if not self._worked:
            return (variant.cost,)
        if new_flags:
            # A dtype or a flag is tried at its largest size, where a tile is likeliest to overflow.
            return 1, variant.cost, new_flags
        return 0, new_edges, new_values, -variant.cost

    def _count_new(self, variant: Variant) -> list[int]:
        pairs = zip(self._traits[variant], self._shown, strict=True)
        return [len(own - shown) for own, shown in pairs]


def in_order(variants: Sequence[Variant], shapes: Shapes) -> Iterator[Variant]:
    """Yields as much of the queue as `shapes` asks for, supposing that every variant works."""
    queue = VariantQueue(variants, shapes)
    while variant := queue.take():
        queue.note(variant)
        yield variant


def _describe(variants: Sequence[Variant]) -> dict[Variant, _Traits]:
    widest: dict[tuple[str, int], int] = {}
    for variant in variants:
        for axis, size in _axes(variant):
            widest[axis] = max(size, widest.get(axis, 0))
    # A parameter whose numbers are all small is a flag, such as `causal=1`.
    sized = {name for (name, _), size in widest.items() if size >= LIMITS.smallest_size}
    lowest_cost = min((variant.cost for variant in variants), default=0)

    def traits(variant: Variant) -> _Traits:
        flags: set[object] = set()
        for name, value in variant.arguments.items():
            is_size = name in sized and dimensions_of(value)
            flags.add((name, repr(form_of(name, value) if is_size else [variant.texts[name]])))
        edges: set[object] = {"cheapest"} if variant.cost == lowest_cost else set()
        for axis, size in _axes(variant):
            if size == widest[axis]:
                edges.add(("widest", axis))
            if size > DIVISOR and size.bit_count() > 1:
                edges.add(("ragged", axis))
            if size > DIVISOR and size % DIVISOR:
                edges.add(("unaligned", axis))
        return _Traits(frozenset(flags), frozenset(edges), frozenset(variant.texts.items()))

    return {variant: traits(variant) for variant in variants}


def _axes(variant: Variant) -> Iterator[tuple[tuple[str, int], int]]:
    """Yields each size, with its parameter and its place in that, counted from the last."""
    for name, value in variant.arguments.items():
        for index, size in enumerate(reversed(dimensions_of(value))):
            yield (name, index), size
