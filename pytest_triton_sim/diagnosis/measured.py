"""The rules for a capture of the simulator. They go by shares of cycles, and few know a gain."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.diagnosis import points
from pytest_triton_sim.diagnosis.rules import LEAST_CYCLES, NEAR, is_near
from pytest_triton_sim.diagnosis.tally import Tally, by_line, cycles, lines_of, share
from pytest_triton_sim.diagnosis.thresholds import THRESHOLDS
from pytest_triton_sim.model import Bound, CoreKind, Figures, Finding, Row, TensorInfo

_SCALAR_PIPES = ("SCALAR", "SCALARLDST")
_TRANSFER_PIPES = ("MTE2", "MTE3")
_VECTOR_PIPES = ("VECTOR", "RVECEX")

Place = tuple[str, int]


@dataclass(frozen=True)
class Capture:
    """What the rules go by."""

    cores: dict[CoreKind, Tally]
    cycles: int | None
    #: The lines of a `def` or a loop's head, which no finding names.
    heads: Collection[Place]
    #: A capture that somebody else made has no chip, no grid and no tensors.
    chip: Chip | None
    grid: tuple[int, ...]
    tensors: Mapping[str, TensorInfo]

    @property
    def lead(self) -> CoreKind:
        """The kind of core of which each program has one."""
        return "cube" if "cube" in self.cores else "vector"

    @property
    def programs(self) -> int:
        return math.prod(self.grid)

    @property
    def available(self) -> int | None:
        """The cores that the programs could run on, if the grid is known."""
        if self.chip is None or not self.grid:
            return None
        return self.chip.cube_cores if self.lead == "cube" else self.chip.vector_cores

    @property
    def waves(self) -> int:
        """How many programs the slowest core runs. Its calls are those of them all."""
        return max(1, math.ceil(self.programs / self.available)) if self.available else 1


def find(capture: Capture) -> list[Finding]:
    """A capture's findings, most pressing first."""
    lowering = [*_cube_waits_for_vector(capture), *_scalar_lowering(capture)]
    if capture.cycles is not None and capture.cycles < LEAST_CYCLES:
        # These go by what the compiler made of the kernel, which a larger shape leaves as it is.
        return [*lowering, *_compute_bound(capture), *_barrier_overhead(capture)]
    if (least := bound(capture)) and is_near(least):
        figures: Figures = {"kind": "measured", "busy": least.fraction}
        near = Finding("near-limit", 1 / least.fraction, NEAR, core="cube", figures=figures)
        return [near, *_compute_bound(capture)]
    return [
        *_imbalance(capture),
        *lowering,
        *_idle_cores(capture),
        *_program_overhead(capture),
        *_compute_bound(capture),
        *_vector_bound(capture),
        *_transfers(capture),
        *_barrier_overhead(capture),
    ]


def bound(capture: Capture) -> Bound | None:
    """The bound of a launch that keeps Cube busy. A capture does not show the other limits."""
    cube, available = capture.cores.get("cube"), capture.available
    if not (cube and available and capture.cycles and (cube.busy("CUBE") or 0) > 0.5):
        return None
    least = round((cube.core.busy or {})["CUBE"] * capture.programs / capture.waves / available)
    return Bound(least, "cube", min(1.0, least / capture.cycles), {"cube": least})


def _imbalance(capture: Capture) -> Iterator[Finding]:
    core = capture.cores[capture.lead]
    peers = core.core.peers
    if (value := share(max(peers, default=0) * len(peers), sum(peers))) >= THRESHOLDS.uneven:
        found = Finding(
            "imbalance", value, THRESHOLDS.uneven, figures={"used": len(peers)}, gain=value
        )
        yield _placed(found, capture, capture.lead, core.work)


def _idle_cores(capture: Capture) -> Iterator[Finding]:
    if (
        capture.available
        and (value := capture.programs / capture.available) < THRESHOLDS.used_cores
    ):
        figures: Figures = {"programs": capture.programs, "cores": capture.available}
        figures["unit"] = capture.lead.title()
        found = Finding("idle-cores", value, THRESHOLDS.used_cores, figures=figures)
        yield _placed(found, capture, capture.lead, capture.cores[capture.lead].work)


def _program_overhead(capture: Capture) -> Iterator[Finding]:
    core = capture.cores[capture.lead]
    once = [row for row in _on(core, _SCALAR_PIPES) if row.calls <= capture.waves]
    if (
        capture.waves > 1
        and (value := share(cycles(once), cycles(core.work))) > THRESHOLDS.starting
    ):
        figures: Figures = {"kind": "measured", "programs": capture.programs}
        figures["cores"] = capture.available or 0
        found = Finding("program-overhead", value, THRESHOLDS.starting, figures=figures)
        yield _placed(found, capture, capture.lead, once)


def _cube_waits_for_vector(capture: Capture) -> Iterator[Finding]:
    if (cube := capture.cores.get("cube")) is None:
        return
    waits, mmad = share(cycles(cube.waits), cube.total), share(cycles(_mmad(cube)), cube.total)
    if waits > THRESHOLDS.cube_waits and mmad < THRESHOLDS.idle_mmad:
        figures: Figures = {"kind": "measured", "mmad_share": mmad}
        found = _placed(
            Finding("cube-waits-for-vector", waits, THRESHOLDS.cube_waits),
            capture,
            "cube",
            cube.waits,
        )
        # The line to change is the one that keeps Vector busy, not the one that waits for it.
        if (vector := capture.cores.get("vector")) and (pipe := vector.top_pipe):
            figures |= {"kind": "", "vector_waits": share(cycles(vector.waits), vector.total)}
            busy = _placed(found, capture, "vector", _on(vector, (pipe,)))
            found = busy if busy.file else found
        yield replace(found, core="cube", figures=figures)


