"""One conclusion for each operator module, or the reason why there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import blocker, cost_key, leading_case, weight
from pytest_triton_sim.model import MEASURED, Case, Conclusion, KernelResult

RowAndCase = tuple[KernelResult, Case]

_CANNOT = {"ub-overflow": " does not compile", "grid-too-large": " cannot be launched"}


def conclusions(rows: Sequence[KernelResult], interrupted: bool) -> tuple[Conclusion, ...]:
    """A conclusion for each file, but for those that hold only device functions."""
    modules: dict[str, list[KernelResult]] = {}
    for row in rows:
        if row.status != "inlined":
            modules.setdefault(row.file, []).append(row)
    return tuple(_conclusion(file, kernels, interrupted) for file, kernels in modules.items())


def _conclusion(operator: str, rows: list[KernelResult], interrupted: bool) -> Conclusion:
    leading = [(row, case) for row in rows if (case := leading_case(row)) and case.reliable]
    measured = [(row, case) for row, case in leading if case.status in MEASURED]
    blocked = [(row, case) for row, case in leading if blocker(case)]
    whole = {row.id for row, _ in measured if row.status in MEASURED}
    blank = Conclusion(operator, unmeasured=tuple(row.id for row in rows if row.id not in whole))
    if reason := _incomplete(rows, interrupted):
        return replace(blank, withheld=reason)
    if not measured and not blocked:
        reliably = " reliably" if any(row.status in MEASURED for row in rows) else ""
        return replace(blank, withheld=f"none of its kernels was measured{reliably}")
    weigh = cost_key([case for _, case in measured])
    row, case = blocked[0] if blocked else max(measured, key=lambda pair: weigh(pair[1]))
    finding = blocker(case) or next(iter(case.findings), None)
    if finding:
        seen, step = wording.verdict(case, finding), wording.advice(finding)
        if finding.file and finding.line:
            seen += f" at line {finding.line}"
            seen += "" if finding.file == operator else f" of {finding.file}"
    else:
        seen, step = f"no rule fires{wording.top_pipes(case)}", _step_without_finding(case)
    cost = _CANNOT[finding.rule] if blocked and finding else _cost_phrase(case, measured)
    return replace(
        blank,
        evidence=case.evidence,
        kernel=row.id,
        rule=finding.rule if finding else None,
        point=finding.points[0] if finding and finding.points else None,
        case=case.id,
        summary=f"{row.name}{cost}: {seen}",
        next_step=step,
        shapes={
            row.id: wording.shape(case) + (" (shrunk)" if case.shrunk else "")
            for row, case in (*blocked, *measured)
            if case.shape or case.tensors
        },
    )


def _incomplete(rows: list[KernelResult], interrupted: bool) -> str | None:
    gaps = [
        f"{wording.some(names)} {'is' if len(names) == 1 else 'are'} {status}"
        for status in ("missing", "deselected")
        if (names := [row.name for row in rows if row.status == status])
    ]
    return "; ".join(["the run was interrupted", *gaps] if interrupted else gaps) or None


def _cost_phrase(case: Case, measured: list[RowAndCase]) -> str:
    timed = all(other.cycles is not None for _, other in measured)
    cost = f"{wording.cycles(case)} cycles"
    if timed and weight(case) != (case.cycles or 0) * case.launches:
        at_least = "over " if case.spent and case.spent.cycles is None else ""
        cost = f"{at_least}{wording.tilde(case)}{weight(case):,} cycles in {wording.launches(case)}"
    elif case.launches > 1:
        cost += f" x {case.launches:,} launches"
    if len(measured) == 1:
        return f" takes {cost}" if timed else ""
    return f" is the heaviest of {len(measured)} ({cost if timed else 'by summed cycles'})"


def _step_without_finding(case: Case) -> str:
    if not case.hot_lines:
        return "measure it again at a shape nearer to production"
    hot = case.hot_lines[0]
    return f"read its hottest line, {hot.file}:{hot.line}"
