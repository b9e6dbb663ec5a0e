"""The diagnosis rules. Both back ends go through the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pytest_triton_sim.diagnosis import points
from pytest_triton_sim.diagnosis.notes import word_finding, word_overflow
from pytest_triton_sim.diagnosis.tally import Tally, by_line, cycles, lines_of, share
from pytest_triton_sim.model import CoreKind, Evidence, Figures, Finding, Overflow, Point, Row


@dataclass(frozen=True)
class Thresholds:
    cube_waits: float = 0.50
    idle_mmad: float = 0.05
    scalar: float = 0.30
    busy_mmad: float = 0.50
    # The rest are this project's own, and provisional.
    #: In an estimate these are parts of elapsed time, and a core waits only while it is all idle.
    cube_waits_in_estimates: float = 0.20
    idle_mmad_in_estimates: float = 0.15
    transfers: float = 0.50
    barriers: float = 0.25
    starting: float = 1 / 3
    scalar_in_loops: float = 0.50
    scalar_loop_calls: int = 64
    barrier_calls: int = 8


LIMITS = Thresholds()

#: The rules of launches that cannot work. They are facts on every back end.
BLOCKERS = ("ub-overflow", "grid-too-large")
IDS = (
    *BLOCKERS,
    *("degenerate-launch", "cube-waits-for-vector", "scalar-lowering", "compute-bound"),
    *("program-overhead", "memory-bound", "barrier-overhead"),
)
#: The runtime takes the number of programs in 16 bits.
MAX_PROGRAMS = 65_535

_SCALAR_PIPES = ("SCALAR", "SCALARLDST")
_TRANSFER_PIPES = ("MTE2", "MTE3")
_USEFUL_PIPES = ("MTE", "FIXP", "CUBE", "VECTOR", "RVEC")

Cores = dict[CoreKind, Tally]


def find(cores: Cores, evidence: Evidence) -> tuple[Finding, ...]:
    """A launch's findings, most pressing first."""
    if not any(row.pipe.startswith(_USEFUL_PIPES) for c in cores.values() for row in c.work):
        message = "no transfer, vector or cube work ran, so there is nothing to diagnose"
        advice = "drive it with a shape and inputs that give it work to do"
        return (Finding("degenerate-launch", message=message, advice=advice),)
    return (
        *_program_overhead(cores),
        *_cube_waits_for_vector(cores, evidence),
        *_scalar_lowering(cores),
        *_compute_bound(cores, evidence),
        *_memory_bound(cores),
        *_barrier_overhead(cores),
    )


def overflow_finding(overflow: Overflow, file: str | None, line: int | None) -> Finding:
    return Finding(
        "ub-overflow",
        value=overflow.needed_bytes,
        threshold=overflow.available_bytes,
        file=file,
        line=line,
        points=(points.TILE,),
        message=word_overflow(overflow),
        advice=points.cite(points.TILE),
    )


def grid_finding(programs: int, file: str, line: int, ruled_out: bool = False) -> Finding:
    """The finding for too many programs. The kernel may have `ruled_out` the compiler's loop."""
    other_way = ", or set TRITON_ALL_BLOCKS_PARALLEL=1"
    if ruled_out:
        other_way = (
            "; the compiler does not loop over the grid of a kernel with atomics, inline assembly, "
            "volatile loads or cache modifiers"
        )
    return Finding(
        "grid-too-large",
        value=programs,
        threshold=MAX_PROGRAMS,
        file=file,
        line=line,
        points=(points.FIT_GRID,),
        message=f"the grid has {programs:,} programs, and a device refuses over {MAX_PROGRAMS:,}",
        advice=points.cite(points.FIT_GRID) + other_way,
    )


def _program_overhead(cores: Cores) -> Iterator[Finding]:
    for kind, core in _busiest_first(cores)[:1]:
        starts = [row for row in core.rows if row.instr == "START"]
        if (value := share(cycles(starts), core.time)) > LIMITS.starting:
            found = Finding("program-overhead", value, LIMITS.starting)
            yield _finished(found, kind, _hottest(core, starts), (points.FIT_GRID,))


