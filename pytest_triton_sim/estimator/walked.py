"""Lists a launch's work, before any of it has a price."""

from __future__ import annotations

import functools
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.accesses.account import Account
from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.chips import Architecture, Chip
from pytest_triton_sim.compiler.ir.reader import Module
from pytest_triton_sim.estimator import notes, sharing
from pytest_triton_sim.estimator.limits import DEFAULT_LIMITS, WalkLimits
from pytest_triton_sim.estimator.locality import (
    Locality,
    ScalarLoads,
    read_localities,
    read_scalar_loads,
)
from pytest_triton_sim.estimator.operations import (
    Operation,
    count_operations,
    rewrite_counts,
    rewrite_trace,
)
from pytest_triton_sim.estimator.sites import Sites, read_sites
from pytest_triton_sim.estimator.walk import grid_loop
from pytest_triton_sim.estimator.walk.addresses import Addresses, walk_addresses
from pytest_triton_sim.estimator.walk.blocks import argument_lines, entry_points
from pytest_triton_sim.estimator.walk.grid import WalkedGrid, walk_grid
from pytest_triton_sim.estimator.walk.machine import IrMachine, ReadStorage
from pytest_triton_sim.launch.spec import Launch, Tensor
from pytest_triton_sim.model import Note, Work


@dataclass(frozen=True)
class CompiledKernel:
    """What the compiler made of a launch."""

    #: Its final IR.
    module: Module
    #: The arguments that are left after specialization, in order.
    arguments: tuple[Tensor | int | float, ...]
    #: Whether one block starts on each core and loops over the grid.
    loops_over_grid: bool = False
    #: The end of the highest buffer in UB, if the compiler reported one.
    ub_bytes: int | None = None
    #: The compiler's caveats, such as options that it dropped.
    notes: tuple[Note, ...] = ()
    #: The most of UB that is in use at once.
    ub_live: int = 0


@dataclass(frozen=True)
class WalkedLaunch:
    """All that is known of a launch before its operations are priced."""

    launch: Launch
    #: The final IR that was walked.
    module: Module
    #: That of the chip that it was walked for.
    architecture: Architecture
    #: The blocks that start. Each runs several programs if it loops over the grid.
    grid: WalkedGrid
    #: How many blocks the chip runs at once.
    cores: int
    #: How often each operation runs, for each class of block and each of its cores.
    counts: list[list[Counter[Operation]]]
    #: How often each operation runs in the whole launch.
    totals: Counter[Operation]
    #: How the accesses lie in each storage.
    localities: tuple[Locality, ...]
    #: How the scalar unit's loads from global memory lie, by site.
    scalar_loads: dict[int, ScalarLoads]
    traffic: sharing.Traffic
    #: The cache lines of arguments that all the cores of one block fetch.
    argument_lines: int
    sites: Sites
    addresses: Addresses
    #: The totals that the report shows.
    work: Work
    #: False if the walk made a guess or took a sample that may be far off.
    reliable: bool
    notes: tuple[Note, ...]
    #: The limits of the walk, which go on to hold for scheduling.
    limits: WalkLimits
    #: The steps that the walk took.
    steps: int
    #: Whether one block starts on each core and loops over the grid.
    loops_over_grid: bool
    #: The part of UB that the kernel cannot do without.
    ub_needed: float
    #: The kernel in Triton's IR, if there was an account.
    source: Kernel | None = None

    @property
    def programs_per_block(self) -> NDArray[Any]:
        """How many programs each block runs."""
        blocks = len(self.grid.class_of)
        return np.bincount(np.arange(self.work.blocks) % max(blocks, 1))

    def statement(self, site: int) -> str:
        """The source of the statement that a site is from."""
        return self.launch.statement_at(*self.sites.plain[site])

    def operations(self, site: int) -> set[str]:
        """The calls in the statement that a site is from, and `%` if it has one."""
        return self.launch.operations_at(*self.sites.plain[site])


