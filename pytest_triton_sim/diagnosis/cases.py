"""Which of a kernel's cases speak for it, in its status, its conclusion and every report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from pytest_triton_sim.diagnosis.rules import BLOCKERS
from pytest_triton_sim.model import MEASURED, WORST_FIRST, Case, Finding, KernelResult


def by_launch(cases: Iterable[Case]) -> list[list[Case]]:
    """The autotune configs of each launch, best first. Most launches have one."""
    launches: dict[object, list[Case]] = {}
    for index, case in enumerate(cases):
        launches.setdefault(index if case.config is None else case.id, []).append(case)
    return [sorted(configs, key=_best_first) for configs in launches.values()]


def speakers(cases: Iterable[Case]) -> list[Case]:
    """The best config of each launch. A kernel's status is the worst of theirs."""
    return [configs[0] for configs in by_launch(cases)]


def leading_case(row: KernelResult) -> Case | None:
    """The case that stands for a row: one that cannot work, else the heaviest, else the worst."""
    cases = speakers(row.cases)
    reliable = [case for case in cases if case.reliable]
    if blocked := [case for case in reliable if blocker(case)]:
        return blocked[0]
    for candidates in (reliable, cases):
        if measured := [case for case in candidates if case.status in MEASURED]:
            return max(measured, key=weigher(measured))
    return min(cases, key=lambda case: WORST_FIRST.index(case.status), default=None)


def weigher(cases: Sequence[Case]) -> Callable[[Case], int]:
    """Weighs a case. Summed cycles stand in for all of `cases` or none: they are not time."""
    if all(case.cycles is not None for case in cases):
        return weight
    return lambda case: summed_cycles(case) * case.launches


def weight(case: Case) -> int:
    """The cycles of all its driver's launches that were measured."""
    distinct = case.spent.distinct if case.spent else ()
    known = sum(each.count * (each.cycles or 0) for each in distinct)
    return known or (case.cycles or 0) * case.launches


def without_number(id: str) -> str:
    """A case's id without the `#2` that tells it from another case of the same driver."""
    return re.sub(r"#\d+$", "", id)


def summed_cycles(case: Case) -> int:
    return max((core.summed_cycles for core in (case.cube, case.vector) if core), default=0)


def blocker(case: Case) -> Finding | None:
    """The finding that says why the launch cannot work, if there is one."""
    return next((found for found in case.findings if found.rule in BLOCKERS), None)


def why_unusable(case: Case) -> str | None:
    """Why a case's cycles can satisfy no budget or baseline, or None if they can."""
    if case.status not in MEASURED:
        return case.status
    if case.shrunk:
        return "shrunk after a timeout"
    if not case.reliable:
        return "unreliable inputs or samples"
    if any(found.rule == "degenerate-launch" for found in case.findings):
        return "a launch that did no work"
    return "no elapsed cycles" if case.cycles is None else None


def _best_first(case: Case) -> tuple[float, ...]:
    never = float("inf")
    return (
        case.status not in MEASURED,
        not case.reliable,
        case.shrunk,
        never if case.rank is None else case.rank,
        never if case.cycles is None else case.cycles,
        blocker(case) is None,
    )
