"""What changed between two reports. These fields are the keys of `triton-sim compare --json`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import blocker, why_unusable
from pytest_triton_sim.gate import renames
from pytest_triton_sim.gate.comparison import compare_cases
from pytest_triton_sim.gate.flags import find_flags
from pytest_triton_sim.gate.operators import MovedWork, Pair, pair_operators
from pytest_triton_sim.gate.pairing import find_counterparts, why_another_case
from pytest_triton_sim.model import (
    MEASURED,
    SCHEMA,
    Case,
    Change,
    CoreKind,
    Evidence,
    Finding,
    Flag,
    HotLine,
    KernelResult,
    OperatorChange,
    Report,
    Status,
    TotalEvidence,
    Work,
)

ChangeKind = Literal["slower", "faster", "unchanged", "not-compared", "added", "removed"]


@dataclass(frozen=True)
class Side:
    """A kernel's case in one of the two reports."""

    status: Status
    #: The case's id.
    case: str | None = None
    evidence: Evidence | None = None
    shape: str | None = None
    #: The label of the autotune config.
    config: str | None = None
    #: The cycles of one launch.
    cycles: int | None = None
    #: The pipe that works most in each kind of core.
    cube_pipe: str | None = None
    vector_pipe: str | None = None
    #: The case's first finding.
    finding: Finding | None = None
    #: How often the driver launches the kernel.
    launches: int = 1
    #: The cycles behind the change. They are those of all the launches, where that is known.
    compared: int | None = None
    work: Work | None = None
    verified: bool | None = None


@dataclass(frozen=True)
class LineChange:
    """How the cycles changed of all the lines in a file that have the same text."""

    core: CoreKind
    file: str
    text: str
    #: The numbers of those lines.
    lines_before: tuple[int, ...]
    lines_after: tuple[int, ...]
    #: Their summed cycles.
    before: int
    after: int


@dataclass(frozen=True)
class KernelChange:
    """What became of one case of a kernel."""

    id: str
    outcome: ChangeKind
    #: None on the side that lacks the case.
    before: Side | None
    after: Side | None
    percent: float | None = None
    #: Why there is no `percent`.
    note: str = ""
    #: Whether the first finding or a top pipe changed. None if the two sides do not compare.
    bottleneck_moved: bool | None = None
    #: The lines whose cycles changed, the largest change first.
    lines: tuple[LineChange, ...] = ()
    #: The kernel's earlier id, if it was moved or renamed.
    was: str | None = None
    #: On a device, a change within this many percent may be noise.
    spread: float | None = None
    flags: tuple[Flag, ...] = ()
    #: Whether work has moved to or from it, so that its operator's total says more.
    moved: bool = False


@dataclass(frozen=True, kw_only=True)
class OperatorDifference(OperatorChange):
    """What became of one driver's calls of an operator."""

    id: str
    driver: str
    outcome: ChangeKind
    evidence: TotalEvidence
    #: Its earlier id, if that was another.
    was: str | None = None


@dataclass(frozen=True)
class Difference:
    """The whole comparison."""

    schema: int
    backend: str
    soc: str | None
    toolchain_before: dict[str, str]
    toolchain_after: dict[str, str]
    #: A kernel with several cases has an entry for each.
    kernels: tuple[KernelChange, ...]
    #: The cases that have a diagnosis in neither report, and tell nothing new.
    other_cases: tuple[KernelChange, ...] = ()
    #: The operators that both reports have, for each run of a driver.
    operators: tuple[OperatorDifference, ...] = ()


def difference(old: Report, new: Report) -> Difference:
    """Compare every case of two reports from the same back end and chip."""
    moved = _follow_moves(old, new)
    old_ids = {new_id: old_id for old_id, new_id in moved.items()}
    before = {moved.get(id, id): row for id, row in old.rows.items()}
    old_model, new_model = old.toolchain.get("model"), new.toolchain.get("model")
    pairs = pair_operators(old.operators, new.operators, moved) if old_model == new_model else []
    work = MovedWork(pairs)
    listed: list[KernelChange] = []
    others: list[KernelChange] = []
    for id in {**new.rows, **before}:
        diagnosed: list[KernelChange] = []
        plain: list[KernelChange] = []
        for change, is_diagnosed in _compare_rows(id, before.get(id), new.rows.get(id), work):
            if old_model != new_model and change.before and change.after:
                note = f"the estimates are from models {old_model} and {new_model}"
                change = KernelChange(id, "not-compared", change.before, change.after, note=note)
            (diagnosed if is_diagnosed else plain).append(replace(change, was=old_ids.get(id)))
        alarming = _new_alarms(plain, diagnosed)
        listed += [*diagnosed, *alarming]
        others += (change for change in plain if change not in alarming)
    toolchains = old.toolchain, new.toolchain
    pairs.sort(key=lambda pair: -pair.change.before)
    operators = tuple(map(_describe_operator, pairs))
    cases = tuple(listed), tuple(others)
    return Difference(SCHEMA, new.backend, new.soc, *toolchains, *cases, operators)


def _describe_operator(pair: Pair) -> OperatorDifference:
    old, new = pair.old[0], pair.new[0]
    return OperatorDifference(
        **vars(pair.change),
        id=new.id,
        driver=new.driver,
        outcome=_outcome(pair.change),
        evidence=new.evidence,
        was=None if old.id == new.id else old.id,
    )


def _new_alarms(
    plain: Sequence[KernelChange], diagnosed: Sequence[KernelChange]
) -> list[KernelChange]:
    """A case that is slower and one that is flagged, unless a diagnosed case is so too."""
    alarms: list[KernelChange] = []
    slower = [each for each in plain if each.outcome == "slower"]
    if slower and all(each.outcome != "slower" for each in diagnosed):
        alarms.append(max(slower, key=lambda each: each.percent or 0))
    if not any(each.flags for each in (*diagnosed, *alarms)):
        alarms += [each for each in plain if each.flags][:1]
    return alarms


