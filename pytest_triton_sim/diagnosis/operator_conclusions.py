"""Turns a conclusion about one kernel into one about its operator, where that wins more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.operators import is_near_limit, leading
from pytest_triton_sim.model import Conclusion, Finding, KernelResult, Operator


def for_the_operator(
    conclusion: Conclusion, win: float, rows: Sequence[KernelResult], operators: Sequence[Operator]
) -> Conclusion:
    """The best of a module's operators' findings, unless its best kernel has more to `win`."""
    ids = {row.id for row in rows}
    own = [each for each in leading(operators) if ids.intersection(each.kernels)]
    found = [(each, x) for each in own for x in each.findings if _is_about(x, rows)]
    better = [pair for pair in found if 1 - 1 / (pair[1].gain or 1) > win]
    if better:
        return _about_finding(conclusion, *max(better, key=lambda pair: pair[1].gain or 0), rows)
    far = [each for each in own if len(each.steps) > 1 and not is_near_limit(each)]
    if conclusion.rule == "near-limit" and far:
        return _short_of_the_limit(conclusion, far[0])
    row = next(each for each in rows if each.id == conclusion.kernel)
    case = next(each for each in row.cases if each.id == conclusion.case)
    around = [x for x in operators if x.driver == case.run_id and conclusion.kernel in x.kernels]
    if not around:
        return conclusion
    gain = 1 / (1 - win) if conclusion.gain and win < 1 and not around[0].partial else None
    summary = conclusion.summary
    if gain and len(around[0].steps) > 1:
        summary += f", which makes {_name(around[0])} ~{wording.times(gain)} faster"
    return replace(conclusion, summary=summary, operator_id=around[0].id, operator_gain=gain)


def _is_about(finding: Finding, rows: Sequence[KernelResult]) -> bool:
    """Whether a finding is this module's to act on. An operator may use several modules."""
    host = finding.figures.get("host")
    return host is None or any(row.name == host for row in rows)


def _about_finding(
    conclusion: Conclusion, operator: Operator, finding: Finding, rows: Sequence[KernelResult]
) -> Conclusion:
    own = [row for row in rows if row.id in operator.kernels]
    row = next((each for each in own if each.name == finding.figures.get("host")), own[0])
    case = next((case.id for case in row.cases if case.run_id == operator.driver), None)
    place = f" at line {finding.line}" if finding.line else ""
    if finding.file and finding.file != conclusion.operator:
        place += f" of {finding.file}"
    gain = f"up to ~{wording.times(finding.gain or 1)} faster"
    return replace(
        conclusion,
        evidence="estimate",
        kernel=row.id,
        case=case,
        rule=finding.rule,
        point=finding.points[0],
        summary=f"{_name(operator)} takes {wording.operator_time(operator)}: "
        f"suspected {finding.rule}{place}, {gain}",
        next_step=finding.advice,
        gain=finding.gain,
        operator_id=operator.id,
        operator_gain=None if operator.partial else finding.gain,
    )


def _short_of_the_limit(conclusion: Conclusion, operator: Operator) -> Conclusion:
    """No kernel has anything to win, but their operator is not known to be near its limit."""
    if operator.bound:
        why = f"is at ~{operator.bound.fraction:.0%} of its bound"
    else:
        why = f"has no known bound, as {operator.partial or 'its kernels were not estimated'}"
    summary = (
        f"{_name(operator)} takes {wording.operator_time(operator)}, and {why}; "
        "the rules know no cure"
    )
    return replace(conclusion, rule=None, summary=summary, operator_id=operator.id)


def _name(operator: Operator) -> str:
    return operator.id.rpartition("::")[2]
