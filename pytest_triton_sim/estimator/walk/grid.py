"""Walks the blocks of a grid: all of them where that is cheap, else a sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.operations import Trace, ceil_div, scheduling_steps
from pytest_triton_sim.estimator.values import Unknown, View
from pytest_triton_sim.estimator.walk import program, scalars
from pytest_triton_sim.estimator.walk.control import CompileOps, compile_region
from pytest_triton_sim.estimator.walk.features import BlockFeatures
from pytest_triton_sim.estimator.walk.machine import IrMachine, RegionRunner, StepCounter
from pytest_triton_sim.estimator.walk.sampling import sample_runs
from pytest_triton_sim.estimator.walk.views import placeholder
from pytest_triton_sim.launch.spec import Tensor
from pytest_triton_sim.model import CoreKind

#: All blocks are walked if that takes no more steps than this. It is also what a sample may take.
_CHEAP_STEPS = 150_000
#: Past this many steps no further block is walked: the nearest one stands for it.
_ENOUGH_STEPS = 1_500_000
#: Where only a walk can tell what the data makes of a block, all are walked up to this many.
_STEPS_FOR_DATA = 4_000_000
#: Distances between blocks' features: the one to aim for, and the most that a sample may be off.
_NEAR, _FAR = 0.15, 0.5
_FEWEST_SAMPLES, _MOST_SAMPLES = 6, 256
#: A block on Cube brings this many Vector cores with it.
_SUB_BLOCKS = 2
_POINTER_BYTES, _WORD_BYTES = 8, 4

#: The arguments that are left after specialization, in order, and then the grid.
Arguments = Sequence[Tensor | int | float]


@dataclass(frozen=True)
class WalkedGrid:
    """The different things that blocks do: `variants`, each with a trace for each of `cores`.

    `variant_of` has an entry for every block. It is `exact` unless some were extrapolated, and
    `representative` unless recorded values may make those differ from every sample.
    """

    cores: tuple[CoreKind, ...]
    variants: list[tuple[Trace, ...]]
    variant_of: NDArray[Any]
    walked: int
    exact: bool
    representative: bool = True


def entry_points(module: Module) -> dict[CoreKind, Op]:
    """The kernel's function for each kind of core, Cube first."""
    entries = {
        function.word("hivm.func_core_type"): function
        for function in module.functions()
        if "hacc.entry" in function.attributes
    }
    kinds: dict[str, CoreKind] = {"AIC": "cube", "AIV": "vector"}
    if not entries or not entries.keys() <= kinds.keys():
        raise ValueError(f"the IR has entry points for {sorted(entries) or 'no core'}")
    return {kinds[name]: entries[name] for name in sorted(entries)}


