"""Puts a report's kernels in the order in which a user should look at them."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_triton_sim.diagnosis.cases import (
    blocker,
    fault,
    is_from_tables,
    leading_case,
    microseconds_in_all,
)
from pytest_triton_sim.diagnosis.totals import stakes
from pytest_triton_sim.model import MEASURED, OUTSIDE_TOTAL, WORST_FIRST, KernelResult


def in_trouble(row: KernelResult) -> bool:
    return bool(row.failures) or row.status not in (*MEASURED, *OUTSIDE_TOTAL)


def by_urgency(rows: Sequence[KernelResult]) -> list[KernelResult]:
    """Sorts rows: first those in trouble, then the measured by what they can win, then others."""
    to_win = stakes(rows)

    def urgency(row: KernelResult) -> tuple[float, ...]:
        case = leading_case(row)
        if in_trouble(row) or row.status not in MEASURED or case is None:
            is_blocked = bool(case and blocker(case))
            status = WORST_FIRST.index(row.status)
            return (0 if in_trouble(row) else 2, not row.failures, status, not is_blocked)
        if is_from_tables(case):
            return (1, -microseconds_in_all(*row.cases))
        return (1, not case.reliable, not fault(case), -to_win[row.id, case.id])

    return sorted(rows, key=urgency)


def shortlist(
    rows: Sequence[KernelResult], limit: int | None
) -> tuple[list[KernelResult], list[KernelResult]]:
    """Splits rows into those to show and those to leave out.

    Up to half of the room is kept for measured rows, so that trouble never crowds them all out.
    """
    ordered = by_urgency(rows)
    if limit is None or len(rows) <= limit:
        return ordered, []
    trouble = [row for row in ordered if in_trouble(row)]
    others = [row for row in ordered if not in_trouble(row)]
    room = limit - min(limit // 2, sum(row.status in MEASURED for row in others))
    rest = limit - len(trouble[:room])
    return trouble[:room] + others[:rest], trouble[room:] + others[rest:]
