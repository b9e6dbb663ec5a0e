"""Gives the verdict on the whole run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.conclusions import conclusions
from pytest_triton_sim.diagnosis.totals import totals
from pytest_triton_sim.gate.obligations import NOT_JUDGED, required_cases
from pytest_triton_sim.model import MEASURED, OUTSIDE_TOTAL, Gate, Report


def conclude(report: Report) -> Report:
    """The report with its gate's verdict, its conclusions and its totals."""
    statuses = Counter(row.status for row in report.kernels)
    gate = Gate(
        profiled=statuses["profiled"],
        estimated=statuses["estimated"],
        total=sum(rows for status, rows in statuses.items() if status not in OUTSIDE_TOTAL),
        fail_under=report.gate.fail_under,
        fail_on=report.gate.fail_on,
    )
    reasons = (*_faults(report), *_low_coverage(gate))
    return replace(
        report,
        gate=replace(_counted(gate, report), passed=not reasons, reasons=reasons),
        conclusions=conclusions(report.kernels, report.interrupted),
        totals=totals(report.kernels),
    )


def coverage(gate: Gate) -> str:
    """The measured share, rounded down so that a near miss never prints as the figure it missed."""
    permille = 1000 * (gate.profiled + gate.estimated) // gate.total if gate.total else 0
    return f"{permille / 10:g}%"


def why_no_baseline(report: Report) -> str | None:
    """Why a report must not take the place of the baseline that it was held to."""
    if not report.gate.passed:
        return "this run failed. To accept it, run again with --triton-sim-baseline="
    judged = {row.id for row in report.kernels if row.status not in NOT_JUDGED}
    for kernel in report.baseline.kernels if report.baseline else ():
        is_left_out = kernel.id not in judged and kernel.status not in NOT_JUDGED
        if is_left_out or kernel.elsewhere:
            return f"this run left out {kernel.elsewhere[0] if kernel.id in judged else kernel.id}"
    return None


def _faults(report: Report) -> Iterator[str]:
    if report.interrupted:
        yield "the run was interrupted"
    if missing := [row.id for row in report.kernels if row.status == "missing"]:
        yield f"{wording.count(len(missing), 'kernel')} missing: {wording.some(missing)}"
    yield from report.problems
    if report.drivers.device and (failed := [driver.id for driver in report.drivers.failed]):
        yield f"{wording.count(len(failed), 'driver')} failed on the NPU: {wording.some(failed)}"
    if report.baseline is not None and not report.baseline.kernels:
        yield (
            f"the baseline {report.baseline.path} has no kernel in common with this project: "
            "give this project's report, written from the same rootdir"
        )
    elif report.baseline and all(each.status == "missing" for each in report.baseline.kernels):
        yield f"the baseline {report.baseline.path} is from a run that finished no kernel"
    if "vanished" in report.gate.fail_on and (gone := report.vanished):
        some = f"{wording.count(len(gone), 'kernel')} of the baseline vanished"
        yield f"{some}: {wording.some(gone)} (fail-on=vanished)"
    if "uncompared" in report.gate.fail_on:
        yield from (
            f"{each}: its budget is switched off (fail-on=uncompared)"
            for each in report.budgets_off
        )
    for row in report.kernels:
        yield from (f"{row.id}: {failure}" for failure in row.failures)


def _low_coverage(gate: Gate) -> Iterator[str]:
    measured = gate.profiled + gate.estimated
    if gate.fail_under is None:
        if not measured:
            yield "nothing was measured" + ("" if gate.total else ": no kernel was selected")
    elif (100 * measured / gate.total if gate.total else 0) < gate.fail_under:
        yield (
            f"coverage is {coverage(gate)} ({measured} of {gate.total}), "
            f"under the required {gate.fail_under:g}%"
        )


def _counted(gate: Gate, report: Report) -> Gate:
    """The gate with the numbers of cases that were and were not compared."""
    judged = {row.id: row for row in report.kernels if row.status not in NOT_JUDGED}
    compared = uncompared = new = 0
    for row in judged.values():
        cases = [(case, case.baseline) for case in row.cases if case.baseline]
        apart = [(case, change) for case, change in cases if change.percent is None]
        compared += len(cases) - len(apart)
        missed = len(row.uncompared)
        uncompared += missed
        new += max(0, sum(case.status in MEASURED for case, _ in apart) - missed)
    earlier = report.baseline.kernels if report.baseline else ()
    unselected = sum(len(required_cases(kernel)) for kernel in earlier if kernel.id not in judged)
    return replace(gate, compared=compared, uncompared=uncompared, unselected=unselected, new=new)
