"""The summary that ends a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import wcwidth

from pytest_triton_sim.model import MEASURED, KernelResult, Report
from pytest_triton_sim.reports import ordering, overview, phrases, table
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.sections import sections
from pytest_triton_sim.reports.sections.entries import Detail, Section, Style
from pytest_triton_sim.reports.text import clip, columns, visible, wrap

_MIN_WIDTH = 60
_GAP = "  "
_ELSEWHERE = "see -v, or a report"


class Line(NamedTuple):
    text: str
    style: Style = None


class _Layout(NamedTuple):
    """One way to fit the table into the terminal."""

    #: The names of the columns that are shown, as in `table.HEADINGS`.
    shown: list[str]
    headings: list[str]
    #: Each row's texts in those columns.
    body: list[list[str]]
    #: Each row's hot line without its file, for when the whole does not fit.
    brief_lines: list[str]
    widths: list[int]
    #: Whether a cell shortens "waits" to "w".
    shortens_waits: bool

    @property
    def fits(self) -> bool:
        """Whether each name that has figures beside it fits its column."""
        names = [name for name, _, *figures in self.body if any(figures)]
        return all(columns(name) <= self.widths[0] for name in names)

    def shows(self, column: str, width: int) -> bool:
        """Whether a column is in the table, and its heading is not cut off at the right."""
        if column not in self.shown:
            return False
        ends = []
        for position, heading in enumerate(self.headings):
            ends.append(sum(self.widths[:position]) + position * len(_GAP) + len(heading))
        room = width if ends[-1] <= width else width - len("...")
        return ends[self.shown.index(column)] <= room


def render(report: Report, verbose: bool = False, width: int = 100) -> list[Line]:
    width = max(width, _MIN_WIDTH)
    shown, hidden = ordering.shortlist(report.kernels, None if verbose else LIMITS.table_rows)
    lines = _paragraph(overview.header(report), width, "bold")
    legend = []
    if shown:
        layout = _choose_layout(report, shown, width)
        lines += [Line(""), *_table(layout, shown, width)]
        legend = table.legend(shown, with_pipes=layout.shows("Vector", width))
    if hidden:
        lines += _paragraph(f"... and {overview.status_counts(hidden)} ({_ELSEWHERE})", width)
        if report.drivers.ran or not table.is_timed_on_device(report):
            lines.append(Line("Trouble comes first, then what wins its driver most."))
    if legend:
        lines.append(Line(""))
    for meaning in legend:
        lines += _paragraph(meaning, width)
    limit = None
    if not verbose:
        limit = LIMITS.entries_when_crowded if hidden else LIMITS.entries
    for section in sections(report, limit):
        lines += [Line(""), *_section(section, width, verbose)]
    return [*lines, Line(""), *_ending(report, width, verbose)]


def _paragraph(text: str, width: int, style: Style = None, indent: str = "") -> list[Line]:
    return [Line(line, style) for line in wrap(visible(text), width, indent)]


def _choose_layout(report: Report, rows: Sequence[KernelResult], width: int) -> _Layout:
    """Makes room for long names: first with terse cells, and then by leaving out the pipes."""
    for terse, with_pipes in ((False, True), (True, True), (False, False), (True, False)):
        layout = _lay_out(report, rows, width, terse, with_pipes)
        if layout.fits:
            break
    return layout


def _lay_out(
    report: Report, rows: Sequence[KernelResult], width: int, terse: bool, with_pipes: bool
) -> _Layout:
    names = phrases.kernel_names(report)
    cells = [table.cells(row, terse) for row in rows]
    body = []
    for row, own in zip(rows, cells, strict=True):
        body.append([visible(text) for text in (names[row.id], row.status, *own.texts)])
    shown = [table.HEADINGS[position] for position in table.filled_columns(body)]
    # Without a bound, the pipes are all that the table says about a kernel's speed.
    if not with_pipes and "of bound" in shown:
        shown = [name for name in shown if name not in ("Cube", "Vector")]
    positions = [table.HEADINGS.index(name) for name in shown]
    body = [[texts[position] for position in positions] for texts in body]
    headings = [table.headings(report)[position] for position in positions]
    if terse:
        headings[-1] = "line"
    brief_lines = [visible(own.brief_line) for own in cells]
    widths = _widths(headings, body, max(map(columns, brief_lines)), width)
    shortens_waits = terse and "Cube" in shown and any(own.waits for own in cells)
    return _Layout(shown, headings, body, brief_lines, widths, shortens_waits)


def _table(layout: _Layout, rows: Sequence[KernelResult], width: int) -> Iterator[Line]:
    widths = layout.widths
    yield from (Line(line, "bold") for line in _row(layout.headings, widths, width))
    yield Line(clip(_GAP.join("-" * each for each in widths), width))
    for row, (*cells, hot), brief in zip(rows, layout.body, layout.brief_lines, strict=True):
        cells.append(hot if columns(hot) <= widths[-1] else brief)
        yield from (Line(line, _style(row)) for line in _row(cells, widths, width))
    if layout.shortens_waits:
        yield Line("w is the share of Cube's cycles that it waits for Vector")


def _widths(headings: Sequence[str], body: list[list[str]], brief: int, width: int) -> list[int]:
    """The columns' widths. The hot line's file name gives way before the kernel's name."""
    # A status with nothing after it, such as `not-triggered`, may run into the next column.
    sized = [row if any(row[2:]) else [row[0], "", *row[2:]] for row in body]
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
    return "yellow" if ordering.in_trouble(row) and row.status not in MEASURED else None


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
    remarks = [overview.drivers(report), overview.kept_files(report), overview.unchecked(report)]
    for sentence in filter(None, [*report.notes, *remarks]):
        yield from _paragraph(sentence, width)
    style: Style = "green" if report.gate.passed else "red"
    if report.kernels:
        yield from _paragraph(overview.status_counts(report.kernels), width)
    yield from _paragraph(overview.verdict(report), width, style)
    reasons = report.gate.reasons if verbose else report.gate.reasons[: LIMITS.gate_reasons]
    for reason in reasons:
        for line in phrases.reason_lines(reason, verbose):
            yield from _paragraph(line, width, "red", "  ")
    if left_out := len(report.gate.reasons) - len(reasons):
        yield Line(f"  ... and {left_out:,} more ({_ELSEWHERE})", "red")
