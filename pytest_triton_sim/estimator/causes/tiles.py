"""The cause in a tile's size: each round pays latencies that a larger tile would pay less often."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from pytest_triton_sim.estimator.bound import peak_cycles
from pytest_triton_sim.estimator.causes.grid import STARTING
from pytest_triton_sim.estimator.causes.replay import (
    Blocks,
    Replay,
    Rewrite,
    is_tile_transfer,
    scaled,
)
from pytest_triton_sim.estimator.operations import UB_BLOCK_BYTES, Operation
from pytest_triton_sim.launch.tiles import TileSize, has_one_axis, tile_sizes
from pytest_triton_sim.model import Figures, Finding

#: The side of a multiply beyond which Cube's latencies no longer count.
_FULL_SIDE = 128
#: The bytes that a Vector core needs for each element of a product: half of it, in eight buffers.
_BYTES_OF_PRODUCT = 16
#: A multiply with Vector work beside it seldom has room for a longer side.
_USUAL_SIDE = 64


def small_transfers(replay: Replay) -> Finding | None:
    """As many rounds in one as there is room for. Programs join too, once a loop is used up."""
    walked, blocks = replay.walked, len(replay.blocks.spans)
    moves = [op for op in walked.totals if is_tile_transfer(op, walked)]
    multiplies = [op for op in walked.totals if op.kind == "mmad"]
    if not moves:
        return None
    if (factor := growth(replay)) < 2:
        return _batched(replay, moves) if replay.is_recurrent and not multiplies else None
    larger = _larger(replay, factor)
    spans, needs = replay.rewritten(larger, per=factor)
    joined = max(1, factor / replay.joinable_rounds)
    if multiplies:  # Its tile grows along two axes of the grid, and only the third is its loop's.
        joined = max(joined, factor ** (2 / 3))
    rounds_left = max(1, replay.rounds * joined / factor)
    spans = spans + _unshared(replay, larger, factor, rounds_left) * replay.blocks.spans
    # Where starts count, they are a cause of their own.
    if (
        joined > 1
        and blocks >= 2 * walked.cores
        and replay.time.starting < STARTING * replay.cycles
    ):
        programs = max(1, int(blocks / joined / walked.cores)) * walked.cores
        cycles = replay.run_evenly(programs, spans.sum() / programs, Blocks(spans, needs))
    else:
        cycles = replay.run(Blocks(spans, needs))
    figures = _multiplied(replay, multiplies) if multiplies else _moved(replay, factor)
    figures["factor"] = factor
    return replay.finding(
        "small-transfers", cycles, _round_bytes(replay), multiplies or moves, figures
    )


def _batched(replay: Replay, moves: list[Operation]) -> Finding | None:
    """A recurrence that cannot be wider: its rounds stay apart, but share their transfers."""
    if (batch := _power_of_two_within(min(_room(replay, []), replay.rounds))) < 2:
        return None
    loads, stores = replay.costs.load_latency_cycles, replay.costs.store_latency_cycles
    costs = replace(
        replay.costs, load_latency_cycles=loads / batch, store_latency_cycles=stores / batch
    )
    cycles = replay.run(replace(replay, costs=costs).rewritten(lambda op: op))
    figures: Figures = {"each": "round", "ub": replay.walked.ub_needed, "batch": batch}
    return replay.finding("small-transfers", cycles, _round_bytes(replay), moves, figures)


def _round_bytes(replay: Replay) -> int:
    own = (pair for core in replay.walked.counts[replay.typical] for pair in core.items())
    return sum(op.size * n for op, n in own if is_tile_transfer(op, replay.walked)) // replay.rounds


def growth(replay: Replay) -> int:
    """How many times as large a tile can be, with room on the chip and work for every core."""
    walked = replay.walked
    multiplies = [op for op in walked.totals if op.kind == "mmad"]
    waves = max(1, len(replay.blocks.spans) // walked.cores)
    return _power_of_two_within(min(_room(replay, multiplies), replay.joinable_rounds * waves))


def sizes_to_raise(replay: Replay, factor: int) -> Figures:
    """The constexprs that would make the tile so many times as large."""
    in_loop = replay.joinable_rounds > 1
    sizes = [s for s in tile_sizes(replay.walked.launch) if s.steps and s.in_loop == in_loop]
    if len(sizes) == 1:
        return {"name": sizes[0].name, "now": sizes[0].value, "then": sizes[0].value * factor}
    return _listed(sizes)


def _listed(sizes: list[TileSize]) -> Figures:
    return {"sizes": ", ".join(f"{size.name}={size.value}" for size in sizes)} if sizes else {}


def _power_of_two_within(room: float) -> int:
    return 1 << int(math.log2(max(1, room)))


def _moved(replay: Replay, factor: int) -> Figures:
    figures: Figures = {"each": "round" if replay.rounds > 1 else "program"}
    figures |= {"ub": replay.walked.ub_needed} | sizes_to_raise(replay, factor)
    if replay.is_recurrent:
        return figures | {"recurrences": factor}
    return figures | ({"rows": factor} if has_one_axis(replay.walked.launch) else {})


def _multiplied(replay: Replay, multiplies: list[Operation]) -> Figures:
    walked = replay.walked
    m, k, n = min((op.shape for op in _whole(multiplies)), key=lambda s: (s[0] * s[2], s))
    peak = sum(peak_cycles(op, replay.costs) * walked.totals[op] for op in multiplies)
    figures: Figures = {"kind": "cube", "m": m, "k": k, "n": n}
    figures["peak"] = peak / walked.cores / replay.cycles
    sizes = [size for size in tile_sizes(walked.launch) if size.steps]
    if "vector" not in walked.grid.cores:
        return figures | {"side": _FULL_SIDE} | _listed([s for s in sizes if s.value < _FULL_SIDE])
    # A deeper multiply hands over to Vector no less often.
    sides = [size for size in sizes if size.value in (m, n) and size.value < _USUAL_SIDE]
    return figures | (_listed(sides) or {"kind": "mixed"})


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
        if op.site in walked.sites.lowered:  # Its traffic stays. `_unshared` has its time.
            return op._replace(size=op.size * factor)
        if op.pipe == "SCALAR" and op.size == 0 and "gm" not in op.route and walked.grid.cores[1:]:
            return op  # Half of a small tile is misaligned, and its fallback loops go with that.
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
    return op.route == "gm_to_l1" and op.storage is not None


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
