"""Causes in waiting: for the other kind of core, at barriers, or for a lock."""

from __future__ import annotations

from dataclasses import replace

from pytest_triton_sim.estimator.causes.replay import Replay
from pytest_triton_sim.estimator.causes.tiles import growth, sizes_to_raise
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.model import Figures, Finding

#: The part of its time from which Cube's waits count, and that from which barriers do.
_WAITING, _AT_BARRIERS = 0.2, 0.25
#: Barriers that a program passes less often are not in a loop.
_LOOP = 8


def cube_waits_for_vector(replay: Replay) -> Finding | None:
    """Cube and Vector each at its own pace, with no signals between them."""
    cube, *vectors = replay.schedules[replay.typical]
    if not vectors:
        return None
    span = max(1, *(core.elapsed for core in (cube, *vectors)))
    vector = max(vectors, key=lambda core: core.elapsed)
    relay = replay.time.queueing["signals"] / replay.cycles
    waits, in_return = (
        relay
        + (1 - relay) * sum(n for op, n in core.spent.items() if op.kind == "wait_signal") / span
        for core in (cube, vector)
    )
    work = {op: cycles for op, cycles in vector.spent.items() if "signal" not in op.kind}
    if waits < _WAITING or not work:
        return None
    cycles = replay.run(replay.rewritten(lambda op: None if "signal" in op.kind else op))
    multiplies = sum(cycles for op, cycles in cube.spent.items() if op.kind == "mmad")
    figures: Figures = {"mmad_share": (1 - relay) * multiplies / span, "vector_waits": in_return}
    # The line to change is the one that keeps Vector busy, not the one that waits for it.
    work = {op: cycles for op, cycles in work.items() if op.pipe == "VECTOR"} or work
    found = replay.finding("cube-waits-for-vector", cycles, waits, work, figures)
    return replace(found, core="cube")


def barrier_overhead(replay: Replay) -> Finding | None:
    """No lock, or no barrier between the instructions of a loop."""
    walked = replay.walked
    if (queued := replay.time.queueing["lock"] / replay.cycles) > _AT_BARRIERS:
        locks = [op for op in walked.totals if op.kind in ("lock", "unlock")]
        cycles = replay.run(replay.rewritten(lambda op: None if op in locks else op))
        return replay.finding("barrier-overhead", cycles, queued, locks, {"kind": "lock"})
    programs = walked.work.blocks / len(replay.blocks.spans)

    def counts(op: Operation) -> bool:
        in_loop = op.site not in walked.sites.lowered and replay.runs(op.site) >= _LOOP * programs
        return op.kind == "barrier" and op.pipe == "VECTOR" and in_loop

    ops = set(filter(counts, walked.totals))
    if (value := replay.share(ops)) < _AT_BARRIERS:
        return None
    cycles = replay.run(replay.rewritten(lambda op: None if op in ops else op))
    figures: Figures = {"kind": "chain"}
    if (factor := growth(replay)) > 1:
        figures |= {"factor": factor} | sizes_to_raise(replay, factor)
    value = max(value, 1 - cycles / replay.cycles)
    return replay.finding("barrier-overhead", cycles, value, ops, figures)
