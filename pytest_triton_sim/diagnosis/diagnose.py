"""Finds what a profile says, and puts that into a case.

`analyse` gives facts, which the runner and the tuner compare. `with_figures` words them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.diagnosis import board, measured, rules
from pytest_triton_sim.diagnosis.cases import hottest_line, is_too_small
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.diagnosis.tally import (
    Tally,
    lines_of,
    pipes_by_line,
    share,
    summarize,
    tally,
)
from pytest_triton_sim.model import (
    Bound,
    Case,
    CoreKind,
    CoreSummary,
    CutShort,
    Finding,
    HandOff,
    HotLine,
    Note,
    Profile,
    Reason,
    TensorInfo,
    Timing,
    UbBuffer,
    UbMap,
)


class SourceLine(NamedTuple):
    """A line of the user's code, as reports show it."""

    file: str
    text: str = ""
    #: Whether it is a `def` or a loop's head; see `HotLine.is_head`.
    is_head: bool = False


#: Looks up a line, given its file as a profile spells it.
Locate = Callable[[str, int], SourceLine]

#: A launch that runs nothing on these pipes moves no data and computes nothing.
_USEFUL_PIPES = ("MTE", "FIXP", "CUBE", "VECTOR", "RVEC")
_NOT_YOURS = "by its name, one of CANN's operators: call it less often, or fuse it into your kernel"


@dataclass(frozen=True)
class Diagnosis:
    """The facts about one launch. They become the keys of the same names in its `Case`."""

    cycles: int | None = None
    microseconds: float | None = None
    cube: CoreSummary | None = None
    vector: CoreSummary | None = None
    hot_lines: tuple[HotLine, ...] = ()
    bound: Bound | None = None
    ub_map: UbMap | None = None
    hand_offs: tuple[HandOff, ...] = ()
    #: The most pressing first. They have their lines, but no message or advice yet.
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()


def diagnose(case: Case, profile: Profile, locate: Locate, chip: Chip | None = None) -> Case:
    """Analyses a profile and words the result at once, where there is nothing to choose from."""
    diagnosis = analyse(profile, locate, chip, case.grid, case.tensors)
    notes = dict.fromkeys(map(word_note, diagnosis.notes))
    return replace(with_figures(case, profile, diagnosis), notes=(*case.notes, *notes))


def analyse(
    profile: Profile,
    locate: Locate,
    chip: Chip | None,
    grid: tuple[int, ...],
    tensors: Mapping[str, TensorInfo],
) -> Diagnosis:
    """Applies the rules that suit the profile's kind of evidence."""
    if profile.timing:
        return _analyse_timing(profile, profile.timing)
    is_simulated = profile.evidence == "simulator"
    cores = {kind: tally(core, queued=is_simulated) for kind, core in profile.cores.items()}
    placed = list(_hot_lines(cores, locate))
    lines = [line for line, _ in placed]
    elapsed = [core.elapsed for core in profile.cores.values() if core.elapsed is not None]
    figures = Diagnosis(
        cycles=max(elapsed, default=None),
        microseconds=profile.microseconds and round(profile.microseconds, 3),
        cube=summarize(cores["cube"]) if "cube" in cores else None,
        vector=summarize(cores["vector"]) if "vector" in cores else None,
        hot_lines=tuple(sorted(lines, key=lambda hot: (-hot.summed_cycles, hot.file, hot.line))),
        ub_map=_with_shown_paths(profile.ub_map, locate) if profile.ub_map else None,
        hand_offs=tuple(_located_hand_off(each, locate) for each in profile.hand_offs),
    )
    notes = profile.notes
    if not any(row.pipe.startswith(_USEFUL_PIPES) for core in cores.values() for row in core.work):
        findings, bound = [Finding("degenerate-launch")], None
    elif is_simulated:
        heads = {place for line, place in placed if line.is_head}
        capture = measured.Capture(cores, figures.cycles, heads, chip, grid, tensors)
        findings, bound = measured.find(capture), measured.bound(capture)
        notes += _note_if_too_small(figures)
    else:
        findings, bound = rules.ranked(profile.causes, profile.bound), profile.bound
        notes += _note_if_too_small(figures)
    on_lines = tuple(_on_a_line(located(found, locate), figures) for found in findings)
    return replace(figures, bound=bound, findings=on_lines, notes=notes)


def analyse_failure(reason: Reason, locate: Locate) -> Diagnosis:
    """The finding of a launch that cannot run, if a rule names its reason."""
    found = rules.blocker_of(reason)
    return Diagnosis(findings=(located(found, locate),) if found else ())