def _scalar_lowering(capture: Capture) -> Iterator[Finding]:
    if (vector := capture.cores.get("vector")) is None:
        return
    scalar = _on(vector, _SCALAR_PIPES)
    looped = [row for row in scalar if row.calls >= THRESHOLDS.scalar_loop_calls * capture.waves]
    value = share(cycles(scalar), vector.total)
    if (
        value > THRESHOLDS.scalar
        and share(cycles(looped), cycles(scalar)) > THRESHOLDS.scalar_in_loops
    ):
        yield _placed(
            Finding("scalar-lowering", value, THRESHOLDS.scalar), capture, "vector", looped
        )


def _compute_bound(capture: Capture) -> Iterator[Finding]:
    if (cube := capture.cores.get("cube")) is None:
        return
    if (value := share(cycles(mmad := _mmad(cube)), cube.total)) > THRESHOLDS.busy_mmad:
        yield _placed(Finding("compute-bound", value, THRESHOLDS.busy_mmad), capture, "cube", mmad)


def _vector_bound(capture: Capture) -> Iterator[Finding]:
    vector = capture.cores.get("vector")
    if vector is None or (pipe := vector.top_pipe or "") not in _VECTOR_PIPES:
        return
    if (value := vector.busy(pipe) or 0) > THRESHOLDS.busy_vector:
        rows = _on(vector, (pipe,))
        by_name: Counter[str] = Counter()
        for row in rows:
            by_name[row.instr] += row.cycles
        dearest = dict(by_name.most_common(2))
        part = share(sum(dearest.values()), by_name.total())
        figures: Figures = {"operations": ",".join(dearest), "share": part}
        found = Finding("vector-bound", value, THRESHOLDS.busy_vector, figures=figures)
        yield _placed(found, capture, "vector", rows)


def _transfers(capture: Capture) -> Iterator[Finding]:
    """`memory-bound`, unless the tensors are too small for the transfers to use the bandwidth."""
    for kind, core in _busiest_first(capture):
        rows = _on(core, _TRANSFER_PIPES)
        if (value := share(cycles(rows), cycles(core.work))) <= THRESHOLDS.transfers:
            continue
        found = Finding("memory-bound", value, THRESHOLDS.transfers)
        calls = sum(row.calls for row in rows)
        # Cube's operands are read many times over, so their size tells nothing.
        if capture.lead == "vector" and capture.available and calls >= THRESHOLDS.transfer_calls:
            each = _tensor_bytes(capture.tensors) / capture.programs * capture.waves / calls
            figures: Figures = {"kind": "measured", "transfers": calls}
            if 0 < each <= THRESHOLDS.scattered_bytes:
                found = Finding(
                    "scattered-access", each, THRESHOLDS.scattered_bytes, figures=figures
                )
            elif 0 < each < THRESHOLDS.small_transfer_bytes:
                found = Finding(
                    "small-transfers", each, THRESHOLDS.small_transfer_bytes, figures=figures
                )
        yield _placed(found, capture, kind, rows)
        return


def _barrier_overhead(capture: Capture) -> Iterator[Finding]:
    for kind, core in _busiest_first(capture):
        repeated = [
            row for row in core.barriers if row.calls >= THRESHOLDS.barrier_calls * capture.waves
        ]
        value = share(cycles(repeated), cycles(core.work) + cycles(core.barriers))
        if value > THRESHOLDS.barriers:
            suggested = (points.DECOUPLE_STAGES,) if "cube" in capture.cores else ()
            found = Finding("barrier-overhead", value, THRESHOLDS.barriers, points=suggested)
            yield _placed(found, capture, kind, repeated)
            return


def _placed(found: Finding, capture: Capture, kind: CoreKind, rows: Iterable[Row]) -> Finding:
    """The finding on the line with most cycles among `rows`, else on its core's hottest."""
    lines = (*by_line(rows).most_common(), *lines_of(capture.cores[kind])[0].most_common())
    file, line = next((place for place, _ in lines if place not in capture.heads), (None, None))
    return replace(found, core=kind, file=file, line=line)


def _tensor_bytes(tensors: Mapping[str, TensorInfo]) -> int:
    def itemsize(dtype: str) -> int:
        width = re.search(r"\d+", dtype)
        return int(width[0]) // 8 if width else 1

    return sum(math.prod(each.shape) * itemsize(each.dtype) for each in tensors.values())


def _on(core: Tally, pipes: tuple[str, ...]) -> list[Row]:
    return [row for row in core.work if row.pipe in pipes]


def _mmad(core: Tally) -> list[Row]:
    return [row for row in core.work if row.instr.upper().startswith("MMAD")]


def _busiest_first(capture: Capture) -> list[tuple[CoreKind, Tally]]:
    return sorted(capture.cores.items(), key=lambda item: -item[1].work_by_pipe.total())
