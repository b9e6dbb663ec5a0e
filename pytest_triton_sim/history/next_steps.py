"""Picks the one thing to do next for each operator, or the reason to stop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_triton_sim.diagnosis import rules, wording
from pytest_triton_sim.diagnosis.cases import fault, is_too_small, leading_case, why_unusable
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.operators import (
    cycles_saved,
    gain_from_saving,
    is_near_limit,
    leading,
    wins,
)
from pytest_triton_sim.diagnosis.totals import tuned_gain
from pytest_triton_sim.gate.flags import find_flags
from pytest_triton_sim.history import versions
from pytest_triton_sim.history.versions import History, Log
from pytest_triton_sim.model import (
    MEASURED,
    OUTSIDE_TOTAL,
    Case,
    Finding,
    KernelResult,
    Note,
    Operator,
    Report,
)

Action = Literal["fix", "undo", "edit", "stop"]


@dataclass(frozen=True)
class NextStep:
    """What to do about an operator."""

    action: Action
    #: What was seen.
    why: str
    #: What to change. It is empty for `stop`.
    do: str = ""
    #: The id of the kernel concerned, unless it is the operator's host code.
    kernel: str | None = None
    #: The finding that it comes from, which has its place.
    finding: Finding | None = None
    #: The speed-up of the whole operator that it may win.
    gain: float | None = None


@dataclass(frozen=True)
class Subject:
    """An operator, or a kernel that is part of none."""

    id: str
    operator: Operator | None
    #: Each of its kernels that the run has measured, or tried to, with its case for this driver.
    cases: Sequence[tuple[KernelResult, Case | None]]
    log: Log

    @property
    def entries(self) -> Sequence[versions.KernelVersion | versions.OperatorVersion]:
        return self.log.of_operator or self.log.of_kernel

    @property
    def best(self) -> versions.KernelVersion | versions.OperatorVersion | None:
        """The fastest verified entry, if it compares with the newest."""
        best = versions.best_verified(self.entries)
        return best if best and best.context == self.entries[-1].context else None


def subjects(report: Report, history: History) -> Iterator[Subject]:
    rows = {row.id: row for row in report.kernels if row.status not in OUTSIDE_TOTAL}
    left = dict(rows)
    for operator in leading(report.operators):
        own = [rows[id] for id in operator.kernels if id in rows]
        cases = [(row, _case_for(row, operator)) for row in own]
        yield Subject(operator.id, operator, cases, history.operators.get(operator.id, Log("")))
        left = {id: row for id, row in left.items() if id not in operator.kernels}
    for id, row in left.items():
        yield Subject(id, None, [(row, leading_case(row))], history.kernels.get(id, Log(id)))


def _case_for(row: KernelResult, operator: Operator) -> Case | None:
    own = (case for case in row.cases if case.run_id == operator.driver and case.explained)
    return next(own, None) or leading_case(row)


def next_step(subject: Subject, report: Report, history: History) -> NextStep:
    """The first that applies: mend a fault, undo a loss, follow the best advice, or stop."""
    return _fix(subject, report) or _undo(subject, history) or _best_edit(subject) or _stop(subject)


def _fix(subject: Subject, report: Report) -> NextStep | None:
    for row, _ in subject.cases:
        for case in row.cases:
            if not case.set_aside and (finding := fault(case)):
                return NextStep("fix", finding.message, finding.advice, row.id, finding)
        for case in row.cases:
            if case.verified is False and case.verification:
                why = f"its results are wrong: {case.verification.reason}"
                return NextStep("fix", why, "correct the last edit, or undo it", row.id)
        if row.status not in MEASURED:
            return NextStep("fix", row.reason, "remove that cause, so that it is measured", row.id)
    drivers = {case.run_id for row, _ in subject.cases for case in row.cases}
    for failure in report.drivers.failed:
        if failure.id in drivers:
            return NextStep("fix", f"{failure.id} broke: {failure.reason}", "make that driver run")
    return None


def _undo(subject: Subject, history: History) -> NextStep | None:
    entries, advice = subject.entries, "put back the version before the last edit"
    before = versions.previous_sound(entries) if entries else None
    # A verified version is worth more than a faster one that may be wrong.
    is_as_good = before and (before.verdict == "verified" or entries[-1].verdict != "verified")
    if (
        before
        and is_as_good
        and versions.is_faster(before, entries[-1])
        and not subject.log.is_return
    ):
        percent = 100 * ((entries[-1].cycles or 0) / (before.cycles or 1) - 1)
        return NextStep("undo", f"the last edit made it {percent:.0f}% slower", advice)
    for row, case in subject.cases:
        log = history.kernels.get(row.id, Log(row.id))
        own = log.of_kernel
        old = versions.previous_sound(own) if own else None
        if old and own[-1].verdict != "verified" and not log.is_return:
            for flag in find_flags(old.case, own[-1].case)[:1] if case else ():
                why = f"it is not verified, and since the last edit {flag.message}"
                return NextStep("undo", why, advice, row.id)
    return None


def _best_edit(subject: Subject) -> NextStep | None:
    found = list(_edits(subject))
    if any(each.finding is None for each in found):  # The tuner has a schedule.
        in_source = [x for x in found if x.finding and x.finding.rule not in rules.CURED_BY_SIZES]
        found = in_source or found
    return max(found, key=lambda each: each.gain or 1, default=None)


def _edits(subject: Subject) -> Iterator[NextStep]:
    """Yields each cure that would win the operator enough."""
    operator = subject.operator
    for win in wins(operator) if operator else ():
        own = (
            (step.kernel for step in operator.steps if step.name == win.kernel) if operator else ()
        )
        if win.finding and win.finding.advice:
            finding, kernel = win.finding, next(iter(own), None)
            yield NextStep("edit", finding.message, finding.advice, kernel, finding, win.gain)
    for row, case in subject.cases:
        # Findings hold without elapsed cycles too, as when they come from a capture's tables.
        if case is None or why_unusable(replace(case, cycles=0)):
            continue
        for finding in case.findings:
            gain = _in_operator(finding.gain, row, operator) if finding.gain else None
            is_worth_it = gain is None or gain >= rules.LEAST_OPERATOR_GAIN
            if wording.advice(finding) and finding.rule not in rules.WARNINGS and is_worth_it:
                why, advice = wording.message(case, finding), wording.advice(finding)
                yield NextStep("edit", why, advice, row.id, finding, gain)
        if case.tuned and (own_gain := tuned_gain(case)):
            advice = wording.tuned_advice(case.tuned)
            if (gain := _in_operator(own_gain, row, operator)) >= rules.LEAST_OPERATOR_GAIN:
                yield NextStep(
                    "edit",
                    "the tuner has a faster schedule, which compiles",
                    advice,
                    row.id,
                    gain=gain,
                )


def _in_operator(gain: float, row: KernelResult, operator: Operator | None) -> float:
    """What a kernel's gain wins its operator."""
    if operator is None:
        return gain
    saved = sum(cycles_saved(step, gain) for step in operator.steps if step.kernel == row.id)
    return gain_from_saving(operator, saved)