def argument_bytes(module: Module) -> int:
    """The size of the kernel's arguments, the compiler's own and the grid included."""
    function, size = next(iter(entry_points(module).values())), 0
    for slot in function.regions[0][0].arguments:
        kind = module.types[slot]
        width = _POINTER_BYTES if types.memref(kind) else max(types.bits(kind) // 8, _WORD_BYTES)
        size = ceil_div(size, width) * width + width
    return size


def walk_grid(machine: IrMachine, given: Arguments, launched: tuple[int, ...]) -> WalkedGrid:
    """Walks the blocks that are `launched`. Each may loop over the user's grid."""
    walker = BlockWalker(machine, given, program.compile_ops)
    machine.block_num = total = math.prod(launched)
    if not (total and machine.dataflow.varies_by_block):
        variant_of = np.full(total, walker.variant(0) if total else 0, np.int32)
        return WalkedGrid(walker.cores, list(walker.variants), variant_of, len(walker.walked), True)
    for block in (0, total // 2, total - 1):
        walker.variant(block)
    if machine.reads_copies and walker.affords(_STEPS_FOR_DATA) >= total:
        walker.step_budget = _STEPS_FOR_DATA
        affordable = total
    else:
        affordable = walker.affords(_CHEAP_STEPS)
    features, representative = None, True
    if affordable < total and any(storage.data for storage in machine.storages):
        try:
            features = _features(machine.fresh(), given, total)
        except Refusal:
            representative = False
    if features is None:
        samples = total if affordable >= total else min(affordable, _MOST_SAMPLES)
        axes = [size for size in launched if size > 1]
        variant_of = _expand(_sample_axes(walker, axes, 0, samples))
        representative &= not machine.known_reads
    else:
        variant_of, distance = _farthest_first(walker, features)
        representative = distance <= _FAR and not machine.reads_copies
    walked, exact = len(walker.walked), len(walker.walked) == total
    variants = list(walker.variants)
    return WalkedGrid(walker.cores, variants, variant_of, walked, exact, exact or representative)


def _features(machine: IrMachine, given: Arguments, blocks: int) -> NDArray[Any] | None:
    """The features of every block, or None if no recorded value controls any."""
    features = BlockFeatures(blocks)
    walker = BlockWalker(machine, given, features.compile_ops)
    machine.block_num = blocks
    for block in range(blocks):
        walker.run(block)
        if block == max(blocks // 32, _MOST_SAMPLES):  # If all of them must fail, it fails now.
            forecast = machine.steps * blocks // (block + 1)
            StepCounter(most_steps=machine.most_steps).count_steps(forecast * 9 // 10)
    return features.matrix() if machine.known_reads else None


def _farthest_first(walker: BlockWalker, features: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """Each block's variant, and how far the worst-served block is from the one that stands for it.

    The block least like any that has been walked goes next, so outliers go first.
    """
    kinds, first, kind_of = np.unique(features, axis=0, return_index=True, return_inverse=True)
    distances, variants = np.full(len(kinds), np.inf), np.zeros(len(kinds), np.int32)

    def walk(block: int) -> None:
        apart = np.abs(kinds - features[block]).max(axis=1)
        variants[apart < distances] = walker.variant(block)
        np.minimum(distances, apart, out=distances)

    for block in list(walker.walked):
        walk(block)
    while (distance := float(distances.max())) and len(walker.walked) < _MOST_SAMPLES:
        if walker.steps > (walker.step_budget if distance > _NEAR else _CHEAP_STEPS):
            break
        walk(int(first[distances.argmax()]))
    return variants[kind_of.ravel()], distance


def _sample_axes(walker: BlockWalker, axes: list[int], first: int, samples: int) -> Any:
    """A block's variant, or nested runs of (length, result) along the first axis.

    Each axis is sampled apart from the others, as each has a masked tail of its own.
    """
    if not axes:
        return walker.variant(first)
    size, stride = axes[0], math.prod(axes[1:])
    share = max(round(samples ** (1 / len(axes))), -(-samples // stride))
    here = min(size, max(share, _FEWEST_SAMPLES if len(axes) == 1 else 4))
    inner, below = axes[1:], -(-samples // here)
    return sample_runs(size, here, lambda i: _sample_axes(walker, inner, first + i * stride, below))


def _expand(runs: Any) -> NDArray[Any]:
    if isinstance(runs, int):
        return np.array([runs], np.int32)
    return np.concatenate([np.tile(_expand(inner), length) for length, inner in runs])


class BlockWalker:
    """Walks single blocks, and numbers their variants in the order that it meets them."""

    def __init__(self, machine: IrMachine, given: Arguments, compile: CompileOps) -> None:
        self.machine = machine
        self.step_budget = _ENOUGH_STEPS
        entries = entry_points(machine.module)
        machine.sub_block_num = _SUB_BLOCKS if len(entries) > 1 else 1
        #: For each core of a block: its kind, its number among those, its code and its arguments.
        self.programs: list[tuple[CoreKind, int, RegionRunner, list[Any]]] = []
        for kind, entry in entries.items():
            code = compile_region(entry.regions[0], machine, compile), self._bind(entry, given)
            copies = machine.sub_block_num if kind == "vector" else 1
            self.programs += [(kind, number, *code) for number in range(copies)]
        self.cores = tuple(kind for kind, *_ in self.programs)
        self.variants: dict[tuple[Trace, ...], int] = {}
        self.walked: dict[int, int] = {}
        self._to_schedule = 0

    @property
    def steps(self) -> int:
        return self.machine.steps + self._to_schedule

    def affords(self, steps: int) -> int:
        """How many blocks like those walked so far fit in so many steps."""
        return steps * len(self.walked) // self.steps

    def variant(self, block: int) -> int:
        if self.steps > self.step_budget:
            block = min(self.walked, key=lambda walked: abs(walked - block))
        if block not in self.walked:
            traces, new = self.run(block), len(self.variants)
            self.walked[block] = self.variants.setdefault(traces, new)
            if self.walked[block] == new:
                self._to_schedule += sum(map(scheduling_steps, traces))
        return self.walked[block]

    def run(self, block: int) -> tuple[Trace, ...]:
        machine, traces = self.machine, []
        machine.block_idx = block
        for _, machine.sub_block_idx, run, arguments in self.programs:
            machine.trace = []
            run(arguments)
            traces.append(tuple(machine.trace))
            machine.end_core()
        return tuple(traces)

    def _bind(self, function: Op, given: Arguments) -> list[Any]:
        """An entry point's arguments: the compiler's own, then the user's, then the grid."""
        kinds = [self.machine.module.types[slot] for slot in function.regions[0][0].arguments]
        own = function.attributes.count("hacc.arg_type = ")
        if len(kinds) != own + len(given):
            raise ValueError(f"the IR takes {len(kinds) - own} arguments, not {len(given)}")
        values = [placeholder(kind, self.machine) for kind in kinds[:own]]
        return values + [self._argument(*pair) for pair in zip(given, kinds[own:], strict=True)]

    def _argument(self, value: Tensor | int | float, kind: str) -> Any:
        if not isinstance(value, Tensor):
            return scalars.converter(kind)(value if types.is_float(kind) else int(value))
        if (memref := types.memref(kind)) is None:
            return Unknown.VALUE
        buffer, base = self.machine.storages[value.storage], value.offset * value.itemsize
        return View(buffer, base, 0, (math.prod(value.shape),), (1,), memref.element)
