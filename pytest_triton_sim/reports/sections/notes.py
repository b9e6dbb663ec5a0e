"""The sections on how each case was measured: its notes, and where its capture is."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import why_shrunk
from pytest_triton_sim.model import (
    MEASURED,
    Case,
)
from pytest_triton_sim.reports import phrases
from pytest_triton_sim.reports.sections.entries import (
    Entry,
    NamedRows,
    case_name,
    details,
    group,
)


def notes(rows: NamedRows, full: bool) -> Iterator[Entry]:
    pairs = []
    for name, row in rows:
        for case in row.cases:
            for note in case_notes(case) if case.explained else ():
                pairs.append((case_name(name, row, case), phrases.reason_lines(note, full)))
            if case.set_aside:
                why = f"a variant was set aside, and is unchecked: {case.reason}"
                pairs.append((name, phrases.reason_lines(why, full)))
    return group(pairs, full)


def case_notes(case: Case) -> Iterator[str]:
    """Yields all that a reader should know about a measured case's figures."""
    if case.status not in MEASURED:
        return
    if case.shrunk:
        shrunk = f"shrunk to {wording.shape(case)} {why_shrunk(case)}"
        yield "\n".join([shrunk, *phrases.attempts(case)])
    yield from case.notes
    if spending := wording.spending(case):
        yield spending
    if case.config and not case.other_configs:
        refused = () if case.shrunk else phrases.attempts(case)
        yield "\n".join([f"autotuning is pinned to {case.config}", *refused])


def captures(rows: NamedRows) -> Iterator[Entry]:
    for name, row in rows:
        for case in row.cases:
            if case.capture:
                lines = [case.capture]
                if case.log:
                    lines.append(f"log: {case.log}")
                yield Entry(name, details(lines))
