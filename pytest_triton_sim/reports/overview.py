"""The lines with which every format starts and ends: the header, the counts and the verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.gate.verdict import coverage
from pytest_triton_sim.model import WORST_FIRST, KernelResult, Report
from pytest_triton_sim.reports import phrases


def header(report: Report) -> str:
    tools = (
        f"{version}'s defaults" if name == "defaults" else f"{name} {version}"
        for name, version in report.toolchain.items()
    )
    return ", ".join([f"{report.backend} back end", report.soc or "chip unknown", *tools])


def verdict(report: Report) -> str:
    gate = report.gate
    measured = f"{gate.profiled + gate.estimated} of {wording.count(gate.total, 'kernel')} measured"
    required = "" if gate.fail_under is None else f", {gate.fail_under:g}% required"
    outcome = "passed" if gate.passed else "FAILED"
    parts = [f"gate {outcome}: {measured} ({coverage(gate)}{required})"]
    if report.baseline or gate.compared or gate.uncompared or gate.new:
        rest = {
            "not compared": gate.uncompared,
            "new": gate.new,
            "not selected": gate.unselected,
            "vanished": len(report.vanished),
        }
        counts = "".join(f", {number:,} {what}" for what, number in rest.items() if number)
        parts.append(f"baseline: {gate.compared:,} compared{counts}")
    if report.budgets_off:
        parts.append(f"{wording.count(len(report.budgets_off), 'budget')} switched off")
    return "; ".join(parts)


def status_counts(rows: Sequence[KernelResult]) -> str:
    statuses = Counter(row.status for row in rows)
    return ", ".join(f"{statuses[status]} {status}" for status in WORST_FIRST if statuses[status])


def drivers(report: Report) -> str | None:
    """Says how many drivers ran and where, and what they showed of the kernels' results."""
    if not report.drivers.ran:
        is_expected = any(row.status == "not-triggered" for row in report.kernels)
        return "No driver ran." if is_expected else None
    where = "the NPU" if report.drivers.device else "the CPU stand-in"
    ran = f"Tests ran only as drivers: {len(report.drivers.ran):,} ran on {where}"
    judged = [row for row in report.kernels if any(case.verification for case in row.cases)]
    if judged:
        how = "their own results" if report.drivers.device else "interpreted launches"
        return f"{ran}. Kernels, by {how}: {_count_verdicts(judged)}."
    if report.drivers.device:
        return f"{ran}."
    return f"{ran}, where their assertions are not judged."


def _count_verdicts(rows: Sequence[KernelResult]) -> str:
    right = wrong = 0
    for row in rows:
        if any(case.verified is False for case in row.cases):
            wrong += 1
        elif all(case.verified for case in row.cases if case.verification):
            right += 1
    return f"{right:,} verified, {wrong:,} wrong, {len(rows) - right - wrong:,} not judged"


def kept_files(report: Report) -> str | None:
    """Says which files the drivers would have changed, if any."""
    paths = report.drivers.kept_files
    if not paths:
        return None
    return f"Drivers' writes were discarded, and left these as they were: {wording.some(paths, 5)}"


def unchecked(report: Report) -> str | None:
    """Says how many of the tests' variants no case stands for, if there are any."""
    rows = [row for row in report.kernels if row.unchecked]
    if not rows:
        return None
    names = phrases.kernel_names(report)
    most_first = sorted(rows, key=lambda row: -row.unchecked)
    some = wording.some([f"{names[row.id]} ({row.unchecked:,})" for row in most_first], 3)
    fix = "--triton-sim-shapes=all checks each that runs, unless a marker chooses the cases"
    variants = wording.count(sum(row.unchecked for row in rows), "test variant")
    return f"{variants} unchecked: {some}. {fix}."
