"""Fills in a Case from its Profile: cycles, shares, hot lines and findings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.tally import lines_of, share, summarize, tally
from pytest_triton_sim.model import Case, Finding, HotLine, Profile

#: Gives the path that a report shows for a profile's file, and the text of that line.
Locate = Callable[[str, int], tuple[str, str]]


def diagnose(case: Case, profile: Profile, locate: Locate) -> Case:
    """The case with the profile's figures, and with the findings of `rules.find`."""
    cores = {kind: tally(core) for kind, core in profile.cores.items()}
    hot_lines = []
    for kind, core in cores.items():
        lines, inclusive = lines_of(core)
        for (file, line), spent in lines.items():
            shown, text = locate(file, line)
            portion = min(1.0, share(spent, core.total))
            hot_lines.append(HotLine(kind, shown, line, spent, portion, inclusive, text))
    elapsed = [core.elapsed for core in profile.cores.values() if core.elapsed is not None]
    return replace(
        case,
        status="profiled" if profile.evidence == "simulator" else "estimated",
        evidence=profile.evidence,
        reliable=profile.reliable,
        cycles=max(elapsed, default=None),
        microseconds=profile.microseconds and round(profile.microseconds, 3),
        cube=summarize(cores["cube"]) if "cube" in cores else None,
        vector=summarize(cores["vector"]) if "vector" in cores else None,
        work=profile.work,
        hot_lines=tuple(
            sorted(hot_lines, key=lambda hot: (-hot.summed_cycles, hot.file, hot.line))
        ),
        findings=tuple(located(found, locate) for found in rules.find(cores, profile.evidence)),
        notes=(*case.notes, *dict.fromkeys(map(word_note, profile.notes))),
        capture=profile.capture,
        log=profile.log,
    )


def located(finding: Finding, locate: Locate) -> Finding:
    """The finding with the path that reports show, and the text of its line."""
    if finding.file is None or finding.line is None:
        return finding
    file, text = locate(finding.file, finding.line)
    return replace(finding, file=file, text=text)
