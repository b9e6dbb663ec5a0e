"""Holds one kernel's cases to the baseline's, and words the failures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.gate.comparison import compare_cases, why_unmeasured
from pytest_triton_sim.gate.flags import find_flags
from pytest_triton_sim.gate.pairing import describe_tensor_change, find_counterparts
from pytest_triton_sim.model import BaselineKernel, Case, Change, KernelResult


def compare_row(
    row: KernelResult, earlier: BaselineKernel | None, required: Sequence[Case], allowed: float
) -> tuple[KernelResult, list[str]]:
    """Return the row with each case's change, and the failures among those changes.

    A case may be `allowed` percent slower. The loop goes through the baseline's `required` cases,
    and not this run's, so that a case which is no longer made cannot go unseen.
    """
    counterparts = find_counterparts(row.cases, earlier.cases if earlier else ())
    cases = tuple(map(_add_changes, row.cases, counterparts))
    successors = {id(old): new for old, new in zip(counterparts, cases, strict=True)}
    failures, uncompared = [], []
    if earlier and earlier.status == "missing":
        uncompared.append("the baseline's run did not finish it")
    for old in required:
        new = successors.get(id(old))
        if new is None or new.baseline is None:
            is_left_out = earlier is not None and old.id in earlier.elsewhere
            how = "is not among this run's drivers" if is_left_out else "is gone or switched off"
            uncompared.append(f"its driver, {old.id}, {how}")
            if not row.cases:
                failures.append(f"has a baseline but was not measured ({row.status})")
            continue
        if new.baseline.percent is None:
            uncompared.append(name_case(new.baseline.note, new, row))
        if failure := _why_failed(old, new, new.baseline, allowed):
            failures.append(name_case(failure, new, row))
    return replace(row, cases=cases, uncompared=tuple(uncompared)), failures


def name_case(text: str, case: Case, row: KernelResult) -> str:
    """Say which case a text is about, if the row has several."""
    return f"{text} in {case.id}" if len(row.cases) > 1 else text


def _why_failed(old: Case, new: Case, change: Change, allowed: float) -> str | None:
    if reason := why_unmeasured(old, new):
        return f"has a baseline but was not measured ({reason})"
    if change.percent is None or change.percent <= max(allowed, change.spread or 0):
        return None
    remarks = [f"{allowed:g}% is allowed"]
    if change.spread is not None:
        remarks.append(f"the spread is {change.spread:.1f}%")
    if resized := describe_tensor_change(old, new):
        remarks.append(resized)
    before, now = wording.compared(new, change)
    excess = f"{wording.tilde(new)}{change.percent:.1f}%"
    return f"{now} are {excess} over the baseline's {before} ({'; '.join(remarks)})"


def _add_changes(case: Case, old: Case | None) -> Case:
    """Give a case its change since the baseline, and each of its other configs its own."""
    old_configs = (old, *old.other_configs) if old else ()
    earlier = {each.config: _as_one_launch(each) for each in old_configs}
    others = tuple(
        replace(each, baseline=compare_cases(earlier.get(each.config), _as_one_launch(each)))
        for each in case.other_configs
    )
    change = replace(compare_cases(old, case), flags=find_flags(old, case) if old else ())
    return replace(case, baseline=change, other_configs=others)


def _as_one_launch(case: Case) -> Case:
    """Drop the driver's total, which holds only for the best config."""
    return replace(case, spent=None, launches=1)
