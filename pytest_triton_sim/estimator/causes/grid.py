"""Causes in how the work is cut into programs: too few, uneven, or too many."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from pytest_triton_sim.estimator.causes.replay import Replay, scaled
from pytest_triton_sim.estimator.sites import START_SITE
from pytest_triton_sim.model import Figures, Finding

#: A core's work counts as uneven from this much over the mean.
_UNEVEN = 1.1
#: Starts that take less of the time are not the cause, whatever a loop would win by overlapping.
STARTING = 0.1
#: A grid that fills the chip is preferred to a smaller one that is faster by less than this.
_AS_GOOD = 1.05


def idle_cores(replay: Replay) -> Finding | None:
    """The same work in more programs. A round's latency stays, however little it moves."""
    spans, cores = replay.blocks.spans, replay.walked.cores
    if len(spans) >= cores:
        return None
    latency = float(replay.rewritten(lambda op: scaled(op, 1e-9)).spans.mean())

    def cycles(programs: int) -> float:
        part = len(spans) / programs
        span = (spans.mean() - latency) * part + latency * max(part, 1 / replay.joinable_rounds)
        return replay.run_evenly(programs, span)

    best, least = _best({n: cycles(n) for n in _grids(cores) if n > len(spans)})
    figures = _figures(replay) | {"better": best}
    return _finding(replay, "idle-cores", least, len(spans) / cores, figures)


def imbalance(replay: Replay) -> Finding | None:
    """The same work in programs of one size, and as many on every core."""
    spans, cores = replay.blocks.spans, replay.walked.cores
    loads = np.bincount(np.arange(len(spans)) % cores, spans)
    if (value := float(loads.max() / max(loads.mean(), 1))) < _UNEVEN:
        return None
    programs = len(spans) // len(loads) * len(loads)
    figures = _figures(replay) | {"used": len(loads)}
    if spans.max() < _UNEVEN * spans.mean():
        figures |= {"kind": "last-wave", "last": len(spans) % cores, "better": programs}
    cycles = replay.run_evenly(programs, float(spans.sum()) / programs)
    return _finding(replay, "imbalance", cycles, value, figures)


def program_overhead(replay: Replay) -> Finding | None:
    """The same work in fewer programs that loop, so that one's transfers overlap the next's."""
    spans, cores = replay.blocks.spans, replay.walked.cores
    if (value := replay.time.starting / replay.cycles) < STARTING or len(spans) < 2:
        return None
    overlap = _overlap(replay)

    def cycles(programs: int) -> float:
        return replay.run_evenly(
            programs, spans.mean() * (1 + (len(spans) / programs - 1) * overlap)
        )

    best, least = _best({n: cycles(n) for n in _grids(cores) if n < len(spans)})
    figures = _figures(replay) | {"better": best} | ({"kind": "small"} if best < cores else {})
    if len(spans) <= cores:  # Evening out its programs is not this cure.
        least *= replay.cycles / replay.run_evenly(len(spans), float(spans.mean()))
    return _finding(replay, "program-overhead", least, value, figures)


def _finding(replay: Replay, rule: str, cycles: float, value: float, figures: Figures) -> Finding:
    """A finding on the line where a program takes its share of the work."""
    found = replay.finding(rule, cycles, value, replay.spent, figures)
    file, line = replay.walked.sites.plain[START_SITE]
    return replace(found, file=file, line=line)


def _overlap(replay: Replay) -> float:
    """The part of a block's time that is left in a loop with two buffers: its busiest pipe's."""
    core, *others = replay.schedules[replay.typical]
    if others or replay.walked.ub_needed > 1 / 2:
        return 1
    pipes: Counter[str] = Counter()
    for op, cycles in core.spent.items():
        pipes[op.pipe] += cycles
    return min(1, max(pipes.values(), default=0) / max(core.elapsed, 1))


def _grids(cores: int) -> list[int]:
    return [n for n in (1, 2, 4, 8, 12, 16, 24, 32) if n < cores] + [cores]


def _best(cycles: dict[int, float]) -> tuple[int, float]:
    """The largest grid that is about as fast as any, since it will suit a larger shape too."""
    best = max(n for n, each in cycles.items() if each <= _AS_GOOD * min(cycles.values()))
    return best, cycles[best]


def _figures(replay: Replay) -> Figures:
    walked = replay.walked
    return {
        "programs": walked.work.blocks,
        "cores": walked.cores,
        "unit": walked.grid.cores[0].title(),
    }
