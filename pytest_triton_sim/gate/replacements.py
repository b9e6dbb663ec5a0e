"""Holds new kernels to the cycles of the vanished ones that they replace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.gate import allowances
from pytest_triton_sim.gate.comparison import total
from pytest_triton_sim.gate.obligations import required_cases
from pytest_triton_sim.gate.operators import MovedWork
from pytest_triton_sim.gate.pairing import is_same_driver, is_same_test, is_set_up_alike
from pytest_triton_sim.model import Baseline, Case, KernelResult

#: A kernel's id, and one of its cases.
_Owned = tuple[str, Case]


def check_replacements(
    rows: Sequence[KernelResult], baseline: Baseline, allow: Sequence[str], moved: MovedWork
) -> Iterator[str]:
    """Yield a failure for each vanished kernel whose driver now spends more in new kernels.

    A kernel that was split in two has no successor, and must not escape its baseline for that.
    """
    added = [(row.id, case) for row in rows if row.id not in baseline.by_id for case in row.cases]
    gone = [(kernel.id, old) for kernel in baseline.gone for old in required_cases(kernel)]
    failures: dict[str, str] = {}
    for id, old in gone:
        if id in failures or moved.has_taken_all(id, old):
            continue
        if not any(is_same_test(old, new) for _, new in added):
            continue
        heirs = [
            (heir, new)
            for heir, new in added
            if is_same_driver(old, new) and is_set_up_alike(old, new)
        ]
        before, now = _sum([pair for pair in gone if is_same_driver(pair[1], old)]), _sum(heirs)
        if not before or now is None:
            if not allowances.allows(allow, "uncompared", id):
                what = f"it is gone, and the new kernels of {old.id} cannot be compared with it"
                failures[id] = f"{id}: {what}; {allowances.advice(id)}"
        elif now > before * (1 + baseline.max_regression / 100):
            names, tilde = wording.some(list(dict(heirs))), wording.tilde(old)
            failures[id] = (
                f"{id}: it is gone, and {names} take {tilde}{now:,} cycles in {old.id}, "
                f"over the baseline's {tilde}{before:,} ({baseline.max_regression:g}% is allowed)"
            )
    yield from failures.values()


def _sum(cases: Sequence[_Owned]) -> int | None:
    """The cycles that one driver spends in some kernels, if they are all known."""
    totals = [total(case) for case in dict(cases).values()]
    known = [cycles for cycles in totals if cycles is not None]
    return sum(known) if known and len(known) == len(totals) else None
