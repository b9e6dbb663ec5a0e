"""Words how an operator has changed, for a baseline and for `triton-sim compare`."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.model import OperatorChange, StepTotal


def headline(change: OperatorChange, tilde: str) -> str:
    if change.percent is None:
        return f"not compared: {change.note}"
    trend = wording.trend(change.percent, tilde, change.spread)
    return f"{tilde}{change.before:,} -> {tilde}{change.now:,} cycles ({trend})"


def steps(change: OperatorChange, tilde: str) -> Iterator[str]:
    """A line for each step that differs, and one for all the others."""
    before = {(each.kind, each.name): each for each in change.steps_before}
    now = {(each.kind, each.name): each for each in change.steps_now}
    same = []
    for key in before | now:
        kind, name = key
        shown, mark = (name, tilde) if kind == "kernel" else (f"torch's {name}", "~")
        if before.get(key) == now.get(key):
            same.append(shown)
        else:
            old, new = _cycles(before.get(key), mark, "new"), _cycles(now.get(key), mark, "gone")
            yield f"{shown}: {old} -> {new}"
    if same:
        yield f"unchanged: {wording.some(same)}"
    if change.moved:
        yield "work moved between its steps, so the total decides"


def is_more_than_a_kernel(change: OperatorChange) -> bool:
    """Whether it has changed, and that is more than one kernel's own entry says."""
    names = {(each.kind, each.name) for each in (*change.steps_before, *change.steps_now)}
    return len(names) > 1 and (change.percent != 0 or change.steps_before != change.steps_now)


def _cycles(total: StepTotal | None, tilde: str, absent: str) -> str:
    if total is None:
        return absent
    cycles = "unknown" if total.cycles is None else f"{tilde}{total.cycles:,}"
    return f"{cycles} in {total.count:,} steps" if total.count > 1 else cycles
