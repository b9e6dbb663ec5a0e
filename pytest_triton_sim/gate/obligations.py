"""Judges one kernel against its budgets, the baseline's cases and `fail_on`."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules, wording
from pytest_triton_sim.diagnosis.cases import why_unusable
from pytest_triton_sim.diagnosis.configs import flatten, map_configs
from pytest_triton_sim.discovery.marker import suggest
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import comparison
from pytest_triton_sim.gate.flags import flags
from pytest_triton_sim.model import (
    MEASURED,
    Baseline,
    BaselineKernel,
    Case,
    Change,
    KernelResult,
    LaunchCost,
    Status,
)

FAIL_ON = ("failed", "new-unmeasured", "uncompared", "vanished")
NOT_JUDGED: tuple[Status, ...] = ("excluded", "deselected")
_UNMEASURED: tuple[Status, ...] = ("failed", "timeout", "not-triggered")


def kinds(texts: Sequence[str]) -> tuple[str, ...]:
    """Reads the values of `fail-on`, each of which may hold several with commas."""
    words = (word for text in texts for word in text.replace(",", " ").split())
    return tuple(dict.fromkeys(words))


def check_kinds(option: str, given: Collection[str], more_rules: Collection[str] = ()) -> None:
    """Refuses an unknown kind of `fail-on`, which would never fail anything."""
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
    row: KernelResult, baseline: Baseline | None = None, fail_on: Collection[str] = ()
) -> KernelResult:
    """The row with its comparisons and failures. Of a launch's configs, only the best is judged."""
    if row.status in NOT_JUDGED:
        return replace(row, failures=(), uncompared=())
    earlier = baseline.by_id.get(row.id) if baseline else None
    failures = [_with_id(case, row, text) for case in row.cases for text in _over_budget(case)]
    failures += (wording.verification(c) for c in flatten(row.cases) if c.verified is False)
    if baseline is not None and baseline.other_model is not None:
        note = f"the baseline is from model {baseline.other_model}"
        uncompared = functools.partial(replace, baseline=Change(None, None, note))
        cases = tuple(map_configs(uncompared, case) for case in row.cases)
        row = replace(row, cases=cases, uncompared=(note,) * len(required_cases(earlier)))
    elif baseline is not None:
        row, regressions = _compare(row, earlier, baseline.max_regression)
        failures += regressions
    failures += _forbidden(row, earlier, baseline is not None, fail_on)
    return replace(row, failures=tuple(dict.fromkeys(failures)))


def _over_budget(case: Case) -> Iterator[str]:
    if case.max_cycles is None:
        return
    stopped = case.driver and case.driver.stopped and f"its driver {case.driver.stopped}"
    if reason := why_unusable(case) or stopped:
        yield f"has max_cycles={case.max_cycles} but was not measured ({reason})"
    costs = [each for each in case.spent.distinct if each.cycles] if case.spent else []
    if not costs and not why_unusable(case):
        costs = [LaunchCost(1, case.cycles, evidence=case.evidence)]
    dearest = max(costs, key=lambda each: each.cycles or 0, default=None)
    if dearest and (dearest.cycles or 0) > case.max_cycles:
        tilde = "~" * (dearest.evidence == "estimate")
        yield f"{tilde}{dearest.cycles:,} cycles exceed max_cycles={case.max_cycles}"


def _compare(
    row: KernelResult, earlier: BaselineKernel | None, max_regression: float
) -> tuple[KernelResult, list[str]]:
    """The row with its changes, and the failures among them.

    It goes through the baseline's cases, so that one that is no longer made cannot go unseen.
    """
    partners = comparison.counterparts(row.cases, earlier.cases if earlier else ())
    cases = tuple(map(_with_changes, row.cases, partners))
    failures, uncompared = [], []
    if earlier and earlier.status == "missing":
        uncompared.append("the baseline's run did not finish it")
    for old in required_cases(earlier):
        new = next((c for c, each in zip(cases, partners, strict=True) if each is old), None)
        if new is None or (change := new.baseline) is None:
            left_out = earlier is not None and old.id in earlier.elsewhere
            how = "is not among this run's drivers" if left_out else "is gone or switched off"
            uncompared.append(f"its driver, {old.id}, {how}")
            if not row.cases:
                failures.append(f"has a baseline but was not measured ({row.status})")
            continue
        if change.percent is None:
            uncompared.append(_with_id(new, row, change.note))
        if reason := comparison.why_unmeasured(old, new):
            failures.append(_with_id(new, row, f"has a baseline but was not measured ({reason})"))
        elif change.percent is not None and change.percent > max(
            max_regression, change.spread or 0
        ):
            failures.append(_with_id(new, row, _regression(old, new, change, max_regression)))
    return replace(row, cases=cases, uncompared=tuple(uncompared)), failures


def _with_changes(case: Case, old: Case | None) -> Case:
    """The case with its change since the baseline, and each other config with its own."""
    before = (
        {each.config: _as_one_launch(each) for each in (old, *old.other_configs)} if old else {}
    )
    others = tuple(
        replace(each, baseline=comparison.change(before.get(each.config), _as_one_launch(each)))
        for each in case.other_configs
    )
    change = replace(comparison.change(old, case), flags=flags(old, case) if old else ())
    return replace(case, baseline=change, other_configs=others)


def _as_one_launch(config: Case) -> Case:
    """A config that is not the best, as a single launch: the driver's total is not its own."""
    return replace(config, spent=None, launches=1)


def _regression(old: Case, new: Case, change: Change, allowed: float) -> str:
    before, now = wording.compared(new, change)
    resized = comparison.tensor_difference(old, new)
    spread = "" if change.spread is None else f"; the spread is {change.spread:.1f}%"
    return (
        f"{now} are {wording.tilde(new)}{change.percent:.1f}% over the baseline's {before} "
        f"({allowed:g}% is allowed{spread}{f'; {resized}' if resized else ''})"
    )


def _forbidden(
    row: KernelResult, earlier: BaselineKernel | None, has_baseline: bool, fail_on: Collection[str]
) -> Iterator[str]:
    statuses = {row.status, *(case.status for case in row.cases)}
    if "failed" in fail_on and not statuses.isdisjoint(("failed", "timeout")):
        yield f"{'timed out' if 'failed' not in statuses else 'failed'} (fail-on=failed)"
    is_new = row.status in _UNMEASURED and not (earlier and earlier.status in _UNMEASURED)
    if "new-unmeasured" in fail_on and is_new:
        if earlier is None:
            then = "is not in the baseline" if has_baseline else "there is no baseline to excuse it"
        else:
            then = f"was {'measured' if earlier.status in MEASURED else earlier.status} before"
        yield f"is not measured ({row.status}), and {then} (fail-on=new-unmeasured)"
    if "uncompared" in fail_on:
        yield from (f"not compared: {why} (fail-on=uncompared)" for why in row.uncompared)
    for case in row.cases:
        for found in (found for found in case.findings if found.rule in fail_on):
            yield _with_id(case, row, f"{wording.verdict(case, found)} (fail-on={found.rule})")


def _with_id(case: Case, row: KernelResult, text: str) -> str:
    return f"{text} in {case.id}" if len(row.cases) > 1 else text
