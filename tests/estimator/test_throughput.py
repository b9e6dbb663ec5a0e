"""GB/s, TFLOPS and the time with a cold L2, on the real compiler's IR."""

import pytest
import torch
from support import needs

from pytest_triton_sim.backends.protocol import Request
from pytest_triton_sim.chips import CHIPS, DEFAULT_SOC

pytestmark = needs.compiler

CHIP = CHIPS[DEFAULT_SOC]


def doubling(causes, footprint):
    """A call that reads and writes this many times the size of L2, in all."""
    return causes.doubled(48, 8192, n=int(footprint * CHIP.l2_bytes) // 8)


def test_data_that_fits_is_served_by_l2_and_is_slower_when_that_is_cold(estimate, causes):
    case = estimate(*doubling(causes, 0.25))
    speed = case.throughput
    assert (speed.memory, speed.l2_share) == ("l2", 1)
    assert speed.gb_per_s == pytest.approx(CHIP.l2_bytes / 4 / case.microseconds / 1e3, rel=0.01)
    assert speed.peaks["hbm"] == CHIP.memory_gb_per_s < speed.gb_per_s < speed.peaks["l2"]
    assert speed.gb_per_s * case.cycles / case.cold_cycles < CHIP.memory_gb_per_s


def test_data_that_outgrows_l2_is_served_by_hbm(estimate, causes):
    case = estimate(*doubling(causes, 8))
    assert case.throughput.memory == "hbm"
    assert case.cold_cycles == pytest.approx(case.cycles, rel=0.1)


@pytest.mark.parametrize("footprint", [0.9, 1.1, 1.5, 1.75, 2.1])
def test_no_size_beats_the_peak_of_its_memory(estimate, causes, footprint):
    case = estimate(*doubling(causes, footprint))
    assert case.throughput.gb_per_s <= case.throughput.peaks[case.throughput.memory]
    assert case.cold_cycles >= case.cycles


@pytest.mark.parametrize(
    ("dtype", "element", "peak"), [(torch.float16, "f16", 364), (torch.float32, "f32", 91)]
)
def test_a_product_is_held_against_the_peak_of_its_type(estimate, causes, dtype, element, peak):
    case = estimate(*causes.multiplied(128, 128, 64, n=1024, dtype=dtype))
    speed, seconds = case.throughput, case.microseconds / 1e6
    assert (speed.unit, speed.element) == ("cube", element)
    assert speed.tflops == pytest.approx(2 * 1024**3 / seconds / 1e12, rel=0.01)
    assert speed.tflops < speed.peaks["cube"] == pytest.approx(peak, rel=0.01)
    # Each matrix counts once, although the inputs are each loaded eight times.
    assert speed.gb_per_s == pytest.approx(3 * 1024**2 * dtype.itemsize / seconds / 1e9, rel=0.01)
    assert speed.traffic_gb_per_s == pytest.approx(speed.gb_per_s * 17 / 3, rel=0.01)


def test_conversions_indices_and_masked_lanes_are_no_flops(bench, empty):
    body = """
        at = tl.arange(0, 4096)
        x = tl.load(X + at, mask=at < n, other=0.0).to(tl.float32)
        tl.store(Y + at, (x * x + 1).to(tl.float16), mask=at < n)
    """
    x, y = empty(1024, dtype="float16"), empty(1024, dtype="float16")
    case = bench(bench.jit(body, "X, Y, n"), (1,), x, y, 1024)
    assert (case.throughput.unit, case.throughput.element) == ("vector", "f32")
    assert case.throughput.tflops * case.microseconds * 1e6 == pytest.approx(2 * 1024, rel=0.01)


def test_a_launch_that_is_only_checked_has_the_same_figures(bench, causes):
    launch = bench.launch(*causes.doubled(48, 8192))
    path = bench.save(launch)
    request = Request(launch, path, path.with_suffix(""), 120, explains=False)
    checked, explained = bench.backend().profile(request), bench.profile(launch)
    assert checked.throughput == explained.throughput is not None
    assert checked.cold_cycles == explained.cold_cycles
