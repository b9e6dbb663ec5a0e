"""Sums a core's rows by role, pipe and line.

On the simulator a row's cycles include its time in the queue, so these sums are not time. Its role
follows from its instruction and never from its pipe: the tool books flag waits on MTE and VECTOR.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pytest_triton_sim.model import Core, CoreSummary, PipeShare, Row

Role = Literal["wait", "barrier", "bookkeeping", "work"]

_WAITS = ("WAIT_FLAG_DEV", "WAIT_INTRA_BLOCK", "WAIT_RELAY")
_FLAGS = ("SET_FLAG", "WAIT_FLAG", "SET_EVENT", "WAIT_EVENT", "SET_CROSS_CORE", "SET_INTRA_BLOCK")
_BOOKKEEPING = ("MOV_SPR_XN", "MOVEMASK", "VF", "START", "CALL")


@functools.cache
def role(instruction: str) -> Role:
    """Whether an instruction does work, or only waits or keeps books."""
    name = instruction.upper()
    if name.startswith(_WAITS):
        return "wait"
    if name == "BAR":
        return "barrier"
    if name.startswith(_FLAGS) or name in _BOOKKEEPING:
        return "bookkeeping"
    return "work"


@dataclass(frozen=True)
class Tally:
    """A core's rows, sorted by role, with their sums. They may be `queued`, and so no time."""

    core: Core
    queued: bool
    rows: list[Row]
    work: list[Row]
    waits: list[Row]
    barriers: list[Row]
    total: int
    work_by_pipe: Counter[str]

    @property
    def top_pipe(self) -> str | None:
        """The busiest pipe where that is known, else the one with most work."""
        pipes = +Counter(self.core.busy) or self.work_by_pipe
        return next((pipe for pipe, spent in pipes.most_common(1) if spent), None)

    def busy(self, pipe: str) -> float | None:
        if self.core.busy is None:
            return None
        return min(1.0, share(self.core.busy.get(pipe, 0), self.core.elapsed or 0))


def tally(core: Core, queued: bool) -> Tally:
    rows = [row for row in core.rows if row.pipe != "USERMARK"]
    by_role: dict[Role, list[Row]] = {"wait": [], "barrier": [], "bookkeeping": [], "work": []}
    for row in rows:
        by_role[role(row.instr)].append(row)
    work = by_role["work"]
    return Tally(
        core, queued, rows, work, by_role["wait"], by_role["barrier"], cycles(rows), _pipes(work)
    )


def cycles(rows: Iterable[Row]) -> int:
    return sum(row.cycles for row in rows)


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def by_line(rows: Iterable[Row]) -> Counter[tuple[str, int]]:
    lines: Counter[tuple[str, int]] = Counter()
    for row in rows:
        if row.file and row.line and row.cycles:
            lines[row.file, row.line] += row.cycles
    return lines


def pipes_by_line(rows: Iterable[Row]) -> dict[tuple[str, int], dict[str, int]]:
    """Each line's cycles on each pipe, the most first."""
    lines: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.file and row.line and row.cycles:
            lines[row.file, row.line][row.pipe] += row.cycles
    return {place: dict(pipes.most_common()) for place, pipes in lines.items()}


def lines_of(core: Tally) -> tuple[Counter[tuple[str, int]], bool]:
    """Cycles per line, and whether they are inclusive."""
    if innermost := by_line(core.rows):
        return innermost, False
    inclusive: Counter[tuple[str, int]] = Counter()
    for line in core.core.inclusive_lines:
        inclusive[line.file, line.line] += line.cycles
    return inclusive, True


def summarize(core: Tally) -> CoreSummary:
    work = core.work_by_pipe.total()
    time = core.total if core.queued else core.core.elapsed or 0
    attributed = lines_of(core)[0].total()
    return CoreSummary(
        top_pipe=core.top_pipe,
        pipes={
            pipe: PipeShare(
                spent,
                share(spent, core.total),
                share(core.work_by_pipe[pipe], work),
                core.busy(pipe),
                core.core.activity.get(pipe, ""),
            )
            for pipe, spent in _pipes(core.rows).most_common()
        },
        name=core.core.name,
        cycles=core.core.elapsed,
        summed_cycles=core.total,
        wait_share=min(1.0, share(cycles(core.waits), time)),
        # Inclusive lines overlap, so with them this is a lower bound.
        unattributed_share=share(max(0, core.total - attributed), core.total),
        peers=core.core.peers,
        axis=core.core.axis,
    )


def _pipes(rows: Iterable[Row]) -> Counter[str]:
    pipes: Counter[str] = Counter()
    for row in rows:
        pipes[row.pipe] += row.cycles
    return pipes
