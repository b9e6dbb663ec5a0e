"""Writes the brief: a few KB of JSON for a program that edits kernels in a loop."""

from __future__ import annotations

import json
from typing import Any

from pytest_triton_sim import chips
from pytest_triton_sim.history import next_steps, versions
from pytest_triton_sim.history.next_steps import NextStep, Subject
from pytest_triton_sim.history.versions import History, Log
from pytest_triton_sim.model import Operator, Report
from pytest_triton_sim.reports.versions import word_change

FORMAT = 1
#: These keep the brief of one operator under 4 KB, however many kernels and faults it has.
_LONGEST_TEXT, _LONGEST_ADVICE, _MOST_LISTED, _MOST_LINES = 200, 400, 3, 12


def render(report: Report, history: History) -> str:
    gate, reasons = report.gate, report.gate.reasons
    changed = [history.kernels[id] for id in history.changed_kernels]
    subjects = list(next_steps.subjects(report, history))
    most_changes = _MOST_LISTED * max(1, len(subjects))
    chip = chips.find(report.soc) if report.soc else None
    data = {
        "brief": FORMAT,
        "passed": gate.passed,
        "reasons": [_clip(each) for each in reasons[:_MOST_LISTED]],
        "more_reasons": max(0, len(reasons) - _MOST_LISTED),
        "backend": report.backend,
        "cores": chip and {"vector": chip.vector_cores, "cube": chip.cube_cores},
        "measured": gate.profiled + gate.estimated,
        "kernels": gate.total,
        "changed": [_describe_change(log) for log in changed[:most_changes]],
        "more_changed": max(0, len(changed) - most_changes),
        "operators": [_describe(each, report, history) for each in subjects],
    }
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def _describe_change(log: Log) -> dict[str, Any]:
    *_, before, now = log.of_kernel
    assert now.change is not None
    return {
        "kernel": log.id,
        "what": _clip(word_change(now.change)),
        "cycles_before": before.cycles if now.change.is_comparable else None,
        "cycles": now.cycles,
    }


def _describe(subject: Subject, report: Report, history: History) -> dict[str, Any]:
    operator, (_, case) = subject.operator, next(iter(subject.cases), (None, None))
    own = operator or case
    entries = subject.entries
    before = versions.previous_sound(entries) if entries else None
    speedup = operator.reference.speedup if operator and operator.reference else None
    return {
        "id": subject.id,
        "driver": _clip(operator.driver) if operator else case and _clip(case.run_id),
        "evidence": own and own.evidence,
        "cycles": None if operator and operator.partial else own and own.cycles,
        "cycles_before": before and before.cycles,
        "best_cycles": subject.best and subject.best.cycles,
        "bound_fraction": round(own.bound.fraction, 2) if own and own.bound else None,
        "speedup": speedup and round(speedup, 2),
        "verified": own and own.verified,
        "why_unverified": None if own and own.verified is not None else _why_unverified(subject),
        "next": _describe_step(next_steps.next_step(subject, report, history), operator),
    }


def _why_unverified(subject: Subject) -> str:
    for row, case in subject.cases:
        if case and case.verified is None and case.verification:
            return _clip(f"{row.name}: {case.verification.reason}")
    if any(case and case.verification for _, case in subject.cases):
        return "not all of its kernels were verified in this run"
    return "nothing was checked; --triton-sim-verify checks each kernel that is measured"


def _describe_step(step: NextStep, operator: Operator | None) -> dict[str, Any]:
    finding = step.finding
    return {
        "action": step.action,
        "why": _clip(step.why, _LONGEST_ADVICE),
        "do": _clip(step.do, _LONGEST_ADVICE),
        "kernel": step.kernel,
        "rule": finding and finding.rule,
        "file": finding and finding.file,
        "line": finding and finding.line,
        "text": finding and _clip(finding.text),
        "host_lines": _host_lines(step, operator) if operator else {},
        "gain": step.gain and round(step.gain, 2),
    }


def _host_lines(step: NextStep, operator: Operator) -> dict[str, list[int]]:
    """The lines that launch a step's kernel, or that ask for the steps of an operator's finding."""
    numbers = step.finding.steps if step.finding else ()
    concerned = (
        each
        for number, each in enumerate(operator.steps)
        if number in numbers or (step.kernel and each.kernel == step.kernel)
    )
    found: dict[str, list[int]] = {}
    for file, line in sorted({(x.file, x.line) for x in concerned if x.file and x.line})[
        :_MOST_LINES
    ]:
        found.setdefault(file, []).append(line)
    return found


def _clip(text: str, most: int = _LONGEST_TEXT) -> str:
    """Shortens a text to so many bytes of JSON."""
    if len(json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")) <= most + 2:
        return text
    return _clip(text.removesuffix("...")[:most][:-8] + "...", most)
