"""Turns a launch's time into GB/s and TFLOPS, and prices it again with a cold L2."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from pytest_triton_sim.compiler.ir.types import is_float
from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.bound import filled_parts, peak_cycles
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import Schedules, share_chip
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import USUAL_ELEMENTS, CoreKind, Throughput

#: Vector's instructions that compute. The others convert, compare, select or move elements.
_ARITHMETIC = (
    *("VADD", "VADDS", "VSUB", "VMUL", "VMULS", "VDIV", "VREC", "VABS", "VRELU"),
    *("VMAX", "VMAXS", "VMIN", "VMINS", "VCADD", "VCMAX"),
    *("VEXP", "VLN", "VSQRT", "VRSQRT"),
)


def throughput(walked: WalkedLaunch, costs: CostModel, cycles: int) -> Throughput:
    """Returns the rates of a launch that is estimated at `cycles`."""
    chip, traffic = costs.chip, walked.traffic
    seconds = cycles / chip.mhz / 1e6
    gb_per_s = (traffic.read + traffic.written) / seconds / 1e9
    missed = sharing.missed_part(traffic, costs)
    # While L2 holds enough of the data to beat HBM's rate, that rate is no peak for the launch.
    is_from_hbm = missed > 0.5 and gb_per_s <= chip.memory_gb_per_s

    unit, flops = _count_flops(walked)
    tflops = flops.total() / seconds / 1e12
    element = _leading_element(unit, flops, tflops, costs)
    elements = USUAL_ELEMENTS | {unit: element}
    peaks = {
        "l2": costs.l2_rate * chip.cube_cores * chip.mhz / 1000,
        "hbm": chip.memory_gb_per_s,
        "cube": _peak_tflops("cube", elements["cube"], costs),
        "vector": _peak_tflops("vector", elements["vector"], costs),
    }
    return Throughput(
        gb_per_s=_rounded(gb_per_s),
        tflops=_rounded(tflops),
        memory="hbm" if is_from_hbm else "l2",
        l2_share=round(1 - missed, 2),
        traffic_gb_per_s=_rounded(traffic.total / seconds / 1e9),
        unit=unit,
        element=element,
        peaks={name: _rounded(peak) for name, peak in peaks.items()},
    )


def cold_cycles(walked: WalkedLaunch, costs: CostModel, schedules: Schedules) -> int:
    """The cycles of a launch that finds none of its data in L2. The schedules stay the same."""
    times = share_chip(walked, schedules, replace(costs, is_warm=False))
    return round(max(time.finish for time in times))


def _count_flops(walked: WalkedLaunch) -> tuple[CoreKind, Counter[str]]:
    """Returns Cube if it multiplies, or else Vector, with its operations for each type."""
    filled = filled_parts(walked)
    cube: Counter[str] = Counter()
    vector: Counter[str] = Counter()
    for op, times in walked.totals.items():
        if op.kind == "mmad":
            cube[op.element] += 2 * op.elements * times
        elif op.instr in _ARITHMETIC and is_float(op.element):
            vector[op.element] += round(op.elements * times * filled.get(op.elements, 1))
    return ("cube", cube) if cube else ("vector", +vector)


def _leading_element(unit: CoreKind, flops: Counter[str], tflops: float, costs: CostModel) -> str:
    """The type with most operations. If narrower ones lift the rate past its peak, one of those."""
    for element, _ in flops.most_common():
        if tflops <= _peak_tflops(unit, element, costs):
            return element
    return USUAL_ELEMENTS[unit]


def _peak_tflops(unit: CoreKind, element: str, costs: CostModel) -> float:
    """The rate of all the chip's units of one kind, as the bound takes it."""
    chip = costs.chip
    if unit == "cube":
        one = Operation("mmad", 0, "MMAD", "CUBE", element=element, elements=1)
        per_cycle = 2 * chip.cube_cores / peak_cycles(one, costs)
    else:
        one = Operation("vector", 0, "VADD", "VECTOR", element=element, elements=1)
        per_cycle = chip.vector_cores / peak_cycles(one, costs)
    return per_cycle * chip.mhz / 1e6


def _rounded(rate: float) -> float:
    """Keeps four digits, which is more than an estimate knows."""
    return float(f"{rate:.4g}")