def _cube_waits_for_vector(cores: Cores, evidence: Evidence) -> Iterator[Finding]:
    if (cube := cores.get("cube")) is None:
        return
    waits, mmad = share(cycles(cube.waits), cube.time), share(cycles(_mmad(cube)), cube.time)
    most, idle = LIMITS.cube_waits, LIMITS.idle_mmad
    if evidence == "estimate":
        most, idle = LIMITS.cube_waits_in_estimates, LIMITS.idle_mmad_in_estimates
    if waits > most and mmad < idle:
        figures: Figures = {"mmad_share": mmad}
        # The line to change is the one that keeps Vector busy, not the one that waits for it.
        place = _hottest(cube, cube.waits)
        if (vector := cores.get("vector")) and (work := vector.effort_by_pipe):
            [(pipe, spent)] = work.most_common(1)
            figures |= {"vector_pipe": pipe, "vector_share": share(spent, work.total())}
            place = _hottest(vector, _on(vector, (pipe,))) or place
        found = Finding("cube-waits-for-vector", waits, most, figures=figures)
        yield _finished(found, "cube", place, (points.DECOUPLE_STAGES, points.WORKSPACE))


def _scalar_lowering(cores: Cores) -> Iterator[Finding]:
    if (vector := cores.get("vector")) is None:
        return
    scalar = _on(vector, _SCALAR_PIPES)
    looped = [row for row in scalar if row.calls >= LIMITS.scalar_loop_calls]
    value = share(cycles(scalar), vector.total)
    if value > LIMITS.scalar and share(cycles(looped), cycles(scalar)) > LIMITS.scalar_in_loops:
        found = Finding("scalar-lowering", value, LIMITS.scalar)
        suggested = (points.AVOID_SCALAR, points.VECTORIZE, points.DROP_BOUNDARY)
        yield _finished(found, "vector", _hottest(vector, looped), suggested)


def _compute_bound(cores: Cores, evidence: Evidence) -> Iterator[Finding]:
    if (cube := cores.get("cube")) is None:
        return
    mmad = _mmad(cube)
    if (value := share(cycles(mmad), cube.time)) > LIMITS.busy_mmad:
        advice = "a larger tile, or bf16 inputs"
        if evidence == "simulator":
            advice += "; failing that, this is the hardware limit"
        found = Finding("compute-bound", value, LIMITS.busy_mmad, advice=advice)
        yield _finished(found, "cube", _hottest(cube, mmad))


def _memory_bound(cores: Cores) -> Iterator[Finding]:
    for kind, core in _busiest_first(cores):
        transfers = _on(core, _TRANSFER_PIPES)
        value, figures = share(cycles(transfers), cycles(core.work)), Figures()
        if core.core.busy is not None:
            pipe = core.top_pipe or ""
            value = (core.busy(pipe) or 0) if pipe in _TRANSFER_PIPES else 0
            transfers, figures = _on(core, (pipe,)), {"pipe": pipe}
        if value > LIMITS.transfers:
            found = Finding("memory-bound", value, LIMITS.transfers, figures=figures)
            suggested = (points.MERGE_PASSES, points.WORKSPACE, points.HOIST)
            yield _finished(found, kind, _hottest(core, transfers), suggested)
            return


def _barrier_overhead(cores: Cores) -> Iterator[Finding]:
    for kind, core in _busiest_first(cores):
        repeated = [row for row in core.barriers if row.calls >= LIMITS.barrier_calls]
        value = share(cycles(repeated), cycles(core.work) + cycles(core.barriers))
        if value > LIMITS.barriers:
            advice = "a larger tile, so that each barrier guards more work"
            found = Finding("barrier-overhead", value, LIMITS.barriers, advice=advice)
            suggested = (points.DECOUPLE_STAGES,) if "cube" in cores else ()
            yield _finished(found, kind, _hottest(core, repeated), suggested)
            return


def _finished(
    found: Finding, core: CoreKind, place: tuple[str, int] | None, suggested: tuple[Point, ...] = ()
) -> Finding:
    """The finding with its core, line and message. Its first point, if any, is its advice."""
    file, line = place or (None, None)
    advice = points.cite(suggested[0]) if suggested else found.advice
    found = replace(found, core=core, file=file, line=line, points=suggested, advice=advice)
    return replace(found, message=word_finding(found) or "")


def _hottest(core: Tally, rows: Iterable[Row]) -> tuple[str, int] | None:
    """The line with most cycles among `rows`, else the core's hottest if only that is known."""
    lines = by_line(rows)
    if not lines and core.core.inclusive_lines:
        lines = lines_of(core)[0]
    return lines.most_common(1)[0][0] if lines else None


def _on(core: Tally, pipes: tuple[str, ...]) -> list[Row]:
    return [row for row in core.work if row.pipe in pipes]


def _mmad(core: Tally) -> list[Row]:
    return [row for row in core.work if row.instr.upper().startswith("MMAD")]


def _busiest_first(cores: Cores) -> list[tuple[CoreKind, Tally]]:
    return sorted(cores.items(), key=lambda item: -item[1].work_by_pipe.total())
