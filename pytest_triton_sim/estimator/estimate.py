"""The entry points: `walk_launch` lists a launch's work, and `estimate` makes a Profile of it."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.compiler.failures import in_user_code
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator import notes
from pytest_triton_sim.estimator.costs import CostModel, price
from pytest_triton_sim.estimator.operations import Operation, count_operations
from pytest_triton_sim.estimator.schedule import CoreSchedule, schedule_block
from pytest_triton_sim.estimator.walk.grid import WalkedGrid, entry_points, walk_grid
from pytest_triton_sim.estimator.walk.machine import IrMachine, ReadStorage, StepCounter
from pytest_triton_sim.launch.spec import Launch, Tensor
from pytest_triton_sim.model import Core, CoreKind, Note, Profile, Row, Work


@dataclass(frozen=True)
class CompiledKernel:
    """What the compiler made of a launch. With `loops_over_grid`, one block starts on each core."""

    module: Module
    arguments: tuple[Tensor | int | float, ...]
    loops_over_grid: bool = False
    ub_bytes: int | None = None
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class WalkedLaunch:
    """All that is known of a launch before any price. Its blocks share so many `cores`.

    `counts` has the operations of each trace in `grid.variants`.
    """

    grid: WalkedGrid
    cores: int
    counts: list[list[Counter[Operation]]]
    places: notes.Places
    work: Work
    reliable: bool
    walk_notes: tuple[Note, ...]
    launch_notes: tuple[Note, ...]
    steps: int


def walk_launch(
    kernel: CompiledKernel, launch: Launch, chip: Chip, read_storage: ReadStorage
) -> WalkedLaunch:
    """Lists the operations of a launch. No cost has a say in them, so any model can price them."""
    module, looped, blocks = kernel.module, kernel.loops_over_grid, math.prod(launch.grid)
    cores = chip.cube_cores if "cube" in entry_points(module) else chip.vector_cores
    machine = IrMachine(module, launch.storages, read_storage, chip.ub_bytes)
    launched = (min(blocks, cores),) if looped else launch.grid
    grid = walk_grid(machine, [*kernel.arguments, *launch.grid], launched)
    counts = [[count_operations(trace) for trace in traces] for traces in grid.variants]
    places = _places(module.root, None, module, launch)
    totals = [
        (op, times * equal_blocks)
        for variant, equal_blocks in _tally(grid.variant_of)
        for core in counts[variant]
        for op, times in core.items()
    ]
    work = Work(
        bytes_read=sum(op.size * n for op, n in totals if op.route.startswith("gm")),
        bytes_written=sum(op.size * n for op, n in totals if op.route.endswith("gm")),
        macs=sum(op.elements * n for op, n in totals if op.kind == "mmad"),
        vector_elements=sum(op.elements * n for op, n in totals if op.pipe == "VECTOR"),
        scalar_accesses=sum(op.calls * n for op, n in totals if op.kind in ("load", "store")),
        waits=sum(n for op, n in totals if op.kind == "wait_signal"),
        ub_bytes=kernel.ub_bytes,
        ub_capacity=chip.ub_bytes,
        blocks=blocks,
        blocks_walked=blocks if looped and grid.exact else grid.walked,
        unknown_ops=tuple(sorted(machine.unknown_ops)),
    )
    on_walk, reliable = tuple(notes.on_walk(machine, places)), notes.is_reliable(machine, grid)
    on_launch = (
        *notes.on_transfers((core for variant in counts for core in variant), places),
        *kernel.notes,
        *notes.on_grid(grid, blocks, cores, looped),
    )
    return WalkedLaunch(
        grid, cores, counts, places, work, reliable, on_walk, on_launch, machine.steps
    )


def schedule_launch(walked: WalkedLaunch, costs: CostModel) -> list[list[CoreSchedule]]:
    """The schedule of each trace in `walked.grid.variants`. Its steps count on from the walk's."""
    counter = StepCounter(walked.steps)
    return [schedule_block(traces, costs, counter.count_steps) for traces in walked.grid.variants]


