"""One walk of a real kernel can be priced and scheduled again and again."""

import itertools
from dataclasses import replace

import pytest
from support import needs
from support.offline_fixtures import Bench

from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import estimate, schedule_launch
from pytest_triton_sim.estimator.walked import CompiledKernel, walk_launch

pytestmark = needs.compiler

CHIP = CHIPS["Ascend910B1"]
COSTS = CostModel(CHIP)


def profile_and_walk(bench, kernel, tensors, n, *constexprs):
    """The back end's profile of a launch, and a walk of the IR that it left."""
    launch = bench.launch(kernel, (2,), *tensors, n, *constexprs)
    profile = bench.profile(launch)
    module = read((bench.folder / "0" / "kernel.generic.mlir").read_text(encoding="utf-8"))
    compiled = CompiledKernel(module, (*launch.tensors.values(), n))
    return profile, walk_launch(compiled, launch, CHIP, read_storage=lambda storage: None)


@pytest.fixture(scope="module")
def attention(tmp_path_factory, kernels, empty):
    bench, x = Bench(tmp_path_factory.mktemp("attention")), empty(65536, 64, dtype="float16")
    return profile_and_walk(bench, kernels.attention, [x] * 4, 65536, 64, 64, 64)


@pytest.fixture
def add_in_a_loop(bench, kernels, empty):
    x = empty(4096, 64, dtype="float16")
    return profile_and_walk(bench, kernels.add_in_a_loop, [x] * 3, 1_000_001, 128)


def test_one_walk_serves_any_cost_model(attention):
    profile, walked = attention
    slow = estimate(walked, replace(COSTS, load_rate=10))
    usual = estimate(walked, COSTS)
    assert usual.cores == {
        k: replace(core, activity={}, axis=None) for k, core in profile.cores.items()
    }
    assert slow.vector.elapsed > usual.vector.elapsed
    assert slow.work == usual.work
    pairs = zip(slow.vector.rows, usual.vector.rows, strict=True)
    assert {a.pipe for a, b in pairs if a != b and a.instr.startswith(("MOV", "V"))} == {"MTE2"}


@pytest.mark.parametrize("kernel", ["attention", "add_in_a_loop"])
def test_busy_intervals_do_not_overlap_and_add_up(request, kernel):
    _, walked = request.getfixturevalue(kernel)
    schedules = schedule_launch(walked, COSTS)[0]
    assert {op.pipe for *_, op in schedules[-1].intervals} == {"SCALAR", "MTE2", "VECTOR", "MTE3"}
    for core in schedules:
        assert core.repeats
        for pipe in {op.pipe for *_, op in core.intervals}:
            spans = [(start, end) for start, end, op in core.intervals if op.pipe == pipe]
            edges = [0, *itertools.chain(*spans), core.elapsed]
            assert edges == sorted(edges)
            spent = sum(cycles for op, cycles in core.spent.items() if op.pipe == pipe)
            assert sum(end - start for start, end in spans) <= spent <= core.elapsed
