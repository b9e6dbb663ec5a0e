"""Shows the history of kernels, as text and as JSON data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tabulate import tabulate

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.history.steps import Change, Log, Step, best_verified
from pytest_triton_sim.reports.text import visible
from pytest_triton_sim.system import codec


def word_change(change: Change | None) -> str:
    if change is None:
        return "first seen"
    added = sum(line.startswith("+") for line in change.lines)
    parts = [f"lines +{added} -{len(change.lines) - added}"] if change.lines else []
    parts += (
        f"{name} {_value(old)} -> {_value(new)}" for name, (old, new) in change.settings.items()
    )
    if not change.is_comparable:
        parts.append("another job or other tools")
    return ", ".join(parts) or "a constant, an option or an argument"


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "x".join(map(str, value))
    return "none" if value is None else str(value)


def data(logs: Sequence[Log]) -> list[dict[str, Any]]:
    """Every step, the oldest first."""
    entries = [_entry(log, step) for log in logs for step in log.steps]
    return sorted(entries, key=lambda entry: entry["time"])


def _entry(log: Log, step: Step) -> dict[str, Any]:
    case, finding = step.case, step.finding
    return {
        "kernel": log.id,
        "step": step.number,
        "time": step.time,
        "change": codec.encode(step.change),
        "case": case.id,
        "settings": step.settings,
        "status": case.status,
        "evidence": case.evidence,
        "cycles": case.cycles,
        "reliable": case.reliable,
        "verdict": step.verdict,
        "rule": finding and finding.rule,
        "line": finding and finding.line,
        "advice": finding.advice if finding else "",
        "best": step is best_verified(log.steps),
        "sources": codec.encode(step.sources),
    }


def render(logs: Sequence[Log], shows_edits: bool) -> list[str]:
    """Each kernel's steps and its best verified version. Unchanged ones are only counted."""
    shown = [log for log in logs if len(log.steps) > 1 or len(logs) == 1]
    lines = [line for log in shown for line in (*_render_log(log, shows_edits), "")]
    if len(shown) < len(logs):
        unchanged = wording.count(len(logs) - len(shown), "kernel")
        lines += [f"{unchanged} did not change. To see one, give its id or its name.", ""]
    return [visible(line.expandtabs()) for line in lines[:-1]]


def _render_log(log: Log, shows_edits: bool) -> Iterator[str]:
    yield log.id
    heads = "step", "cycles", "verdict", "first finding", "change"
    aligns = "right", "right", "left", "left", "left"
    table = tabulate(map(_row, log.steps), heads, "plain", colalign=aligns, disable_numparse=True)
    yield from (f"  {line}" for line in table.splitlines())
    if log.tried:
        yield f"  followed in vain, and no longer advised: {', '.join(log.tried)}"
    for step in log.steps if shows_edits else ():
        if step.change and step.change.lines:
            yield f"  step {step.number} edited:"
            yield from (f"    {line}" for line in step.change.lines)
    if (best := best_verified(log.steps)) is None:
        yield "  no version is verified; run with --triton-sim-verify"
        return
    settings = wording.assignments({name: _value(x) for name, x in best.settings.items()})
    cycles = wording.cycles(best.case)
    yield f"  best verified: step {best.number}, {cycles} cycles, with {settings}"
    for source in best.sources:
        yield f"    # {source.file}:{source.line}"
        yield from (f"    {line}".rstrip() for line in source.text.rstrip().split("\n"))


def _row(step: Step) -> list[str]:
    finding, case = step.finding, step.case
    cycles = wording.cycles(case) + ("" if case.reliable else " (unreliable)")
    rule = finding.rule if finding else "-"
    return [str(step.number), cycles, step.verdict, rule, visible(word_change(step.change))]
