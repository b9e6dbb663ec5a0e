"""The section that compares a run with its baseline."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.model import (
    Report,
)
from pytest_triton_sim.reports import phrases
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
    flagged, changed, uncompared, unchanged = [], [], [], []
    for name, row in rows:
        alarm: Style = "red" if row.failures else "yellow"
        for case in row.cases:
            change = case.baseline
            if change is None:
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
            else:
                unchanged.append(name)
    changed.sort(key=lambda pair: -pair[0])
    yield from flagged
    yield from (entry for _, entry in changed)
    yield from obligations(report, full)
    yield from group(uncompared, full)
    if unchanged:
        yield Entry(f"unchanged: {list_names(unchanged, full)}")


def obligations(report: Report, full: bool) -> Iterator[Entry]:
    """Says which of the baseline's kernels vanished, were renamed or were not compared."""
    baseline = report.baseline
    if baseline is None:
        return
    if baseline.other_model is not None:
        renewal = shlex.quote(f"--triton-sim-report=json:{baseline.path}")
        yield Entry(
            f"Nothing was compared: {baseline.path} is from model {baseline.other_model} of the "
            f"estimates, and this run is from model {report.toolchain.get('model')}",
            (
                Detail("to renew it, run this on its branch, with your usual arguments:"),
                Detail(f"pytest --triton-sim --triton-sim-baseline= {renewal}"),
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
