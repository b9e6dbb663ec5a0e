"""The section that shows how each driver's time is split among its kernels."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.model import (
    Report,
    Total,
)
from pytest_triton_sim.reports import phrases
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.sections.entries import (
    Entry,
    details,
    list_names,
)


def totals(report: Report, full: bool) -> Iterator[Entry]:
    """Lists the drivers that launch several kernels outside any operator, the fullest first.

    Of a test's variants, only those that show some kernel's diagnosis are listed.
    """
    names = phrases.kernel_names(report)
    shown = {case.run_id for row in report.kernels for case in row.cases if case.explained}
    hidden = {case.run_id for row in report.kernels for case in row.cases} - shown
    hidden |= {operator.driver for operator in report.operators}
    several = [each for each in report.totals if len(each.parts) > 1 and each.driver not in hidden]
    for total in sorted(several, key=_count_measured, reverse=True):
        if full or _count_measured(total) > 1:
            yield _describe_total(total, names, full)


def _count_measured(total: Total) -> int:
    return len([part for part in total.parts if part.cycles])


def _describe_total(total: Total, names: dict[str, str], full: bool) -> Entry:
    tilde = phrases.tilde(total.evidence)
    measured = [part for part in total.parts if part.cycles]
    shown = measured if full else measured[: LIMITS.listed_lines]
    lines = []
    for part in shown:
        line = f"{names.get(part.kernel, part.kernel)}: {tilde}{part.cycles:,} cycles"
        if len(measured) > 1:
            line = f"{tilde}{part.share or 0:.0%} {line}"
        if part.launches > 1:
            line += f" in {part.launches:,} launches"
        lines.append(line)
    if len(measured) > len(shown):
        lines.append(f"and {len(measured) - len(shown):,} more")
    whole = f"{tilde}{total.cycles:,} cycles"
    gaps = [names.get(part.kernel, part.kernel) for part in total.parts if part.cycles is None]
    if gaps:
        left_out = list_names(gaps, full, 3)
        lines.append(f"left out: {left_out}; a bare triton_sim marker on a test measures all")
        whole = f"over {whole}"
    return Entry(f"{total.driver}: {whole}", details(lines))
