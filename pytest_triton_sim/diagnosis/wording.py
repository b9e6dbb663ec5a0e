"""The phrases that conclusions, failures and reports share.

Each function is named for the thing that it words. An estimated figure always carries a `~`.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping, Sequence

from pytest_triton_sim.diagnosis import sentences
from pytest_triton_sim.diagnosis.cases import is_too_small, needs_warm_l2
from pytest_triton_sim.diagnosis.points import cite
from pytest_triton_sim.diagnosis.rules import FAULTS, WARNINGS
from pytest_triton_sim.model import Case, Change, Finding, Operator, TensorInfo, Tuned, Work

#: A list of names is cut short where it would take more characters than this.
_LIST_LENGTH = 130
MOVED = "work moved between steps, so its operator's total decides"


def is_estimate(case: Case) -> bool:
    return case.status == "estimated" or case.evidence == "estimate"


def tilde(case: Case) -> str:
    return "~" if is_estimate(case) else ""


def operator_tilde(operator: Operator) -> str:
    """The mark for an operator's total, which is an estimate if any of its steps is."""
    return "~" if operator.evidence in ("estimate", "mixed") else ""


def operator_time(operator: Operator) -> str:
    at_least = "over " if operator.partial else ""
    steps = count(len(operator.steps), "step")
    return f"{at_least}{operator_tilde(operator)}{operator.cycles:,} cycles in {steps}"


def cycles(case: Case) -> str:
    return "-" if case.cycles is None else f"{tilde(case)}{case.cycles:,}"


def microseconds(case: Case) -> str:
    return "-" if case.microseconds is None else f"{tilde(case)}{case.microseconds:,.1f} us"


def duration(case: Case) -> str:
    """A launch's time in the unit that it was taken in."""
    return microseconds(case) if case.evidence == "board" else f"{cycles(case)} cycles"


def timing(case: Case) -> str:
    """A launch's microseconds, and how they varied on a device."""
    spread = case.spread
    if spread is None:
        return microseconds(case)
    if spread.runs == 1:
        return f"{microseconds(case)}, of a single launch"
    median = f"{microseconds(case)}, the median of {spread.runs:,} launches"
    return f"{median}; spread {spread.percent:.1f}% ({spread.low:,.1f} to {spread.high:,.1f} us)"


def verdict(case: Case, finding: Finding) -> str:
    """A finding's rule. An estimate's is only "suspected", unless it is a fact of the launch."""
    suspected = is_estimate(case) and finding.rule not in (*FAULTS, *WARNINGS)
    return f"suspected {finding.rule}" if suspected else finding.rule


def message(case: Case, finding: Finding) -> str:
    """A finding's message, with a `~` on estimated shares. A hook's own words stay as they are."""
    if not is_estimate(case) or finding.verbatim:
        return finding.message
    text = sentences.message(finding, "~") or finding.message
    if finding.rule == "near-limit" and needs_warm_l2(case):
        return f"with a warm L2, {text}"
    return text


def advice(finding: Finding) -> str:
    """What to try: the finding's advice, or its first point if a hook gave no more."""
    return finding.advice or (cite(finding.points[0]) if finding.points else "")


def tuned_advice(tuned: Tuned) -> str:
    grid = "x".join(map(str, tuned.grid))
    return f"launch it with {assignments(tuned.settings)} on the grid {grid}"


def gain(case: Case, finding: Finding) -> str:
    return f", up to {factor(case, finding.gain)} faster" if finding.gain else ""


def factor(case: Case, number: float) -> str:
    return tilde(case) + (f"{number:.1f}x" if number < 9.95 else f"{number:,.0f}x")


def times(number: float) -> str:
    """An operator's gain or speed-up, which may be near 1 or below it."""
    if number < 0.1:
        return f"{number:.2g}x"
    return (
        f"{number:.2f}x"
        if number < 1.5
        else f"{number:.1f}x"
        if number < 9.95
        else f"{number:,.0f}x"
    )


def no_finding(case: Case) -> str:
    """Why a measured case has no finding."""
    if case.evidence == "board" and not (case.cube or case.vector):
        return "no rule can fire without the pipes' counters"
    if is_too_small(case):
        return "no rule fires, and the shape is too small to judge"
    if is_estimate(case) and case.bound:
        return f"no cure that the rules know would win 10%{_top_pipes(case)}"
    return f"no rule fires{_top_pipes(case)}"


