"""The estimator takes every fact about a chip from its `Chip`."""

from dataclasses import replace

import pytest
from support import needs

from pytest_triton_sim import chips

DEFAULT = chips.CHIPS[chips.DEFAULT_SOC]


@pytest.fixture
def with_architecture(estimate, monkeypatch):
    """Estimates a call on the usual chip, and on one whose architecture differs."""

    def run(*call, **changes):
        usual = estimate(*call)
        other = replace(DEFAULT, architecture=replace(DEFAULT.architecture, **changes))
        monkeypatch.setitem(chips.CHIPS, DEFAULT.name, other)
        return usual, estimate(*call)

    return run


@needs.compiler
def test_a_wider_vector_unit_needs_fewer_repeats(with_architecture, kernels, empty):
    x = empty(4096)
    usual, wide = with_architecture(kernels.iterate, (1,), x, x, 10_000, 4096, repeat_bytes=512)
    assert usual.bound.limits["vector"] == pytest.approx(2 * wide.bound.limits["vector"], rel=0.01)
    assert 1.5 < usual.cycles / wide.cycles < 2  # The latencies stay.


@needs.compiler
def test_a_larger_cube_needs_fewer_steps(with_architecture, kernels, empty):
    x = empty(128, 128, dtype="float16")
    usual, large = with_architecture(kernels.matrix_power, (1,), x, x, 1000, 128, fractal_side=32)
    assert usual.bound.limits["cube"] == pytest.approx(4 * large.bound.limits["cube"], rel=0.01)
    assert usual.cube.pipes["CUBE"].summed_cycles > 3 * large.cube.pipes["CUBE"].summed_cycles


def test_a_chip_without_an_architecture_is_not_priced_as_a_910b():
    with pytest.raises(ValueError, match="no model of the cores of Ascend950PR_9589"):
        chips.CHIPS["Ascend950PR_9589"].require_architecture()
