"""Walks the blocks of a grid: all of them where that is cheap, else a spread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.backends.offline.ir import types
from pytest_triton_sim.backends.offline.ir.reader import Module, Op
from pytest_triton_sim.backends.offline.spread import spread
from pytest_triton_sim.backends.offline.timing import schedule
from pytest_triton_sim.backends.offline.timing.trace import Trace
from pytest_triton_sim.backends.offline.walk import scalars
from pytest_triton_sim.backends.offline.walk.machine import Machine
from pytest_triton_sim.backends.offline.walk.program import compile_region
from pytest_triton_sim.backends.offline.walk.values import Unknown, View
from pytest_triton_sim.backends.offline.walk.views import placeholder
from pytest_triton_sim.launch.spec import Tensor
from pytest_triton_sim.model import CoreKind

#: All blocks are walked if that takes no more steps than this. It is also what a sample may take.
_CHEAP_STEPS = 150_000
#: Past this many steps no further block is walked: the nearest one stands for it.
_ENOUGH_STEPS = 1_500_000
_FEWEST_SAMPLES, _MOST_SAMPLES = 6, 256
#: A block on Cube brings this many Vector cores with it.
_SUB_BLOCKS = 2


@dataclass(frozen=True)
class Walked:
    """`variants` are the different things that blocks do, each a trace for each of `cores`.

    `variant_of` has an entry for every block. It is `exact` unless some were extrapolated.
    """

    cores: tuple[CoreKind, ...]
    variants: list[tuple[Trace, ...]]
    variant_of: NDArray[Any]
    walked: int
    exact: bool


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


def walk_grid(
    machine: Machine,
    arguments: Sequence[Tensor | int | float],
    grid: tuple[int, ...],
    launched: tuple[int, ...],
) -> Walked:
    """`launched` is the grid of blocks that really start, which may loop over the user's `grid`."""
    walker = _Walker(machine, [*arguments, *grid])
    machine.blocks = total = math.prod(launched)
    if not total:
        return Walked(walker.cores, [], np.zeros(0, np.int32), 0, True)
    if not machine.steering.varies_by_block:
        variant_of = np.full(total, walker.variant(0), np.int32)
    else:
        for block in (0, total // 2, total - 1):
            walker.variant(block)
        affordable = _CHEAP_STEPS * len(walker.walked) // walker.cost
        samples = total if affordable >= total else min(affordable, _MOST_SAMPLES)
        axes = [size for size in launched if size > 1]
        variant_of = _expand(_survey(walker, axes, 0, samples))
    exact = len(walker.walked) == total or not machine.steering.varies_by_block
    return Walked(walker.cores, list(walker.variants), variant_of, len(walker.walked), exact)


def _survey(walker: _Walker, axes: list[int], first: int, samples: int) -> Any:
    """A block's variant, or runs of (length, survey) along the first axis.

    Each axis is sampled apart from the others, as each has a masked tail of its own.
    """
    if not axes:
        return walker.variant(first)
    size, stride = axes[0], math.prod(axes[1:])
    share = max(round(samples ** (1 / len(axes))), -(-samples // stride))
    here = min(size, max(share, _FEWEST_SAMPLES if len(axes) == 1 else 4))
    below = -(-samples // here)
    return tuple(spread(size, here, lambda i: _survey(walker, axes[1:], first + i * stride, below)))


def _expand(survey: Any) -> NDArray[Any]:
    if isinstance(survey, int):
        return np.array([survey], np.int32)
    return np.concatenate([np.tile(_expand(inner), length) for length, inner in survey])


class _Walker:
    def __init__(self, machine: Machine, given: Sequence[Tensor | int | float]) -> None:
        self.machine = machine
        entries = entry_points(machine.module)
        self.sub_blocks = _SUB_BLOCKS if len(entries) > 1 else 1
        self.programs = [
            (kind, compile_region(function.regions[0], machine), self._bind(function, given))
            for kind, function in entries.items()
        ]
        self.cores = tuple(kind for kind in entries for _ in range(self._copies(kind)))
        self.variants: dict[tuple[Trace, ...], int] = {}
        self.walked: dict[int, int] = {}
        self._to_schedule = 0

    @property
    def cost(self) -> int:
        return self.machine.steps + self._to_schedule

    def variant(self, block: int) -> int:
        if self.cost > _ENOUGH_STEPS:
            block = min(self.walked, key=lambda walked: abs(walked - block))
        if block not in self.walked:
            machine, traces = self.machine, []
            machine.block, machine.sub_blocks = block, self.sub_blocks
            for kind, program, arguments in self.programs:
                for machine.sub_block in range(self._copies(kind)):
                    machine.trace = []
                    program(arguments)
                    traces.append(tuple(machine.trace))
                    machine.end_core()
            new = len(self.variants)
            self.walked[block] = self.variants.setdefault(tuple(traces), new)
            if self.walked[block] == new:
                self._to_schedule += sum(map(schedule.length, traces))
        return self.walked[block]

    def _copies(self, kind: CoreKind) -> int:
        return self.sub_blocks if kind == "vector" else 1

    def _bind(self, function: Op, given: Sequence[Tensor | int | float]) -> list[Any]:
        """The compiler's own parameters come first, then the user's, then the grid."""
        kinds = [self.machine.module.types[slot] for slot in function.regions[0][0].arguments]
        own = function.attributes.count("hacc.arg_type = ")
        if len(kinds) != own + len(given):
            raise ValueError(f"the IR takes {len(kinds) - own} arguments, not {len(given)}")
        values = [placeholder(kind, self.machine) for kind in kinds[:own]]
        return values + [self._argument(*pair) for pair in zip(given, kinds[own:], strict=True)]

    def _argument(self, value: Tensor | int | float, kind: str) -> Any:
        if not isinstance(value, Tensor):
            return scalars.fit(kind)(value if types.is_float(kind) else int(value))
        if (memref := types.memref(kind)) is None:
            return Unknown.VALUE
        buffer, base = self.machine.storages[value.storage], value.offset * value.itemsize
        return View(buffer, base, 0, (math.prod(value.shape),), (1,), memref.element)
