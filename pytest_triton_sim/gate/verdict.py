"""Gives the verdict on the whole run."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import operators, wording
from pytest_triton_sim.diagnosis.conclusions import conclusions
from pytest_triton_sim.diagnosis.totals import totals
from pytest_triton_sim.gate import allowances, operator_failures
from pytest_triton_sim.gate.obligations import NOT_JUDGED, required_cases
from pytest_triton_sim.gate.operators import MovedWork, Pair
from pytest_triton_sim.gate.replacements import check_replacements
from pytest_triton_sim.model import MEASURED, OUTSIDE_TOTAL, Baseline, Gate, Report


def conclude(report: Report) -> Report:
    """Return the report with its verdict, its conclusions and its totals."""
    pairs = operator_failures.against(report.baseline, report.operators)
    report = _with_operators(report, pairs)
    statuses = Counter(row.status for row in report.kernels)
    gate = Gate(
        profiled=statuses["profiled"],
        estimated=statuses["estimated"],
        total=sum(rows for status, rows in statuses.items() if status not in OUTSIDE_TOTAL),
        fail_under=report.gate.fail_under,
        fail_on=report.gate.fail_on,
        allow=report.gate.allow,
    )
    reasons = (*_find_faults(report, pairs), *_check_coverage(gate, report))
    return replace(
        report,
        gate=replace(_count_comparisons(gate, report), passed=not reasons, reasons=reasons),
        conclusions=conclusions(report.kernels, report.interrupted, report.operators),
        totals=totals(report.kernels, report.operators),
    )


def coverage(gate: Gate) -> str:
    """The measured share, rounded down so that a near miss never prints as the figure it missed."""
    permille = 1000 * (gate.profiled + gate.estimated) // gate.total if gate.total else 0
    return f"{permille / 10:g}%"


def why_no_baseline(report: Report) -> str | None:
    """Say why a report must not replace the baseline that it was held to, if it must not."""
    if not report.gate.passed:
        return "this run failed. To accept it, run again with --triton-sim-baseline="
    judged = {row.id for row in report.kernels if row.status not in NOT_JUDGED}
    for kernel in report.baseline.kernels if report.baseline else ():
        if kernel.id in judged:
            if kernel.elsewhere:
                return f"this run left out {kernel.elsewhere[0]}"
        elif kernel.elsewhere or kernel.status not in NOT_JUDGED:
            return f"this run left out {kernel.id}"
    if not report.gate.compared:
        return "this run compared nothing. To renew it, run again with --triton-sim-baseline="
    return None


def renewal_command(baseline: Baseline) -> str:
    """The command that writes a baseline anew."""
    report = shlex.quote(f"--triton-sim-report=json:{baseline.path}")
    return f"pytest --triton-sim --triton-sim-baseline= {report}"


def _with_operators(report: Report, pairs: Sequence[Pair]) -> Report:
    """Put the operators in order, with their verdicts. A kernel that was fused has not vanished."""
    changed = operator_failures.with_changes(report.operators, pairs)
    moved = {kernel for pair in pairs for kernel in pair.moved}
    return replace(
        report,
        operators=operators.in_order(operators.with_cases(changed, report.kernels)),
        vanished=tuple(id for id in report.vanished if id not in moved),
    )


def _find_faults(report: Report, pairs: Sequence[Pair]) -> Iterator[str]:
    """Yield each reason to fail the run that does not depend on its coverage."""
    if report.interrupted:
        yield "the run was interrupted"
    missing = [row.id for row in report.kernels if row.status == "missing"]
    if missing:
        yield f"{wording.count(len(missing), 'kernel')} missing: {wording.some(missing)}"
    yield from report.problems
    failed = [driver.id for driver in report.drivers.failed]
    if failed and report.drivers.device:
        yield f"{wording.count(len(failed), 'driver')} failed on the NPU: {wording.some(failed)}"
    if report.baseline is not None:
        yield from _check_baseline(report.baseline)
        yield from _check_comparisons(report, report.baseline, pairs)
    yield from operator_failures.check_findings(report)
    if "vanished" in report.gate.fail_on and report.vanished:
        count, names = wording.count(len(report.vanished), "kernel"), wording.some(report.vanished)
        yield f"{count} of the baseline vanished: {names} (fail-on=vanished)"
    if "uncompared" in report.gate.fail_on:
        for test in report.budgets_off:
            yield f"{test}: its budget is switched off (fail-on=uncompared)"
    for row in report.kernels:
        for failure in row.failures:
            yield f"{row.id}: {failure}"


def _check_baseline(baseline: Baseline) -> Iterator[str]:
    """A baseline that holds this run to nothing is most likely the wrong file."""
    if not baseline.kernels:
        yield (
            f"the baseline {baseline.path} has no kernel in common with this project: "
            "give this project's report, written from the same rootdir"
        )
    elif all(kernel.status == "missing" for kernel in baseline.kernels):
        yield f"the baseline {baseline.path} is from a run that finished no kernel"


def _check_comparisons(report: Report, baseline: Baseline, pairs: Sequence[Pair]) -> Iterator[str]:
    """Yield the failures against a baseline that belong to no one row."""
    allow = report.gate.allow
    if baseline.other_model is None:
        yield from check_replacements(report.kernels, baseline, allow, MovedWork(pairs))
        yield from operator_failures.check_totals(report, baseline, pairs)
    elif any(
        row.uncompared and not allowances.allows(allow, "uncompared", row.id)
        for row in report.kernels
    ):
        yield (
            f"nothing was compared, as {baseline.path} is from model {baseline.other_model} of the "
            f"estimates. Renew it on its branch, with your usual arguments: "
            + renewal_command(baseline)
        )


def _check_coverage(gate: Gate, report: Report) -> Iterator[str]:
    measured = gate.profiled + gate.estimated
    if gate.fail_under is None:
        if not gate.total:
            yield "nothing was measured: no kernel was selected"
        elif not measured:
            cases = (case for row in report.kernels for case in row.cases)
            in_part = any(case.status in MEASURED for case in cases)
            yield "no kernel was measured in all its cases" if in_part else "nothing was measured"
    elif (100 * measured / gate.total if gate.total else 0) < gate.fail_under:
        yield (
            f"coverage is {coverage(gate)} ({measured} of {gate.total}), "
            f"under the required {gate.fail_under:g}%"
        )


def _count_comparisons(gate: Gate, report: Report) -> Gate:
    """Return the gate with the numbers of cases that were and were not compared."""
    judged = {row.id: row for row in report.kernels if row.status not in NOT_JUDGED}
    compared = uncompared = new = 0
    for row in judged.values():
        measured_apart = 0
        for case in row.cases:
            if case.baseline and case.baseline.percent is not None:
                compared += 1
            elif case.baseline and case.status in MEASURED:
                measured_apart += 1
        uncompared += len(row.uncompared)
        # A case is new unless it stands in for one of the baseline's that was not compared.
        new += max(0, measured_apart - len(row.uncompared))
    earlier = report.baseline.kernels if report.baseline else ()
    unselected = sum(len(required_cases(kernel)) for kernel in earlier if kernel.id not in judged)
    return replace(gate, compared=compared, uncompared=uncompared, unselected=unselected, new=new)
