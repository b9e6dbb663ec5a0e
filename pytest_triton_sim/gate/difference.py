"""What changed between two reports. These fields are the keys of `triton-sim compare --json`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import blocker, why_unusable
from pytest_triton_sim.gate import renames
from pytest_triton_sim.gate.comparison import change, counterparts, why_another_case
from pytest_triton_sim.gate.flags import flags
from pytest_triton_sim.model import (
    MEASURED,
    SCHEMA,
    Case,
    CoreKind,
    Evidence,
    Finding,
    Flag,
    HotLine,
    KernelResult,
    Report,
    Status,
    Work,
)

ChangeKind = Literal["slower", "faster", "unchanged", "not-compared", "added", "removed"]


@dataclass(frozen=True)
class Side:
    """A kernel's case in one of the two reports. `finding` is its first.

    `compared` is the figure behind the change: what the driver spends in its `launches`, if known.
    """

    status: Status
    case: str | None = None
    evidence: Evidence | None = None
    shape: str | None = None
    config: str | None = None
    cycles: int | None = None
    cube_pipe: str | None = None
    vector_pipe: str | None = None
    finding: Finding | None = None
    launches: int = 1
    compared: int | None = None
    work: Work | None = None
    verified: bool | None = None


@dataclass(frozen=True)
class LineChange:
    """The summed cycles of every line of a file that has this text."""

    core: CoreKind
    file: str
    text: str
    lines_before: tuple[int, ...]
    lines_after: tuple[int, ...]
    before: int
    after: int


@dataclass(frozen=True)
class KernelChange:
    id: str
    outcome: ChangeKind
    before: Side | None
    after: Side | None
    percent: float | None = None
    note: str = ""
    bottleneck_moved: bool | None = None
    lines: tuple[LineChange, ...] = ()
    was: str | None = None
    spread: float | None = None
    flags: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class Difference:
    """The whole comparison. A kernel with several cases has an entry for each."""

    schema: int
    backend: str
    soc: str | None
    toolchain_before: dict[str, str]
    toolchain_after: dict[str, str]
    kernels: tuple[KernelChange, ...]


def difference(old: Report, new: Report) -> Difference:
    moved, after = _moved(old, new), new.rows
    before = {moved.get(id, id): row for id, row in old.rows.items()}
    was = {now: id for id, now in moved.items()}
    changes = [
        replace(each, was=was.get(kernel))
        for kernel in {**after, **before}
        for each in _changes(kernel, before.get(kernel), after.get(kernel))
    ]
    models = [each.toolchain.get("model") for each in (old, new)]
    if models[0] != models[1]:
        note = f"the estimates are from models {models[0]} and {models[1]}"
        changes = [
            KernelChange(c.id, "not-compared", c.before, c.after, note=note, was=c.was)
            if c.before and c.after
            else c
            for c in changes
        ]
    return Difference(SCHEMA, new.backend, new.soc, old.toolchain, new.toolchain, tuple(changes))


def _moved(old: Report, new: Report) -> dict[str, str]:
    """The new ids of kernels that kept their name, or that the new run's baseline followed."""
    followed = {each.was: each.id for each in new.baseline.kernels} if new.baseline else {}
    return renames.follow(
        old.rows.keys() - new.rows.keys(),
        new.rows.keys() - old.rows.keys(),
        (lambda id: [followed.get(id)], lambda id: [id]),
    )


def _changes(
    kernel: str, old: KernelResult | None, new: KernelResult | None
) -> Iterator[KernelChange]:
    earlier, later = _cases(old), _cases(new)
    partners = counterparts(later, earlier)
    for before, after in zip(partners, later, strict=True):
        yield _pair(kernel, before, after) if before else _unpaired(kernel, None, after)
    for before in earlier:
        if not any(before is partner for partner in partners):
            yield _unpaired(kernel, before, None)


def _cases(row: KernelResult | None) -> list[Case]:
    """A row's cases, or a blank one so that a row without any has a side in the comparison."""
    return [] if row is None else list(row.cases) or [Case("", row.status)]


def _unpaired(kernel: str, old: Case | None, new: Case | None) -> KernelChange:
    before, after = (_side(case) if case else None for case in (old, new))
    return KernelChange(kernel, "added" if new else "removed", before, after)


def _pair(kernel: str, old: Case, new: Case) -> KernelChange:
    delta = change(old, new)
    before, after = _side(old, delta.before), _side(new, delta.now)
    outcome: ChangeKind = "not-compared"
    if delta.percent is not None:
        is_noise = abs(delta.percent) <= (delta.spread or 0)
        outcome = "unchanged" if is_noise else "slower" if delta.percent > 0 else "faster"
    note = delta.note
    if reason := why_unusable(old):
        note = f"not measured {'in either' if why_unusable(new) else 'before'} ({reason})"
    # Rules and lines need no elapsed cycles, so they compare in more cases than cycles do.
    alike = all(map(_diagnosed, (old, new))) and not why_another_case(old, new)
    alike = alike and (old.evidence == "board") == (new.evidence == "board")
    moved = _bottleneck(before) != _bottleneck(after) if alike else None
    both_ran = alike and old.status in MEASURED and new.status in MEASURED
    # Lines are those of one launch, which says little once the work is split another way.
    same_split = before.launches == after.launches
    lines = _lines(old.hot_lines, new.hot_lines) if both_ran and same_split else ()
    found = KernelChange(kernel, outcome, before, after, delta.percent, note, moved, lines)
    return replace(found, spread=delta.spread, flags=flags(old, new))


def _diagnosed(case: Case) -> bool:
    return case.reliable and (case.status in MEASURED or blocker(case) is not None)


def _side(case: Case, compared: int | None = None) -> Side:
    return Side(
        case.status,
        case.id or None,
        case.evidence,
        wording.shape(case) if case.shape or case.tensors else None,
        case.config,
        case.cycles,
        case.cube.top_pipe if case.cube else None,
        case.vector.top_pipe if case.vector else None,
        next(iter(case.findings), None),
        case.launches_in_all,
        compared,
        case.work,
        case.verified,
    )


def _bottleneck(side: Side) -> tuple[str | None, ...]:
    return side.finding.rule if side.finding else None, side.cube_pipe, side.vector_pipe


def _lines(old: Sequence[HotLine], new: Sequence[HotLine]) -> tuple[LineChange, ...]:
    """The lines whose cycles changed, matched by text since an edit shifts their numbers."""
    if not old or not new or {hot.inclusive for hot in old} != {hot.inclusive for hot in new}:
        return ()
    sides: dict[object, tuple[list[HotLine], list[HotLine]]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((old, new)):
        for hot in lines:
            sides[hot.core, hot.file, "".join(hot.text.split()) or hot.line][side].append(hot)
    changes = [_line(before, after) for before, after in sides.values()]
    moved = [each for each in changes if each.before != each.after]
    return tuple(sorted(moved, key=lambda each: -abs(each.after - each.before)))


def _line(before: list[HotLine], after: list[HotLine]) -> LineChange:
    latest = (after or before)[0]
    return LineChange(
        latest.core,
        latest.file,
        latest.text,
        tuple(sorted(hot.line for hot in before)),
        tuple(sorted(hot.line for hot in after)),
        sum(hot.summed_cycles for hot in before),
        sum(hot.summed_cycles for hot in after),
    )
