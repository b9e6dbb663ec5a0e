"""Causes in where a kernel reads and writes: outside a tensor, in short runs, or more than once."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.causes.replay import (
    Blocks,
    Replay,
    has_indices,
    is_tile_transfer,
    scaled,
    tensor_name,
)
from pytest_triton_sim.estimator.operations import UB_BLOCK_BYTES, Operation, ceil_div
from pytest_triton_sim.estimator.walked import WalkedLaunch, reachable_bytes
from pytest_triton_sim.model import Figures, Finding

#: A run of fewer bytes is short. Cube's transfers go row by row however the rows lie.
_SHORT_RUN, _SHORT_RUN_FOR_CUBE = 256, 32
#: A load that is repeated this often can go altogether.
_ALWAYS = 0.9
#: Bandwidth is in use from this part of the time, and worth saving from this many reads a byte.
_IN_USE, _REREAD = 0.5, 1.2


def out_of_bounds(walked: WalkedLaunch) -> Iterator[Finding]:
    """A finding for the worst access on each line, writes first."""
    launch, lines = walked.launch, set()
    overruns = walked.addresses.overruns.items()
    for site, overrun in sorted(overruns, key=lambda o: (not o[1].writes, -abs(o[1].bytes), o[0])):
        if (place := walked.sites.plain[site]) in lines:
            continue
        lines.add(place)
        sharers = [pair for pair in launch.tensors.items() if pair[1].storage == overrun.storage]
        name, tensor = min(sharers, key=lambda p: abs(p[1].offset * p[1].itemsize - overrun.base))
        figures: Figures = {
            "tensor": name,
            "verb": "writes" if overrun.writes else "reads",
            "where": "before the start" if overrun.bytes < 0 else "past the end",
            "elements": ceil_div(abs(overrun.bytes), tensor.itemsize),
            "holds": launch.storages[overrun.storage].size // tensor.itemsize,
        }
        yield Finding("out-of-bounds", abs(overrun.bytes), 0, *place, figures=figures)


def scattered_access(replay: Replay) -> Finding | None:
    """The same bytes in one run for each tile."""
    walked, lowered = replay.walked, replay.walked.sites.lowered
    runs = {op: run for op in walked.totals if (run := _short_run(op, walked))}
    # A loop that makes the transfers goes with them. One that reads elements is scalar lowering.
    loops = {lowered[op.site] for op in runs if op.site in lowered and op.kind == "transfer"}
    if loops and not has_indices(walked):  # Plainer addresses cure the reads along with them.
        loops |= {lowered[op.site] for op in runs if op.site in lowered}
    sites = {op.site for op in runs if op.kind == "global_bytes"}
    looped = [op for op in walked.totals if op.site in sites or lowered.get(op.site) in loops]
    if not replay.matter({*runs, *looped}):
        return None
    gone = {op for op in looped if op.kind not in ("set_flag", "wait_flag")}

    def contiguous(op: Operation) -> Operation | None:
        if op in gone:
            return op._replace(kind="global_bytes") if sharing.global_bytes(op) else None
        if op in runs:
            return op._replace(bursts=1, calls=1)
        return op._replace(calls=1) if op.kind == "call" and op.site in bursting else op

    bursting = {op.site for op in runs}
    ops = [op for op in walked.totals if op.site in bursting]
    # A strided access pads its tile in UB, which then cuts up a contiguous one too.
    strided = {op.site for op in runs if not op.padded} or bursting
    site = replay.dearest(op for op in ops if op.site in strided).site
    worst = replay.dearest(op for op in runs if op.site == site)
    kind = "strided" if site not in lowered else "indexed" if has_indices(walked) else "computed"
    if kind == "strided" and runs[worst] >= _SHORT_RUN:
        kind = "unaligned"
    if kind == "indexed" and any(name.startswith("atomic_") for name in walked.operations(site)):
        kind = "atomic"
    figures: Figures = {
        "kind": kind,
        "tensor": tensor_name(walked, worst.storage),
        "verb": "written" if worst.route.endswith("gm") else "read",
        "bursts": sum(op.size // runs[op] * walked.totals[op] for op in runs if op.site == site),
    }
    cycles = replay.run(replay.rewritten(contiguous))
    there = [op for op in ops if op.site == site]
    return replay.finding("scattered-access", cycles, runs[worst], there, figures)


def _short_run(op: Operation, walked: WalkedLaunch) -> int:
    """The bytes in each burst of an access, if they are few or end within a block. Else 0."""
    if op.storage is None:
        return 0
    if op.site in walked.sites.lowered:
        return op.size
    if op.kind == "global_bytes":  # A template's scalar loop moves a tile. A lone scalar is fine.
        tensors = walked.launch.tensors.values()
        width = min(each.itemsize for each in tensors if each.storage == op.storage)
        return width if op.size > max(width, 8) else 0
    if op.bursts < 2:
        return 0
    run = op.size // op.bursts
    if "ub" not in op.route:
        return run if run < _SHORT_RUN_FOR_CUBE else 0
    return run if run < _SHORT_RUN or run % UB_BLOCK_BYTES else 0


def repeated_loads(replay: Replay) -> Finding | None:
    """Each program loads each of its tiles once."""
    walked, reloads = replay.walked, replay.walked.addresses.reloads
    parts = {
        op: reloads[op.site].part
        for op in walked.totals
        if op.site in reloads and is_tile_transfer(op, walked) and op.route.startswith("gm")
    }
    if not replay.matter(parts):
        return None

    def once(op: Operation) -> Operation | None:
        if op not in parts:
            return op
        return None if parts[op] > _ALWAYS else scaled(op, 1 - parts[op])

    again = {op: part * op.size * walked.totals[op] for op, part in parts.items()}
    worst = replay.dearest(parts)
    first, own = (walked.sites.plain[site] for site in (reloads[worst.site].first, worst.site))
    figures: Figures = {"tensor": tensor_name(walked, worst.storage)}
    if first == own:
        figures["kind"] = "loop"
    value = min(1.0, sum(again.values()) / walked.work.bytes_read)
    there = [op for op in parts if op.site == worst.site]
    return replay.finding(
        "repeated-loads", replay.run(replay.rewritten(once)), value, there, figures
    )


def memory_bound(replay: Replay) -> Finding | None:
    """No program loads what another does. It counts only while bandwidth is in use."""
    walked, traffic, queueing = replay.walked, replay.walked.traffic, replay.time.queueing
    hot = sum(op.size * n for op, n in walked.totals.items() if op.storage == traffic.hottest)
    is_shared = (
        traffic.hottest is not None and hot > 2 * reachable_bytes(walked.launch)[traffic.hottest]
    )
    if is_shared and queueing["line"] > max(queueing["memory"], replay.cycles / 10):
        spans, needs = replay.blocks
        cycles = replay.run(Blocks(spans, needs * _without("line")))
        asks = {op: sharing.hot_requests(op, traffic) * n for op, n in walked.totals.items()}
        figures: Figures = {"kind": "contended", "tensor": tensor_name(walked, traffic.hottest)}
        return replay.finding(
            "memory-bound", cycles, queueing["line"] / replay.cycles, asks, figures
        )
    in_use = sharing.memory_cycles(traffic, replay.costs) / replay.cycles
    loads = [op for op in walked.totals if is_tile_transfer(op, walked) and op.pipe == "MTE2"]
    sizes = {op: op.size * walked.totals[op] for op in loads}
    repeats = walked.addresses.reloads
    own = sum(size * repeats[op.site].part for op, size in sizes.items() if op.site in repeats)
    if in_use < _IN_USE or (reads := (sum(sizes.values()) - own) / max(traffic.read, 1)) < _REREAD:
        return None
    # A tile of twice the side halves them, and the buffers seldom hold more than that.
    fewer = max(1 / reads, 1 / 2)
    cycles = replay.run(replay.rewritten(lambda op: scaled(op, fewer) if op in sizes else op))
    figures = {"kind": "reread", "reads": reads, "footprint": traffic.read}
    return replay.finding("memory-bound", cycles, in_use, loads, figures)


def _without(limit: str) -> list[bool]:
    return [each != limit for each in sharing.LIMITS]
