"""Causes in waiting: for the other kind of core, at barriers, or for a lock."""

from __future__ import annotations

from dataclasses import replace

from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.tiles import growth, sizes_to_raise
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.schedule import CoreSchedule
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding


def cube_waits_for_vector(what_if: WhatIf) -> Finding | None:
    """What if Cube and Vector each went at its own pace, with no signals between them?"""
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
    work = {op: cycles for op, cycles in vector.spent.items() if "signal" not in op.kind}
    if waits < LIMITS.waiting_share or not work:
        return None
    cycles = what_if.run(what_if.rewritten(lambda op: None if "signal" in op.kind else op))
    multiplies = sum(cycles for op, cycles in cube.spent.items() if op.kind == "mmad")
    figures: Figures = {"mmad_share": (1 - relay) * multiplies / span, "vector_waits": in_return}
    # The line to change is the one that keeps Vector busy, not the one that waits for it.
    work = {op: cycles for op, cycles in work.items() if op.pipe == "VECTOR"} or work
    found = what_if.finding("cube-waits-for-vector", cycles, waits, work, figures)
    return replace(found, core="cube")


def barrier_overhead(what_if: WhatIf) -> Finding | None:
    """What if there were no lock, or no barrier between the instructions of a loop?"""
    walked = what_if.walked
    queued = what_if.time.queueing["lock"] / what_if.cycles
    if queued > LIMITS.barrier_share:
        locks = [op for op in walked.totals if op.kind in ("lock", "unlock")]
        cycles = what_if.run(what_if.rewritten(lambda op: None if op in locks else op))
        return what_if.finding("barrier-overhead", cycles, queued, locks, {"kind": "lock"})
    passes = LIMITS.barrier_loop_passes * walked.work.blocks / len(what_if.blocks.spans)

    def counts(op: Operation) -> bool:
        in_loop = op.site not in walked.sites.lowered and what_if.runs(op.site) >= passes
        return op.kind == "barrier" and op.pipe == "VECTOR" and in_loop

    ops = set(filter(counts, walked.totals))
    value = what_if.share(ops)
    if value < LIMITS.barrier_share:
        return None
    cycles = what_if.run(what_if.rewritten(lambda op: None if op in ops else op))
    figures: Figures = {"kind": "chain"}
    factor = growth(what_if)
    # "A larger tile" can mean only one thing where tiles have one axis.
    is_pinned = any(size.changes_results for size in tile_sizes(walked.launch))
    if factor > 1 and not (is_pinned and walked.launch.facts.has_one_axis):
        figures |= {"factor": factor} | sizes_to_raise(what_if, factor)
    value = max(value, 1 - cycles / what_if.cycles)
    return what_if.finding("barrier-overhead", cycles, value, ops, figures)
