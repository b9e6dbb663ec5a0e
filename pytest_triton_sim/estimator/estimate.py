"""From the final IR to a Profile: walk the blocks, time them, and deal them to the chip's cores."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import in_user_code
from pytest_triton_sim.compiler.frontend import BLOCKS_IN_A_LOOP, Lowered
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator import notes
from pytest_triton_sim.estimator.schedule import Played, play
from pytest_triton_sim.estimator.trace import Event, Kind, count
from pytest_triton_sim.estimator.walk.blocks import Walked, entry_points, walk_grid
from pytest_triton_sim.estimator.walk.machine import Machine
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Core, CoreKind, Profile, Row, Work


@dataclass(frozen=True)
class _Timed:
    """What one core does for one variant of a block."""

    events: Counter[Event]
    played: Played


def estimate(
    module: Module,
    launch: Launch,
    launch_path: Path,
    lowered: Lowered,
    compiled: Compiled,
    chip: Chip,
) -> Profile:
    blocks = math.prod(launch.grid)
    cores = chip.cube_cores if "cube" in entry_points(module) else chip.vector_cores
    looped = BLOCKS_IN_A_LOOP in lowered.flags
    machine = Machine(module, launch, launch_path, chip.ub_bytes)
    launched = (min(blocks, cores),) if looped else launch.grid
    walked = walk_grid(machine, lowered.arguments, launch.grid, launched)
    timed = [
        [_Timed(count(t), p) for t, p in zip(traces, play(traces, machine.spend), strict=True)]
        for traces in walked.variants
    ]
    places = dict(_places(module.root, None, module, launch))
    slowest = _slowest_cores(walked, timed, cores, places)
    totals = _totals(walked, timed)
    work = Work(
        bytes_read=totals["bytes_read"],
        bytes_written=totals["bytes_written"],
        macs=totals["macs"],
        vector_elements=totals["vector_elements"],
        scalar_accesses=totals["scalar_accesses"],
        waits=totals["waits"],
        ub_bytes=compiled.ub_bytes,
        ub_capacity=chip.ub_bytes,
        blocks=blocks,
        blocks_walked=blocks if looped and walked.exact else walked.walked,
        unknown_ops=tuple(sorted(machine.unknown_ops)),
    )
    unanswered = any(core.played.unanswered for variant in timed for core in variant)
    return Profile(
        "estimate",
        slowest.get("cube"),
        slowest.get("vector"),
        work,
        reliable=notes.is_reliable(machine, walked),
        notes=(
            *notes.on_walk(machine, places, unanswered),
            *notes.on_transfers((core.events for variant in timed for core in variant), places),
            *compiled.notes,
            *notes.on_grid(walked, blocks, cores, looped),
        ),
    )


def _places(
    parent: Op, around: Place | None, module: Module, launch: Launch
) -> Iterator[tuple[int, Place | None]]:
    """Each op's innermost line in the user's code. One without any takes the line around it."""
    known: dict[str, Place | None] = {}
    for block in parent.blocks():
        for op in block.ops:
            if op.location not in known:
                known[op.location] = in_user_code(module.frames(op), launch)
            place = known[op.location] or around
            yield op.index, place
            yield from _places(op, place, module, launch)


def _totals(walked: Walked, timed: list[list[_Timed]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for variant, blocks in _tally(walked.variant_of):
        for core in timed[variant]:
            for event, times in core.events.items():
                totals[event.measure] += event.amount * times * blocks
                totals["waits"] += (event.kind is Kind.AWAIT_SIGNAL) * times * blocks
    return totals


def _tally(variants: NDArray[Any]) -> list[tuple[int, int]]:
    return [(variant, n) for variant, n in enumerate(np.bincount(variants).tolist()) if n]


def _slowest_cores(
    walked: Walked, timed: list[list[_Timed]], cores: int, places: dict[int, Place | None]
) -> dict[CoreKind, Core]:
    """Blocks are dealt in turn. A core starts its next block when its partners have finished."""
    spans = [max(core.played.elapsed for core in variant) for variant in timed]
    slowest: dict[CoreKind, tuple[int, int, int]] = {}
    for number in range(cores):
        dealt = walked.variant_of[number::cores]
        total = sum(spans[variant] * blocks for variant, blocks in _tally(dealt))
        for member, kind in enumerate(walked.cores):
            idle = spans[dealt[-1]] - timed[dealt[-1]][member].played.elapsed if len(dealt) else 0
            if kind not in slowest or total - idle > slowest[kind][0]:
                slowest[kind] = total - idle, number, member
    found = {}
    for kind, (elapsed, number, member) in slowest.items():
        share = [(timed[v][member], n) for v, n in _tally(walked.variant_of[number::cores])]
        found[kind] = Core(_name(walked.cores, number, member), _rows(share, places), elapsed)
    return found


def _name(kinds: tuple[CoreKind, ...], number: int, member: int) -> str:
    """As the simulator names its cores."""
    if kinds[member] == "cube":
        return f"core{number}.cubecore0"
    group, side = (number, member - 1) if "cube" in kinds else divmod(number, 2)
    return f"core{group}.veccore{side}"


def _rows(share: list[tuple[_Timed, int]], places: dict[int, Place | None]) -> tuple[Row, ...]:
    """Cycles are summed over a core's blocks, but calls are those of one block.

    The rules tell loops by their calls, and running many blocks does not make a loop.
    """
    cycles: Counter[tuple[int, str, str]] = Counter()
    calls: Counter[tuple[int, str, str]] = Counter()
    for block, blocks in share:
        in_block: Counter[tuple[int, str, str]] = Counter()
        for event, times in block.events.items():
            if event.instr:
                key = event.site, event.instr, event.pipe
                spent = (event.busy + event.latency) * times + block.played.stalls[event]
                cycles[key] += spent * blocks
                in_block[key] += event.calls * times
        calls |= in_block
    return tuple(
        Row(instr, pipe, calls[site, instr, pipe], spent, *(places[site] or (None, None)))
        for (site, instr, pipe), spent in sorted(cycles.items())
    )
