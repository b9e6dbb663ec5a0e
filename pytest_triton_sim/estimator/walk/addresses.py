"""Walks some blocks again for their addresses: those outside a storage, and those loaded twice.

The grid's corners and each loop's last round go first, since that is where a tile runs over.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator.values import View
from pytest_triton_sim.estimator.walk import control, sync
from pytest_triton_sim.estimator.walk.dataflow import address_operands
from pytest_triton_sim.estimator.walk.grid import Arguments, BlockWalker
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner, RegionRunner
from pytest_triton_sim.estimator.walk.program import compile_op

#: No further block is begun after the first figure, and the walk ends at the second.
_ENOUGH_STEPS, _MOST_STEPS = 8_000, 150_000
_MOST_BLOCKS = 64
#: Few programs take tiles in turn, so any of them may have the last.
_STEPS_FOR_LOOPS = 40_000


@dataclass(frozen=True)
class Overrun:
    """An access that reaches so many `bytes` past the end of a storage; before it, if negative.

    `base` is where the argument that it goes through starts.
    """

    storage: int
    base: int
    bytes: int
    writes: bool


@dataclass(frozen=True)
class Reload:
    """The `part` of a load's bytes that its program had loaded before, at the site `first`."""

    part: float
    first: int


@dataclass(frozen=True)
class Addresses:
    """The worst overrun and the reloads of each site that has any."""

    overruns: dict[int, Overrun]
    reloads: dict[int, Reload]


def walk_addresses(
    machine: IrMachine,
    given: Arguments,
    launched: tuple[int, ...],
    storage_bytes: Sequence[int],
    grid_loops: Collection[int],
    variant_of: NDArray[Any],
) -> Addresses:
    """Walks with a new `machine`. A round of one of the `grid_loops` is a program of its own."""
    watcher = _Watcher(storage_bytes, grid_loops)
    machine.block_num, machine.most_steps = math.prod(launched), _MOST_STEPS
    enough = _STEPS_FOR_LOOPS if machine.block_num <= _MOST_BLOCKS else _ENOUGH_STEPS
    walker = BlockWalker(machine, given, watcher.compile_ops)
    with contextlib.suppress(Refusal):
        for number, block in enumerate(
            _likeliest_first(launched, variant_of) if machine.block_num else ()
        ):
            if number > 2 and machine.steps > enough:
                break
            machine.block_idx = block
            for _, machine.sub_block_idx, run, arguments in walker.programs:
                watcher.begin_program()
                machine.guesses.clear()
                machine.trace = []
                run(arguments)
                machine.end_core()
    return Addresses(watcher.overruns, watcher.reloads())


def _likeliest_first(grid: tuple[int, ...], variant_of: NDArray[Any]) -> list[int]:
    """Blocks at the grid's ends, those whose next does other work, its corners, and a spread."""
    edges = np.flatnonzero(np.diff(variant_of))[: _MOST_BLOCKS // 8].tolist()
    last = math.prod(grid) - 1
    corners = itertools.product(*((size - 1, 0) for size in grid))
    spread = np.linspace(last, 0, _MOST_BLOCKS, dtype=np.int64).tolist()
    numbers = [
        last,
        0,
        *edges,
        *(int(np.ravel_multi_index(corner, grid)) for corner in corners),
        *spread,
    ]
    return list(dict.fromkeys(numbers))


class _Watcher:
    """Compiles the ops that addresses need, with a look at each access to global memory."""

    def __init__(self, storage_bytes: Sequence[int], grid_loops: Collection[int]) -> None:
        self._storage_bytes, self._grid_loops = storage_bytes, grid_loops
        self.overruns: dict[int, Overrun] = {}
        #: The site that first loaded each view in this program, and each site's latest view.
        self._loaded: dict[object, int] = {}
        self._latest: dict[int, object] = {}
        self._loads: Counter[int] = Counter()
        self._again: Counter[int] = Counter()
        self._first: dict[int, int] = {}
        #: The sites that load more than one view in a program.
        self._moving: set[int] = set()

    def begin_program(self) -> None:
        self._loaded.clear()
        self._latest.clear()

    def reloads(self) -> dict[int, Reload]:
        """A load that stays in one place counts whole: few of its loop's rounds were walked."""
        return {
            site: Reload(
                again / self._loads[site]
                if site in self._moving or 2 * again <= self._loads[site]
                else 1,
                self._first[site],
            )
            for site, again in self._again.items()
        }

    def compile_ops(self, ops: list[Op], machine: IrMachine) -> control.CompiledOps:
        runners = (each(op, machine) for op in ops for each in (self._watch, self._compile_op))
        return [runner for runner in runners if runner], []

    def _compile_op(self, op: Op, machine: IrMachine) -> OpRunner | None:
        if op.name in control.OPS:
            bodies = [control.compile_region(r, machine, self.compile_ops) for r in op.regions]
            if op.index in self._grid_loops:
                bodies = [self._as_program(*bodies)]
            return control.OPS[op.name](op, bodies, machine)
        flow = machine.dataflow
        made = op.operands[1:2] if op.name == "memref.store" else op.results
        if op.name.endswith(sync.OPS) or (flow.needed.isdisjoint(made) and not flow.reads_memory):
            return None
        return compile_op(op, machine)[0]

    def _as_program(self, body: RegionRunner) -> RegionRunner:
        def run(arguments: Sequence[Any]) -> list[Any]:
            self.begin_program()
            return body(arguments)

        return run

    def _watch(self, op: Op, machine: IrMachine) -> OpRunner | None:
        if not (operands := address_operands(op, machine.module)):
            return None
        values, (place, *indices) = machine.values, operands
        writes, is_tile = place != op.operands[0], op.name == "func.call"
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
                self._check_bounds(op.index, view, view.offset, writes)
                if is_tile and not writes:
                    self._note_load(op.index, view, for_cube)

        return run

    def _check_bounds(self, site: int, view: View, offset: int, writes: bool) -> None:
        assert view.buffer.storage is not None
        reach = [(size - 1) * step for size, step in zip(view.sizes, view.strides, strict=True)]
        width = max(bits(view.element) // 8, 1)
        start = view.base + width * (offset + sum(min(each, 0) for each in reach))
        end = view.base + width * (offset + sum(max(each, 0) for each in reach) + 1)
        outside = max(
            min(start, 0), max(end - self._storage_bytes[view.buffer.storage], 0), key=abs
        )
        if abs(outside) > (abs(self.overruns[site].bytes) if site in self.overruns else 0):
            self.overruns[site] = Overrun(view.buffer.storage, view.base, outside, writes)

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
