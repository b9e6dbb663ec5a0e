"""The summary that ends a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import wcwidth

from pytest_triton_sim.model import MEASURED, KernelResult, Report
from pytest_triton_sim.reports import overview
from pytest_triton_sim.reports.overview import HEADINGS
from pytest_triton_sim.reports.sections import Detail, Section, Style, reason_lines, sections
from pytest_triton_sim.reports.text import clip, columns, visible, wrap

_TABLE_ROWS = 40
_ENTRIES, _ENTRIES_WHEN_CROWDED = 12, 6
_GATE_REASONS = 20
_MIN_WIDTH = 60
_GAP = "  "
_ELSEWHERE = "see -v, or a report"


class Line(NamedTuple):
    text: str
    style: Style = None


def render(report: Report, verbose: bool = False, width: int = 100) -> list[Line]:
    width = max(width, _MIN_WIDTH)
    shown, hidden = overview.shortlist(report.kernels, None if verbose else _TABLE_ROWS)
    lines = _paragraph(overview.header(report), width, "bold")
    table = list(_table(report, shown, width)) if shown else []
    lines += [Line(""), *table] if table else []
    if hidden:
        lines += _paragraph(f"... and {overview.status_counts(hidden)} ({_ELSEWHERE})", width)
        if report.drivers.ran or report.backend != "board":
            lines.append(Line("Trouble comes first, then what wins its driver most."))
    if legend := overview.legend(
        shown, with_pipes=any("Vector" in line.text for line in table[:1])
    ):
        lines += [Line(""), *(line for meaning in legend for line in _paragraph(meaning, width))]
    limit = None if verbose else _ENTRIES_WHEN_CROWDED if hidden else _ENTRIES
    for section in sections(report, limit):
        lines += [Line(""), *_section(section, width, verbose)]
    return [*lines, Line(""), *_ending(report, width, verbose)]


def _paragraph(text: str, width: int, style: Style = None, indent: str = "") -> list[Line]:
    return [Line(line, style) for line in wrap(visible(text), width, indent)]


def _table(report: Report, rows: Sequence[KernelResult], width: int) -> Iterator[Line]:
    """The coverage table. Long names get their room from the other columns, which turn terse.

    If that is not enough, the pipes give way to the bound.
    """
    names = overview.labels([row.id for row in report.kernels])
    for terse, pipes in ((False, True), (True, True), (False, False), (True, False)):
        filled = [overview.cells(row, terse) for row in rows]
        table = [
            [*map(visible, (names[row.id], row.status, *each.texts))]
            for row, each in zip(rows, filled, strict=True)
        ]
        kept = [HEADINGS[at] for at in overview.filled_columns(table)]
        if not pipes and "of bound" in kept:
            kept = [heading for heading in kept if heading not in ("Cube", "Vector")]
        table = [[cells[HEADINGS.index(heading)] for heading in kept] for cells in table]
        worded = [overview.headings(report)[HEADINGS.index(heading)] for heading in kept]
        headings = (*worded[:-1], "line") if terse else worded
        briefs = [visible(each.brief_line) for each in filled]
        widths = _widths(headings, table, max(map(columns, briefs)), width)
        if all(columns(name) <= widths[0] for name, _, *figures in table if any(figures)):
            break
    yield from (Line(line, "bold") for line in _row(headings, widths, width))
    yield Line(clip(_GAP.join("-" * each for each in widths), width))
    for row, (*cells, hot), brief in zip(rows, table, briefs, strict=True):
        cells.append(hot if columns(hot) <= widths[-1] else brief)
        yield from (Line(line, _style(row)) for line in _row(cells, widths, width))
    if terse and "Cube" in kept and any(each.waits for each in filled):
        yield Line("w is the share of Cube's cycles that it waits for Vector")


def _widths(headings: Sequence[str], table: list[list[str]], brief: int, width: int) -> list[int]:
    """The columns' widths. The hot line's file name gives way before the kernel's name."""
    # A status with nothing after it, such as `not-triggered`, may run into the next column.
    sized = [row if any(row[2:]) else [row[0], "", *row[2:]] for row in table]
    name, *middle, hot = (max(map(columns, cells)) for cells in zip(headings, *sized, strict=True))
    least = max(brief, len(headings[-1]))
    room = width - sum(middle) - len(_GAP) * (len(headings) - 1)
    name = max(min(name, room - least), len(headings[0]))
    return [name, *middle, max(min(hot, room - name), least)]


def _row(cells: Sequence[str], widths: list[int], width: int) -> Iterator[str]:
    """A row's lines. A name too long for its column keeps its status, and the figures go below."""
    name, status, cycles, *rest = cells
    if columns(name) > widths[0]:
        *above, last = wrap(name, width - len(_GAP + status))
        yield from (*above, last + _GAP + status)
        name = status = ""
    aligned = (name, status, cycles.rjust(widths[2]), *rest)
    if line := _GAP.join(map(wcwidth.ljust, aligned, widths)).rstrip():
        yield clip(line, width)


def _style(row: KernelResult) -> Style:
    if row.failures or row.status in ("missing", "failed"):
        return "red"
    return "yellow" if overview.in_trouble(row) and row.status not in MEASURED else None


def _section(section: Section, width: int, verbose: bool) -> Iterator[Line]:
    yield Line(clip(section.title, width), "bold")
    for entry in section.entries:
        yield from _paragraph(entry.head, width, entry.style, "  ")
        for detail in entry.details:
            yield from _detail(detail, width, verbose)
        yield from (Line(f"    {visible(line)}") for line in entry.listing)
    if section.left_out:
        yield Line(f"  ... and {section.left_out:,} more ({_ELSEWHERE})")


def _detail(detail: Detail, width: int, verbose: bool) -> list[Line]:
    lines = _paragraph(
        detail.text if verbose else clip(detail.text, 5 * width), width, None, "    "
    )
    if code := visible(detail.code.strip()):
        beside = lines[-1].text + _GAP + code
        if columns(beside) <= width:
            return [*lines[:-1], Line(beside)]
        lines.append(Line(clip(f"      {code}", width)))
    return lines


def _ending(report: Report, width: int, verbose: bool) -> Iterator[Line]:
    for sentence in filter(
        None,
        [
            *report.notes,
            overview.drivers(report),
            overview.kept_files(report),
            overview.unchecked(report),
        ],
    ):
        yield from _paragraph(sentence, width)
    style: Style = "green" if report.gate.passed else "red"
    if report.kernels:
        yield from _paragraph(overview.status_counts(report.kernels), width)
    yield from _paragraph(overview.verdict(report), width, style)
    reasons = report.gate.reasons if verbose else report.gate.reasons[:_GATE_REASONS]
    for reason in reasons:
        for line in reason_lines(reason, verbose):
            yield from _paragraph(line, width, "red", "  ")
    if left_out := len(report.gate.reasons) - len(reasons):
        yield Line(f"  ... and {left_out:,} more ({_ELSEWHERE})", "red")
