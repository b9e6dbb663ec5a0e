"""Decides which steps of a test are interpreted, to verify a kernel that it launches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.policy.queue import in_order
from pytest_triton_sim.recording.policy.tests import CollectedTest, rebuilt_step
from pytest_triton_sim.recording.policy.variant_steps import Steps, plain_step
from pytest_triton_sim.recording.steps import Experiment, Step, Want


def steps_for(want: Want, tests: Sequence[CollectedTest], experiment: Experiment) -> Steps:
    """Yields the steps of a want that are affordable.

    A marker's sizes are often too large, so the variants that bear one also run as written.
    """
    steps = [step for known in want.steps if (step := rebuilt_step(tests, known))]
    position = next((n for n, x in enumerate(tests) if x.function == want.steps[0].function), None)
    if position is None or not steps:
        return
    if experiment.follows_earlier_tests:
        for test in tests[:position]:
            yield _likeliest_needed(test, steps[0])
    marked = [each for each in tests[position].variants if each.is_marked and not want.is_repeat]
    as_written = sorted(in_order(marked, "large"), key=lambda variant: variant.cost)
    yield from _while_affordable(map(plain_step, as_written))
    # A marker without sizes changes nothing in its variant's run.
    done = {variant.id for variant in as_written}
    yield from _while_affordable(
        each for each in steps if each.test not in done or (each.marker and each.marker.shape)
    )


def _while_affordable(steps: Iterable[Step]) -> Steps:
    """Yields ever larger steps, until they are too much work."""
    costly = operations = 0
    for step in steps:
        if costly >= LIMITS.max_costly_variants or operations > LIMITS.max_test_operations:
            break
        run = yield step
        unjudged = run.ending.checks.unjudged
        costly += run.outcome == "timeout" or bool(unjudged and unjudged.kind == "too-costly")
        operations += run.ending.checks.operations


def _likeliest_needed(test: CollectedTest, later: Step) -> Step:
    """The variant of an earlier test that has a later step's parameters, or else the cheapest."""
    steps = [plain_step(each) for each in sorted(test.variants, key=lambda variant: variant.cost)]
    return next((x for x in steps if x.parameters.items() <= later.parameters.items()), steps[0])
