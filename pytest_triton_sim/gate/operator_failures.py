"""Holds a run's operators to the baseline's totals, and to `fail-on`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules, wording
from pytest_triton_sim.diagnosis.operators import leading
from pytest_triton_sim.gate import allowances
from pytest_triton_sim.gate.operators import Pair, pair_operators
from pytest_triton_sim.model import Baseline, Operator, Report


def against(baseline: Baseline | None, operators: Sequence[Operator]) -> list[Pair]:
    """The operators that the baseline has too."""
    if baseline is None or baseline.other_model is not None:
        return []
    return pair_operators(baseline.operators, operators, {x.was: x.id for x in baseline.kernels})


def with_changes(operators: Sequence[Operator], pairs: Sequence[Pair]) -> list[Operator]:
    changes = {id(operator): pair.change for pair in pairs for operator in pair.new}
    return [replace(each, baseline=changes.get(id(each))) for each in operators]


def check_totals(report: Report, baseline: Baseline, pairs: Sequence[Pair]) -> Iterator[str]:
    """Yields a failure for each operator whose worst call is too slow, or cannot be compared.

    If one of its kernels fails already, that says more.
    """
    failing = {row.id for row in report.kernels if row.failures}
    failures: dict[str, str] = {}
    for pair in sorted(pairs, key=lambda each: -(each.change.percent or 0)):
        operator, change = pair.new[0], pair.change
        if failing.intersection(kernel for x in (*pair.old, *pair.new) for kernel in x.kernels):
            continue
        if change.percent is None:
            if _must_be_compared(pair, report):
                what = f"its total was not compared in {operator.driver}: {change.note}"
                failures.setdefault(operator.id, f"{what}; {allowances.advice(operator.id)}")
        elif change.percent > max(baseline.max_regression, change.spread or 0):
            failures.setdefault(operator.id, _word_slowdown(pair, baseline))
    for old in _turned_into_helpers(report, baseline):
        failures[old.id] = (
            f"its total was not compared in {old.driver}: it now checks a result or makes its own "
            f"inputs, so it is taken for a part of the test; {allowances.advice(old.id)}"
        )
    yield from (f"{id}: {failure}" for id, failure in failures.items())


def check_findings(report: Report) -> Iterator[str]:
    for rule in (each for each in rules.OF_OPERATORS if each in report.gate.fail_on):
        having = [each for each in report.operators if any(x.rule == rule for x in each.findings)]
        for operator in leading(having):
            yield f"{operator.id}: suspected {rule} in {operator.driver} (fail-on={rule})"


def _turned_into_helpers(report: Report, baseline: Baseline) -> Iterator[Operator]:
    """Yields the baseline's operators whose code has changed, and is no operator's any more."""
    drivers = {x.run_id: x.driver for row in report.kernels for x in row.cases if x.driver}
    for old in baseline.operators:
        driver = drivers.get(old.driver)
        if driver and old.origin and old.id in driver.helpers:
            is_changed = driver.operator_digest != old.origin.operator_digest
            if is_changed and not allowances.allows(report.gate.allow, "uncompared", old.id):
                yield old


def _word_slowdown(pair: Pair, baseline: Baseline) -> str:
    (operator, *others), change = leading(pair.new), pair.change
    tilde = wording.operator_tilde(operator)
    together = f"with those of {wording.some([each.id for each in others])}, " if others else ""
    return (
        f"{together}its steps' {tilde}{change.now:,} cycles are {tilde}{change.percent or 0:.1f}% "
        f"over the baseline's {tilde}{change.before:,} ({baseline.max_regression:g}% is allowed) "
        f"in {operator.driver}"
    )


def _must_be_compared(pair: Pair, report: Report) -> bool:
    """Whether the operator's code may have changed, and the user has not accepted the gap."""
    digests = {each.origin and each.origin.operator_digest for each in (*pair.old, *pair.new)}
    if len(digests) == 1 and None not in digests and "uncompared" not in report.gate.fail_on:
        return False
    operator = pair.new[0]
    # An exclusion or a selection is the user's own choice of what is not to be measured.
    judged = {x.id for x in report.kernels if x.status not in ("excluded", "deselected")}
    if any(x.kernel and x.cycles is None and x.kernel not in judged for x in operator.steps):
        return False
    ids = (operator.id, *operator.kernels)
    return not any(allowances.allows(report.gate.allow, "uncompared", id) for id in ids)
