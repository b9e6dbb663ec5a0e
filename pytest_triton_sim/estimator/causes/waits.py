"""Causes in waiting: for the other kind of core, at barriers, or for a lock."""

from __future__ import annotations

from dataclasses import replace

from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.tiles import growth, with_larger_tile
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.schedule import CoreSchedule
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding


def cube_waits_for_vector(what_if: WhatIf) -> Finding | None:
    """Says so if hand-offs set the pace. Its cures are fewer of them, and are other causes."""
    cube, *vectors = what_if.schedules[what_if.typical]
    if not vectors:
        return None
    span = max(1, *(core.elapsed for core in (cube, *vectors)))
    vector = max(vectors, key=lambda core: core.elapsed)
    relay = what_if.time.queueing["signals"] / what_if.cycles

    def waiting(core: CoreSchedule) -> float:
        waited = sum(cycles for op, cycles in core.spent.items() if op.kind == "wait_signal")
        return relay + (1 - relay) * waited / span

    waits, in_return = waiting(cube), waiting(vector)
    handed = [op for op in vector.spent if op.kind == "transfer" and op.storage is None]
    if min(waits, in_return) < LIMITS.waiting_share or not handed:
        return None
    multiplies = sum(cycles for op, cycles in cube.spent.items() if op.kind == "mmad")
    figures: Figures = {"mmad_share": (1 - relay) * multiplies / span, "vector_waits": in_return}
    figures["kind"] = "needed"
    if relay >= LIMITS.waiting_share:
        figures["relay"] = relay
    found = what_if.finding("cube-waits-for-vector", None, waits, handed, figures)
    return replace(found, core="cube")


def barrier_overhead(what_if: WhatIf) -> Finding | None:
    """What if there were no lock, or no barrier between the instructions of a loop?"""
    walked = what_if.walked
    queued = what_if.time.queueing["lock"] / what_if.cycles
    if queued > LIMITS.barrier_share:
        locks = [op for op in walked.totals if op.kind in ("lock", "unlock")]
        cycles = what_if.run(what_if.without(locks))
        return what_if.finding("barrier-overhead", cycles, queued, locks, {"kind": "lock"})
    passes = LIMITS.barrier_loop_passes * walked.work.blocks / len(what_if.blocks.spans)

    def counts(op: Operation) -> bool:
        in_loop = op.site not in walked.sites.lowered and what_if.runs(op.site) >= passes
        return op.kind == "barrier" and op.pipe == "VECTOR" and in_loop

    ops = set(filter(counts, walked.totals))
    value = what_if.share(ops)
    if value < LIMITS.barrier_share:
        return None
    cycles = what_if.run(what_if.without(ops))
    value, factor = max(value, 1 - cycles / what_if.cycles), growth(what_if)
    # "A larger tile" can mean only one thing where tiles have one axis.
    is_pinned = any(size.changes_results for size in tile_sizes(walked.launch))
    if factor < 2 or (is_pinned and walked.launch.facts.has_one_axis):
        return what_if.finding("barrier-overhead", None, value, ops, {"kind": "short-chain"})
    # As many barriers are left, each with more work between them.
    cycles += (what_if.cycles - cycles) / factor
    figures: Figures = {"kind": "chain", "factor": factor}
    return with_larger_tile(
        what_if, what_if.finding("barrier-overhead", cycles, value, ops, figures), factor
    )
