"""Sums what one driver spends in one kernel, and picks the launch that stands for them all."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_triton_sim.diagnosis.cases import blocker, fault
from pytest_triton_sim.model import MEASURED, Case, LaunchCost, Spent


def spent(launches: Sequence[tuple[Case, int]], total: int, gap: str = "") -> Spent:
    """Sums the distinct launches, each with its count. `gap` says why some may be lacking."""
    distinct = tuple(_cost(case, count) for case, count in launches)
    if reason := next((each.reason for each in distinct if each.cycles is None), gap):
        return Spent(total, None, reason, distinct)
    return Spent(total, sum(each.count * (each.cycles or 0) for each in distinct), "", distinct)


def shown(chosen: Case, others: Sequence[Case]) -> Case:
    """The launch to show: under a budget the worst, else the chosen one unless one cannot work."""
    if chosen.max_cycles is None:
        return next((c for find in (blocker, fault) for c in (chosen, *others) if find(c)), chosen)
    return max(
        (chosen, *others),
        key=lambda case: (bool(blocker(case)), bool(_why_not_counted(case)), case.cycles or 0),
    )


def _cost(case: Case, count: int) -> LaunchCost:
    reason = _why_not_counted(case)
    cycles = None if reason else case.cycles
    launch = case.tensors, case.grid, case.constexprs, case.config
    return LaunchCost(
        count, cycles, reason, case.evidence, *launch, case.spread, case.config_settings
    )


def _why_not_counted(case: Case) -> str:
    if case.status not in MEASURED:
        return case.reason.partition("\n")[0] or case.status
    if not case.reliable:
        return "a launch rests on unreliable inputs or samples"
    return "a launch has no elapsed cycles" if case.cycles is None else ""
