"""Causes in what a kernel computes: on the scalar unit, on masked lanes, or in fp32."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection

import numpy as np

from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.bound import filled_parts
from pytest_triton_sim.estimator.causes.elements import per_element_operations
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.settings import confirm
from pytest_triton_sim.estimator.causes.what_if import Blocks, WhatIf, scaled
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sites import tile_elements
from pytest_triton_sim.launch.facts.shapes import SCANS
from pytest_triton_sim.launch.knobs import resized
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import TileSize, axis_lengths, tile_sizes
from pytest_triton_sim.model import Figures, Finding


def scalar_lowering(what_if: WhatIf) -> Finding | None:
    """What if no loop over elements ran on the scalar unit? Transfers and Vector take over."""
    walked, lowered = what_if.walked, what_if.walked.sites.lowered
    programs = walked.work.blocks
    # Loops of transfers and the templates' loops over memory are scattered accesses.
    moving = {lowered.get(op.site) for op in walked.totals if op.kind == "transfer"} - {None}
    global_bytes = [op for op in walked.totals if op.kind == "global_bytes"]
    copying = {op.site for op in global_bytes if op.size > LIMITS.scalar_bytes}
    elements: Counter[int] = Counter()
    for op, times in walked.totals.items():
        is_access = op.kind in ("load", "store") and op.route != "uncached_to_scalar"
        if is_access and op.site not in copying and lowered.get(op.site) not in moving:
            elements[op.site] += times * op.calls
    in_a_loop = LIMITS.scalar_loop_accesses * programs
    sites = {site for site, n in elements.items() if site in lowered or n >= in_a_loop}
    lines = {walked.sites.plain[site] for site in sites}
    ops = {
        op
        for op in walked.totals
        if (op.site in sites and op.kind in ("load", "store"))
        or (op.kind == "arithmetic" and walked.sites.plain[op.site] in lines)
    }
    if not sites or not what_if.matter(ops) or per_element_operations(what_if):
        return None
    worst = what_if.dearest(op for op in ops if op.kind != "arithmetic")
    line = walked.sites.plain[worst.site]
    there = [op for op in ops if walked.sites.plain[op.site] == line]
    kind = _kind_of_loop(what_if, worst, there)
    figures: Figures = {"kind": kind, "elements": max(1, elements[worst.site] // programs)}
    if (instead := _cycles_in_tiles(what_if, kind, elements, sites)) is None:
        if what_if.share(ops) < LIMITS.busy_share:
            return None
        figures["kind"] = f"uncured-{kind}"
        return what_if.finding("scalar-lowering", None, what_if.share(ops), there, figures)
    spans, needs = what_if.without(ops)
    if kind == "addresses":  # The core's cache kept the loads from the line. Transfers queue there.
        loads = [each for site, each in walked.scalar_loads.items() if site in sites]
        queued = (each.queued(walked.cores, walked.traffic.line_bytes) for each in loads)
        queue = what_if.costs.line_cycles * max(queued, default=0)
        line_needs = needs[:, sharing.LIMITS.index("line")]
        line_needs[:] = np.maximum(line_needs, queue / len(spans))
    cycles = what_if.run(Blocks(spans + instead / len(spans), needs))
    return what_if.finding("scalar-lowering", cycles, what_if.share(ops), there, figures)


def _cycles_in_tiles(
    what_if: WhatIf, kind: str, elements: Counter[int], sites: set[int]
) -> float | None:
    """What all blocks would spend in the place of their loops, or None if nothing can take that."""
    walked, costs = what_if.walked, what_if.costs
    reads = [op for op in walked.totals if op.kind == "global_bytes" and op.reads_global]
    reads = [op for op in reads if op.site in sites and op.storage is not None]
    if kind == "argmax" or (kind == "scalars" and any(map(what_if.reads_indices, reads))):
        return None
    cycles = elements.total() / LIMITS.elements_in_a_cycle
    for op in reads:
        if kind == "gather" and not what_if.reads_indices(op):
            if (gathering := _cycles_to_gather(what_if, op)) is None:
                return None
            cycles += gathering
        else:
            cycles += op.size * walked.totals[op] / costs.load_rate
    return cycles + (walked.work.blocks * costs.load_latency_cycles if reads else 0)


def _cycles_to_gather(what_if: WhatIf, read: Operation) -> float | None:
    """The time to load a table and pick from it, or None if it is too large for UB.

    The table is the whole tensor, loaded once, or else the part that each gather reaches over.
    """
    walked, costs = what_if.walked, what_if.costs
    assert read.storage is not None
    room, loads = LIMITS.table_share * costs.chip.ub_bytes, walked.scalar_loads.get(read.site)
    table, tables = walked.localities[read.storage].size, float(walked.work.blocks)
    if table > room and loads and (reach := loads.reach()):
        table, tables = reach, walked.totals[read] / loads.lanes
    if table > room:
        return None
    repeats = walked.totals[read] * read.size / costs.architecture.repeat_bytes
    return tables * table / costs.load_rate + repeats * costs.cycles_per_repeat["VGATHER"]


def _kind_of_loop(what_if: WhatIf, worst: Operation, on_its_line: list[Operation]) -> str:
    """Why an operation runs element by element."""
    is_lowered = worst.site in what_if.walked.sites.lowered
    applied = what_if.walked.operations(worst.site)
    if not is_lowered and worst.calls == 1:
        return "scalars"
    if any("gm" in op.route for op in on_its_line):
        return "gather" if what_if.gathers(worst.site) else "addresses"
    if applied.intersection(SCANS):
        return "scan"
    if not is_lowered:
        is_search = any(op.site == worst.site and op.instr == "VCMAX" for op in what_if.on_vector)
        return "argmax" if is_search else "template"
    if "%" not in applied and any(op.element == "i64" for op in on_its_line):
        return "int64"
    return "integers"


def masked_work(what_if: WhatIf) -> Finding | None:
    """What if Vector computed only on the lanes that masks leave?"""
    walked, filled = what_if.walked, filled_parts(what_if.walked)
    ops = {
        op: filled[op.elements]
        for op in what_if.on_vector
        if filled.get(op.elements, 1) < LIMITS.full_share
    }
    if not what_if.matter(ops):
        return None
    wasted = {op: what_if.spent[op] * (1 - part) for op, part in ops.items()}
    worst = max(wasted, key=lambda op: wasted[op])
    tile = next(t for t in walked.sites.tiles.values() if tile_elements(t) == worst.elements)
    figures: Figures = {"tile": "x".join(map(str, tile.shape))}
    candidates = []
    if size := _masked_size(walked.launch, tile.shape, ops[worst]):
        then = max(1, math.ceil(size.value * ops[worst] - 1e-6))
        values = dict.fromkeys((then, 1 << (then - 1).bit_length()))
        candidates = [resized(walked.launch, {size.name: n}) for n in values if n < size.value]

    def trimmed(op: Operation) -> Operation | None:
        # A tile that fits needs no filling, for which its load has to wait.
        if isinstance(op.flag, tuple) and op.flag[:2] == ("VECTOR", "MTE2"):
            return None
        return scaled(op, ops[op]) if op in ops else op

    cycles = what_if.run(what_if.rewritten(trimmed))
    found = what_if.finding("masked-work", cycles, 1 - ops[worst], wasted, figures)
    return confirm(what_if, found, candidates) if candidates else found


def _masked_size(launch: Launch, tile: Collection[int | None], filled: float) -> TileSize | None:
    """The constexpr that makes a tile too large for its data, if only one can be meant."""
    axes = axis_lengths(launch)
    sizes = [size for size in tile_sizes(launch) if size.value in tile]
    sizes = [size for size in sizes if size.value not in axes] or sizes
    sizes = [size for size in sizes if round(size.value * filled) in axes] or sizes
    return sizes[0] if len(sizes) == 1 and not sizes[0].changes_results else None


def compute_bound(what_if: WhatIf) -> Finding | None:
    """What if multiplies had 16-bit operands, with a quarter of the steps and half the bytes?"""
    ops = [op for op in what_if.walked.totals if op.kind == "mmad"]
    wide = {op for op in ops if op.element in ("f32", "hf32")}
    value = what_if.share(ops)
    if not wide or value < LIMITS.busy_share:
        return None

    def narrow(op: Operation) -> Operation:
        if op in wide:
            return scaled(op, 1 / 2)._replace(element="bf16")
        return scaled(op, 1 / 2) if op.pipe == "MTE1" else op

    cycles = what_if.run(what_if.rewritten(narrow))
    return what_if.finding("compute-bound", cycles, value, wide, {"kind": "fp32"})
