"""The section that says which kernels gave the right results."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.reports.sections.entries import (
    Entry,
    NamedRows,
    Style,
    group,
)


def verification(rows: NamedRows, full: bool) -> Iterator[Entry]:
    """Lists the wrong kernels, then those not judged, and, if `full`, the verified ones."""
    yield from _with_verdict(rows, False, full, "red")
    yield from _with_verdict(rows, None, full, "yellow")
    if full:
        yield from _with_verdict(rows, True, full, None)


def _with_verdict(
    rows: NamedRows, verified: bool | None, full: bool, style: Style
) -> Iterator[Entry]:
    pairs = []
    for name, row in rows:
        for case in row.cases:
            if case.verification and case.verified is verified:
                pairs.append((name, (wording.verification(case),)))
    return group(pairs, full, style)
