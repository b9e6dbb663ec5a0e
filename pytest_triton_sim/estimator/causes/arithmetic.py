"""Causes in what a kernel computes: on the scalar unit, on masked lanes, or by dear operations."""

from __future__ import annotations

import math
from collections import Counter

from pytest_triton_sim.estimator.bound import filled_parts, peak_cycles
from pytest_triton_sim.estimator.causes.replay import Replay, has_indices, scaled
from pytest_triton_sim.estimator.costs import price
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sites import tile_elements
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding

#: Scalar accesses make a loop from this many in a program.
_LOOP = 16
#: A unit limits the launch if it computes for this part of the time.
_BUSY = 0.5
#: A tile of which masks leave this part fits well enough.
_FULL = 0.8
_NAMED_OPERATIONS = 2
_SHUFFLES = ("VNCHWCONV", "VGATHER", "VREDUCEV2")


def scalar_lowering(replay: Replay) -> Finding | None:
    """No loop over elements on the scalar unit. A vector instruction for them is next to free."""
    walked, lowered = replay.walked, replay.walked.sites.lowered
    programs = walked.work.blocks
    # Loops of transfers and the templates' loops over memory are scattered accesses.
    moving = {lowered.get(op.site) for op in walked.totals if op.kind == "transfer"} - {None}
    copying = {op.site for op in walked.totals if op.kind == "global_bytes" and op.size > 8}
    elements: Counter[int] = Counter()
    for op, times in walked.totals.items():
        is_access = op.kind in ("load", "store") and op.route != "uncached_to_scalar"
        if is_access and op.site not in copying and lowered.get(op.site) not in moving:
            elements[op.site] += times * op.calls
    sites = {site for site, n in elements.items() if site in lowered or n >= _LOOP * programs}
    lines = {walked.sites.plain[site] for site in sites}
    ops = {
        op
        for op in walked.totals
        if (op.site in sites and op.kind in ("load", "store"))
        or (op.kind == "arithmetic" and walked.sites.plain[op.site] in lines)
    }
    if not sites or not replay.matter(ops):
        return None
    worst = replay.dearest(op for op in ops if op.kind != "arithmetic")
    line = walked.sites.plain[worst.site]
    there = [op for op in ops if walked.sites.plain[op.site] == line]
    written = walked.operations(worst.site)
    if worst.site not in lowered and worst.calls == 1:
        kind = "scalars"
    elif any("gm" in op.route for op in there):
        kind = "gather" if has_indices(walked) else "addresses"
    elif written & {"cumsum", "cumprod", "associative_scan"}:
        kind = "scan"
    elif worst.site not in lowered:
        kind = "template"
    else:
        kind = (
            "int64"
            if "%" not in written and any(op.element == "i64" for op in there)
            else "integers"
        )
    figures: Figures = {"kind": kind, "elements": max(1, elements[worst.site] // programs)}
    cycles = replay.run(replay.rewritten(lambda op: None if op in ops else op))
    return replay.finding("scalar-lowering", cycles, replay.share(ops), there, figures)


def masked_work(replay: Replay) -> Finding | None:
    """Arithmetic only on the lanes that masks leave."""
    walked, filled = replay.walked, filled_parts(replay.walked)
    ops = {
        op: filled[op.elements] for op in _on_vector(replay) if filled.get(op.elements, 1) < _FULL
    }
    if not replay.matter(ops):
        return None
    wasted = {op: replay.spent[op] * (1 - part) for op, part in ops.items()}
    worst = max(wasted, key=lambda op: wasted[op])
    tile = next(t for t in walked.sites.tiles.values() if tile_elements(t) == worst.elements)
    figures: Figures = {"tile": "x".join(map(str, tile.shape))}
    axes = {size for tensor in walked.launch.tensors.values() for size in tensor.shape}
    sizes = [s for s in tile_sizes(walked.launch) if s.value in tile.shape]
    sizes = [size for size in sizes if size.value not in axes] or sizes
    if len(sizes := [s for s in sizes if round(s.value * ops[worst]) in axes] or sizes) == 1:
        then = max(1, math.ceil(sizes[0].value * ops[worst] - 1e-6))
        figures |= {"name": sizes[0].name, "now": sizes[0].value, "then": then}

    def trimmed(op: Operation) -> Operation | None:
        # A tile that fits needs no filling, for which its load has to wait.
        if isinstance(op.flag, tuple) and op.flag[:2] == ("VECTOR", "MTE2"):
            return None
        return scaled(op, ops[op]) if op in ops else op

    cycles = replay.run(replay.rewritten(trimmed))
    return replay.finding("masked-work", cycles, 1 - ops[worst], wasted, figures)


def vector_bound(replay: Replay) -> Finding | None:
    """The instructions that lose most against the peak rate run at that rate."""
    costs, totals = replay.costs, replay.walked.totals
    cycles = {op: price(costs, op)[0] for op in _on_vector(replay)}
    busy = sum(each * totals[op] for op, each in cycles.items())
    vector_cores = replay.walked.grid.cores.count("vector") * replay.used_cores
    if (value := busy / max(replay.cycles * vector_cores, 1)) < _BUSY:
        return None
    lost = {op: (each - peak_cycles(op, costs)) * totals[op] for op, each in cycles.items()}
    instrs = {op.instr for op in lost}
    by_loss = sorted(instrs, key=lambda i: (-sum(n for op, n in lost.items() if op.instr == i), i))
    named = by_loss[:_NAMED_OPERATIONS]

    def at_peak(op: Operation) -> Operation:
        if op in cycles and op.instr in named:
            return op._replace(
                instr="VCOPY", repeats=math.ceil(peak_cycles(op, costs)) or 1, calls=1
            )
        return op

    share = sum(n * totals[op] for op, n in cycles.items() if op.instr in named) / busy
    figures: Figures = {"operations": ",".join(named), "share": share}
    figures |= {"kind": "layout"} if named[0] in _SHUFFLES else {}
    dear = {op: n for op, n in lost.items() if op.instr in named}
    after = replay.run(replay.rewritten(at_peak))
    return replay.finding("vector-bound", after, min(1.0, float(value)), dear, figures)


def compute_bound(replay: Replay) -> Finding | None:
    """Multiplies of 16-bit operands, which take a quarter of the steps and half the bytes."""
    ops = [op for op in replay.walked.totals if op.kind == "mmad"]
    wide = {op for op in ops if op.element in ("f32", "hf32")}
    if not wide or (value := replay.share(ops)) < _BUSY:
        return None

    def narrow(op: Operation) -> Operation:
        if op in wide:
            return scaled(op, 1 / 2)._replace(element="bf16")
        return scaled(op, 1 / 2) if op.pipe == "MTE1" else op

    cycles = replay.run(replay.rewritten(narrow))
    return replay.finding("compute-bound", cycles, value, wide, {"kind": "fp32"})


def _on_vector(replay: Replay) -> list[Operation]:
    return [op for op in replay.walked.totals if op.kind in ("vector", "chained_vector")]
