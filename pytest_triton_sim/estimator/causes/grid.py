"""Causes in how the work is cut into programs: too few, uneven, or too many."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.diagnosis.rules import LEAST_GAIN
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.settings import confirm, larger_tiles, spread_over
from pytest_triton_sim.estimator.causes.what_if import WhatIf, scaled
from pytest_triton_sim.estimator.sites import START_SITE
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding
from pytest_triton_sim.system.arithmetic import cdiv


def idle_cores(what_if: WhatIf) -> Finding | None:
    """What if more programs shared the work? A round's latency stays, however little it moves."""
    spans, cores = what_if.blocks.spans, what_if.walked.cores
    if len(spans) >= cores:
        return None
    latency = float(what_if.rewritten(lambda op: scaled(op, 1e-9)).spans.mean())

    def cycles(programs: int) -> float:
        part = len(spans) / programs
        span = (spans.mean() - latency) * part + latency * max(part, 1 / what_if.joinable_rounds)
        return what_if.run_evenly(programs, span)

    best, least = _best({n: cycles(n) for n in _grids(cores) if n > len(spans)})
    figures = _figures(what_if) | {"better": best}
    found = _finding(what_if, "idle-cores", least, len(spans) / cores, figures)
    candidates = spread_over(what_if.walked.launch, best)
    if not candidates or (found.gain or 0) < LEAST_GAIN:
        return found
    uncured = replace(found, gain=None, figures=_figures(what_if) | {"kind": "no-setting"})
    return confirm(what_if, found, candidates) or uncured


def imbalance(what_if: WhatIf) -> Finding | None:
    """What if all programs were of one size, and every core had as many?"""
    spans, cores = what_if.blocks.spans, what_if.walked.cores
    loads = np.bincount(np.arange(len(spans)) % cores, spans)
    value = float(loads.max() / max(loads.mean(), 1))
    if value < LIMITS.uneven_ratio:
        return None
    figures, total = _figures(what_if) | {"used": len(loads)}, what_if.walked.work.blocks
    candidates = None
    each = spans / what_if.walked.programs_per_block
    if each.max() < LIMITS.uneven_ratio * each.mean():
        better = total // len(loads) * len(loads)
        figures |= {"kind": "last-wave", "last": total % cores}
        candidates = spread_over(what_if.walked.launch, better)
    elif _differ_by_one_tile(loads):
        return None
    blocks = len(spans) // len(loads) * len(loads)
    cycles = what_if.run_evenly(blocks, float(spans.sum()) / blocks)
    found = _finding(what_if, "imbalance", cycles, value, figures)
    return found if candidates is None else confirm(what_if, found, candidates)


def _differ_by_one_tile(loads: NDArray[Any]) -> bool:
    """Whether each core has one of two loads, as when they take whole tiles in turn already."""
    step = loads.max() - loads.min()
    is_between = np.minimum(loads - loads.min(), loads.max() - loads) > step / 4
    return bool(step <= loads.min() * LIMITS.uneven_ratio and not is_between.any())


def program_overhead(what_if: WhatIf) -> Finding | None:
    """What if fewer programs looped over the work, so that their transfers overlapped?"""
    spans, cores = what_if.blocks.spans, what_if.walked.cores
    value = what_if.time.starting / what_if.cycles
    if value < LIMITS.starting_share or len(spans) < 2:
        return None
    overlap = _overlap(what_if)

    def cycles(programs: int) -> float:
        return what_if.run_evenly(
            programs, spans.mean() * (1 + (len(spans) / programs - 1) * overlap)
        )

    best, least = _best({n: cycles(n) for n in _grids(cores) if n < len(spans)})
    figures = _figures(what_if) | {"better": best}
    if best < cores:
        figures["kind"] = "small"
    if len(spans) <= cores:  # Evening out its programs is not this cure.
        least *= what_if.cycles / what_if.run_evenly(len(spans), float(spans.mean()))
    found = _finding(what_if, "program-overhead", least, value, figures)
    if (found.gain or 0) >= LEAST_GAIN or not what_if.trials:
        return found
    # A loop still pays each tile's latency and requests. Fewer and larger tiles do not.
    launch = what_if.walked.launch
    names = [size.name for size in tile_sizes(launch) if not size.in_loop]
    candidates = larger_tiles(launch, names, cdiv(len(spans), best))
    return confirm(what_if, replace(found, gain=LEAST_GAIN), candidates)


def _finding(what_if: WhatIf, rule: str, cycles: float, value: float, figures: Figures) -> Finding:
    """A finding on the line where a program takes its share of the work."""
    found = what_if.finding(rule, cycles, value, what_if.spent, figures)
    file, line = what_if.walked.sites.plain[START_SITE]
    return replace(found, file=file, line=line)


def _overlap(what_if: WhatIf) -> float:
    """The part of a block's time that is left in a loop with two buffers: its busiest pipe's."""
    core, *others = what_if.schedules[what_if.typical]
    if others or what_if.walked.ub_needed > 1 / 2:
        return 1
    pipes: Counter[str] = Counter()
    for op, cycles in core.spent.items():
        pipes[op.pipe] += cycles
    return min(1, max(pipes.values(), default=0) / max(core.elapsed, 1))


def _grids(cores: int) -> list[int]:
    return [n for n in LIMITS.smaller_grids if n < cores] + [cores]


def _best(cycles: dict[int, float]) -> tuple[int, float]:
    """The largest grid that is about as fast as any, since it will suit a larger shape too."""
    best = max(
        n for n, each in cycles.items() if each <= LIMITS.as_good_ratio * min(cycles.values())
    )
    return best, cycles[best]


def _figures(what_if: WhatIf) -> Figures:
    walked = what_if.walked
    return {
        "programs": walked.work.blocks,
        "cores": walked.cores,
        "unit": walked.grid.cores[0].title(),
    }
