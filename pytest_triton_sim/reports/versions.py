"""Shows the history of kernels, as text and as JSON data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tabulate import tabulate

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.history.versions import Change, KernelVersion, Log, best_verified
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
        parts.append("not comparable: other steps around it, another test or other tools")
    return ", ".join(parts) or "a constant, an option or its host code"


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "x".join(map(str, value))
    return "none" if value is None else str(value)


def data(logs: Sequence[Log]) -> list[dict[str, Any]]:
    """Every version, the oldest first."""
    entries = [_entry(log, version) for log in logs for version in log.of_kernel]
    return sorted(entries, key=lambda entry: entry["time"])


def _entry(log: Log, version: KernelVersion) -> dict[str, Any]:
    case, finding = version.case, version.finding
    return {
        "kernel": log.id,
        "version": version.number,
        "time": version.time,
        "change": codec.encode(version.change),
        "case": case.id,
        "settings": version.settings,
        "status": case.status,
        "evidence": case.evidence,
        "cycles": case.cycles,
        "reliable": case.reliable,
        "verdict": version.verdict,
        "rule": finding and finding.rule,
        "line": finding and finding.line,
        "advice": finding.advice if finding else "",
        "best": version is best_verified(log.of_kernel),
        "sources": codec.encode(version.sources),
    }


def render(logs: Sequence[Log], shows_edits: bool) -> list[str]:
    """Each kernel's versions and its best verified version. Unchanged ones are only counted."""
    shown = [log for log in logs if len(log.of_kernel) > 1 or len(logs) == 1]
    lines = [line for log in shown for line in (*_render_log(log, shows_edits), "")]
    if len(shown) < len(logs):
        unchanged = wording.count(len(logs) - len(shown), "kernel")
        lines += [f"{unchanged} did not change. To see one, give its id or its name.", ""]
    return [visible(line.expandtabs()) for line in lines[:-1]]


def _render_log(log: Log, shows_edits: bool) -> Iterator[str]:
    yield log.id
    heads = "version", "cycles", "verdict", "first finding", "change"
    aligns = "right", "right", "left", "left", "left"
    table = tabulate(
        map(_row, log.of_kernel), heads, "plain", colalign=aligns, disable_numparse=True
    )
    yield from (f"  {line}" for line in table.splitlines())
    if log.tried:
        yield f"  followed in vain, and no longer advised: {', '.join(log.tried)}"
    for version in log.of_kernel if shows_edits else ():
        if version.change and version.change.lines:
            yield f"  version {version.number} edited:"
            yield from (f"    {line}" for line in version.change.lines)
    if (best := best_verified(log.of_kernel)) is None:
        yield "  no version is verified; run with --triton-sim-verify"
        return
    settings = wording.assignments({name: _value(x) for name, x in best.settings.items()})
    cycles = wording.cycles(best.case)
    yield f"  best verified: version {best.number}, {cycles} cycles, with {settings}"
    for source in best.sources:
        yield f"    # {source.file}:{source.line}"
        yield from (f"    {line}".rstrip() for line in source.text.rstrip().split("\n"))


def _row(version: KernelVersion) -> list[str]:
    finding, case = version.finding, version.case
    cycles = wording.cycles(case) + ("" if case.reliable else " (unreliable)")
    rule = finding.rule if finding else "-"
    return [
        str(version.number),
        cycles,
        version.verdict,
        rule,
        visible(word_change(version.change)),
    ]