def _stop(subject: Subject) -> NextStep:
    operator, cases = subject.operator, [case for _, case in subject.cases if case]
    findings = [*(operator.findings if operator else ()), *(x for c in cases for x in c.findings)]
    if operator:
        is_near = is_near_limit(operator)
    else:
        is_near = any(each.rule == "near-limit" for each in findings)
    if is_near:
        reasons = ["it is near its limit"]
    elif kinds := [case.cut_short for case in cases if case.cut_short]:
        reasons = ["no cure that was tried wins enough", word_note(Note(kinds[0]))]
    else:
        reasons = ["the rules know no cure that wins enough"]
    if not is_near:
        reasons += _distances(subject)
    if operator and operator.reference and (operator.reference.speedup or 1) < 1:
        reasons.append("by the estimate, it is slower than its Model")
    if withdrawn := [each.rule for each in findings if each.tried]:
        reasons.append(f"the advice for {wording.some(withdrawn)} was followed, and won nothing")
    reasons += _doubts(subject)
    if subject.best and versions.is_faster(subject.best, subject.entries[-1]):
        reasons.append("an earlier verified version was faster: see `triton-sim history`")
    return NextStep("stop", "; ".join(reasons))


def _distances(subject: Subject) -> Iterator[str]:
    """Yields how far an operator is from its bound, and then its slowest kernel."""
    operator = subject.operator
    if operator and operator.bound and len(operator.steps) > 1:
        yield f"the whole is at ~{operator.bound.fraction:.0%} of its bound"
    measured = [(row, case) for row, case in subject.cases if case]
    row, case = max(measured, key=lambda pair: pair[1].cycles or 0, default=(None, None))
    if row and case and case.bound:
        share = f"~{case.bound.fraction:.0%}"
        yield f"its slowest kernel, {row.name}, is at {share} of its {case.bound.by} bound"


def _doubts(subject: Subject) -> Iterator[str]:
    """Yields each reason why there may be more to win than was seen."""
    operator = subject.operator
    if operator and operator.partial:
        yield f"its total is partial, as {operator.partial}"
    if operator and (others := set(operator.kernels) - {row.id for row, _ in subject.cases}):
        names = sorted(each.rpartition("::")[2] for each in others)
        yield f"this run did not select {wording.some(names)}"
    for row, case in subject.cases:
        if case and (why := why_unusable(case)):
            yield f"{row.name} was not judged ({why})"
    if all(case and is_too_small(case) for _, case in subject.cases):
        yield "its shape is too small to judge"
