"""The section that compares a run with its baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.operators import leading
from pytest_triton_sim.gate.verdict import renewal_command
from pytest_triton_sim.model import Case, Report
from pytest_triton_sim.reports import operator_changes, phrases
from pytest_triton_sim.reports.sections.entries import (
    Detail,
    Entry,
    NamedRows,
    Style,
    details,
    group,
    list_names,
)


def changes(rows: NamedRows, report: Report, full: bool) -> Iterator[Entry]:
    """Lists what is flagged, what changed (the worst first), and then the rest."""
    if report.baseline and report.baseline.other_model is not None:
        yield from obligations(report, full)
        return
    yield from _operators(report)
    flagged, changed, uncompared, unchanged = [], [], [], []
    for name, row in rows:
        alarm: Style = "red" if row.failures else "yellow"
        cases = row.cases if full else _most_changed(row.cases)
        for case in cases:
            change = case.baseline
            if change is None or (change.moved and not change.flags):
                continue
            text = wording.change(case, change)
            head = f"{name} ({wording.shape(case)}): {text}"
            if change.flags:
                lines = details(f"FLAGGED: {flag.message}" for flag in change.flags)
                flagged.append(Entry(head, lines, alarm))
            elif change.percent is None:
                # Otherwise `obligations` gives the reason.
                if change.cycles is None or not row.uncompared:
                    uncompared.append((name, (text,)))
            elif change.percent:
                style: Style = alarm if change.percent > 0 else "green"
                changed.append((change.percent, Entry(head, style=style)))
        percents = {case.baseline.percent for case in row.cases if case.baseline} - {None}
        if percents == {0} and not any(case.baseline and case.baseline.flags for case in row.cases):
            unchanged.append(name)
    changed.sort(key=lambda pair: -pair[0])
    yield from flagged
    yield from (entry for _, entry in changed)
    yield from obligations(report, full)
    yield from group(uncompared, full)
    if unchanged:
        yield Entry(f"unchanged: {list_names(unchanged, full)}")


def _operators(report: Report) -> Iterator[Entry]:
    """Lists the call of each operator that has changed most, with its steps."""
    names = phrases.short_names([each.id for each in leading(report.operators)])
    changed = [
        each
        for each in report.operators
        if each.baseline and operator_changes.is_more_than_a_kernel(each.baseline)
    ]
    changed.sort(key=lambda each: -((each.baseline and each.baseline.percent) or 0))
    for operator in leading(changed):
        change, tilde = operator.baseline, wording.operator_tilde(operator)
        assert change is not None
        head = f"operator {names[operator.id]}: {operator_changes.headline(change, tilde)}"
        style: Style = "green" if (change.percent or 0) < 0 else "yellow"
        yield Entry(head, details(operator_changes.steps(change, tilde)), style)


def _most_changed(cases: Sequence[Case]) -> list[Case]:
    """Of a kernel's many variants, those that tell most: a flagged one, and the two extremes."""
    queued = [
        (case, case.baseline)
        for case in cases
        if case.baseline and case.baseline.percent is not None and not case.is_marked
    ]
    queued.sort(key=lambda pair: pair[1].percent or 0)
    flagged = [case for case, change in queued if change.flags]
    telling = [*flagged[:1], *(case for case, _ in queued[:1] + queued[-1:])]
    left_out = {case.id for case, _ in queued} - {case.id for case in telling}
    return [case for case in cases if case.id not in left_out]


def obligations(report: Report, full: bool) -> Iterator[Entry]:
    """Says which of the baseline's kernels vanished, were renamed or were not compared."""
    baseline = report.baseline
    if baseline is None:
        return
    if baseline.other_model is not None:
        yield Entry(
            f"Nothing was compared: {baseline.path} is from model {baseline.other_model} of the "
            f"estimates, and this run is from model {report.toolchain.get('model')}",
            (
                Detail("to renew it, run this on its branch, with your usual arguments:"),
                Detail(renewal_command(baseline)),
            ),
            "yellow",
        )
    if report.vanished:
        yield Entry(f"vanished: {list_names(report.vanished, full)}", style="yellow")
    for kernel in baseline.kernels:
        if kernel.id != kernel.was:
            yield Entry(f"{kernel.id} was {kernel.was}")
    if baseline.other_model is None:
        names = phrases.kernel_names(report)
        pairs = []
        for row in report.kernels:
            pairs += [(names[row.id], (f"not compared: {why}",)) for why in row.uncompared]
        yield from group(pairs, full, "yellow")
