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
from pytest_triton_sim.estimator import notes, sharing
from pytest_triton_sim.estimator.costs import ARGUMENT_LINE_BYTES, CostModel
from pytest_triton_sim.estimator.operations import Operation, ceil_div, count_operations
from pytest_triton_sim.estimator.rows import START_SITE, busy_cycles, core_rows
from pytest_triton_sim.estimator.schedule import CoreSchedule, schedule_block
from pytest_triton_sim.estimator.walk.grid import (
    WalkedGrid,
    argument_bytes,
    entry_points,
    walk_grid,
)
from pytest_triton_sim.estimator.walk.machine import IrMachine, ReadStorage, StepCounter
from pytest_triton_sim.launch.spec import Launch, Tensor
from pytest_triton_sim.model import Core, CoreKind, Note, Profile, Work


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

    `counts` has the operations of each trace in `grid.variants`. A block's cores fetch so many
    `argument_lines` between them.
    """

    grid: WalkedGrid
    cores: int
    counts: list[list[Counter[Operation]]]
    traffic: sharing.Traffic
    argument_lines: int
    places: notes.Places
    work: Work
    reliable: bool
    notes: tuple[Note, ...]
    steps: int
    loops_over_grid: bool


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
    places[START_SITE] = Place(launch.kernel.file, launch.kernel.program_id_line)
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
    caveats = (
        *notes.on_walk(machine, places),
        *notes.on_transfers((core for variant in counts for core in variant), places),
        *kernel.notes,
        *notes.on_grid(grid, blocks, cores),
    )
    traffic = sharing.traffic(totals, _reachable_bytes(launch))
    lines = ceil_div(argument_bytes(module), ARGUMENT_LINE_BYTES) * len(grid.cores)
    return WalkedLaunch(
        grid,
        cores,
        counts,
        traffic,
        lines,
        places,
        work,
        notes.is_reliable(machine, grid),
        caveats,
        machine.steps,
        looped,
    )


def schedule_launch(walked: WalkedLaunch, costs: CostModel) -> list[list[CoreSchedule]]:
    """The schedule of each trace in `walked.grid.variants`. Its steps count on from the walk's."""
    counter = StepCounter(walked.steps)
    return [schedule_block(traces, costs, counter.count_steps) for traces in walked.grid.variants]


def estimate(
    walked: WalkedLaunch, costs: CostModel, schedules: list[list[CoreSchedule]] | None = None
) -> Profile:
    """The Profile of a walked launch under a cost model, by its busiest core of each kind."""
    schedules = schedules or schedule_launch(walked, costs)
    grid, (number, time) = walked.grid, sharing.busiest(_share_chip(walked, schedules, costs))
    own, elapsed = _tally(grid.variant_of[number :: walked.cores]), round(time.finish)
    cores: dict[CoreKind, Core] = {}
    for member in sorted(
        range(len(grid.cores)), key=lambda m: -sum(schedules[v][m].elapsed * n for v, n in own)
    ):
        if (kind := grid.cores[member]) not in cores:
            blocks = [(walked.counts[v][member], schedules[v][member].spent, n) for v, n in own]
            rows = core_rows(blocks, time, walked.traffic, walked.places)
            name = _core_name(grid.cores, number, member)
            cores[kind] = Core(name, rows, elapsed, busy=busy_cycles(rows))
    unmatched = any(core.has_unmatched_wait for variant in schedules for core in variant)
    caveats = walked.notes + ((Note("wait-without-signal"),) if unmatched else ())
    return Profile(
        "estimate",
        cores.get("cube"),
        cores.get("vector"),
        walked.work,
        walked.reliable,
        caveats,
        microseconds=elapsed / costs.chip.mhz,
        loops_over_grid=walked.loops_over_grid,
    )


def _share_chip(
    walked: WalkedLaunch, schedules: list[list[CoreSchedule]], costs: CostModel
) -> list[sharing.CoreTime]:
    if not len(variant_of := walked.grid.variant_of):
        return [sharing.CoreTime(0, 0, {})]
    spans = np.array([max(core.elapsed for core in variant) for variant in schedules], float)
    variants = zip(walked.counts, schedules, strict=True)
    needs = np.array([sharing.demands(*variant, walked.traffic, costs) for variant in variants])
    lines = walked.argument_lines
    return sharing.run_grid(spans[variant_of], needs[variant_of], walked.cores, lines, costs)


def _reachable_bytes(launch: Launch) -> list[int]:
    """How much of each storage the launch's tensors span. They may be views of a large pool."""
    spans = [0] * len(launch.storages)
    for tensor in set(launch.tensors.values()):
        spans[tensor.storage] += tensor.extent
    return [min(span, each.size) for span, each in zip(spans, launch.storages, strict=True)]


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


def _core_name(kinds: tuple[CoreKind, ...], number: int, member: int) -> str:
    """The name that the simulator gives a core."""
    if kinds[member] == "cube":
        return f"core{number}.cubecore0"
    group, side = (number, member - 1) if "cube" in kinds else divmod(number, 2)
    return f"core{group}.veccore{side}"
