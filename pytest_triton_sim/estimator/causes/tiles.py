"""The cause in a tile's size: each round pays latencies that a larger tile would pay less often."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from dataclasses import replace

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.diagnosis.rules import LEAST_GAIN
from pytest_triton_sim.estimator.bound import peak_cycles
from pytest_triton_sim.estimator.causes.elements import per_element_operations
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.settings import confirm, larger_tiles
from pytest_triton_sim.estimator.causes.what_if import (
    Blocks,
    WhatIf,
    is_tile_transfer,
    scaled,
)
from pytest_triton_sim.estimator.operations import Operation, Rewrite
from pytest_triton_sim.launch.tiles import tile_sizes
from pytest_triton_sim.model import Figures, Finding


def small_transfers(what_if: WhatIf) -> Finding | None:
    """What if as many rounds were joined as there is room for? After rounds, programs join."""
    walked = what_if.walked
    moves = [op for op in walked.totals if is_tile_transfer(op, walked)]
    multiplies = [op for op in walked.totals if op.kind == "mmad"]
    if not moves or per_element_operations(what_if):
        return None
    factor = growth(what_if)
    cycles: float | None = None
    if what_if.trials and _has_work_to_join(what_if) and _sizes_to_raise(what_if):
        # The room and the what-if are guesses, and the compiler knows. So a size is always tried.
        factor, cycles = max(factor, 2), math.floor(what_if.cycles / LEAST_GAIN)
        with contextlib.suppress(Refusal):
            cycles = min(cycles, _cycles_when_joined(what_if, factor))
    elif factor >= 2:
        cycles = _cycles_when_joined(what_if, factor)
    if cycles is not None:
        figures = _multiplied(what_if, multiplies) if multiplies else _moved(what_if, factor)
        figures["factor"] = factor
        found = what_if.finding(
            "small-transfers", cycles, _round_bytes(what_if), multiplies or moves, figures
        )
        if larger_tile := with_larger_tile(what_if, found, factor):
            return larger_tile
    return _batched(what_if, moves) if what_if.is_recurrent and not multiplies else None


def _has_work_to_join(what_if: WhatIf) -> bool:
    """Whether a larger tile would leave fewer rounds, or fewer waves that are not mostly starts."""
    rounds = what_if.rounds if what_if.walked.launch.multiplies else what_if.joinable_rounds
    has_waves = len(what_if.blocks.spans) > what_if.walked.cores
    return rounds > 1 or (has_waves and not _starts_count(what_if))


def _starts_count(what_if: WhatIf) -> bool:
    return what_if.time.starting >= LIMITS.starting_share * what_if.cycles


def _cycles_when_joined(what_if: WhatIf, factor: int) -> float:
    """The launch's cycles with a tile of `factor` times the size."""
    walked, blocks = what_if.walked, len(what_if.blocks.spans)
    larger = _larger(what_if, factor)
    spans, needs = what_if.rewritten(larger, per=factor)
    joined = max(1, factor / what_if.joinable_rounds)
    if any(op.kind == "mmad" for op in walked.totals):
        # A product's tile grows along two axes of the grid, and only the third is its loop's.
        joined = max(joined, factor ** (2 / 3))
    rounds_left = max(1, what_if.rounds * joined / factor)
    spans = spans + _unshared(what_if, larger, factor, rounds_left) * what_if.blocks.spans
    # Where starts count, they are a cause of their own.
    if joined > 1 and blocks >= 2 * walked.cores and not _starts_count(what_if):
        programs = max(1, int(blocks / joined / walked.cores)) * walked.cores
        return what_if.run_evenly(programs, spans.sum() / programs, Blocks(spans, needs))
    return what_if.run(Blocks(spans, needs))


def with_larger_tile(what_if: WhatIf, finding: Finding, factor: int) -> Finding | None:
    """Gives a finding the sizes that make its tile larger, and the gain that they really have.

    Where no size can, the kernel must take several rows at once. That is no cure for a product.
    """
    launch = what_if.walked.launch
    if names := _sizes_to_raise(what_if):
        return confirm(what_if, finding, larger_tiles(launch, names, factor))
    return None if launch.multiplies or _takes_an_index_each_round(what_if) else finding


def _sizes_to_raise(what_if: WhatIf) -> list[str]:
    """The constexprs that would join rounds, or else programs. Any of a product's may grow."""
    launch = what_if.walked.launch
    in_loop = what_if.own_rounds > 1 and not what_if.is_recurrent
    sizes = [size for size in tile_sizes(launch) if size.can_grow]
    return [size.name for size in sizes if launch.multiplies or size.in_loop == in_loop]


def _takes_an_index_each_round(what_if: WhatIf) -> bool:
    """Whether each round loads an index. Several rounds in one tile would then be a gather."""
    walked = what_if.walked
    rounds = what_if.own_rounds * walked.work.blocks
    return any(
        op.reads_global and what_if.reads_indices(op) and times >= LIMITS.frequent_share * rounds
        for op, times in walked.totals.items()
        if op.kind == "global_bytes"
    )


