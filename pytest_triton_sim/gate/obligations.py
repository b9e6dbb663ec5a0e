"""Judges one kernel against its hazards, its budgets, the baseline's cases and `fail_on`."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules, wording
from pytest_triton_sim.diagnosis.cases import hazards, why_unusable
from pytest_triton_sim.diagnosis.configs import flatten, map_configs
from pytest_triton_sim.discovery.marker import suggest
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import allowances
from pytest_triton_sim.gate.operator_failures import against
from pytest_triton_sim.gate.operators import MovedWork
from pytest_triton_sim.gate.regressions import Breaches, compare_row, name_case
from pytest_triton_sim.gate.rejections import new_rejections
from pytest_triton_sim.model import (
    MEASURED,
    Baseline,
    BaselineKernel,
    Case,
    Change,
    KernelResult,
    LaunchCost,
    Operator,
    Status,
)

#: What `fail-on` takes besides the id of a rule.
FAIL_ON = ("failed", "new-unmeasured", "uncompared", "vanished")
#: The user left these rows out, so nothing is asked of them.
NOT_JUDGED: tuple[Status, ...] = ("excluded", "deselected")
_UNMEASURED: tuple[Status, ...] = ("failed", "timeout", "not-triggered")
#: How many failures of one kind a row spells out. Its cases have the rest.
_FAILURES_OF_A_KIND = 3


def kinds(texts: Sequence[str]) -> tuple[str, ...]:
    """Read the values of `fail-on`. Each may hold several kinds, with commas between them."""
    words = (word for text in texts for word in text.replace(",", " ").split())
    return tuple(dict.fromkeys(words))


def check_kinds(option: str, given: Collection[str], more_rules: Collection[str] = ()) -> None:
    """Refuse an unknown kind of `fail-on`, which would never fail anything."""
    known = (*FAIL_ON, *rules.IDS, *more_rules)
    for kind in given:
        if kind not in known:
            raise UserError(
                f"{option} takes {', '.join(FAIL_ON)} or a rule id, not {kind!r}"
                + suggest(kind, known)
            )


def required_cases(kernel: BaselineKernel | None) -> list[Case]:
    """The baseline's cases that a run must measure again."""
    return [old for old in (kernel.cases if kernel else ()) if why_unusable(old) is None]


def judge(
    row: KernelResult,
    baseline: Baseline | None = None,
    fail_on: Collection[str] = (),
    allow: Collection[str] = (),
    operators: Sequence[Operator] = (),
) -> KernelResult:
    """Return the row with its comparisons and its failures.

    Of a launch's autotune configs, only the best is held to a budget or a baseline. The
    `operators` are those of the row's runs: their totals stand for a kernel that work has moved to.
    """
    if row.status in NOT_JUDGED:
        return replace(row, failures=(), uncompared=())
    failures = [name_case(text, case, row) for case in row.cases for text in _check_budget(case)]
    failures += _check_hazards(row, allow)
    failures += (wording.verification(c) for c in flatten(row.cases) if c.verified is False)
    may_lapse = allowances.allows(allow, "uncompared", row.id)
    if may_lapse:
        fail_on = [kind for kind in fail_on if kind != "uncompared"]
    if baseline is not None:
        earlier = baseline.by_id.get(row.id)
        required, breaches = required_cases(earlier), Breaches()
        if baseline.other_model is not None:
            row = _skip_comparison(row, len(required), baseline.other_model)
        else:
            moved = MovedWork(against(baseline, operators))
            row, breaches = compare_row(row, earlier, required, baseline.max_regression, moved)
        failures += _word_breaches(breaches, row, earlier)
        if not may_lapse:
            failures += _first_few(breaches.unmeasured, "cases are not measured")
        if not may_lapse and "uncompared" not in fail_on:
            failures += _word_lapses(breaches.lapsed, row.id)
    failures += _check_fail_on(row, baseline, fail_on)
    return replace(row, failures=tuple(dict.fromkeys(failures)))


def _check_hazards(row: KernelResult, allow: Collection[str]) -> list[str]:
    """A failure for each line's hazard, in the first case that has it."""
    failures: dict[object, str] = {}
    for case in flatten(row.cases):
        for found in hazards(case):
            if not allowances.allows(allow, found.rule, row.id):
                text = f"{found.rule} at {found.file}:{found.line}: {found.message}"
                failures.setdefault(
                    (found.rule, found.file, found.line), name_case(text, case, row)
                )
    return _first_few([*failures.values()], "hazards")


