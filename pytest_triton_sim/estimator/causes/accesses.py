"""Causes in where a kernel reads and writes: outside a tensor, in short runs, or more than once."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.tiles import with_larger_tile
from pytest_triton_sim.estimator.causes.what_if import (
    Blocks,
    WhatIf,
    is_tile_transfer,
    scaled,
    tensor_name,
)
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import Figures, Finding
from pytest_triton_sim.system.arithmetic import cdiv


def masked_reads(walked: WalkedLaunch) -> Iterator[Finding]:
    """A finding for each line on which the compiler's IR reads outside a storage."""
    launch, lines = walked.launch, set()
    overruns = walked.addresses.overruns.items()
    for site, overrun in sorted(overruns, key=lambda pair: (-abs(pair[1].bytes), pair[0])):
        place = walked.sites.plain[site]
        if place in lines:
            continue
        lines.add(place)
        distances = {
            name: abs(each.offset * each.itemsize - overrun.base)
            for name, each in launch.tensors.items()
            if each.storage == overrun.storage
        }
        used = launch.facts.used_parameters
        name = min(distances, key=lambda each: (each not in used, distances[each]))
        tensor = launch.tensors[name]
        figures: Figures = {
            "tensor": name,
            "where": "before the start" if overrun.bytes < 0 else "past the end",
            "elements": cdiv(abs(overrun.bytes), tensor.itemsize),
            "holds": launch.storages[overrun.storage].size // tensor.itemsize,
        }
        yield Finding("masked-read", abs(overrun.bytes), 0, *place, figures=figures)


