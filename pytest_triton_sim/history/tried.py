"""Finds advice that was followed and won nothing, and withdraws it from later reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.conclusions import conclusions
from pytest_triton_sim.diagnosis.operators import in_order
from pytest_triton_sim.diagnosis.templates import TEMPLATES
from pytest_triton_sim.history import code, versions
from pytest_triton_sim.history.versions import History, KernelVersion, Log, OperatorVersion
from pytest_triton_sim.model import Finding, KernelResult, Operator, OperatorStep, Report

#: Advice of these rules holds whether or not it wins time.
_NOT_FOR_SPEED = (*rules.FAULTS, *rules.WARNINGS, "degenerate-launch")
#: These are cured by another grid, which may leave the kernel's source as it is.
_OF_THE_GRID = ("idle-cores", "imbalance", "program-overhead")


def key_of(finding: Finding) -> str:
    """Identifies a piece of advice, whichever line it is given for and whatever it promises."""
    rule, kind = finding.rule, str(finding.figures.get("kind", ""))
    if settings := finding.figures.get("settings"):
        return f"{rule} {settings}"
    if words := TEMPLATES.get((rule, kind)):  # Two rules may give the same advice.
        rule, kind = next(key for key, each in TEMPLATES.items() if each.advice == words.advice)
    steps = finding.figures.get("steps", "") if rule in rules.OF_OPERATORS else ""
    return " ".join(filter(None, (rule, kind, str(steps))))


def with_last_try(log: Log) -> Log:
    """Notes the advice that the log's newest entry has followed, if that won nothing."""
    followed: list[Finding] = []
    if log.of_kernel:
        old, new = versions.previous_sound(log.of_kernel), log.of_kernel[-1]
        if old and _is_in_vain(old, new):
            followed = [each for each in old.case.findings if _is_followed(each, old, new)]
    else:
        before, now = versions.previous_sound(log.of_operator), log.of_operator[-1]
        if before and before.finding and before.steps != now.steps and _is_in_vain(before, now):
            followed = [before.finding]
    if not followed or log.is_return:
        return log
    keys = dict.fromkeys([*log.tried, *map(key_of, followed)])
    return replace(log, tried=tuple(keys)[-versions.MOST_VERSIONS :])


def _is_in_vain(old: KernelVersion | OperatorVersion, new: KernelVersion | OperatorVersion) -> bool:
    """Whether a change works, and is no faster. One that broke the kernel may yet be mended."""
    return versions.is_sound(new) and not versions.is_faster(new, old)


def _is_followed(finding: Finding, old: KernelVersion, new: KernelVersion) -> bool:
    """Whether the change from one version to the other is what a finding advises."""
    figures, has_new_grid = finding.figures, old.case.grid != new.case.grid
    if not _may_withdraw(finding):
        return False
    if "settings" in figures:
        advised = set(str(figures["settings"]).split(", "))
        is_set = advised <= {f"{name}={value}" for name, value in new.settings.items()}
        return is_set and (has_new_grid or "grid" not in figures)
    if finding.rule in _OF_THE_GRID:
        return has_new_grid
    return code.is_rewritten(finding.file or "", finding.line or 0, old.sources, new.sources)


def _may_withdraw(finding: Finding) -> bool:
    return bool(finding.advice) and finding.rule not in _NOT_FOR_SPEED and not finding.verbatim


def without_tried_advice(report: Report, history: History) -> Report:
    """The report with that advice withdrawn. Its findings stay, and so does its gate."""
    if not any(log.tried for logs in (history.kernels, history.operators) for log in logs.values()):
        return report
    rows = {row.id: as_advised(row, history.kernels.get(row.id)) for row in report.kernels}
    operators = in_order([_withdraw_from_operator(x, rows, history) for x in report.operators])
    found = conclusions([*rows.values()], report.interrupted, operators)
    return replace(report, kernels=tuple(rows.values()), operators=operators, conclusions=found)


def _withdraw(findings: Sequence[Finding], log: Log | None) -> tuple[Finding, ...]:
    """The findings, with those whose advice was tried after the ones that still have a gain."""
    tried = [x for x in findings if log and _may_withdraw(x) and key_of(x) in log.tried]
    others = [each for each in findings if each not in tried]
    withdrawn = [
        replace(
            each,
            message=f"{each.message}; its advice was followed, and won nothing",
            advice="",
            points=(),
            gain=None,
            tried=True,
        )
        for each in tried
    ]
    last = max((n + 1 for n, x in enumerate(others) if x.gain or x.rule in rules.FAULTS), default=0)
    return *others[:last], *withdrawn, *others[last:]


def as_advised(row: KernelResult, log: Log | None) -> KernelResult:
    """A row with the findings that its reader is shown, which are what the next edit may follow."""
    if log is None or not log.tried:
        return row
    cases = (replace(case, findings=_withdraw(case.findings, log)) for case in row.cases)
    return replace(row, cases=tuple(cases))


def _withdraw_from_operator(
    operator: Operator, rows: dict[str, KernelResult], history: History
) -> Operator:
    def with_next_finding(step: OperatorStep) -> OperatorStep:
        log = history.kernels.get(step.kernel or "")
        if step.finding is None or not (first := _withdraw([step.finding], log)[0]).tried:
            return step
        cases = (x for x in rows[log.id].cases if x.run_id == operator.driver) if log else ()
        return replace(step, finding=next((x for c in cases for x in c.findings[:1]), first))

    findings = _withdraw(operator.findings, history.operators.get(operator.id))
    return replace(operator, findings=findings, steps=tuple(map(with_next_finding, operator.steps)))


def operator_as_advised(operator: Operator, log: Log) -> Operator:
    return replace(operator, findings=_withdraw(operator.findings, log))