def _word_breaches(
    breaches: Breaches, row: KernelResult, earlier: BaselineKernel | None
) -> Iterator[str]:
    """Yield the failures that nothing can allow: cases that are slower, or no longer compile."""
    slowest_first = sorted(breaches.slower, key=lambda pair: -pair[0])
    yield from _first_few(
        [text for _, text in slowest_first], "cases are slower than the baseline allows"
    )
    rejected = [
        name_case("does not compile or launch, and did not fail in the baseline", case, row)
        + f": {reason.removeprefix('failed: ')}"
        for case, reason in new_rejections(row.cases, earlier.cases if earlier else ())
        if case.id not in breaches.broken
    ]
    yield from _first_few([*breaches.broken.values(), *rejected], "cases are newly failing")


def _word_lapses(notes: Sequence[str], kernel_id: str) -> Iterator[str]:
    if notes:
        which = "a case was not compared:"
        if len(notes) > 1:
            which = f"{len(notes):,} cases were not compared. The first:"
        yield (
            f"its operator may have changed, and {which} {notes[0]}; "
            + allowances.advice(kernel_id)
        )


def _first_few(failures: Sequence[str], rest: str) -> list[str]:
    """Shorten a list of failures. One edit can fail every variant of a kernel's tests."""
    distinct = list(dict.fromkeys(failures))
    if len(distinct) <= _FAILURES_OF_A_KIND + 1:
        return distinct
    more = len(distinct) - _FAILURES_OF_A_KIND
    return [*distinct[:_FAILURES_OF_A_KIND], f"{more:,} more {rest}"]


def _check_budget(case: Case) -> Iterator[str]:
    """Yield a failure if a budget's case was not fully measured, and one if a launch exceeds it."""
    if case.max_cycles is None:
        return
    unusable = why_unusable(case)
    if unusable:
        yield f"has max_cycles={case.max_cycles} but was not measured ({unusable})"
    elif case.driver and case.driver.stopped:
        stopped = f"its driver {case.driver.stopped}"
        yield f"has max_cycles={case.max_cycles} but was not measured ({stopped})"

    launches = [each for each in case.spent.distinct if each.cycles] if case.spent else []
    if not launches and not unusable:
        launches = [LaunchCost(1, case.cycles, evidence=case.evidence)]
    slowest = max(launches, key=lambda each: each.cycles or 0, default=None)
    if slowest and (slowest.cycles or 0) > case.max_cycles:
        tilde = "~" if slowest.evidence == "estimate" else ""
        yield f"{tilde}{slowest.cycles:,} cycles exceed max_cycles={case.max_cycles}"


def _skip_comparison(row: KernelResult, required: int, other_model: str) -> KernelResult:
    """Mark every case as not compared: estimates of two models say nothing of each other."""
    note = f"the baseline is from model {other_model}"
    mark = functools.partial(replace, baseline=Change(None, None, note))
    cases = tuple(map_configs(mark, case) for case in row.cases)
    return replace(row, cases=cases, uncompared=(note,) * required)


def _check_fail_on(
    row: KernelResult, baseline: Baseline | None, fail_on: Collection[str]
) -> Iterator[str]:
    if "failed" in fail_on:
        statuses = {row.status, *(case.status for case in row.cases)}
        if "failed" in statuses:
            yield "failed (fail-on=failed)"
        elif "timeout" in statuses:
            yield "timed out (fail-on=failed)"
    if "new-unmeasured" in fail_on and row.status in _UNMEASURED:
        why = _why_not_excused(row, baseline)
        if why is not None:
            yield f"is not measured ({row.status}), and {why} (fail-on=new-unmeasured)"
    if "uncompared" in fail_on:
        for note in row.uncompared:
            yield f"not compared: {note} (fail-on=uncompared)"
    for case in row.cases:
        for finding in case.findings:
            if finding.rule in fail_on and finding.rule not in rules.HAZARDS:
                failure = f"{wording.verdict(case, finding)} (fail-on={finding.rule})"
                yield name_case(failure, case, row)


def _why_not_excused(row: KernelResult, baseline: Baseline | None) -> str | None:
    """An unmeasured kernel is excused only if the baseline did not measure it either."""
    if baseline is None:
        return "there is no baseline to excuse it"
    earlier = baseline.by_id.get(row.id)
    if earlier is None:
        return "is not in the baseline"
    if earlier.status in _UNMEASURED:
        return None
    return f"was {'measured' if earlier.status in MEASURED else earlier.status} before"
