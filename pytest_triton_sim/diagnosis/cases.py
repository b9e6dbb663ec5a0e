"""Weighs cases, picks the one that stands for a kernel, and says which can be trusted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from pytest_triton_sim.diagnosis.rules import BLOCKERS, FAULTS, HAZARDS, LEAST_CYCLES
from pytest_triton_sim.model import (
    MEASURED,
    WORST_FIRST,
    Case,
    Finding,
    HotLine,
    KernelResult,
    Status,
)

#: A cold L2 matters to a launch that it makes this many times slower.
_SLOWER_WHEN_COLD = 1.05


class Profiled(Protocol):
    """What a `Diagnosis` and a `Case` share."""

    @property
    def cycles(self) -> int | None: ...

    @property
    def hot_lines(self) -> tuple[HotLine, ...]: ...


class Result(Protocol):
    """What a `Measurement` and a `Case` share."""

    @property
    def status(self) -> Status: ...

    @property
    def reliable(self) -> bool: ...

    @property
    def cycles(self) -> int | None: ...

    @property
    def findings(self) -> tuple[Finding, ...]: ...


def leading_case(row: KernelResult) -> Case | None:
    """The case that stands for a row: one that cannot work, else the largest, else the worst."""
    counted = [case for case in row.cases if not case.set_aside]
    cases = [case for case in counted if case.explained] or counted
    reliable = [case for case in cases if case.reliable]
    if blocked := [case for case in cases if fault(case)]:
        return blocked[0]
    for candidates in (reliable, cases):
        if measured := [case for case in candidates if case.status in MEASURED]:
            return _largest(measured)
    return worst_case(cases) if cases else None


def table_case(row: KernelResult) -> Case | None:
    """The case that a row's line shows: the one that is in trouble, else the leading one."""
    leading = leading_case(row)
    if leading is None or fault(leading):
        return leading
    if row.status not in MEASURED and any(not each.is_marked for each in row.cases):
        return worst_case(row.cases)
    slower = [case for case in row.cases if case.explained and _slowdown(case) > 0]
    if row.failures and slower:
        return max(slower, key=_slowdown)
    return leading


def worst_case(cases: Sequence[Case]) -> Case:
    """The case that gives a row its status."""
    return min(cases, key=lambda case: (case.set_aside, WORST_FIRST.index(case.status)))


def _largest(cases: Sequence[Case]) -> Case:
    """The case with the largest tensor. Of those that a user chose, it is the heaviest."""
    weigh = cost_key(cases)
    if all(case.driver is None or case.is_marked for case in cases):
        return max(cases, key=weigh)
    return max(cases, key=lambda case: (case.elements, weigh(case)))


def _slowdown(case: Case) -> float:
    return (case.baseline and case.baseline.percent) or 0


def cost_key(cases: Sequence[Case]) -> Callable[[Case], int]:
    """A sort key for these cases by cost. Summed cycles are not time, so all use them or none."""
    if all(case.cycles is not None for case in cases):
        return weight
    if all(case.microseconds is not None for case in cases):
        return lambda case: round(1000 * (case.microseconds or 0) * _multiple(case))
    return lambda case: summed_cycles(case) * case.launches


def weight(case: Case) -> int:
    """The cycles of all its driver's launches that were measured."""
    distinct = case.spent.distinct if case.spent else ()
    known = sum(each.count * (each.cycles or 0) for each in distinct)
    return known or round((case.cycles or 0) * _multiple(case))


def microseconds_in_all(*cases: Case) -> float:
    """The time of all the launches of cases that were read from a device's tables."""
    return sum((case.microseconds or 0) * _multiple(case) for case in cases)


def _multiple(case: Case) -> float:
    """The time of all a case's launches, as a multiple of its own time.

    That is their number, except in a device's table: there a few may take far longer than the rest.
    """
    if is_from_tables(case) and case.spread and case.spread.mean and case.microseconds:
        return case.launches * case.spread.mean / case.microseconds
    return case.launches


def is_from_tables(case: Case) -> bool:
    """Whether a case was read from a device's profile of somebody's application."""
    return case.evidence == "board" and case.driver is None


def why_shrunk(case: Case) -> str:
    is_crash = case.attempts and all(each.status != "timeout" for each in case.attempts)
    return "after a failure" if is_crash else "after a timeout"


def summed_cycles(case: Case) -> int:
    return max((core.summed_cycles for core in (case.cube, case.vector) if core), default=0)


def blocker(case: Result) -> Finding | None:
    """The finding that says why the launch cannot work, if there is one."""
    return next((found for found in case.findings if found.rule in BLOCKERS), None)


def fault(case: Result) -> Finding | None:
    """The finding that says why the launch cannot work, or does harm, if there is one."""
    return next((found for found in case.findings if found.rule in FAULTS), None)


def is_end(finding: Finding) -> bool:
    """Whether a finding leaves nothing to try: the launch is near its limit, or has no cure."""
    return not (finding.advice or finding.points or finding.gain or finding.verbatim)


def hazards(case: Result) -> list[Finding]:
    """The findings of a launch that runs and does harm."""
    return [found for found in case.findings if found.rule in HAZARDS]


def is_too_small(case: Profiled) -> bool:
    """Whether start-up outweighs the work, so that its time says little of the kernel."""
    return case.cycles is not None and case.cycles < LEAST_CYCLES


def needs_warm_l2(case: Case) -> bool:
    """Whether a case's time holds only if L2 starts with its data."""
    if case.cycles is None or case.cold_cycles is None:
        return False
    return case.cold_cycles > _SLOWER_WHEN_COLD * case.cycles


def hottest_line(case: Profiled) -> HotLine | None:
    """The line with most cycles, other than a `def` or a loop's head."""
    return next((line for line in case.hot_lines if not line.is_head), None)


def why_unusable(case: Case) -> str | None:
    """Why a case's cycles can satisfy no budget or baseline, or None if they can."""
    if case.shrunk and case.status in MEASURED:
        return f"shrunk {why_shrunk(case)}"
    return why_untrusted(case)


def why_untrusted(result: Result) -> str | None:
    """Why a launch has no cycles that can be compared with others, or None if it has."""
    if result.status not in MEASURED:
        return result.status
    if not result.reliable:
        return "unreliable inputs or samples"
    if any(found.rule == "degenerate-launch" for found in result.findings):
        return "a launch that did no work"
    return "no elapsed cycles" if result.cycles is None else None
