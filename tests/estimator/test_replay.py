"""One walk of a real kernel can be priced and scheduled again and again."""

import itertools
from dataclasses import replace

import pytest
from support import needs

from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.estimator.costs import RouteCost, cost_model, price
from pytest_triton_sim.estimator.estimate import (
    CompiledKernel,
    estimate,
    schedule_launch,
    walk_launch,
)
from pytest_triton_sim.estimator.schedule import unroll

pytestmark = needs.compiler

CHIP = CHIPS["Ascend910B1"]
COSTS = cost_model(CHIP)


def profile_and_walk(bench, kernel, tensors, n, *constexprs):
    """The back end's profile of a launch, and a walk of the IR that it left."""
    launch = bench.launch(kernel, (2,), *tensors, n, *constexprs)
    profile = bench.profile(launch)
    module = read((bench.folder / "0" / "kernel.generic.mlir").read_text(encoding="utf-8"))
    compiled = CompiledKernel(module, (*launch.tensors.values(), n))
    return profile, walk_launch(compiled, launch, CHIP, read_storage=lambda storage: None)


def test_one_walk_serves_any_cost_model(bench, kernels, empty):
    x = empty(4096, 64, dtype="float16")
    profile, walked = profile_and_walk(bench, kernels.attention, [x] * 4, 4096, 64, 64, 64)
    slow = estimate(walked, replace(COSTS, gm_to_ub=RouteCost(10, 390)))
    usual = estimate(walked, COSTS)
    assert (usual.cube, usual.vector) == (profile.cube, profile.vector)
    assert slow.vector.elapsed > usual.vector.elapsed
    assert slow.work == usual.work
    pairs = zip(slow.vector.rows, usual.vector.rows, strict=True)
    assert {a.pipe for a, b in pairs if a != b and a.instr.startswith(("MOV", "V"))} == {"MTE2"}


@pytest.mark.parametrize(
    ("name", "tensors", "numbers"),
    [("attention", 4, (4096, 64, 64, 64)), ("add_in_a_loop", 3, (1_000_001, 128))],
)
def test_busy_intervals_do_not_overlap_and_add_up(bench, kernels, empty, name, tensors, numbers):
    x = empty(4096, 64, dtype="float16")
    _, walked = profile_and_walk(bench, getattr(kernels, name), [x] * tensors, *numbers)
    counts, schedules = walked.counts[0], schedule_launch(walked, COSTS)[0]
    assert schedules[-1].busy.keys() >= {"SCALAR", "MTE2", "VECTOR", "MTE3"}
    for operations, core in zip(counts, schedules, strict=True):
        for pipe in {op.pipe for op in operations}:
            spans = [(start, end) for start, end, _ in unroll(core.busy.get(pipe, []))]
            edges = [0, *itertools.chain(*spans), core.elapsed]
            assert edges == sorted(edges)
            busy = sum(price(COSTS, op)[0] * n for op, n in operations.items() if op.pipe == pipe)
            assert sum(end - start for start, end in spans) == busy
