"""Adds up each driver's time over the kernels that it launches, and what each could win of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pytest_triton_sim.diagnosis.cases import cost_key, why_unusable
from pytest_triton_sim.model import MEASURED, Case, KernelResult, Part, Total

#: The part of its time that a finding without a gain is taken to win, to give it a rank.
_UNKNOWN_WIN = 0.5
#: The same where a device's counters show no cause, as they cannot show most.
_UNSEEN_WIN = 0.1


def totals(rows: Sequence[KernelResult]) -> tuple[Total, ...]:
    """A total for each driver that has a measured kernel, with its largest part first."""
    found = []
    for driver, cases in _by_driver(rows).items():
        launches = {k: n for c in cases.values() if c.driver for k, n in c.driver.kernels.items()}
        launches |= {kernel: case.launches_in_all for kernel, case in cases.items()}
        # What fell back to the device does not add up with the simulator's cycles.
        kinds = {case.evidence for case in cases.values() if _spent(case)}
        apart = "board" if len(kinds) > 1 else None
        spent = {k: _spent(case) for k, case in cases.items() if case.evidence != apart}
        if whole := sum(filter(None, spent.values())):
            parts = [
                Part(kernel, count, cycles, None if cycles is None else cycles / whole)
                for kernel, count in launches.items()
                for cycles in [spent.get(kernel)]
            ]
            parts.sort(key=lambda part: (-(part.cycles or 0), part.kernel))
            evidence = cases[parts[0].kernel].evidence
            found.append(Total(driver, whole, evidence, tuple(parts)))
    return tuple(found)


def stakes(rows: Sequence[KernelResult]) -> dict[tuple[str, str], float]:
    """By the ids of a kernel and a case: the part of its driver's time that its first finding wins.

    So kernels compete only within a driver, where their shapes belong together.
    """
    whole: dict[str, float] = {}
    measured = [(row.id, case) for row in rows for case in row.cases if case.status in MEASURED]
    weigh = cost_key([case for _, case in measured])
    for driver, cases in _by_driver(rows).items():
        whole[driver] = sum(weigh(case) for case in cases.values() if case.status in MEASURED)
    return {
        (kernel, case.id): _win(case) * min(1, weigh(case) / (whole.get(case.run_id) or 1))
        for kernel, case in measured
    }


def _win(case: Case) -> float:
    first = next(iter(case.findings), None)
    if first is None and case.evidence == "board":
        return _UNSEEN_WIN
    if first is None or first.rule in ("near-limit", "degenerate-launch"):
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
