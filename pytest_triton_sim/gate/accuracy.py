"""How far estimates were from measurements. The fields are keys of `triton-sim compare --json`."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import leading_case
from pytest_triton_sim.gate.comparison import tensor_difference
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
    """One launch's `estimated` and `measured` time in a `unit`, or a `note` on why there is none.

    `ratio` is the estimate over the measurement, and `percent` the error.
    """

    id: str
    note: str = ""
    shape: str | None = None
    unit: str | None = None
    estimated: float | None = None
    measured: float | None = None
    ratio: float | None = None
    percent: float | None = None
    estimated_rule: str | None = None
    measured_rule: str | None = None

    @property
    def factor(self) -> float:
        """How many times too high or too low the estimate is."""
        return max(self.ratio, 1 / self.ratio) if self.ratio else 1


@dataclass(frozen=True)
class Accuracy:
    """`backend` and `soc` are the measurement's. `median_error` is a factor, 1 at best."""

    schema: int
    backend: str
    soc: str | None
    estimated_soc: str | None
    toolchain_estimated: dict[str, str]
    toolchain_measured: dict[str, str]
    median_error: float | None
    kernels: tuple[KernelError, ...]


def accuracy(estimate: Report, measurement: Report) -> Accuracy:
    errors = [
        error
        for row in estimate.kernels
        if row.status not in OUTSIDE_TOTAL
        for error in _errors(row, _namesake(row, estimate, measurement))
    ]
    factors = [each.factor for each in errors if each.ratio]
    return Accuracy(
        SCHEMA,
        measurement.backend,
        measurement.soc,
        estimate.soc,
        estimate.toolchain,
        measurement.toolchain,
        statistics.median(factors) if factors else None,
        tuple(errors),
    )


def _namesake(row: KernelResult, estimate: Report, measurement: Report) -> KernelResult | None:
    """The same kernel's measured row. A capture's has only its name."""
    if row.id in measurement.rows:
        return measurement.rows[row.id]
    own, others = (
        [r for r in each.kernels if r.name == row.name] for each in (estimate, measurement)
    )
    return others[0] if len(own) == len(others) == 1 else None


def _errors(row: KernelResult, other: KernelResult | None) -> Iterator[KernelError]:
    estimates = [case for case in row.cases if case.status in MEASURED and case.cycles]
    measured = [case for case in (other.cases if other else ()) if case.status in MEASURED]
    pairs = [
        (estimate, case)
        for case in measured
        for estimate in [each for each in estimates if not _difference(each, case)][:1]
    ]
    if not estimates:
        yield KernelError(row.id, f"not estimated ({row.status})")
    elif other is None or not measured:
        yield KernelError(row.id, f"not measured ({other.status if other else 'no such kernel'})")
    elif not pairs:
        why = _difference(estimates[0], leading_case(other) or measured[0])
        yield KernelError(row.id, f"another launch was measured: {why}")
    yield from (_error(row.id, *pair) for pair in pairs)


def _difference(estimate: Case, case: Case) -> str | None:
    """How a measured launch differs from the estimated one, as far as its report tells."""
    if case.driver and tensor_difference(estimate, case):
        return f"{wording.shape(case)}, not {wording.shape(estimate)}"
    # A device's table has no names, and may leave out some of the tensors.
    own = {(t.shape, kind) for t in estimate.tensors.values() for kind in (t.dtype, UNKNOWN_DTYPE)}
    if not own.issuperset((tensor.shape, tensor.dtype) for tensor in case.tensors.values()):
        return f"{wording.shape(case)}, not {wording.shape(estimate)}"
    if case.driver and case.constexprs != estimate.constexprs:
        changed = {k: v for k, v in case.constexprs.items() if estimate.constexprs.get(k) != v}
        return f"it has {wording.assignments(changed) or 'other constexprs'}"
    if case.grid and math.prod(case.grid) != math.prod(estimate.grid):
        return f"{math.prod(case.grid):,} programs, not {math.prod(estimate.grid):,}"
    return None


def _error(id: str, estimate: Case, case: Case) -> KernelError:
    on_board = case.evidence == "board"
    guess, truth = (each.microseconds if on_board else each.cycles for each in (estimate, case))
    if not (guess and truth):
        return KernelError(id, "its time is not known")
    notes = ["unreliable"] * (not (estimate.reliable and case.reliable))
    notes += ["the capture does not say at what shape"] * (not case.tensors and not case.driver)
    return KernelError(
        id,
        "; ".join(notes),
        wording.shape(estimate),
        "us" if on_board else "cycles",
        guess,
        truth,
        guess / truth,
        100 * (guess - truth) / truth,
        *(each.findings[0].rule if each.findings else None for each in (estimate, case)),
    )
