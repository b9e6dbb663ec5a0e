"""Lists a launch's work, before any of it has a price."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.compiler.ir.reader import Module
from pytest_triton_sim.compiler.masks import Untrimmed
from pytest_triton_sim.estimator import notes, sharing
from pytest_triton_sim.estimator.costs import ARGUMENT_LINE_BYTES
from pytest_triton_sim.estimator.operations import Operation, ceil_div, count_operations
from pytest_triton_sim.estimator.sites import Sites, read_sites
from pytest_triton_sim.estimator.walk.addresses import Addresses, walk_addresses
from pytest_triton_sim.estimator.walk.grid import (
    WalkedGrid,
    argument_bytes,
    entry_points,
    walk_grid,
)
from pytest_triton_sim.estimator.walk.machine import IrMachine, ReadStorage
from pytest_triton_sim.launch.spec import Launch, Tensor
from pytest_triton_sim.model import Footprint, Note, Work


@dataclass(frozen=True)
class CompiledKernel:
    """What the compiler made of a launch. With `loops_over_grid`, one block starts on each core.

    `ub_live` is the most of UB that is in use at once.
    """

    module: Module
    arguments: tuple[Tensor | int | float, ...]
    loops_over_grid: bool = False
    ub_bytes: int | None = None
    notes: tuple[Note, ...] = ()
    untrimmed: Untrimmed = field(default_factory=Untrimmed)
    ub_live: int = 0
    lowering: str | None = None


@dataclass(frozen=True)
class WalkedLaunch:
    """All that is known of a launch before any price. Its blocks share so many `cores`.

    `counts` has the operations of each trace in `grid.variants`, and `totals` those of the whole
    launch. A block's cores fetch so many `argument_lines` between them.
    `ub_needed` is the part of UB that it cannot do without.
    """

    launch: Launch
    grid: WalkedGrid
    cores: int
    counts: list[list[Counter[Operation]]]
    totals: Counter[Operation]
    traffic: sharing.Traffic
    argument_lines: int
    sites: Sites
    addresses: Addresses
    work: Work
    reliable: bool
    notes: tuple[Note, ...]
    steps: int
    loops_over_grid: bool
    ub_needed: float

    def statement(self, site: int) -> str:
        """The source of the statement that a site is from."""
        return self.launch.statement_at(*self.sites.plain[site])

    def operations(self, site: int) -> set[str]:
        """The calls in the statement that a site is from, and `%` if it has one."""
        return self.launch.operations_at(*self.sites.plain[site])


def walk_launch(
    kernel: CompiledKernel, launch: Launch, chip: Chip, read_storage: ReadStorage
) -> WalkedLaunch:
    """Lists the operations of a launch. No cost has a say in them, so any model can price them."""
    module, looped, blocks = kernel.module, kernel.loops_over_grid, math.prod(launch.grid)
    cores = chip.cube_cores if "cube" in entry_points(module) else chip.vector_cores
    machine = IrMachine(module, launch.storages, read_storage, chip.ub_bytes)
    given = [*kernel.arguments, *launch.grid]
    launched = (min(blocks, cores),) if looped else launch.grid
    grid = walk_grid(machine, given, launched)
    counts = [[count_operations(trace) for trace in traces] for traces in grid.variants]
    totals: Counter[Operation] = Counter()
    for variant, equal_blocks in tally(grid.variant_of):
        for core in counts[variant]:
            totals.update({op: times * equal_blocks for op, times in core.items()})

    def total(amount: Callable[[Operation], int]) -> int:
        return sum(amount(op) * times for op, times in totals.items())

    work = Work(
        bytes_read=total(lambda op: op.size * op.route.startswith("gm")),
        bytes_written=total(lambda op: op.size * op.route.endswith("gm")),
        macs=total(lambda op: op.elements * (op.kind == "mmad")),
        vector_elements=total(lambda op: op.elements * (op.pipe == "VECTOR")),
        scalar_accesses=total(lambda op: op.calls * (op.kind in ("load", "store"))),
        waits=total(lambda op: op.kind == "wait_signal"),
        ub_bytes=kernel.ub_bytes,
        ub_capacity=chip.ub_bytes,
        blocks=blocks,
        blocks_walked=blocks if looped and grid.exact else grid.walked,
        unknown_ops=tuple(sorted(machine.unknown_ops)),
        footprints=_footprints(launch, totals),
        lowering=kernel.lowering,
    )
    sites, sizes = read_sites(module, launch, looped), [each.size for each in launch.storages]
    seen = walk_addresses(
        machine.fresh(addresses=True), given, launched, sizes, sites.grid_loops, grid.variant_of
    )
    overruns = {
        site: overrun
        for site, overrun in seen.overruns.items()
        if sites.places[site]
        not in (kernel.untrimmed.start if overrun.bytes < 0 else kernel.untrimmed.end)
    }
    return WalkedLaunch(
        launch,
        grid,
        cores,
        counts,
        totals,
        sharing.traffic(totals.items(), reachable_bytes(launch)),
        ceil_div(argument_bytes(module), ARGUMENT_LINE_BYTES) * len(grid.cores),
        sites,
        Addresses(overruns, seen.reloads),
        work,
        notes.is_reliable(machine, grid),
        (*notes.on_walk(machine, sites.places), *kernel.notes, *notes.on_grid(grid)),
        machine.steps,
        looped,
        min(kernel.ub_live, kernel.ub_bytes or 0) / chip.ub_bytes,
    )


def _footprints(launch: Launch, totals: Counter[Operation]) -> dict[str, Footprint]:
    moved: Counter[tuple[int | None, bool]] = Counter()
    for op, times in totals.items():
        moved[op.storage, op.route.endswith("gm")] += sharing.global_bytes(op) * times
    by_storage = [
        Footprint(size, min(moved[number, False], size), min(moved[number, True], size))
        for number, size in enumerate(reachable_bytes(launch))
    ]
    return {name: by_storage[tensor.storage] for name, tensor in launch.tensors.items()}


def reachable_bytes(launch: Launch) -> list[int]:
    """How much of each storage the launch's tensors span. They may be views of a large pool."""
    spans = [0] * len(launch.storages)
    for tensor in set(launch.tensors.values()):
        spans[tensor.storage] += tensor.extent
    return [min(span, each.size) for span, each in zip(spans, launch.storages, strict=True)]


def tally(variants: NDArray[Any]) -> list[tuple[int, int]]:
    """Each variant among some blocks, with the number of blocks that have it."""
    return [(variant, n) for variant, n in enumerate(np.bincount(variants).tolist()) if n]
