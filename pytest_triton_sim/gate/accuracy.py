"""How far estimates were from measurements. The fields are keys of `triton-sim compare --json`."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import leading_case
from pytest_triton_sim.gate.pairing import describe_tensor_change
from pytest_triton_sim.model import (
    MEASURED,
    OUTSIDE_TOTAL,
    SCHEMA,
    UNKNOWN_DTYPE,
    Case,
    KernelResult,
    Report,
)


@dataclass(frozen=True)
class KernelError:
    """How far the estimate of one launch was from its measurement."""

    id: str
    #: Why there are no figures, or why to doubt them.
    note: str = ""
    shape: str | None = None
    #: The unit of both times: "us" against a device, and "cycles" against the simulator.
    unit: str | None = None
    estimated: float | None = None
    measured: float | None = None
    #: The estimate divided by the measurement.
    ratio: float | None = None
    #: The estimate's error, in percent of the measurement.
    percent: float | None = None
    #: The rule of each side's first finding.
    estimated_rule: str | None = None
    measured_rule: str | None = None
    #: Whether there are no figures because the two reports show different launches.
    is_other_launch: bool = False

    @property
    def factor(self) -> float:
        """How many times too high or too low the estimate is."""
        return max(self.ratio, 1 / self.ratio) if self.ratio else 1


@dataclass(frozen=True)
class Accuracy:
    """The errors of all the estimates in a report."""

    schema: int
    #: The back end and the chip of the measurement.
    backend: str
    soc: str | None
    estimated_soc: str | None
    toolchain_estimated: dict[str, str]
    toolchain_measured: dict[str, str]
    #: The median of the kernels' factors. It is 1 at best.
    median_error: float | None
    kernels: tuple[KernelError, ...]


def accuracy(estimate: Report, measurement: Report) -> Accuracy:
    """Compare each estimated launch with the measurement of the same launch."""
    errors: list[KernelError] = []
    for row in estimate.kernels:
        if row.status not in OUTSIDE_TOTAL:
            errors += _compare_rows(row, _find_measured_row(row, estimate, measurement))
    factors = [each.factor for each in errors if each.ratio]
    return Accuracy(
        schema=SCHEMA,
        backend=measurement.backend,
        soc=measurement.soc,
        estimated_soc=estimate.soc,
        toolchain_estimated=estimate.toolchain,
        toolchain_measured=measurement.toolchain,
        median_error=statistics.median(factors) if factors else None,
        kernels=tuple(errors),
    )


def _find_measured_row(
    row: KernelResult, estimate: Report, measurement: Report
) -> KernelResult | None:
    """Find a kernel by its id, or else by a name that is unique. A capture has only names."""
    if row.id in measurement.rows:
        return measurement.rows[row.id]
    estimated = [each for each in estimate.kernels if each.name == row.name]
    measured = [each for each in measurement.kernels if each.name == row.name]
    return measured[0] if len(estimated) == len(measured) == 1 else None


def _compare_rows(row: KernelResult, other: KernelResult | None) -> list[KernelError]:
    estimates = [case for case in row.cases if case.status in MEASURED and case.cycles]
    if not estimates:
        return [KernelError(row.id, f"not estimated ({row.status})")]
    if other is None:
        return [KernelError(row.id, "not measured (no such kernel)")]
    measurements = [case for case in other.cases if case.status in MEASURED]
    if not measurements:
        return [KernelError(row.id, f"not measured ({other.status})")]

    errors = []
    for measured in measurements:
        same = [each for each in estimates if _why_another_launch(each, measured) is None]
        if same:
            errors.append(_compare_times(row.id, same[0], measured))
    if not errors:
        why = _why_another_launch(estimates[0], leading_case(other) or measurements[0])
        return [KernelError(row.id, f"another launch was measured: {why}", is_other_launch=True)]
    return errors


def _why_another_launch(estimate: Case, measured: Case) -> str | None:
    """Say how a measured launch differs from the estimated one, as far as its report tells."""
    # A device's table has no names, and may leave out a dtype or some of the tensors.
    expected = {(tensor.shape, tensor.dtype) for tensor in estimate.tensors.values()}
    expected |= {(tensor.shape, UNKNOWN_DTYPE) for tensor in estimate.tensors.values()}
    seen = {(tensor.shape, tensor.dtype) for tensor in measured.tensors.values()}
    if not seen <= expected or (measured.driver and describe_tensor_change(estimate, measured)):
        return f"{wording.shape(measured)}, not {wording.shape(estimate)}"
    if measured.driver and measured.constexprs != estimate.constexprs:
        changed = {k: v for k, v in measured.constexprs.items() if estimate.constexprs.get(k) != v}
        return f"it has {wording.assignments(changed) or 'other constexprs'}"
    if measured.grid and math.prod(measured.grid) != math.prod(estimate.grid):
        return f"{math.prod(measured.grid):,} programs, not {math.prod(estimate.grid):,}"
    return None


def _compare_times(id: str, estimate: Case, measured: Case) -> KernelError:
    if measured.evidence == "board":
        unit, guess, truth = "us", estimate.microseconds, measured.microseconds
    else:
        unit, guess, truth = "cycles", estimate.cycles, measured.cycles
    if not (guess and truth):
        return KernelError(id, "its time is not known")
    notes = []
    if not (estimate.reliable and measured.reliable):
        notes.append("unreliable")
    if not measured.tensors and not measured.driver:
        notes.append("the capture does not say at what shape")
    return KernelError(
        id,
        note="; ".join(notes),
        shape=wording.shape(estimate),
        unit=unit,
        estimated=guess,
        measured=truth,
        ratio=guess / truth,
        percent=100 * (guess - truth) / truth,
        estimated_rule=estimate.findings[0].rule if estimate.findings else None,
        measured_rule=measured.findings[0].rule if measured.findings else None,
    )