def with_figures(case: Case, outcome: Profile | Reason, diagnosis: Diagnosis) -> Case:
    """The case with a launch's figures and its worded findings. Its notes stay as they are."""
    findings = tuple(map(worded, diagnosis.findings))
    if isinstance(outcome, Reason):
        return replace(case, status=outcome.status, findings=findings, log=outcome.log)
    if outcome.timing and outcome.timing.is_native:
        findings = tuple(replace(f, advice=f.advice and _NOT_YOURS, points=()) for f in findings)
    return replace(
        case,
        status=outcome.status,
        evidence=outcome.evidence,
        reliable=outcome.reliable,
        cached=outcome.cached,
        cycles=diagnosis.cycles,
        microseconds=diagnosis.microseconds,
        spread=outcome.timing.spread if outcome.timing else None,
        cube=diagnosis.cube,
        vector=diagnosis.vector,
        work=outcome.work,
        hot_lines=diagnosis.hot_lines,
        bound=diagnosis.bound,
        findings=findings,
        capture=outcome.capture,
        log=outcome.log,
        timeline=outcome.timeline,
        throughput=outcome.throughput,
        cold_cycles=outcome.cold_cycles,
        ub_map=diagnosis.ub_map,
        hand_offs=diagnosis.hand_offs,
        cut_short=_why_cut_short(outcome),
    )


def _why_cut_short(profile: Profile) -> CutShort | None:
    noted = {note.kind for note in profile.notes}
    return next((kind for kind in get_args(CutShort) if kind in noted), None)


def located(finding: Finding, locate: Locate) -> Finding:
    """The finding with the path that reports show, and the text of its line."""
    if finding.file is None or finding.line is None:
        return finding
    source = locate(finding.file, finding.line)
    return replace(finding, file=source.file, text=source.text)


def _located_hand_off(hand_off: HandOff, locate: Locate) -> HandOff:
    if hand_off.to_file and hand_off.to_line:
        hand_off = replace(hand_off, to_file=locate(hand_off.to_file, hand_off.to_line).file)
    return replace(hand_off, file=locate(hand_off.file, hand_off.line).file)


def _with_shown_paths(ub_map: UbMap, locate: Locate) -> UbMap:
    def shown(buffer: UbBuffer) -> UbBuffer:
        if buffer.file is None or buffer.line is None:
            return buffer
        return replace(buffer, file=locate(buffer.file, buffer.line).file)

    return replace(ub_map, buffers=tuple(map(shown, ub_map.buffers)))


def _analyse_timing(profile: Profile, timing: Timing) -> Diagnosis:
    cores = {kind: board.summarize(core) for kind, core in timing.counters.items()}
    diagnosis = Diagnosis(
        cycles=timing.cycles,
        microseconds=round(timing.microseconds, 3),
        cube=cores.get("cube"),
        vector=cores.get("vector"),
        bound=board.bound(timing),
        findings=tuple(board.find(timing)),
    )
    return replace(diagnosis, notes=profile.notes + _note_if_too_small(diagnosis))


def _note_if_too_small(figures: Diagnosis) -> tuple[Note, ...]:
    return (Note("too-small"),) if is_too_small(figures) else ()


def _on_a_line(finding: Finding, figures: Diagnosis) -> Finding:
    """Gives `near-limit`, which has no cause, the line where most of the time goes."""
    hot = hottest_line(figures)
    if finding.rule != "near-limit" or hot is None:
        return finding
    return replace(finding, file=hot.file, line=hot.line, text=hot.text)


def _hot_lines(
    cores: dict[CoreKind, Tally], locate: Locate
) -> Iterator[tuple[HotLine, tuple[str, int]]]:
    """Each line that has cycles, with its place as the profile spells it."""
    for kind, core in cores.items():
        lines, inclusive = lines_of(core)
        pipes = pipes_by_line(core.rows)
        calls = Counter[tuple[str | None, int | None]]()
        for row in core.rows:
            calls[row.file, row.line] += row.calls
        for (file, line), spent in lines.items():
            source = locate(file, line)
            hot = HotLine(
                kind,
                source.file,
                line,
                spent,
                share=min(1.0, share(spent, core.total)),
                inclusive=inclusive,
                text=source.text,
                calls=None if inclusive else calls[file, line],
                is_head=source.is_head,
                pipes=pipes.get((file, line), {}),
            )
            yield hot, (file, line)
