"""Adds up each driver's time over the kernels that it launches, and what each could win of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from pytest_triton_sim.diagnosis.cases import cost_key, is_end, weight, why_unusable
from pytest_triton_sim.diagnosis.rules import LEAST_GAIN
from pytest_triton_sim.model import (
    MEASURED,
    Case,
    KernelResult,
    Operator,
    OperatorStep,
    Part,
    Total,
)

#: The part of its time that a finding without a gain is taken to win, to give it a rank.
_UNKNOWN_WIN = 0.5
#: The same where a device's counters show no cause, as they cannot show most.
_UNSEEN_WIN = 0.1


def totals(rows: Sequence[KernelResult], operators: Sequence[Operator] = ()) -> tuple[Total, ...]:
    """A total for each driver that has a measured kernel, with its largest part first."""
    steps: dict[str, list[tuple[int, OperatorStep]]] = defaultdict(list)
    for operator in operators:
        steps[operator.driver] += ((operator.calls, step) for step in operator.steps)
    found = (_total(driver, cases, steps[driver]) for driver, cases in _by_driver(rows).items())
    return tuple(total for total in found if total)


def _total(
    driver: str, cases: dict[str, Case], steps: Sequence[tuple[int, OperatorStep]]
) -> Total | None:
    """The total of one driver, from its case of each kernel or else from its operators' steps."""
    launches: dict[str, int] = {}
    for case in cases.values():
        launches |= case.driver.kernels if case.driver else {}
    launches |= {kernel: case.launches_in_all for kernel, case in cases.items()}
    spent = {
        kernel: cycles for kernel, case in cases.items() if (cycles := _spent(case)) is not None
    }
    if len({cases[kernel].evidence for kernel in spent if spent[kernel]}) > 1:
        # What fell back to the device does not add up with the simulator's cycles.
        spent = {kernel: spent[kernel] for kernel in spent if cases[kernel].evidence != "board"}
    evidence = next((cases[kernel].evidence for kernel in spent), None)
    for kernel in launches.keys() - cases.keys():
        own = [(n, step) for n, step in steps if (step.kernel, step.evidence) == (kernel, evidence)]
        if sum(calls for calls, _ in own) == launches[kernel]:
            spent[kernel] = sum(calls * (step.cycles or 0) for calls, step in own)
    whole = sum(spent.values())
    if not whole:
        return None
    parts = [
        Part(kernel, count, spent[kernel], spent[kernel] / whole)
        if kernel in spent
        else Part(kernel, count)
        for kernel, count in launches.items()
    ]
    parts.sort(key=lambda part: (-(part.cycles or 0), part.kernel))
    return Total(driver, whole, evidence, tuple(parts))


def stakes(
    rows: Sequence[KernelResult], operators: Sequence[Operator] = ()
) -> dict[tuple[str, str], float]:
    """The part of its operators' time, or else its driver's, that each case's cure would win.

    The keys are the ids of the kernel and of the case. Kernels are compared by these parts and not
    by their cycles, because only the shapes within one driver belong together.
    """
    whole: dict[str, float] = {}
    measured = [(row.id, case) for row in rows for case in row.cases if case.status in MEASURED]
    weigh = cost_key([case for _, case in measured])
    for driver, cases in _by_driver(rows).items():
        whole[driver] = sum(weigh(case) for case in cases.values() if case.status in MEASURED)
    in_operators = Counter[tuple[str, str]]()
    for operator in operators if weigh is weight else ():
        for kernel in operator.kernels:
            in_operators[kernel, operator.driver] += operator.calls * operator.cycles

    def share(kernel: str, case: Case) -> float:
        total = in_operators[kernel, case.run_id] or whole.get(case.run_id) or 1
        return min(1, weigh(case) / total)

    return {(kernel, case.id): _win(case) * share(kernel, case) for kernel, case in measured}


def tuned_gain(case: Case) -> float | None:
    """The gain of the tuner's schedule, if that is worth having and above the first finding's."""
    gain = (case.tuned and case.tuned.gain) or 1
    promised = max((found.gain or 1 for found in case.findings[:1]), default=1)
    return gain if gain >= max(promised, LEAST_GAIN) else None


def _win(case: Case) -> float:
    first = next(iter(case.findings), None)
    if gain := tuned_gain(case):
        return 1 - 1 / gain
    if first is None and case.evidence == "board":
        return _UNSEEN_WIN
    if first is None or first.rule == "degenerate-launch" or is_end(first):
        return 0
    return 1 - 1 / first.gain if first.gain else _UNKNOWN_WIN


def _by_driver(rows: Sequence[KernelResult]) -> dict[str, dict[str, Case]]:
    drivers: dict[str, dict[str, Case]] = defaultdict(dict)
    for row in rows:
        for case in row.cases:
            drivers[case.run_id].setdefault(row.id, case)
    return drivers


def _spent(case: Case) -> int | None:
    if why_unusable(case):
        return None
    return case.spent.cycles if case.spent else (case.cycles or 0) * case.launches