def walk_launch(
    kernel: CompiledKernel,
    launch: Launch,
    chip: Chip,
    read_storage: ReadStorage,
    limits: WalkLimits = DEFAULT_LIMITS,
    account: Account | None = None,
) -> WalkedLaunch:
    """Lists the operations of a launch. They depend on no cost, so any model can price them.

    Without an `account` of its accesses, they are taken to spread evenly over their tensors.
    """
    module, looped, blocks = kernel.module, kernel.loops_over_grid, math.prod(launch.grid)
    arch = chip.require_architecture()
    cores = chip.cores_for(multiplies="cube" in entry_points(module))
    machine = IrMachine(module, launch.storages, read_storage, chip, limits)
    given = [*kernel.arguments, *launch.grid]
    grid = programs = walk_grid(machine, given, launch.grid)
    if looped:
        grid = grid_loop.deal_to_cores(machine, given, programs, cores)

    totals = grid_loop.count_all(programs, cores if looped else blocks)
    sites = read_sites(module, launch)
    scalar_loads = read_scalar_loads(account, totals, sites, arch) if account else {}
    if scalar_loads:
        grid, totals = _with_misses(grid, totals, scalar_loads)
    counts = [[count_operations(trace) for trace in traces] for traces in grid.classes]
    localities = read_localities(launch, account, totals, cores, arch)
    traffic = sharing.traffic(totals.items(), localities, arch.l2_line_bytes)

    runs = totals.items()
    work = Work(
        bytes_read=sum(op.size * times for op, times in runs if op.reads_global),
        bytes_written=sum(op.size * times for op, times in runs if op.writes_global),
        macs=sum(op.elements * times for op, times in runs if op.kind == "mmad"),
        vector_elements=sum(op.elements * times for op, times in runs if op.pipe == "VECTOR"),
        scalar_accesses=sum(op.calls * times for op, times in runs if op.kind in ("load", "store")),
        waits=sum(times for op, times in runs if op.kind == "wait_signal"),
        ub_bytes=kernel.ub_bytes,
        ub_capacity=chip.ub_bytes,
        blocks=blocks,
        blocks_walked=programs.walked,
        unknown_ops=tuple(sorted(machine.unknown_ops)),
        footprints={
            name: traffic.footprints[tensor.storage] for name, tensor in launch.tensors.items()
        },
    )

    sizes = [storage.size for storage in launch.storages]
    addresses = walk_addresses(
        machine.fresh(addresses=True), given, launch.grid, sizes, programs.class_of
    )
    return WalkedLaunch(
        launch=launch,
        architecture=arch,
        grid=grid,
        module=module,
        cores=cores,
        counts=counts,
        totals=totals,
        localities=localities,
        scalar_loads=scalar_loads,
        traffic=traffic,
        argument_lines=argument_lines(module, arch) * len(grid.cores),
        sites=sites,
        addresses=addresses,
        work=work,
        reliable=notes.is_reliable(machine, programs) and grid.representative,
        notes=(
            *notes.note_walk(machine, sites.places),
            *kernel.notes,
            *notes.note_grid(programs, grid),
        ),
        limits=limits,
        steps=machine.steps,
        loops_over_grid=looped,
        ub_needed=min(kernel.ub_live, kernel.ub_bytes or 0) / chip.ub_bytes,
        source=account.kernel if account else None,
    )


def _with_misses(
    grid: WalkedGrid, totals: Counter[Operation], loads: dict[int, ScalarLoads]
) -> tuple[WalkedGrid, Counter[Operation]]:
    """Gives each scalar load from global memory the part that misses at its site."""

    @functools.cache
    def rewrite(op: Operation) -> Operation:
        is_load = op.kind == "load" and op.reads_global and op.site in loads
        return op._replace(missed=loads[op.site].missed) if is_load else op

    classes = [tuple(rewrite_trace(trace, rewrite) for trace in each) for each in grid.classes]
    return replace(grid, classes=classes), rewrite_counts(totals, rewrite)


def tally(classes: NDArray[Any]) -> list[tuple[int, int]]:
    """Given the class of each of some blocks, returns each class with its number of blocks."""
    return [(each, blocks) for each, blocks in enumerate(np.bincount(classes).tolist()) if blocks]
