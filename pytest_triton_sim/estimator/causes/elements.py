"""The cause in a kernel whose own source goes element by element, in a loop or over its grid."""

from __future__ import annotations

import math

from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sharing import global_bytes
from pytest_triton_sim.model import Figures, Finding


def element_loop(what_if: WhatIf) -> Finding | None:
    """What if those elements were one tile? It pays for the tile's transfers and arithmetic."""
    if not (ops := per_element_operations(what_if)):
        return None
    walked, costs = what_if.walked, what_if.costs
    accesses = [op for op in ops if global_bytes(op)]
    elements = max(walked.totals[op] for op in accesses)
    is_over_grid = elements < LIMITS.scalar_loop_accesses * walked.work.blocks
    programs = what_if.used_cores if is_over_grid else len(what_if.blocks.spans)

    each = elements / programs
    tiles = math.ceil(each / LIMITS.usual_tile_elements)
    latency = costs.load_latency_cycles + costs.store_latency_cycles
    moving = sum(_moving_cycles(what_if, op) * walked.totals[op] for op in accesses) / programs
    # The loop's own instructions are mostly for addresses, so each access stands for one pass.
    passes = len(accesses) + sum(op.pipe == "VECTOR" and op.kind != "barrier" for op in ops)
    computing = passes * (each / LIMITS.elements_in_a_cycle + tiles * costs.vector_latency_cycles)
    rest = what_if.without(ops)
    span = float(rest.spans.sum()) / programs + tiles * latency + moving + computing
    cycles = what_if.run_evenly(programs, span, rest)

    figures: Figures = {"kind": "one-each" if is_over_grid else "element-loop"}
    figures["elements"] = round(each if is_over_grid else elements / walked.work.blocks)
    sites = {op.site for op in accesses}
    there = [op for op in ops if op.site in sites]
    return what_if.finding("scalar-lowering", cycles, what_if.share(ops), there, figures)


def per_element_operations(what_if: WhatIf) -> set[Operation]:
    """The operations that run for each element, if all that run often do and a tile could."""
    walked = what_if.walked
    often = LIMITS.scalar_loop_accesses * what_if.used_cores
    ops = {op for op, times in walked.totals.items() if times >= often}
    accesses = [op for op in ops if global_bytes(op)]
    if not accesses or any(_is_on_a_tile(op) or op.site in walked.sites.lowered for op in ops):
        return set()
    # A loaded index makes a gather or a search, and a stored state makes a scan.
    if any(what_if.reads_indices(op) or what_if.is_recurrent_at(op.site) for op in accesses):
        return set()
    return ops


def _is_on_a_tile(op: Operation) -> bool:
    is_wide = op.pipe in ("VECTOR", "CUBE") and op.elements > LIMITS.scalar_bytes
    return is_wide or op.size > LIMITS.scalar_bytes


def _moving_cycles(what_if: WhatIf, access: Operation) -> float:
    """What one element takes in a tile's transfer. If they lie apart, each is a burst."""
    costs, walked = what_if.costs, what_if.walked
    assert access.storage is not None
    locality, used = walked.localities[access.storage], walked.traffic.footprints[access.storage]
    if access.writes_global:
        if (locality.written_lines or 0) > 2 * used.written + walked.traffic.line_bytes:
            return costs.burst_cycles + costs.partial_write_cycles
        return access.size / costs.store_rate
    if (locality.read_lines or 0) > 2 * used.read + walked.traffic.line_bytes:
        return costs.burst_cycles + costs.padding_cycles
    return access.size / costs.load_rate