def estimate(walked: WalkedLaunch, costs: CostModel) -> Profile:
    """The Profile of a walked launch under a cost model, by its slowest core of each kind."""
    schedules = schedule_launch(walked, costs)
    cores = {}
    for kind, (elapsed, number, member) in _slowest_cores(walked, schedules).items():
        own = _tally(walked.grid.variant_of[number :: walked.cores])
        variants = [(walked.counts[v][member], schedules[v][member].stalls, n) for v, n in own]
        name = _core_name(walked.grid.cores, number, member)
        cores[kind] = Core(name, _rows(variants, costs, walked.places), elapsed)
    unmatched = any(core.has_unmatched_wait for variant in schedules for core in variant)
    on_schedule = (Note("wait-without-signal"),) if unmatched else ()
    caveats = walked.walk_notes + on_schedule + walked.launch_notes
    cube, vector = cores.get("cube"), cores.get("vector")
    return Profile("estimate", cube, vector, walked.work, walked.reliable, caveats)


def _places(parent: Op, around: Place | None, module: Module, launch: Launch) -> notes.Places:
    """Each op's innermost line in the user's code. One without any takes the line around it."""
    places: notes.Places = {}
    known: dict[str, Place | None] = {}
    for block in parent.blocks():
        for op in block.ops:
            if op.location not in known:
                known[op.location] = in_user_code(module.frames(op), launch)
            places[op.index] = place = known[op.location] or around
            places |= _places(op, place, module, launch)
    return places


def _tally(variants: NDArray[Any]) -> list[tuple[int, int]]:
    return [(variant, n) for variant, n in enumerate(np.bincount(variants).tolist()) if n]


def _slowest_cores(
    walked: WalkedLaunch, schedules: list[list[CoreSchedule]]
) -> dict[CoreKind, tuple[int, int, int]]:
    """The slowest core of each kind: its cycles, its group's number, and which member it is.

    Blocks go to the groups in turn. A core starts its next block when its partners have finished.
    """
    spans = [max(core.elapsed for core in variant) for variant in schedules]
    slowest: dict[CoreKind, tuple[int, int, int]] = {}
    for number in range(walked.cores):
        own = walked.grid.variant_of[number :: walked.cores]
        total = sum(spans[variant] * blocks for variant, blocks in _tally(own))
        for member, kind in enumerate(walked.grid.cores):
            idle = spans[own[-1]] - schedules[own[-1]][member].elapsed if len(own) else 0
            if kind not in slowest or total - idle > slowest[kind][0]:
                slowest[kind] = total - idle, number, member
    return slowest


def _core_name(kinds: tuple[CoreKind, ...], number: int, member: int) -> str:
    """The name that the simulator gives a core."""
    if kinds[member] == "cube":
        return f"core{number}.cubecore0"
    group, side = (number, member - 1) if "cube" in kinds else divmod(number, 2)
    return f"core{group}.veccore{side}"


def _rows(
    variants: list[tuple[Counter[Operation], Counter[Operation], int]],
    costs: CostModel,
    places: notes.Places,
) -> tuple[Row, ...]:
    """One core's rows, from the operations, the stalls and the number of each variant's blocks.

    Cycles are summed over blocks, but calls are those of one block: the rules tell loops by their
    calls, and running many blocks does not make a loop.
    """
    cycles: Counter[tuple[int, str, str]] = Counter()
    calls: Counter[tuple[int, str, str]] = Counter()
    for counts, stalls, blocks in variants:
        in_block: Counter[tuple[int, str, str]] = Counter()
        for op, times in counts.items():
            if op.kind != "global_bytes":
                key = op.site, op.instr, op.pipe
                cycles[key] += (sum(price(costs, op)) * times + stalls[op]) * blocks
                in_block[key] += op.calls * times
        calls |= in_block
    return tuple(
        Row(instr, pipe, calls[site, instr, pipe], spent, *(places[site] or (None, None)))
        for (site, instr, pipe), spent in sorted(cycles.items())
    )
