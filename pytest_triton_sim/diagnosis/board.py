"""The rules on a device's counters: time, the grid and busy pipes, but no instructions or lines."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pytest_triton_sim.diagnosis.rules import LEAST_CYCLES, NEAR, is_near
from pytest_triton_sim.diagnosis.tally import share
from pytest_triton_sim.diagnosis.thresholds import THRESHOLDS
from pytest_triton_sim.model import (
    Bound,
    CoreKind,
    CoreSummary,
    Counters,
    Figures,
    Finding,
    PipeShare,
    Timing,
)

_ON_BOARD: Figures = {"kind": "board"}


def summarize(core: Counters) -> CoreSummary:
    total, cycles = sum(core.busy.values()), core.cycles or 0
    pipes = {
        pipe: PipeShare(round(busy * cycles), share(busy, total), share(busy, total), busy)
        for pipe, busy in sorted(core.busy.items(), key=lambda item: -item[1])
    }
    return CoreSummary(
        next(iter(pipes)) if total else None,
        pipes,
        core.name,
        core.cycles,
        round(total * cycles),
        unattributed_share=1.0,
        peers=core.peers,
    )


def bound(timing: Timing) -> Bound | None:
    """The bound of a launch that keeps Cube busy. Counters do not show the other limits."""
    busy = _busy(timing, "cube").get("CUBE", 0)
    if not (timing.cycles and timing.cores and timing.programs and busy > THRESHOLDS.busy_mmad):
        return None
    cores = max(timing.cores)
    fraction = busy * timing.programs / math.ceil(timing.programs / cores) / cores
    least = round(fraction * timing.cycles)
    return Bound(least, "cube", fraction, {"cube": least})


def find(timing: Timing) -> list[Finding]:
    """A launch's findings, most pressing first."""
    if timing.cycles is not None and timing.cycles < LEAST_CYCLES:
        return []
    if (least := bound(timing)) and is_near(least):
        figures: Figures = {"kind": "measured", "busy": least.fraction}
        return [Finding("near-limit", 1 / least.fraction, NEAR, core="cube", figures=figures)]
    return [
        *_imbalance(timing),
        *_idle_cores(timing),
        *_busiest_pipe(timing),
        *_cube_waits_for_vector(timing),
    ]


def _busy(timing: Timing, kind: CoreKind) -> dict[str, float]:
    """Each pipe's part of the launch. A core may be busy throughout, and done long before."""
    if (core := timing.counters.get(kind)) is None:
        return {}
    longest = max(each.microseconds for each in timing.counters.values())
    return {pipe: busy * share(core.microseconds, longest) for pipe, busy in core.busy.items()}


def _imbalance(timing: Timing) -> Iterator[Finding]:
    kind = max(timing.counters, key=lambda kind: timing.counters[kind].microseconds, default=None)
    # Of a Cube core's two Vector cores, the compiler may well use one.
    peers = timing.counters[timing.lead].peers if kind == timing.lead else ()
    if (value := share(max(peers, default=0) * len(peers), sum(peers))) >= THRESHOLDS.uneven:
        figures: Figures = {"used": len(peers)}
        yield Finding("imbalance", value, THRESHOLDS.uneven, core=kind, figures=figures, gain=value)


def _idle_cores(timing: Timing) -> Iterator[Finding]:
    programs, cores = timing.programs, min(timing.cores, default=0)
    if programs and cores and (value := programs / cores) < THRESHOLDS.used_cores:
        figures: Figures = {"programs": programs, "cores": cores, "unit": timing.lead.title()}
        if len(timing.cores) > 1:
            figures["kind"] = "chip-unknown"
        yield Finding("idle-cores", value, THRESHOLDS.used_cores, core=timing.lead, figures=figures)


def _busiest_pipe(timing: Timing) -> Iterator[Finding]:
    if found := next(_program_overhead(timing), None):
        yield found
    loads = [(busy, kind, p) for kind in timing.counters for p, busy in _busy(timing, kind).items()]
    if not loads:
        return
    value, kind, pipe = max(loads)
    storing = "FIXP" if kind == "cube" else "MTE3"
    moving = {name: _busy(timing, kind).get(name, 0) for name in ("MTE2", storing)}
    if pipe == "SCALAR" and kind == "vector" and value > THRESHOLDS.bottleneck and not found:
        yield Finding("scalar-lowering", value, THRESHOLDS.bottleneck, core=kind, figures=_ON_BOARD)
    elif pipe == "CUBE" and value > THRESHOLDS.busy_mmad:
        yield Finding("compute-bound", value, THRESHOLDS.busy_mmad, core=kind)
    elif pipe == "VECTOR" and value > THRESHOLDS.busy_vector:
        yield Finding("vector-bound", value, THRESHOLDS.busy_vector, core=kind, figures=_ON_BOARD)
    elif pipe in moving and sum(moving.values()) > THRESHOLDS.bottleneck:
        figures = _ON_BOARD | {"loads": moving["MTE2"], "stores": moving[storing]}
        yield Finding(
            "memory-bound",
            min(1, sum(moving.values())),
            THRESHOLDS.bottleneck,
            core=kind,
            figures=figures,
        )


def _program_overhead(timing: Timing) -> Iterator[Finding]:
    if not (timing.programs and timing.cores and timing.counters):
        return
    cores = max(timing.cores)
    waves = math.ceil(timing.programs / cores)
    value, kind = max((_busy(timing, kind).get("SCALAR", 0), kind) for kind in timing.counters)
    each = value * timing.microseconds / waves
    # Behind a pipe that is busy nearly throughout, the scalar unit's work costs nothing.
    others = (b for k in timing.counters for p, b in _busy(timing, k).items() if p != "SCALAR")
    is_hidden = max(others, default=0) * NEAR >= 1
    is_set_up = waves >= THRESHOLDS.least_waves and each <= THRESHOLDS.set_up_microseconds
    if value > THRESHOLDS.starting and is_set_up and not is_hidden:
        figures = _ON_BOARD | {"programs": timing.programs, "each": each}
        if len(timing.cores) == 1:
            figures["cores"] = cores
        yield Finding("program-overhead", value, THRESHOLDS.starting, core=kind, figures=figures)


def _cube_waits_for_vector(timing: Timing) -> Iterator[Finding]:
    cube, vector = _busy(timing, "cube"), max(_busy(timing, "vector").values(), default=0)
    if (
        0 < cube.get("CUBE", 0) < THRESHOLDS.idle_mmad
        and max(cube.values()) < THRESHOLDS.bottleneck < vector
    ):
        figures = _ON_BOARD | {"mmad_share": cube["CUBE"]}
        yield Finding(
            "cube-waits-for-vector", vector, THRESHOLDS.bottleneck, core="cube", figures=figures
        )
