"""Walks some blocks again for their loads: those outside a storage, and those made twice.

The grid's corners and each loop's last round go first, since that is where a tile runs over.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator.values import View
from pytest_triton_sim.estimator.walk import control, sync
from pytest_triton_sim.estimator.walk.blocks import Arguments, BlockRunner
from pytest_triton_sim.estimator.walk.dataflow import address_operands
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner
from pytest_triton_sim.estimator.walk.program import compile_op


@dataclass(frozen=True)
class Overrun:
    """A load that leaves its storage."""

    #: The storage's number in the launch.
    storage: int
    #: The byte of the storage at which the accessed argument starts.
    base: int
    #: How far the access reaches past the end. If negative, how far before the start.
    bytes: int


@dataclass(frozen=True)
class Reload:
    """A load of data that its program had loaded before."""

    #: The part of its bytes that were loaded before.
    part: float
    #: The site that loaded them first.
    first: int


@dataclass(frozen=True)
class Addresses:
    """What the addresses of a launch show, by site."""

    #: The worst overrun of each site that has any.
    overruns: dict[int, Overrun]
    reloads: dict[int, Reload]


def walk_addresses(
    machine: IrMachine,
    given: Arguments,
    launched: tuple[int, ...],
    storage_bytes: Sequence[int],
    class_of: NDArray[Any],
) -> Addresses:
    """Walks on a fresh `machine`."""
    watcher, limits = _Watcher(storage_bytes), machine.limits
    machine.block_num = math.prod(launched)
    is_small = machine.block_num <= limits.address_blocks
    budget = limits.small_grid_address_steps if is_small else limits.address_steps
    runner = BlockRunner(machine, given, watcher.compile_ops)
    blocks = _likeliest_first(launched, class_of, limits.address_blocks)
    with contextlib.suppress(Refusal):
        for number, block in enumerate(blocks):
            if number > 2 and machine.steps > budget:  # The first three are the likeliest by far.
                break
            for program in runner.programs:
                watcher.begin_program()
                machine.guesses.clear()
                runner.run_core(block, program)
    return Addresses(watcher.overruns, watcher.reloads())


def _likeliest_first(grid: tuple[int, ...], class_of: NDArray[Any], count: int) -> list[int]:
    """Lists the blocks to try, from the likeliest to run over.

    They are the last and the first, those before a change of class, the grid's corners, and then
    `count` that are evenly spread.
    """
    last = math.prod(grid) - 1
    if last < 0:
        return []
    edges = np.flatnonzero(np.diff(class_of))[: count // 8].tolist()
    positions = itertools.product(*((size - 1, 0) for size in grid))
    corners = [int(np.ravel_multi_index(position, grid)) for position in positions]
    spread = np.linspace(last, 0, count, dtype=np.int64).tolist()
    return list(dict.fromkeys([last, 0, *edges, *corners, *spread]))


class _Watcher:
    """Compiles the ops that addresses need, with a look at each access to global memory."""

    def __init__(self, storage_bytes: Sequence[int]) -> None:
        self._storage_bytes = storage_bytes
        self.overruns: dict[int, Overrun] = {}
        #: The site that first loaded each view in this program.
        self._loaded: dict[object, int] = {}
        #: The view that each site loaded last in this program.
        self._latest: dict[int, object] = {}
        #: How often each site has loaded, and how often that was a reload.
        self._loads: Counter[int] = Counter()
        self._again: Counter[int] = Counter()
        #: For each site that reloads, the site that loaded its data first.
        self._first: dict[int, int] = {}
        #: The sites that load more than one view in a program.
        self._moving: set[int] = set()

    def begin_program(self) -> None:
        self._loaded.clear()
        self._latest.clear()

    def reloads(self) -> dict[int, Reload]:
        reloads = {}
        for site, again in self._again.items():
            loads = self._loads[site]
            # A load that stays in one place counts whole, as few of its loop's rounds were walked.
            stays = site not in self._moving and 2 * again > loads
            reloads[site] = Reload(1 if stays else again / loads, self._first[site])
        return reloads

    def compile_ops(self, ops: list[Op], machine: IrMachine) -> control.CompiledOps:
        runners = []
        for op in ops:
            runners += [self._compile_watch(op, machine), self._compile_op(op, machine)]
        return [runner for runner in runners if runner], []

    def _compile_op(self, op: Op, machine: IrMachine) -> OpRunner | None:
        if op.name in control.OPS:
            bodies = [control.compile_region(r, machine, self.compile_ops) for r in op.regions]
            return control.OPS[op.name](op, bodies, machine)
        flow = machine.dataflow
        if op.name.endswith(sync.OPS) or not (flow.makes_needed_value(op) or flow.reads_memory):
            return None
        return compile_op(op, machine)[0]

    def _compile_watch(self, op: Op, machine: IrMachine) -> OpRunner | None:
        if not (operands := address_operands(op, machine.module)):
            return None
        values, (place, *indices) = machine.values, operands
        if place != op.operands[0]:  # It writes.
            return None
        is_tile = op.name == "func.call"
        # A program cannot keep all of Cube's operands, so only one that stays put is a reload.
        for_cube = is_tile and "address_space<ub>" not in machine.module.types[op.operands[1]]

        def run() -> None:
            view = values[place]
            # After a guess, this may be a path that the kernel never takes.
            if machine.guesses or type(view) is not View or view.buffer.storage is None:
                return
            if not is_tile:
                offset = view.offset_of([values[index] for index in indices])
                view = view._replace(offset=offset, sizes=(), strides=())
            if type(view.offset) is int and view.elements:
                self._check_bounds(op.index, view, view.offset)
                if is_tile:
                    self._note_load(op.index, view, for_cube)

        return run

    def _check_bounds(self, site: int, view: View, offset: int) -> None:
        assert view.buffer.storage is not None
        reach = [(size - 1) * step for size, step in zip(view.sizes, view.strides, strict=True)]
        width = max(bits(view.element) // 8, 1)
        start = view.base + width * (offset + sum(min(each, 0) for each in reach))
        end = view.base + width * (offset + sum(max(each, 0) for each in reach) + 1)
        before, after = min(start, 0), max(end - self._storage_bytes[view.buffer.storage], 0)
        outside = max(before, after, key=abs)
        worst = self.overruns[site].bytes if site in self.overruns else 0
        if abs(outside) > abs(worst):
            self.overruns[site] = Overrun(view.buffer.storage, view.base, outside)

    def _note_load(self, site: int, view: View, for_cube: bool) -> None:
        self._loads[site] += 1
        latest, self._latest[site] = self._latest.get(site), view
        if latest not in (None, view):
            self._moving.add(site)
        if latest == view or (view in self._loaded and not for_cube):
            self._again[site] += 1
            self._first.setdefault(site, self._loaded.get(view, site))
        if not for_cube:
            self._loaded.setdefault(view, site)