def _batched(what_if: WhatIf, moves: list[Operation]) -> Finding | None:
    """What if the rounds of a recurrence that cannot be wider shared their transfers?"""
    batch = _power_of_two_within(min(_room(what_if, []), what_if.own_rounds))
    if batch < 2:
        return None
    loads, stores = what_if.costs.load_latency_cycles, what_if.costs.store_latency_cycles
    costs = replace(
        what_if.costs, load_latency_cycles=loads / batch, store_latency_cycles=stores / batch
    )
    cycles = what_if.run(replace(what_if, costs=costs).rewritten(lambda op: op))
    figures: Figures = {"each": "round", "ub": what_if.walked.ub_needed, "batch": batch}
    return what_if.finding("small-transfers", cycles, _round_bytes(what_if), moves, figures)


def _round_bytes(what_if: WhatIf) -> int:
    own = (pair for core in what_if.walked.counts[what_if.typical] for pair in core.items())
    return (
        sum(op.size * n for op, n in own if is_tile_transfer(op, what_if.walked)) // what_if.rounds
    )


def growth(what_if: WhatIf) -> int:
    """How many times as large a tile can be, with room on the chip and work for every core."""
    walked = what_if.walked
    multiplies = [op for op in walked.totals if op.kind == "mmad"]
    waves = max(1, len(what_if.blocks.spans) // walked.cores)
    return _power_of_two_within(min(_room(what_if, multiplies), what_if.joinable_rounds * waves))


def _power_of_two_within(room: float) -> int:
    return 1 << int(math.log2(max(1, room)))


def _moved(what_if: WhatIf, factor: int) -> Figures:
    figures: Figures = {"each": "round" if what_if.own_rounds > 1 else "program"}
    figures["ub"] = what_if.walked.ub_needed
    if what_if.is_recurrent:
        return figures | {"recurrences": factor}
    if what_if.walked.launch.facts.has_one_axis:
        figures["rows"] = factor
    return figures


def _multiplied(what_if: WhatIf, multiplies: list[Operation]) -> Figures:
    walked = what_if.walked
    m, k, n = min((op.shape for op in _whole(multiplies)), key=lambda s: (s[0] * s[2], s))
    peak = sum(peak_cycles(op, what_if.costs) * walked.totals[op] for op in multiplies)
    figures: Figures = {"kind": "cube", "m": m, "k": k, "n": n}
    figures["peak"] = peak / walked.cores / what_if.cycles
    cube = walked.counts[what_if.typical][0]
    signals = sum(times for op, times in cube.items() if op.kind == "signal")
    return figures | ({"kind": "mixed"} if signals >= what_if.rounds else {})


def _whole(multiplies: list[Operation]) -> list[Operation]:
    """The largest multiply at each site. The others are at the edge of a tensor."""
    return list({op.site: op for op in sorted(multiplies, key=lambda op: op.elements)}.values())


def _room(what_if: WhatIf, multiplies: list[Operation]) -> float:
    """How many times the work of a round the buffers can hold."""
    needed, shapes = what_if.walked.ub_needed, [op.shape for op in _whole(multiplies)]
    in_ub = 1 / needed if needed else math.inf
    if not shapes:
        return in_ub
    # The smallest product can grow while the accumulators beside it stay as they are.
    smallest = min(m * n for m, _, n in shapes)
    product = LIMITS.bytes_per_product_element * smallest / what_if.costs.chip.ub_bytes
    in_cube = min(math.prod(max(1, LIMITS.full_side / side) for side in shape) for shape in shapes)
    return min(in_cube, max(in_ub, 1 + (1 - needed) / product))


def _larger(what_if: WhatIf, factor: int) -> Rewrite:
    """The rewrite to a larger tile. A multiply grows along its three axes, an operand along two."""
    walked, side = what_if.walked, factor ** (1 / 3)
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
            blocks = math.ceil(op.size * times / rows / walked.architecture.ub_block_bytes)
            return op._replace(size=rows * blocks * walked.architecture.ub_block_bytes, bursts=rows)
        if op.pipe == "VECTOR" and op.repeats == 1 and op.elements:  # Its one repeat has room.
            return op._replace(repeats=math.ceil(peak_cycles(op, what_if.costs) * factor))
        return scaled(op, factor)

    return larger


def _is_operand(op: Operation) -> bool:
    return op.route == "gm_to_l1" and op.storage is not None


def _unshared(what_if: WhatIf, larger: Rewrite, factor: int, rounds_left: float) -> float:
    """The part of a block's time that the what-if with larger tiles wrongly wins.

    Loops over elements grow with their tile, and fewer rounds leave less to overlap.
    """
    before = max(core.elapsed for core in what_if.schedules[what_if.typical])
    looped: Counter[str] = Counter()
    for op, cycles in what_if.schedules[what_if.typical][-1].spent.items():
        if op.site in what_if.walked.sites.lowered:
            looped[op.pipe] += cycles
    lost = max(looped.values(), default=0) * (1 - 1 / factor)
    if len(what_if.walked.grid.cores) == 1 and what_if.rounds > 1:
        (core,) = what_if.schedule(what_if.typical, larger)
        in_turn = sum(cycles for op, cycles in core.spent.items() if op.pipe != "SCALAR")
        lost += max(0, in_turn - core.elapsed) / factor / rounds_left
    return lost / max(before, 1)
