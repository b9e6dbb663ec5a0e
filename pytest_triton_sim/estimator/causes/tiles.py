"""The cause in a tile's size: each round pays latencies that a larger tile would pay less often."""

from __future__ import annotations

import math
from collections import Counter

from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.bound import peak_cycles
from pytest_triton_sim.estimator.causes.replay import (
    Blocks,
    Replay,
    Rewrite,
    is_tile_transfer,
    scaled,
)
from pytest_triton_sim.estimator.operations import UB_BLOCK_BYTES, Operation
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding

#: The side of a multiply beyond which Cube's latencies no longer count.
_FULL_SIDE = 128
#: The bytes that a Vector core needs for each element of a product: half of it, in eight buffers.
_BYTES_OF_PRODUCT = 16
#: Where starts take more of the time than this, they are a cause of their own.
_STARTING = 1 / 3


def small_transfers(replay: Replay) -> Finding | None:
    """As many rounds in one as there is room for. Programs join too, once a loop is used up."""
    walked, blocks = replay.walked, len(replay.blocks.spans)
    moves = [op for op in walked.totals if is_tile_transfer(op, walked)]
    multiplies = [op for op in walked.totals if op.kind == "mmad"]
    if not moves:
        return None
    shape = min((op.shape for op in _whole(multiplies)), key=lambda s: (s[0] * s[2], s), default=())
    room = min(_room(replay, multiplies), replay.rounds * max(1, blocks // walked.cores))
    if (factor := 2 ** int(math.log2(max(room, 1)))) < 2:
        return None
    larger = _larger(replay, factor)
    spans, needs = replay.rewritten(larger, per=factor)
    # A multiply's tile grows along two axes of the grid, and only the third is its loop's.
    joined = factor ** (2 / 3) if shape else max(1, factor / replay.rounds)
    rounds_left = max(1, replay.rounds * joined / factor)
    spans = spans + _unshared(replay, larger, factor, rounds_left) * replay.blocks.spans
    if (
        joined > 1
        and blocks >= 2 * walked.cores
        and replay.time.starting < _STARTING * replay.cycles
    ):
        programs = max(1, int(blocks / joined / walked.cores)) * walked.cores
        cycles = replay.run_evenly(programs, spans.sum() / programs, Blocks(spans, needs))
    else:
        cycles = replay.run(Blocks(spans, needs))
    own = (pair for core in walked.counts[replay.typical] for pair in core.items())
    moved = sum(op.size * n for op, n in own if is_tile_transfer(op, walked)) // replay.rounds
    figures: Figures = {"factor": factor, "each": "round" if replay.rounds > 1 else "program"}
    if multiplies:
        peak = sum(peak_cycles(op, replay.costs) * walked.totals[op] for op in multiplies)
        figures |= dict(zip("mkn", shape, strict=True))
        figures |= {"kind": "cube", "peak": peak / walked.cores / replay.cycles}
        figures |= {} if "vector" in walked.grid.cores else {"side": _FULL_SIDE}
    else:
        figures["ub"] = walked.ub_needed
    in_loop = replay.rounds > 1 and not multiplies
    if sizes := [s for s in tile_sizes(walked.launch) if s.steps and (s.in_loop or not in_loop)]:
        figures["sizes"] = ", ".join(f"{size.name}={size.value}" for size in sizes)
    if len(sizes) == 1 and not multiplies:
        figures |= {"name": sizes[0].name, "now": sizes[0].value, "then": sizes[0].value * factor}
    return replay.finding("small-transfers", cycles, moved, multiplies or moves, figures)


def _whole(multiplies: list[Operation]) -> list[Operation]:
    """The largest multiply at each site. The others are at the edge of a tensor."""
    return list({op.site: op for op in sorted(multiplies, key=lambda op: op.elements)}.values())


def _room(replay: Replay, multiplies: list[Operation]) -> float:
    """How many times the work of a round the buffers can hold."""
    needed, shapes = replay.walked.ub_needed, [op.shape for op in _whole(multiplies)]
    in_ub = 1 / needed if needed else math.inf
    if not shapes:
        return in_ub
    # The smallest product can grow while the accumulators beside it stay as they are.
    product = _BYTES_OF_PRODUCT * min(m * n for m, _, n in shapes) / replay.costs.chip.ub_bytes
    in_cube = min(math.prod(max(1, _FULL_SIDE / side) for side in shape) for shape in shapes)
    return min(in_cube, max(in_ub, 1 + (1 - needed) / product))


def _larger(replay: Replay, factor: int) -> Rewrite:
    """The rewrite to a larger tile. A multiply grows along its three axes, an operand along two."""
    walked, side = replay.walked, factor ** (1 / 3)
    from_tensors = sum(op.size * n for op, n in walked.totals.items() if _is_operand(op))
    operands = factor * min(1, max(1 / side, walked.traffic.read / max(from_tensors, 1)))

    def larger(op: Operation) -> Operation:
        if op.site in walked.sites.lowered:
            return op._replace(
                size=op.size * factor
            )  # Its traffic stays. `_unshared` has its time.
        if op.kind == "transfer" and "ub" not in op.route:
            times = operands if _is_operand(op) or op.pipe == "MTE1" else factor
            rows = math.ceil(op.bursts * times / side)
            blocks = math.ceil(op.size * times / rows / UB_BLOCK_BYTES)
            return op._replace(size=rows * blocks * UB_BLOCK_BYTES, bursts=rows)
        if op.pipe == "VECTOR" and op.repeats == 1 and op.elements:  # Its one repeat has room.
            return op._replace(repeats=math.ceil(peak_cycles(op, replay.costs) * factor))
        return scaled(op, factor)

    return larger


def _is_operand(op: Operation) -> bool:
    return op.route == "gm_to_l1" and op.storage is not None and bool(sharing.global_bytes(op))


def _unshared(replay: Replay, larger: Rewrite, factor: int, rounds_left: float) -> float:
    """The part of a block's time that the replay with larger tiles wrongly wins.

    Loops over elements grow with their tile, and fewer rounds leave less to overlap.
    """
    before = max(core.elapsed for core in replay.schedules[replay.typical])
    looped: Counter[str] = Counter()
    for op, cycles in replay.schedules[replay.typical][-1].spent.items():
        looped[op.pipe] += cycles * (op.site in replay.walked.sites.lowered)
    lost = max(looped.values(), default=0) * (1 - 1 / factor)
    if len(replay.walked.grid.cores) == 1 and replay.rounds > 1:
        (core,) = replay.schedule(replay.typical, larger)
        in_turn = sum(cycles for op, cycles in core.spent.items() if op.pipe != "SCALAR")
        lost += max(0, in_turn - core.elapsed) / factor / rounds_left
    return lost / max(before, 1)
