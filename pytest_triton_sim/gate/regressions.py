"""Holds one kernel's cases to the baseline's, and words the failures."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import why_unusable
from pytest_triton_sim.gate.comparison import compare_cases, why_unmeasured
from pytest_triton_sim.gate.flags import find_flags
from pytest_triton_sim.gate.operators import MovedWork
from pytest_triton_sim.gate.pairing import (
    describe_tensor_change,
    find_counterparts,
    has_same_launches,
    is_same_driver,
    is_set_up_alike,
)
from pytest_triton_sim.model import MEASURED, BaselineKernel, Case, Change, KernelResult


@dataclass
class Breaches:
    """The ways in which a row does not meet its baseline."""

    #: A failure for each case that is too slow, with its slowdown in percent.
    slower: list[tuple[float, str]] = field(default_factory=list)
    #: A failure for each case that no longer compiles or finishes, by the case's id.
    broken: dict[str, str] = field(default_factory=dict)
    #: A failure for each case that was not measured for any other reason.
    unmeasured: list[str] = field(default_factory=list)
    #: Why cases were not compared although their operator may have changed.
    lapsed: list[str] = field(default_factory=list)


def compare_row(
    row: KernelResult,
    earlier: BaselineKernel | None,
    required: Sequence[Case],
    allowed: float,
    moved: MovedWork,
) -> tuple[KernelResult, Breaches]:
    """Return the row with each case's change, and what is wrong with those changes.

    A case may be `allowed` percent slower. The loop goes through the baseline's `required` cases,
    and not this run's, so that a case which is no longer made cannot go unseen.
    """
    counterparts = find_counterparts(row.cases, earlier.cases if earlier else ())
    cases = tuple(
        _add_changes(case, old, functools.partial(moved.mark, kernel=row.id, allowed=allowed))
        for case, old in zip(row.cases, counterparts, strict=True)
    )
    successors = {id(old): new for old, new in zip(counterparts, cases, strict=True)}
    is_still_measured = any(why_unusable(case) is None for case in cases)
    breaches, uncompared = Breaches(), []
    if earlier and earlier.status == "missing":
        uncompared.append("the baseline's run did not finish it")
    for old in required:
        assert earlier is not None
        if moved.has_taken_all(row.id, old):
            continue
        paired = successors.get(id(old))
        new = _choose_successor(old, paired, cases, is_still_measured)
        is_excused = _has_same_operator(old, earlier, cases)
        if new is None:
            is_left_out = old.id in earlier.elsewhere
            how = "is not among this run's drivers" if is_left_out else "is gone or switched off"
            uncompared.append(f"its driver, {old.id}, {how}")
            if not cases:
                breaches.unmeasured.append(f"has a baseline but was not measured ({row.status})")
            elif not (is_left_out or is_excused):
                breaches.lapsed.append(uncompared[-1])
            continue

        change = new.baseline if new is paired and new.baseline else _compare(old, new)
        if change.percent is None:
            uncompared.append(name_case(change.note, new, row))
        if reason := why_unmeasured(old, new):
            failure = name_case(f"has a baseline but was not measured ({reason})", new, row)
            if new.status in ("failed", "timeout") or new.shrunk:
                why = new.reason.removeprefix(f"{new.status}: ")
                breaches.broken[new.id] = f"{failure}: {why}" if why else failure
            elif not (is_excused and is_still_measured and _took_another_path(new)):
                breaches.unmeasured.append(failure)
        elif change.percent is None:
            if not is_excused:
                breaches.lapsed.append(uncompared[-1])
        elif change.percent > max(allowed, change.spread or 0) and not change.moved:
            failure = name_case(_word_slowdown(old, new, change, allowed), new, row)
            breaches.slower.append((change.percent, failure))
    return replace(row, cases=cases, uncompared=tuple(uncompared)), breaches


def name_case(text: str, case: Case, row: KernelResult) -> str:
    """Say which case a text is about, if the row has several."""
    return f"{text} in {case.id}" if len(row.cases) > 1 else text


def _choose_successor(
    old: Case, paired: Case | None, cases: Sequence[Case], is_still_measured: bool
) -> Case | None:
    """The case to hold to an earlier one. Several earlier ones may share it, as of one driver."""
    if paired and is_same_driver(old, paired):
        return paired
    for belong_together in (is_same_driver, has_same_launches):
        for case in cases:
            if belong_together(old, case):
                return case
    # That another driver's case has no figure says nothing of this one.
    return None if paired and why_unusable(paired) and is_still_measured else paired


def _has_same_operator(old: Case, earlier: BaselineKernel, cases: Sequence[Case]) -> bool:
    """Whether the operator's code is unchanged, where it was or under new names."""
    digest = old.driver and old.driver.operator_digest
    is_renamed = any(case.driver and case.driver.operator_digest == digest for case in cases)
    return old.id in earlier.unchanged or (digest is not None and is_renamed)


def _took_another_path(case: Case) -> bool:
    """Whether a driver ran to its end, and gave the kernel nothing that can be timed."""
    is_finished = case.driver is not None and not case.driver.stopped
    return is_finished and case.status in ("not-triggered", *MEASURED)


def _compare(old: Case, new: Case) -> Change:
    """A case's change. An edited test that also does less work may have asked for less."""
    change = replace(compare_cases(old, new), flags=find_flags(old, new))
    is_same_test = is_same_driver(old, new) and is_set_up_alike(old, new)
    less = [flag for flag in change.flags if flag.part is not None]
    if less and not is_same_test and change.percent is not None:
        note = f"the test was edited, and {less[0].message}"
        return Change(old.cycles, None, note, flags=change.flags)
    return change


def _word_slowdown(old: Case, new: Case, change: Change, allowed: float) -> str:
    remarks = [f"{allowed:g}% is allowed"]
    if change.spread is not None:
        remarks.append(f"the spread is {change.spread:.1f}%")
    if resized := describe_tensor_change(old, new):
        remarks.append(resized)
    before, now = wording.compared(new, change)
    excess = f"{wording.tilde(new)}{change.percent or 0:.1f}%"
    return f"{now} are {excess} over the baseline's {before} ({'; '.join(remarks)})"


def _add_changes(case: Case, old: Case | None, mark: Callable[[Change, Case], Change]) -> Case:
    """Give a case its change since the baseline, and each of its other configs its own."""
    old_configs = (old, *old.other_configs) if old else ()
    earlier = {each.config: _as_one_launch(each) for each in old_configs}
    others = tuple(
        replace(each, baseline=compare_cases(earlier.get(each.config), _as_one_launch(each)))
        for each in case.other_configs
    )
    change = mark(_compare(old, case), old) if old else compare_cases(None, case)
    return replace(case, baseline=change, other_configs=others)


def _as_one_launch(case: Case) -> Case:
    """Drop the driver's total, which holds only for the best config."""
    return replace(case, spent=None, launches=1)
