"""What changed between two reports. These fields are the keys of `triton-sim compare --json`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_triton_sim.analysis import wording
from pytest_triton_sim.analysis.cases import overflow, speakers, why_unusable
from pytest_triton_sim.analysis.comparison import change, counterparts, shape_difference
from pytest_triton_sim.model import (
    MEASURED,
    SCHEMA,
    Case,
    CoreKind,
    Evidence,
    Finding,
    HotLine,
    KernelResult,
    Report,
    Status,
)

Outcome = Literal["slower", "faster", "unchanged", "not-compared", "added", "removed"]


@dataclass(frozen=True)
class Side:
    """A kernel's case in one of the two reports. `finding` is its first."""

    status: Status
    case: str | None = None
    evidence: Evidence | None = None
    shape: str | None = None
    config: str | None = None
    cycles: int | None = None
    cube_pipe: str | None = None
    vector_pipe: str | None = None
    finding: Finding | None = None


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
    outcome: Outcome
    before: Side | None
    after: Side | None
    percent: float | None = None
    note: str = ""
    bottleneck_moved: bool | None = None
    lines: tuple[LineChange, ...] = ()


@dataclass(frozen=True)
class Difference:
    """A kernel with several cases has an entry for each."""

    schema: int
    backend: str
    soc: str | None
    toolchain_before: dict[str, str]
    toolchain_after: dict[str, str]
    kernels: tuple[KernelChange, ...]


def difference(old: Report, new: Report) -> Difference:
    before, after = old.rows, new.rows
    changes = (
        each
        for kernel in {**after, **before}
        for each in _changes(kernel, before.get(kernel), after.get(kernel))
    )
    return Difference(SCHEMA, new.backend, new.soc, old.toolchain, new.toolchain, tuple(changes))


def _changes(
    kernel: str, old: KernelResult | None, new: KernelResult | None
) -> Iterator[KernelChange]:
    earlier, later = _cases(old), _cases(new)
    partners = counterparts(later, earlier)
    for before, after in zip(partners, later, strict=True):
        yield _pair(kernel, before, after) if before else _alone(kernel, None, after)
    for before in earlier:
        if not any(before is partner for partner in partners):
            yield _alone(kernel, before, None)


def _cases(row: KernelResult | None) -> list[Case]:
    """A row without cases stands as one, so that it has a side in the comparison."""
    return [] if row is None else speakers(row.cases) or [Case("", row.status)]


def _alone(kernel: str, old: Case | None, new: Case | None) -> KernelChange:
    before, after = (_side(case) if case else None for case in (old, new))
    return KernelChange(kernel, "added" if new else "removed", before, after)


def _pair(kernel: str, old: Case, new: Case) -> KernelChange:
    before, after, delta = _side(old), _side(new), change(old, new)
    outcome: Outcome = "not-compared"
    if delta.percent is not None:
        outcome = "slower" if delta.percent > 0 else "faster" if delta.percent else "unchanged"
    note = delta.note
    if reason := why_unusable(old):
        note = f"not measured {'in either' if why_unusable(new) else 'before'} ({reason})"
    # Rules and lines need no elapsed cycles, so they compare in more cases than cycles do.
    alike = all(map(_diagnosed, (old, new))) and not shape_difference(old, new)
    moved = _bottleneck(before) != _bottleneck(after) if alike else None
    both_ran = alike and old.status in MEASURED and new.status in MEASURED
    lines = _lines(old.hot_lines, new.hot_lines) if both_ran else ()
    return KernelChange(kernel, outcome, before, after, delta.percent, note, moved, lines)


def _diagnosed(case: Case) -> bool:
    return case.reliable and (case.status in MEASURED or overflow(case) is not None)


def _side(case: Case) -> Side:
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
    )


def _bottleneck(side: Side) -> tuple[str | None, ...]:
    return side.finding.rule if side.finding else None, side.cube_pipe, side.vector_pipe


def _lines(old: Sequence[HotLine], new: Sequence[HotLine]) -> tuple[LineChange, ...]:
    """Matched by text, since an edit shifts the numbers of every line below it."""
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
