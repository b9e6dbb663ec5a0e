"""Launches that compile alike share one compile, and get the results that they would get alone."""

from dataclasses import replace

import pytest
from support import needs

from pytest_triton_sim.backends.protocol import NoProfile

pytestmark = needs.compiler

SHARED = "An earlier launch compiled alike"


@pytest.fixture
def add(bench, kernels, empty):
    def add(size, block):
        x = empty(size)
        return bench.launch(kernels.add, (-(-size // block),), x, x, x, size, block)

    return add


def test_a_launch_of_another_size_is_not_compiled_again(bench, add, tmp_path):
    store = tmp_path / "compiled"
    first, second = (bench.profile(add(size, 128), compiled=store) for size in (256, 2**16))
    logs = [(tmp_path / name / "offline.log").read_text("utf-8") for name in "01"]
    assert [SHARED in log for log in logs] == [False, True]
    assert "$ bishengir-compile" in logs[1]
    assert (tmp_path / "1" / "kernel.generic.mlir").exists()

    alone = bench.profile(add(2**16, 128))
    assert replace(second, log=None, timeline=None) == replace(alone, log=None, timeline=None)
    assert second.vector.elapsed > first.vector.elapsed


@pytest.mark.parametrize("size, block", [(256, 64), (257, 128), (1, 128)])
def test_another_constant_or_alignment_is_compiled_anew(bench, add, tmp_path, size, block):
    for launch in (add(256, 128), add(size, block)):
        bench.profile(launch, compiled=tmp_path / "compiled")
    assert SHARED not in (tmp_path / "1" / "offline.log").read_text("utf-8")


def test_a_refusal_is_shared_too(bench, add, tmp_path):
    refusals = []
    for size in (2**17, 2**18):
        with pytest.raises(NoProfile) as caught:
            bench.profile(add(size, 2**17), compiled=tmp_path / "compiled")
        refusals.append(caught.value)
    assert refusals[0].reason == refusals[1].reason
    assert refusals[1].reason.overflow.cure.compiles
    assert SHARED in refusals[1].log.read_text("utf-8")
