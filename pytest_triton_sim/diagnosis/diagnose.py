"""Fills in a Case from its Profile: cycles, shares, hot lines and findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.diagnosis import board, measured, rules
from pytest_triton_sim.diagnosis.cases import hottest_line, is_head, is_too_small
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.diagnosis.tally import Tally, lines_of, share, summarize, tally
from pytest_triton_sim.model import Case, CoreKind, Finding, HotLine, Note, Profile, Timing

#: Gives the path that a report shows for a profile's file, and the text of that line.
Locate = Callable[[str, int], tuple[str, str]]

_USEFUL_PIPES = ("MTE", "FIXP", "CUBE", "VECTOR", "RVEC")
_NOT_YOURS = "by its name, one of CANN's operators: call it less often, or fuse it into your kernel"


def diagnose(case: Case, profile: Profile, locate: Locate, chip: Chip | None = None) -> Case:
    """The case with the profile's figures and findings."""
    if profile.timing:
        return _on_board(case, profile, profile.timing)
    is_measured = profile.evidence == "simulator"
    cores = {kind: tally(core, queued=is_measured) for kind, core in profile.cores.items()}
    hot = dict(_hot_lines(cores, locate))
    elapsed = [core.elapsed for core in profile.cores.values() if core.elapsed is not None]
    case = replace(
        case,
        status="profiled" if is_measured else "estimated",
        evidence=profile.evidence,
        reliable=profile.reliable,
        cycles=max(elapsed, default=None),
        microseconds=profile.microseconds and round(profile.microseconds, 3),
        cube=summarize(cores["cube"]) if "cube" in cores else None,
        vector=summarize(cores["vector"]) if "vector" in cores else None,
        work=profile.work,
        hot_lines=tuple(sorted(hot, key=lambda line: (-line.summed_cycles, line.file, line.line))),
        capture=profile.capture,
        log=profile.log,
        timeline=profile.timeline,
    )
    notes, bound = list(profile.notes), profile.bound
    faults = [found for found in profile.causes if found.rule in rules.FAULTS]
    if not any(row.pipe.startswith(_USEFUL_PIPES) for c in cores.values() for row in c.work):
        findings, bound = [*faults, Finding("degenerate-launch")], None
    else:
        notes += [Note("too-small")] * is_too_small(case)
        if is_measured:
            heads = {place for line, place in hot.items() if is_head(line)}
            capture = measured.Capture(case, cores, chip, heads)
            findings, bound = measured.find(capture), measured.bound(capture)
        else:
            findings = rules.ranked(profile.causes, bound)
    return replace(
        case,
        bound=bound,
        findings=tuple(_on_a_line(located(worded(each), locate), case) for each in findings),
        notes=(*case.notes, *dict.fromkeys(map(word_note, notes))),
    )


def _on_board(case: Case, profile: Profile, timing: Timing) -> Case:
    cores = {kind: board.summarize(core) for kind, core in timing.counters.items()}
    findings = list(map(worded, board.find(timing)))
    if timing.is_native:
        findings = [replace(f, advice=f.advice and _NOT_YOURS, points=()) for f in findings]
    case = replace(
        case,
        status="profiled",
        evidence="board",
        reliable=profile.reliable,
        cycles=timing.cycles,
        microseconds=round(timing.microseconds, 3),
        spread=timing.spread,
        cube=cores.get("cube"),
        vector=cores.get("vector"),
        bound=board.bound(timing),
        findings=tuple(findings),
        capture=profile.capture,
        log=profile.log,
    )
    notes = (*profile.notes, *[Note("too-small")] * is_too_small(case))
    return replace(case, notes=(*case.notes, *dict.fromkeys(map(word_note, notes))))


def located(finding: Finding, locate: Locate) -> Finding:
    """The finding with the path that reports show, and the text of its line."""
    if finding.file is None or finding.line is None:
        return finding
    file, text = locate(finding.file, finding.line)
    return replace(finding, file=file, text=text)


def _on_a_line(finding: Finding, case: Case) -> Finding:
    """`near-limit` has no cause, so it takes the line where most of the time goes."""
    if finding.rule != "near-limit" or (hot := hottest_line(case)) is None:
        return finding
    return replace(finding, file=hot.file, line=hot.line, text=hot.text)


def _hot_lines(
    cores: dict[CoreKind, Tally], locate: Locate
) -> Iterator[tuple[HotLine, tuple[str, int]]]:
    """Each line that has cycles, with its place as the profile spells it."""
    for kind, core in cores.items():
        lines, inclusive = lines_of(core)
        calls = Counter[tuple[str | None, int | None]]()
        for row in core.rows:
            calls[row.file, row.line] += row.calls
        for (file, line), spent in lines.items():
            shown, text = locate(file, line)
            portion = min(1.0, share(spent, core.total))
            runs = None if inclusive else calls[file, line]
            yield HotLine(kind, shown, line, spent, portion, inclusive, text, runs), (file, line)
