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
    found = (_total(driver, cases) for driver, cases in _by_driver(rows).items())
    return tuple(total for total in found if total)


def _total(driver: str, cases: dict[str, Case]) -> Total | None:
    """The total of one driver, from its case of each kernel."""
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
    return Total(driver, whole, cases[parts[0].kernel].evidence, tuple(parts))


def stakes(rows: Sequence[KernelResult]) -> dict[tuple[str, str], float]:
    """The part of its driver's time that each case's first finding would win.

    The keys are the ids of the kernel and of the case. Kernels are compared by these parts and not
    by their cycles, because only the shapes within one driver belong together.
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