def _top_pipes(case: Case) -> str:
    tops = []
    for kind, core in (("Cube", case.cube), ("Vector", case.vector)):
        if core is None or core.top_pipe is None or core.top_pipe not in core.pipes:
            continue
        pipe = core.pipes[core.top_pipe]
        if pipe.busy is None:
            tops.append(f"{core.top_pipe} ({tilde(case)}{pipe.work_share:.0%} of {kind}'s work)")
        else:
            tops.append(f"{core.top_pipe} (busy for {tilde(case)}{pipe.busy:.0%} of {kind}'s time)")
    return f"; the top pipe is {' and '.join(tops)}" if tops else ""


def change(case: Case, against: Change) -> str:
    """How a case's cycles moved since the baseline, or why they were not compared."""
    if against.percent is None:
        return f"not compared: {against.note}"
    before, now = compared(case, against)
    text = f"{before} -> {now} ({trend(against.percent, tilde(case), against.spread)})"
    return f"{text}; {MOVED}" if against.moved else text


def compared(case: Case, against: Change) -> tuple[str, str]:
    """The two figures of a comparison: the baseline's, and this run's."""
    before, now = against.before, against.now
    several = f" in {launches(case)}" if now != case.cycles else ""
    return f"{tilde(case)}{before or 0:,}", f"{tilde(case)}{now or 0:,} cycles{several}"


def launches(case: Case) -> str:
    number = case.launches_in_all
    return "1 launch" if number == 1 else f"{number:,} launches"


def spending(case: Case) -> str:
    """What the driver spends in the kernel, if it makes other launches than the one shown."""
    spent = case.spent
    if spent is None or spent.launches == case.launches:
        return ""
    shown = f"this is {case.launches:,} of its driver's {launches(case)}"
    if spent.cycles is None:
        return f"{shown}, whose sum is not known: {spent.reason}"
    return f"{shown}, which take {tilde(case)}{spent.cycles:,} cycles in all"


def trend(percent: float, tilde: str, spread: float | None = None) -> str:
    """A change in percent, and whether it is more than a device's times vary."""
    size = f"under {tilde}0.1%" if abs(percent) < 0.05 else f"{tilde}{abs(percent):.1f}%"
    if spread is not None:
        size += f", {'within' if abs(percent) <= spread else 'beyond'} the spread of {spread:.1f}%"
    return f"{'up' if percent > 0 else 'down'} {size}" if percent else "unchanged"


def verification(case: Case) -> str:
    """Which driver judged a case's results, and what it found."""
    how = case.verification
    if how is None:
        return ""
    word = {True: "verified by", False: "wrong results in", None: "not verified by"}[case.verified]
    return f"{word} {how.driver}: {how.reason}".removesuffix(": ")


def work(case: Case) -> str:
    """What a launch moves and computes, and how much of the on-chip buffer it uses."""
    done = case.work
    if done is None:
        return ""
    # Blocks that were not walked are extrapolated from those that were.
    about = "~" if done.blocks_walked < done.blocks else ""
    counts = work_counts(done)
    del counts["vector elements"]
    parts = [f"{about}{number:,} {what}" for what, number in counts.items() if number]
    if done.ub_bytes is not None:
        parts.append(f"{done.ub_bytes:,} of {done.ub_capacity:,} bytes of UB")
    return ", ".join(parts)


def work_counts(done: Work) -> dict[str, int]:
    return {
        "bytes read": done.bytes_read,
        "bytes written": done.bytes_written,
        "MACs": done.macs,
        "vector elements": done.vector_elements,
        "scalar accesses": done.scalar_accesses,
        "waits": done.waits,
    }


def shape(case: Case) -> str:
    """The marker's shape, else that of the largest tensor."""
    if case.shape:
        return assignments(case.shape)
    if not case.tensors:
        return "no tensors"
    return tensor(*max(case.tensors.items(), key=lambda item: math.prod(item[1].shape)))


def assignments(values: Mapping[str, object], separator: str = ", ") -> str:
    return separator.join(f"{name}={value}" for name, value in values.items())


def tensor(name: str, info: TensorInfo) -> str:
    return f"{name} {info.dtype.removeprefix('torch.')}[{'x'.join(map(str, info.shape))}]"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def some(names: Sequence[str], limit: int | None = 3) -> str:
    """The first few names, or fewer if they are long. A limit of None keeps them all."""
    if limit is None:
        return ", ".join(names)
    while limit > 1 and sum(map(len, names[:limit])) > _LIST_LENGTH:
        limit -= 1
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def driver_command(kernel_id: str) -> str:
    """The command that measures a kernel with a test file of the reader's choice."""
    return f"pytest --triton-sim {shlex.quote(kernel_id)} TEST_FILE"


def scaffold_command(kernel_id: str) -> str:
    return f"triton-sim scaffold {shlex.quote(kernel_id)}"
