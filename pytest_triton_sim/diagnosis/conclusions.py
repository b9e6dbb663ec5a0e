"""Draws one conclusion for each operator module, or says why there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules, wording
from pytest_triton_sim.diagnosis.cases import (
    cost_key,
    fault,
    hottest_line,
    is_end,
    is_from_tables,
    is_too_small,
    leading_case,
    microseconds_in_all,
    needs_warm_l2,
    weight,
)
from pytest_triton_sim.diagnosis.operator_conclusions import for_the_operator
from pytest_triton_sim.diagnosis.totals import stakes, tuned_gain
from pytest_triton_sim.model import MEASURED, Case, Conclusion, Finding, KernelResult, Operator

_CANNOT = {
    "ub-overflow": " does not compile",
    "grid-too-large": " cannot be launched",
    "out-of-bounds": " goes outside a tensor",
    "index-overflow": " has an offset that wraps",
    "race": " depends on the order of its writes",
    "uninitialized-read": " reads memory that nothing has written",
}
_LARGER = "measure it again at a shape nearer to production"
_CUT_SHORT = "but not every cure was tried"


def conclusions(
    rows: Sequence[KernelResult], interrupted: bool, operators: Sequence[Operator] = ()
) -> tuple[Conclusion, ...]:
    """A conclusion for each file, but for those that hold only device functions."""
    modules: dict[str, list[KernelResult]] = {}
    for row in rows:
        if row.status != "inlined":
            modules.setdefault(row.file, []).append(row)
    to_win, found = stakes(rows, operators), []
    for file, own in modules.items():
        of_kernels = _conclude(file, own, to_win, interrupted)
        if of_kernels.kernel and of_kernels.case and of_kernels.rule not in rules.FAULTS:
            win = to_win[of_kernels.kernel, of_kernels.case]
            of_kernels = for_the_operator(of_kernels, win, own, operators)
        found.append(of_kernels)
    return tuple(found)


def _conclude(
    operator: str, rows: list[KernelResult], to_win: dict[tuple[str, str], float], interrupted: bool
) -> Conclusion:
    leading = [(row, case) for row in rows if (case := leading_case(row))]
    measured = [(row, case) for row, case in leading if case.status in MEASURED and case.reliable]
    faulty = [(row, case) for row, case in leading if fault(case)]
    wholly_measured = {row.id for row, _ in measured if row.status in MEASURED}
    unmeasured = tuple(row.id for row in rows if row.id not in wholly_measured)
    blank = Conclusion(operator, unmeasured=unmeasured)
    if reason := _why_incomplete(rows, interrupted):
        return replace(blank, withheld=reason)
    if wrong := [row.name for row in rows if any(case.verified is False for case in row.cases)]:
        return replace(blank, withheld=f"the results of {wording.some(wrong)} are wrong")
    if not measured and not faulty:
        reliably = " reliably" if any(row.status in MEASURED for row in rows) else ""
        return replace(blank, withheld=f"none of its kernels was measured{reliably}")
    weigh = cost_key([case for _, case in measured])
    if faulty:
        # A kernel that cannot run at all comes before one that runs and does harm.
        row, case = min(faulty, key=lambda pair: pair[1].status in MEASURED)
    else:
        row, case = max(measured, key=lambda pair: (to_win[pair[0].id, pair[1].id], weigh(pair[1])))
    finding = fault(case) or next(iter(case.findings), None)
    if faulty and finding:
        cost = _CANNOT[finding.rule]
    else:
        cost = _word_cost(case, len(measured), to_win[row.id, case.id] > 0)
    conclusion = replace(
        blank,
        evidence=case.evidence,
        kernel=row.id,
        rule=finding.rule if finding else None,
        point=finding.points[0] if finding and finding.points else None,
        case=case.id,
        summary=f"{row.name}{cost}: {_word_finding(case, finding, operator)}",
        next_step=wording.advice(finding) if finding else _step_without_finding(case),
        shapes={
            row.id: wording.shape(case) + (" (shrunk)" if case.shrunk else "")
            for row, case in (*faulty, *measured)
            if case.shape or case.tensors
        },
        gain=finding.gain if finding else None,
    )
    if faulty or case.tuned is None or (gain := tuned_gain(case)) is None:
        return conclusion
    return replace(
        conclusion,
        rule=None if conclusion.rule == "near-limit" else conclusion.rule,
        summary=f"{row.name}{cost}: a tuned schedule is {wording.factor(case, gain)} faster",
        next_step=wording.tuned_advice(case.tuned),
        gain=gain,
    )


def _word_finding(case: Case, finding: Finding | None, operator: str) -> str:
    if finding is None:
        return f"no rule fires, {_CUT_SHORT}" if case.cut_short else wording.no_finding(case)
    seen = wording.verdict(case, finding)
    if finding.rule == "near-limit":
        if needs_warm_l2(case):
            seen += " with a warm L2"
        if is_too_small(case):
            return f"{seen}, so there is no next step, at a shape that is too small to judge"
        return f"{seen}, so there is no next step"
    if finding.file and finding.line:
        seen += f" at line {finding.line}"
        if finding.file != operator:
            seen += f" of {finding.file}"
    if is_end(finding) and case.cut_short:
        return f"{seen}, with no advice, {_CUT_SHORT}"
    if finding.tried:
        return f"{seen}, whose advice was followed and won nothing, so there is no next step"
    if is_end(finding):
        return f"{seen}, which no known cure makes 10% faster, so there is no next step"
    return seen + wording.gain(case, finding)


def _why_incomplete(rows: list[KernelResult], interrupted: bool) -> str:
    """Why the module was not seen whole. It is empty if it was."""
    gaps = ["the run was interrupted"] if interrupted else []
    for status in ("missing", "deselected"):
        if names := [row.name for row in rows if row.status == status]:
            gaps.append(f"{wording.some(names)} {'is' if len(names) == 1 else 'are'} {status}")
    return "; ".join(gaps)


def _word_cost(case: Case, kernels: int, can_win: bool) -> str:
    """Says what the kernel takes, and how it ranks among so many `kernels` of its module."""
    cost = wording.duration(case)
    if is_from_tables(case):
        if case.launches > 1:
            cost = f"{microseconds_in_all(case):,.1f} us in {wording.launches(case)}"
    elif weight(case) != (case.cycles or 0) * case.launches:
        at_least = "over " if case.spent and case.spent.cycles is None else ""
        cost = f"{at_least}{wording.tilde(case)}{weight(case):,} cycles in {wording.launches(case)}"
    elif case.launches > 1:
        cost += f" x {case.launches:,} launches"
    said = [] if case.cycles is None and case.spread is None else [f" takes {cost}"]
    if kernels > 1 and (case.findings or case.evidence != "board"):
        said.append(
            f" has most to win of {kernels}"
            if can_win
            else f" is one of {kernels} with nothing to win"
        )
    return " and".join(said)


def _step_without_finding(case: Case) -> str:
    """What is left to do. An estimate has tried every cure that the rules know."""
    if is_too_small(case):
        return _LARGER
    if case.bound:
        return ""
    if case.evidence == "board":
        condition = "if it is a Triton kernel, " if is_from_tables(case) else ""
        return f"{condition}profile it offline or on the simulator, which show its lines"
    hot = hottest_line(case)
    return f"read its hottest line, {hot.file}:{hot.line}" if hot else _LARGER