def scattered_access(what_if: WhatIf) -> Finding | None:
    """What if each tile were moved in one contiguous run?"""
    walked, lowered = what_if.walked, what_if.walked.sites.lowered
    runs = {op: run for op in walked.totals if (run := _short_run(op, walked))}
    # A loop that makes the transfers goes with them. One that reads elements is scalar lowering.
    loops = {lowered[op.site] for op in runs if op.site in lowered and op.kind == "transfer"}
    looping = {op.site for op in runs if op.site in lowered}
    if loops and not any(map(what_if.gathers, looping)):  # Plainer addresses cure those reads too.
        loops |= {lowered[site] for site in looping}
    sites = {op.site for op in runs if op.kind == "global_bytes"}
    looped = [op for op in walked.totals if op.site in sites or lowered.get(op.site) in loops]
    if not what_if.matter({*runs, *looped}):
        return None
    bursting = {op.site for op in runs}
    gone = {op for op in looped if op.kind not in ("set_flag", "wait_flag")}

    def contiguous(op: Operation) -> Operation | None:
        if op in gone:
            return op._replace(kind="global_bytes") if sharing.global_bytes(op) else None
        if op in runs:
            return op._replace(bursts=1, calls=1)
        return op._replace(calls=1) if op.kind == "call" and op.site in bursting else op

    ops = [op for op in walked.totals if op.site in bursting]
    # A strided access pads its tile in UB, which then cuts up a contiguous one too.
    strided = {op.site for op in runs if not op.padded} or bursting
    site = what_if.dearest(op for op in ops if op.site in strided).site
    worst = what_if.dearest(op for op in runs if op.site == site)
    figures: Figures = {
        "kind": _kind_of_scatter(what_if, site, runs[worst]),
        "tensor": tensor_name(walked, worst.storage),
        "verb": "written" if worst.route.endswith("gm") else "read",
        "bursts": sum(op.size // runs[op] * walked.totals[op] for op in runs if op.site == site),
    }
    there = [op for op in ops if op.site == site]
    if others := {walked.sites.plain[each] for each in strided} - {walked.sites.plain[site]}:
        figures["others"] = len(others)
    if (ordering := _ordering_cycles(what_if, str(figures["kind"]), worst)) is None:
        figures["kind"] = "by-data"
        if what_if.share({*there, *looped}) < LIMITS.busy_share:
            return None
        return what_if.finding("scattered-access", None, runs[worst], there, figures)
    spans, needs = what_if.rewritten(contiguous)
    cycles = what_if.run(Blocks(spans + ordering / len(spans), needs))
    return what_if.finding("scattered-access", cycles, runs[worst], there, figures)


def _ordering_cycles(what_if: WhatIf, kind: str, access: Operation) -> float | None:
    """What all blocks would spend to put contiguous data in order, or None if they cannot."""
    walked, costs = what_if.walked, what_if.costs
    if kind == "indexed":  # Vector has no scatter, and the rows of a gather are its fastest form.
        return None
    if kind != "atomic":
        return 0
    assert access.storage is not None
    bins = walked.localities[access.storage].size // access.size
    if bins > LIMITS.most_bins:
        return None
    # A compare, a select and a sum of each element for each bin, and one atomic.
    comparing = 3 * bins * walked.totals[access] / LIMITS.elements_in_a_cycle
    return comparing + walked.work.blocks * costs.store_latency_cycles


def _kind_of_scatter(what_if: WhatIf, site: int, run_bytes: int) -> str:
    walked = what_if.walked
    if site not in walked.sites.lowered:
        return "strided" if run_bytes < LIMITS.short_run_bytes else "unaligned"
    if not what_if.gathers(site):
        return "computed"
    is_atomic = any(name.startswith("atomic_") for name in walked.operations(site))
    return "atomic" if is_atomic else "indexed"


def _short_run(op: Operation, walked: WalkedLaunch) -> int:
    """The bytes in each burst of an access, if they are few or end within a block. Else 0."""
    if op.storage is None:
        return 0
    if op.site in walked.sites.lowered:
        return op.size
    if op.kind == "global_bytes":  # A template's scalar loop moves a tile. A lone scalar is fine.
        tensors = walked.launch.tensors.values()
        width = min(each.itemsize for each in tensors if each.storage == op.storage)
        return width if op.size > max(width, LIMITS.scalar_bytes) else 0
    if op.bursts < 2:
        return 0
    run = op.size // op.bursts
    if "ub" not in op.route:
        return run if run < LIMITS.short_run_bytes_for_cube else 0
    return run if run < LIMITS.short_run_bytes or run % walked.architecture.ub_block_bytes else 0


def repeated_loads(what_if: WhatIf) -> Finding | None:
    """What if each program loaded each of its tiles only once?"""
    walked, reloads = what_if.walked, what_if.walked.addresses.reloads
    parts = {
        op: reloads[op.site].part
        for op in walked.totals
        if op.site in reloads and is_tile_transfer(op, walked) and op.route.startswith("gm")
    }
    if not what_if.matter(parts):
        return None

    def once(op: Operation) -> Operation | None:
        if op not in parts:
            return op
        return None if parts[op] > LIMITS.repeated_share else scaled(op, 1 - parts[op])

    again = {op: part * op.size * walked.totals[op] for op, part in parts.items()}
    worst = what_if.dearest(parts)
    first, own = (walked.sites.plain[site] for site in (reloads[worst.site].first, worst.site))
    most_first = sorted(again, key=lambda op: (op.site != worst.site, -again[op], op.site))
    names = dict.fromkeys(tensor_name(walked, op.storage) for op in most_first)
    figures: Figures = {"tensor": " and ".join(names)}
    if first == own:
        figures["kind"] = "loop"
    value = min(1.0, sum(again.values()) / walked.work.bytes_read)
    there = [op for op in parts if op.site == worst.site]
    return what_if.finding(
        "repeated-loads", what_if.run(what_if.rewritten(once)), value, there, figures
    )


def memory_bound(what_if: WhatIf) -> Finding | None:
    return _contended(what_if) or _reread(what_if)


def _contended(what_if: WhatIf) -> Finding | None:
    """What if the cores asked less often for the same few bytes?"""
    walked, traffic, queueing = what_if.walked, what_if.walked.traffic, what_if.time.queueing
    least = max(queueing["memory"], what_if.cycles * LIMITS.contended_share)
    if traffic.hottest is None or queueing["line"] <= least:
        return None
    asks = {op: sharing.hot_requests(op, traffic) * n for op, n in walked.totals.items()}
    worst = max(asks, key=lambda op: asks[op])
    if worst.site in walked.sites.lowered and what_if.gathers(worst.site):
        kind, left = "same-index", 0.0
    else:
        # Each core still asks once.
        kind = (
            "tiny-stores"
            if worst.writes_global and worst.size < traffic.line_bytes
            else "contended"
        )
        left = min(1, what_if.used_cores / walked.totals[worst])
    spans, needs = what_if.blocks
    cycles = what_if.run(
        Blocks(spans, needs * [left if x == "line" else 1 for x in sharing.LIMITS])
    )
    figures: Figures = {"kind": kind, "tensor": tensor_name(walked, traffic.hottest)}
    return what_if.finding("memory-bound", cycles, queueing["line"] / what_if.cycles, asks, figures)


def _reread(what_if: WhatIf) -> Finding | None:
    """What if fewer programs loaded the same bytes? That counts only while bandwidth is in use."""
    walked, traffic = what_if.walked, what_if.walked.traffic
    in_use = sharing.memory_cycles(traffic, what_if.costs) / what_if.cycles
    loads = [op for op in walked.totals if is_tile_transfer(op, walked) and op.pipe == "MTE2"]
    sizes = {op: op.size * walked.totals[op] for op in loads}
    repeats = walked.addresses.reloads
    own = sum(size * repeats[op.site].part for op, size in sizes.items() if op.site in repeats)
    reads = (sum(sizes.values()) - own) / max(traffic.read, 1)
    if in_use < LIMITS.bandwidth_share or reads < LIMITS.rereads:
        return None
    # A tile of twice the side halves them, and the buffers seldom hold more than that.
    fewer = max(1 / reads, 1 / 2)
    cycles = what_if.run(what_if.rewritten(lambda op: scaled(op, fewer) if op in sizes else op))
    figures: Figures = {"kind": "reread", "reads": reads, "footprint": traffic.read}
    found = what_if.finding("memory-bound", cycles, in_use, loads, figures)
    return with_larger_tile(what_if, found, factor=4) if walked.launch.multiplies else found
