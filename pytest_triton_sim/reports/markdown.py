"""The report for a pull-request comment or a job summary, in GitHub-flavoured Markdown."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from pytest_triton_sim.model import KernelResult, Report
from pytest_triton_sim.reports import ordering, overview, phrases, table
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.sections import sections
from pytest_triton_sim.reports.sections.entries import Section
from pytest_triton_sim.reports.text import clip, visible

#: Table rows and entries of a section, tried in turn until the report fits.
_SIZES = ((400, 200), (200, 50), (120, 20), (60, 8), (20, 3), (5, 1))
_ELSEWHERE = "see the HTML or JSON report"

# Names and paths, and whatever a forge would turn into a mention, a reference or a link.
_CODE_LIKE = re.compile(r"[_@#]|::|://|www\.|\.py\b")
_WORD = re.compile(r"(\(*)(\S+?)([,;:.)]*)(?=\s|$)")
_MARKUP = re.compile(r"[\\*_\[\]~$]")
_LIST_MARK = re.compile(r"^(\d*)([-+=.)])")


def render(report: Report) -> str:
    for rows, entries in _SIZES:
        text = "\n\n".join(_blocks(report, rows, entries)) + "\n"
        if len(text.encode()) <= LIMITS.markdown_bytes:
            return text
    return f"{_title(report)}\n\nThe rest is too long for a comment: {_ELSEWHERE}.\n"


def _title(report: Report) -> str:
    return f"## triton-sim {overview.verdict(report)}"


def _blocks(report: Report, rows: int, entries: int) -> Iterator[str]:
    yield _title(report)
    yield _prose(overview.header(report))
    if reasons := report.gate.reasons:
        bullets = [f"- {_prose(reason)}" for reason in reasons[:entries]]
        yield "\n".join(bullets + _more(len(reasons) - entries))
    shown, hidden = ordering.shortlist(report.kernels, rows)
    if shown:
        yield _table(report, shown)
    if hidden:
        yield f"... and {overview.status_counts(hidden)} ({_ELSEWHERE})"
    yield from map(_prose, table.legend(shown))
    found = sections(report, entries)
    yield from (f"### {each.title}\n\n{_bullets(each)}" for each in found if each.headline)
    for each in found:
        if not each.headline:
            summary = f"{each.title} ({len(each.entries) + each.left_out})"
            yield f"<details><summary>{summary}</summary>\n\n{_bullets(each)}\n\n</details>"
    if drivers := overview.drivers(report):
        yield drivers
    if kept_files := overview.kept_files(report):
        yield _prose(kept_files)
    if unchecked := overview.unchecked(report):
        yield _prose(unchecked)


def _table(report: Report, rows: Sequence[KernelResult]) -> str:
    names = phrases.kernel_names(report)
    body = [
        [
            _code(names[row.id]),
            f"**{row.status}**" if ordering.in_trouble(row) else row.status,
            *map(_cell, table.cells(row).texts),
        ]
        for row in rows
    ]
    kept = table.filled_columns(body)
    headings = [table.headings(report)[position] for position in kept]
    body = [[cells[position] for position in kept] for cells in body]
    padded = tabulate(body, headings, "github", disable_numparse=True)
    # Padding counts against the size limit.
    return re.sub(r" +\|", " |", padded)


def _cell(text: str) -> str:
    return text if text == "-" else _prose(text)


def _bullets(section: Section) -> str:
    lines = []
    for entry in section.entries:
        lines.append(f"- {_prose(entry.head)}")
        lines += [
            f"  - {_prose(detail.text)} {_code(detail.code)}".rstrip() for detail in entry.details
        ]
        if entry.listing:  # Indented further than its fence, no line of it can close that.
            lines += ["  ```python", *(f"      {visible(line)}" for line in entry.listing), "  ```"]
    return "\n".join(lines + _more(section.left_out))


def _more(left_out: int) -> list[str]:
    return [f"- ... and {left_out:,} more ({_ELSEWHERE})"] if left_out > 0 else []


def _prose(text: str) -> str:
    def spell(word: re.Match[str]) -> str:
        before, core, after = word.groups()
        return before + (_code(core) if _CODE_LIKE.search(core) else _escape(core)) + after

    spelled = _WORD.sub(spell, clip(visible(text).strip(), LIMITS.markdown_text))
    return _LIST_MARK.sub(r"\1\\\2", spelled)


def _code(text: str) -> str:
    """Text as code. Renderers disagree on `|` and backticks in a span, and agree on entities."""
    text = clip(visible(text).strip(), LIMITS.markdown_text)
    if re.search(r"[`|<]", text):
        return f"<code>{_escape(text)}</code>"
    return f"`{text}`" if text else ""


def _escape(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(text, quote=False))
    return escaped.replace("|", "&#124;").replace("`", "&#96;")
