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


@needs.compiler
def test_a_stream_beyond_l2_follows_the_chips_bandwidth(bench, kernels, empty):
    n = 2**28
    launch = bench.launch(kernels.add, (n // 8192,), empty(n), empty(n), empty(n), n, 8192)
    b3, b4, b4_1 = (
        bench.profile(launch, f"Ascend910{name}").microseconds for name in ("B3", "B4", "B4-1")
    )
    assert b4_1 == pytest.approx(b4, rel=0.05)
    assert b4 / b3 == pytest.approx(1750 / 800, rel=0.05)


@needs.compiler
def test_a_chip_that_the_compiler_cannot_name_is_estimated_on_its_own_cores(bench, kernels, empty):
    x = empty(48 * 64)
    launch = bench.launch(kernels.iterate, (48,), x, x, 10_000, 64)
    on_48, on_40 = (bench.profile(launch, soc).vector for soc in (DEFAULT.name, "Ascend910_9363"))
    assert on_40.elapsed == pytest.approx(2 * on_48.elapsed, rel=0.02)


@pytest.mark.parametrize(
    ("soc", "facts"),
    [
        ("Ascend910B1", {"memory_gb_per_s": 1800}),
        ("Ascend910B2", {"memory_gb_per_s": 1750}),
        ("Ascend910B4-1", {"memory_gb_per_s": 800, "l2_bytes": 168 * chips.MIB}),
        ("Ascend910_9362", {"memory_gib": 64}),
        ("Ascend910_9363", {"cube_cores": 20, "memory_gib": 32, "mhz": 1500}),
        ("Ascend950PR_950z", {"cube_cores": 4}),
        ("Ascend950DT_950x", {"cube_cores": 8}),
        ("ASCEND950PR_957BX", {"cube_cores": 28, "name": "Ascend950PR_957bx"}),
        ("Ascend950DT_95A1", {"cube_cores": 36, "mhz": 1800}),
    ],
)
def test_the_figures_of_huaweis_tools(soc, facts):
    assert vars(chips.nearest_chip(chips.canonical(soc))).items() >= facts.items()
