"""The least time that an operator could take, whatever lay between its inputs and its outputs."""

from __future__ import annotations

from collections import Counter
from typing import cast

from pytest_triton_sim.estimator import torch_costs
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.model import Bound, Limit
from pytest_triton_sim.operators.dataflow import Dataflow


def bound(flow: Dataflow, costs: CostModel) -> Bound | None:
    """The sum of the forward pass's bound and the backward's. Every step must have its limits."""
    steps = flow.steps
    cycles = sum(step.cycles or 0 for step in steps)
    if not cycles or any(step.limits is None for step in steps):
        return None
    least, limits = 0.0, Counter[str]()
    for is_backward in {step.action.is_backward for step in steps}:
        own = {n for n, step in enumerate(steps) if step.action.is_backward == is_backward}
        of_pass = _limits(flow, own, costs)
        start = max(steps[number].start for number in own)
        least += start + max(of_pass.values())
        limits.update({name: round(each) for name, each in (of_pass | {"launch": start}).items()})
    least = min(round(least), cycles)
    by = cast(Limit, max(limits, key=limits.__getitem__))
    return Bound(least, by, least / cycles, dict(limits))


def _limits(flow: Dataflow, numbers: set[int], costs: CostModel) -> dict[str, float]:
    summed = {
        name: sum((flow.steps[number].limits or {})[name] for number in numbers)
        for name in ("memory", "cube", "vector")
    }
    once = torch_costs.memory_cycles(*torch_costs.moved_bytes(flow.crossing(numbers)), costs)
    # Steps that each fit in L2 may be served faster than the whole would be.
    return summed | {"memory": min(once, summed["memory"])}
