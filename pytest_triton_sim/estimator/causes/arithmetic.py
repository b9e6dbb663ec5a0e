"""Causes in what a kernel computes: on the scalar unit, on masked lanes, or by dear operations."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection

from pytest_triton_sim.estimator.bound import filled_parts, peak_cycles
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.what_if import WhatIf, scaled
from pytest_triton_sim.estimator.costs import price
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sites import tile_elements
from pytest_triton_sim.launch.facts.shapes import SCANS
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import TileSize, axis_lengths, tile_sizes
from pytest_triton_sim.model import Figures, Finding

#: Vector's instructions that only rearrange data.
_SHUFFLES = ("VNCHWCONV", "VGATHER", "VREDUCEV2")


def scalar_lowering(what_if: WhatIf) -> Finding | None:
    """What if no loop over elements ran on the scalar unit? Vector would do it almost for free."""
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
    if not sites or not what_if.matter(ops):
        return None
    worst = what_if.dearest(op for op in ops if op.kind != "arithmetic")
    line = walked.sites.plain[worst.site]
    there = [op for op in ops if walked.sites.plain[op.site] == line]
    kind = _kind_of_loop(what_if, worst, there)
    figures: Figures = {"kind": kind, "elements": max(1, elements[worst.site] // programs)}
    cycles = what_if.run(what_if.rewritten(lambda op: None if op in ops else op))
    return what_if.finding("scalar-lowering", cycles, what_if.share(ops), there, figures)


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
        return "template"
    if "%" not in applied and any(op.element == "i64" for op in on_its_line):
        return "int64"
    return "integers"


def masked_work(what_if: WhatIf) -> Finding | None:
    """What if Vector computed only on the lanes that masks leave?"""
    walked, filled = what_if.walked, filled_parts(what_if.walked)
    ops = {
        op: filled[op.elements]
        for op in _on_vector(what_if)
        if filled.get(op.elements, 1) < LIMITS.full_share
    }
    if not what_if.matter(ops):
        return None
    wasted = {op: what_if.spent[op] * (1 - part) for op, part in ops.items()}
    worst = max(wasted, key=lambda op: wasted[op])
    tile = next(t for t in walked.sites.tiles.values() if tile_elements(t) == worst.elements)
    figures: Figures = {"tile": "x".join(map(str, tile.shape))}
    if size := _masked_size(walked.launch, tile.shape, ops[worst]):
        then = max(1, math.ceil(size.value * ops[worst] - 1e-6))
        figures |= {"name": size.name, "now": size.value, "then": then}

    def trimmed(op: Operation) -> Operation | None:
        # A tile that fits needs no filling, for which its load has to wait.
        if isinstance(op.flag, tuple) and op.flag[:2] == ("VECTOR", "MTE2"):
            return None
        return scaled(op, ops[op]) if op in ops else op

    cycles = what_if.run(what_if.rewritten(trimmed))
    return what_if.finding("masked-work", cycles, 1 - ops[worst], wasted, figures)


def _masked_size(launch: Launch, tile: Collection[int | None], filled: float) -> TileSize | None:
    """The constexpr that makes a tile too large for its data, if only one can be meant."""
    axes = axis_lengths(launch)
    sizes = [size for size in tile_sizes(launch) if size.value in tile]
    sizes = [size for size in sizes if size.value not in axes] or sizes
    sizes = [size for size in sizes if round(size.value * filled) in axes] or sizes
    return sizes[0] if len(sizes) == 1 and not sizes[0].changes_results else None


def vector_bound(what_if: WhatIf) -> Finding | None:
    """What if the instructions that lose most against the peak rate ran at that rate?"""
    costs, totals = what_if.costs, what_if.walked.totals
    cycles = {op: price(costs, op)[0] for op in _on_vector(what_if)}
    busy = sum(each * totals[op] for op, each in cycles.items())
    vector_cores = what_if.walked.grid.cores.count("vector") * what_if.used_cores
    value = busy / max(what_if.cycles * vector_cores, 1)
    if value < LIMITS.busy_share:
        return None
    lost = {op: (each - peak_cycles(op, costs)) * totals[op] for op, each in cycles.items()}
    instrs = {op.instr for op in lost}
    by_loss = sorted(instrs, key=lambda i: (-sum(n for op, n in lost.items() if op.instr == i), i))
    named = by_loss[: LIMITS.named_instructions]

    def at_peak(op: Operation) -> Operation:
        if op in cycles and op.instr in named:
            return op._replace(
                instr="VCOPY", repeats=math.ceil(peak_cycles(op, costs)) or 1, calls=1
            )
        return op

    share = sum(n * totals[op] for op, n in cycles.items() if op.instr in named) / busy
    figures: Figures = {"operations": ",".join(named), "share": share}
    if named[0] in _SHUFFLES:
        figures["kind"] = "layout"
    dear = {op: n for op, n in lost.items() if op.instr in named}
    after = what_if.run(what_if.rewritten(at_peak))
    return what_if.finding("vector-bound", after, min(1.0, float(value)), dear, figures)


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


def _on_vector(what_if: WhatIf) -> list[Operation]:
    return [op for op in what_if.walked.totals if op.kind in ("vector", "chained_vector")]
