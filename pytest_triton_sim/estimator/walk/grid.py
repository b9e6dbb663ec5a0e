"""Walks the blocks of a grid: all of them where that is cheap, and otherwise a sample."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.estimator.limits import WalkLimits
from pytest_triton_sim.estimator.operations import InstructionTrace, scheduling_steps
from pytest_triton_sim.estimator.walk import program
from pytest_triton_sim.estimator.walk.blocks import Arguments, BlockRunner
from pytest_triton_sim.estimator.walk.features import read_features
from pytest_triton_sim.estimator.walk.machine import IrMachine, StepCounter
from pytest_triton_sim.estimator.walk.sampling import sample_runs
from pytest_triton_sim.model import CoreKind
from pytest_triton_sim.system.arithmetic import cdiv


@dataclass(frozen=True)
class WalkedGrid:
    """The blocks of a launch, sorted into classes of those that issue the same operations."""

    #: The kind of each core that one block runs on, Cube first.
    cores: tuple[CoreKind, ...]
    #: The classes. Each has a trace for each of those cores.
    classes: list[tuple[InstructionTrace, ...]]
    #: The number of every block's class.
    class_of: NDArray[Any]
    #: A block of each class.
    examples: list[int]
    #: How many blocks were walked.
    walked: int
    #: Whether every block's class is known, and none was inferred from a sample.
    exact: bool
    #: False if recorded values may make a block differ from all that were walked.
    representative: bool = True


def walk_grid(machine: IrMachine, given: Arguments, launched: tuple[int, ...]) -> WalkedGrid:
    """Walks the programs of a grid, each as a block of its own."""
    runner, limits = BlockRunner(machine, given, program.compile_ops), machine.limits
    walker = GridWalker(runner.run, machine, limits)
    cores = tuple(each.kind for each in runner.programs)
    machine.block_num = total = math.prod(launched)
    if not (total and machine.dataflow.varies_by_block):
        class_of = np.full(total, walker.classify(0) if total else 0, np.int32)
        return walker.grid(cores, class_of, True, True)

    for block in (0, total // 2, total - 1):
        walker.classify(block)
    if machine.reads_copies and walker.blocks_within(limits.grid_steps_for_data) >= total:
        walker.step_budget = limits.grid_steps_for_data
        affordable = total
    else:
        affordable = walker.blocks_within(limits.cheap_grid_steps)

    features, representative = None, True
    if affordable < total and any(storage.data for storage in machine.storages):
        try:
            features = read_features(machine.fresh(), given, total)
        except Refusal:
            representative = False
    if features is None:
        samples = total if affordable >= total else min(affordable, limits.most_sampled_blocks)
        axes = [size for size in launched if size > 1]
        class_of = _expand(_sample_axes(walker, axes, 0, samples))
        representative &= not machine.known_reads
    else:
        class_of, distance = sample_farthest_first(walker, features)
        representative = distance <= limits.far_distance and not machine.reads_copies

    return walker.grid(cores, class_of, len(walker.walked) == total, representative)


class GridWalker:
    """Walks single blocks within a budget, and numbers their classes as it meets them."""

    def __init__(
        self,
        run: Callable[[int], tuple[InstructionTrace, ...]],
        counter: StepCounter,
        limits: WalkLimits,
    ) -> None:
        self._run, self._counter, self.limits = run, counter, limits
        self.step_budget = limits.most_grid_steps
        #: The number of each class, by its traces.
        self.classes: dict[tuple[InstructionTrace, ...], int] = {}
        #: The class of each block that has been walked.
        self.walked: dict[int, int] = {}
        self._steps_to_schedule = 0

    @property
    def steps(self) -> int:
        """The steps taken so far, and those that scheduling the classes will take."""
        return self._counter.steps + self._steps_to_schedule

    def blocks_within(self, steps: int) -> int:
        """How many blocks like those walked so far fit in that many steps."""
        return steps * len(self.walked) // self.steps

    def classify(self, block: int) -> int:
        """Returns a block's class. Past the budget, it is that of the nearest walked block."""
        if self.steps > self.step_budget:
            block = min(self.walked, key=lambda walked: abs(walked - block))
        if block not in self.walked:
            traces, new = self._run(block), len(self.classes)
            self.walked[block] = self.classes.setdefault(traces, new)
            if self.walked[block] == new:
                self._steps_to_schedule += sum(map(scheduling_steps, traces))
        return self.walked[block]

    def grid(
        self, cores: tuple[CoreKind, ...], class_of: NDArray[Any], exact: bool, representative: bool
    ) -> WalkedGrid:
        blocks = {block_class: block for block, block_class in reversed(self.walked.items())}
        examples = [blocks[each] for each in range(len(self.classes))]
        classes, walked = list(self.classes), len(self.walked)
        return WalkedGrid(
            cores, classes, class_of, examples, walked, exact, exact or representative
        )


def sample_farthest_first(walker: GridWalker, features: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """Samples by the blocks' features, always taking the one least like any walked so far.

    Returns every block's class, and the largest distance from a block to its nearest sample.
    """
    limits = walker.limits
    rows, first, row_of = np.unique(features, axis=0, return_index=True, return_inverse=True)
    distances, classes = np.full(len(rows), np.inf), np.zeros(len(rows), np.int32)

    def walk(block: int) -> None:
        apart = np.abs(rows - features[block]).max(axis=1)
        classes[apart < distances] = walker.classify(block)
        np.minimum(distances, apart, out=distances)

    for block in list(walker.walked):
        walk(block)
    while distances.max() and len(walker.walked) < limits.most_sampled_blocks:
        is_far = distances.max() > limits.near_distance
        if walker.steps > (walker.step_budget if is_far else limits.cheap_grid_steps):
            break
        walk(int(first[distances.argmax()]))
    return classes[row_of.ravel()], float(distances.max())


def _sample_axes(walker: GridWalker, axes: list[int], first: int, samples: int) -> Any:
    """Samples the part of the grid that starts at block `first` and has these axes.

    Returns a class if no axis is left, and otherwise runs of (length, result) along the first.
    Each axis is sampled apart from the others, as each has a masked tail of its own.
    """
    if not axes:
        return walker.classify(first)
    size, *inner = axes
    stride = math.prod(inner)
    share = max(round(samples ** (1 / len(axes))), cdiv(samples, stride))
    fewest = walker.limits.fewest_outer_samples if inner else walker.limits.fewest_inner_samples
    here = min(size, max(share, fewest))
    below = cdiv(samples, here)
    return sample_runs(size, here, lambda i: _sample_axes(walker, inner, first + i * stride, below))


def _expand(runs: Any) -> NDArray[Any]:
    """Turns the nested runs of `_sample_axes` into a class for every block."""
    if isinstance(runs, int):
        return np.array([runs], np.int32)
    return np.concatenate([np.tile(_expand(inner), length) for length, inner in runs])