def _follow_moves(old: Report, new: Report) -> dict[str, str]:
    """Find the new ids of kernels that kept their name, or that the new run followed itself."""
    followed = {each.was: each.id for each in new.baseline.kernels} if new.baseline else {}
    return renames.follow(
        {row.id: row.name for row in old.kernels if row.id not in new.rows},
        {row.id: row.name for row in new.kernels if row.id not in old.rows},
        (lambda id: [followed.get(id)], lambda id: [id]),
    )


def _compare_rows(
    kernel: str, old: KernelResult | None, new: KernelResult | None, work: MovedWork
) -> Iterator[tuple[KernelChange, bool]]:
    """Yield each case's change, and whether either report has its diagnosis."""
    earlier, later = _cases_of(old), _cases_of(new)
    counterparts = find_counterparts(later, earlier)
    for before, after in zip(counterparts, later, strict=True):
        if before is None:
            yield KernelChange(kernel, "added", None, _describe(after)), after.explained
        else:
            yield _compare_pair(kernel, before, after, work), before.explained or after.explained
    for before in earlier:
        if not any(before is each for each in counterparts):
            is_fused = work.has_taken_all(kernel, before)
            removed = KernelChange(kernel, "removed", _describe(before), None, moved=is_fused)
            yield removed, before.explained


def _cases_of(row: KernelResult | None) -> list[Case]:
    """A row's cases. A row without any gets a blank one, to have a side in the comparison."""
    if row is None:
        return []
    return list(row.cases) or [Case("", row.status)]


def _compare_pair(kernel: str, old: Case, new: Case, work: MovedWork) -> KernelChange:
    change = replace(compare_cases(old, new), flags=find_flags(old, new))
    change = work.mark(change, old, kernel)
    before, after = _describe(old, change.before), _describe(new, change.now)
    note = change.note
    if reason := why_unusable(old):
        note = f"not measured {'in either' if why_unusable(new) else 'before'} ({reason})"
    bottleneck_moved = None
    lines: tuple[LineChange, ...] = ()
    if _can_compare_diagnoses(old, new):
        bottleneck_moved = _bottleneck(before) != _bottleneck(after)
        # Lines are those of one launch, which says little once the work is split another way.
        if old.status in MEASURED and new.status in MEASURED and before.launches == after.launches:
            lines = _compare_lines(old.hot_lines, new.hot_lines)
    return KernelChange(
        kernel,
        _outcome(change),
        before,
        after,
        percent=change.percent,
        note=note,
        bottleneck_moved=bottleneck_moved,
        lines=lines,
        spread=change.spread,
        flags=change.flags,
        moved=change.moved,
    )


def _outcome(change: Change | OperatorChange) -> ChangeKind:
    if change.percent is None:
        return "not-compared"
    if abs(change.percent) <= (change.spread or 0):
        return "unchanged"
    return "slower" if change.percent > 0 else "faster"


def _can_compare_diagnoses(old: Case, new: Case) -> bool:
    """Rules and lines need no elapsed cycles, so they compare in more cases than cycles do."""
    for case in (old, new):
        is_diagnosed = case.status in MEASURED or blocker(case) is not None
        if not (is_diagnosed and case.reliable and case.explained):
            return False
    is_same_kind = (old.evidence == "board") == (new.evidence == "board")
    return is_same_kind and not why_another_case(old, new)


def _describe(case: Case, compared: int | None = None) -> Side:
    return Side(
        status=case.status,
        case=case.id or None,
        evidence=case.evidence,
        shape=wording.shape(case) if case.shape or case.tensors else None,
        config=case.config,
        cycles=case.cycles,
        cube_pipe=case.cube.top_pipe if case.cube else None,
        vector_pipe=case.vector.top_pipe if case.vector else None,
        finding=case.findings[0] if case.findings else None,
        launches=case.launches_in_all,
        compared=compared,
        work=case.work,
        verified=case.verified,
    )


def _bottleneck(side: Side) -> tuple[str | None, ...]:
    return side.finding.rule if side.finding else None, side.cube_pipe, side.vector_pipe


def _compare_lines(old: Sequence[HotLine], new: Sequence[HotLine]) -> tuple[LineChange, ...]:
    """List the lines whose cycles changed, the largest change first."""
    if not old or not new or {hot.inclusive for hot in old} != {hot.inclusive for hot in new}:
        return ()
    before, after = _group_by_text(old), _group_by_text(new)
    changes = [_sum_lines(before.get(key, []), after.get(key, [])) for key in before | after]
    changed = [each for each in changes if each.before != each.after]
    return tuple(sorted(changed, key=lambda each: -abs(each.after - each.before)))


def _group_by_text(lines: Sequence[HotLine]) -> dict[object, list[HotLine]]:
    """Lines are matched by their text where it is known, because an edit shifts their numbers."""
    groups: dict[object, list[HotLine]] = defaultdict(list)
    for hot in lines:
        groups[hot.core, hot.file, "".join(hot.text.split()) or hot.line].append(hot)
    return groups


def _sum_lines(before: list[HotLine], after: list[HotLine]) -> LineChange:
    latest = (after or before)[0]
    return LineChange(
        latest.core,
        latest.file,
        latest.text,
        lines_before=tuple(sorted(hot.line for hot in before)),
        lines_after=tuple(sorted(hot.line for hot in after)),
        before=sum(hot.summed_cycles for hot in before),
        after=sum(hot.summed_cycles for hot in after),
    )
