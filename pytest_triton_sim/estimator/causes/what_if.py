"""Answers a what-if: schedules a launch again, with other operations or with another grid."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.editor import Editor
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.diagnosis.rules import is_near
from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import (
    Schedules,
    elapsed_cycles,
    estimate,
    spans_and_needs,
)
from pytest_triton_sim.estimator.operations import (
    Operation,
    Rewrite,
    rewrite_counts,
    rewrite_trace,
    scheduling_steps,
)
from pytest_triton_sim.estimator.schedule import CoreSchedule, schedule_block
from pytest_triton_sim.estimator.walk.machine import StepCounter
from pytest_triton_sim.estimator.walked import WalkedLaunch, tally
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Bound, CoreKind, Figures, Finding


class Blocks(NamedTuple):
    #: For each block, its cycles if it were alone on the chip.
    spans: NDArray[Any]
    #: For each block, its demand on each of the resources that cores share.
    needs: NDArray[Any]


#: Makes a cure in a kernel's Triton IR.
Edit = Callable[[Kernel, Editor], None]


class Trials(Protocol):
    """The compiler, on which cures are tried."""

    def walk(self, launch: Launch, edit: Edit | None = None) -> WalkedLaunch | None:
        """Compiles and walks a launch, with any edit. Gives None if that is refused.

        Raises `Refusal` if there is no time left.
        """


class Trial(NamedTuple):
    """A cure that was compiled and estimated."""

    walked: WalkedLaunch
    cycles: int


@dataclass(frozen=True)
class WhatIf:
    """A scheduled launch, which can be asked what it would take if something were different."""

    walked: WalkedLaunch
    costs: CostModel
    #: For each class of blocks, the schedule of each of its cores.
    schedules: Schedules
    #: Where the time of its busiest core goes.
    time: sharing.CoreTime
    #: What it takes as it is.
    cycles: int
    #: The least that it could take. No what-if is credited with less.
    bound: Bound
    #: Without it, no cure is compiled.
    trials: Trials | None = None
    #: The trials so far, as several causes may ask for the same sizes.
    _tried: dict[str, Trial | None] = field(default_factory=dict)

    def try_launch(self, launch: Launch) -> Trial | None:
        """Another launch of the kernel, unless the compiler refuses it."""
        if (key := launch.digest()) not in self._tried:
            self._tried[key] = self._try(launch, None)
        return self._tried[key]

    def try_edit(self, edit: Edit, launch: Launch | None = None) -> Trial | None:
        """This launch or another, with an edit. An edit may do less, and so beat the bound."""
        if is_near(self.bound) and self.bound.by in ("memory", "launch"):
            return None
        return self._try(launch or self.walked.launch, edit)

    def _try(self, launch: Launch, edit: Edit | None) -> Trial | None:
        walked = self.trials.walk(launch, edit) if self.trials else None
        if walked is None or not walked.totals:
            return None
        try:
            return Trial(walked, elapsed_cycles(estimate(walked, self.costs)))
        except Refusal:
            return None

    @property
    def on_vector(self) -> list[Operation]:
        return [op for op in self.walked.totals if op.kind in ("vector", "chained_vector")]

    @functools.cached_property
    def blocks(self) -> Blocks:
        return Blocks(*(each[self.walked.grid.class_of] for each in self._classes))

    @property
    def typical(self) -> int:
        """The class of blocks in which the launch spends most."""
        return self._rescheduled[0]

    @functools.cached_property
    def spent(self) -> Counter[Operation]:
        """Each operation's cycles over all blocks, on the core of a block that spends most."""
        total: Counter[Operation] = Counter()
        for block_class, blocks in tally(self.walked.grid.class_of):
            most: Counter[Operation] = Counter()
            for core in self.schedules[block_class]:
                most |= core.spent
            total.update({op: cycles * blocks for op, cycles in most.items()})
        return total

    def share(self, ops: Iterable[Operation]) -> float:
        """The part of the blocks' own time that these operations take. Pipes overlap."""
        return min(1.0, sum(self.spent[op] for op in ops) / max(float(self.blocks.spans.sum()), 1))

    @property
    def used_cores(self) -> int:
        return min(len(self.blocks.spans), self.walked.cores)

    def matter(self, ops: Iterable[Operation]) -> bool:
        """Whether these operations take enough of the time or the traffic to be worth a what-if."""
        ops = list(ops)
        moved = sum(sharing.global_bytes(op) * self.walked.totals[op] for op in ops)
        return (
            max(self.share(ops), moved / max(self.walked.traffic.total, 1))
            > LIMITS.negligible_share
        )

    def runs(self, site: int) -> int:
        """How often the typical block runs the op at a site."""
        return self._runs[site]

    @property
    def rounds(self) -> int:
        """The rounds of the typical block: how often it runs its dearest transfer of a tile."""
        return 1 if self._main_transfer is None else self.runs(self._main_transfer)

    @functools.cached_property
    def programs(self) -> int:
        """How many programs the typical block runs: several, if it loops over the grid."""
        walked = self.walked
        return int(walked.programs_per_block[walked.grid.examples[self.typical]])

    @property
    def own_rounds(self) -> int:
        """The rounds of one of those programs."""
        return max(1, round(self.rounds / self.programs))

    @property
    def joinable_rounds(self) -> int:
        """How many of the block's rounds can be joined in one, or dealt out to other programs."""
        return self.programs if self.is_recurrent else self.rounds

    @functools.cached_property
    def is_recurrent(self) -> bool:
        """Whether each of a program's rounds needs the result of the one before."""
        if self._main_transfer is None or self.own_rounds == 1:
            return False
        return self.is_recurrent_at(self._main_transfer)

    def is_recurrent_at(self, site: int) -> bool:
        return self.walked.launch.facts.is_recurrent_at(*self._statement(site))

    def gathers(self, site: int) -> bool:
        """Whether the addresses at a site come from data, and not from the kernel's arithmetic."""
        return self.walked.launch.facts.gathers_at(*self._statement(site))

    def reads_indices(self, access: Operation) -> bool:
        """Whether the kernel takes addresses or bounds from the storage of an access."""
        launch = self.walked.launch
        names = launch.facts.indices & launch.tensors.keys()
        return any(launch.tensors[name].storage == access.storage for name in names)

    def _statement(self, site: int) -> tuple[int, int]:
        return self.walked.launch.locate(*self.walked.sites.plain[site])

    @functools.cached_property
    def _main_transfer(self) -> int | None:
        own = {op for core in self.walked.counts[self.typical] for op in core}
        moves = [op for op in own if is_tile_transfer(op, self.walked)]
        return self.dearest(moves).site if moves else None

    def dearest(self, ops: Iterable[Operation]) -> Operation:
        """The dearest of the operations at the site that takes most."""
        ops = sorted(ops, key=lambda op: (op.site, op.size, op.repeats, op.instr))
        by_site: Counter[int] = Counter()
        for op in ops:
            by_site[op.site] += self.spent[op]
        return max(ops, key=lambda op: (by_site[op.site], self.spent[op]))

    def rewritten(self, rewrite: Rewrite, per: int = 1) -> Blocks:
        """Every block under a rewrite. With `per`, a rewritten block stands for so many."""
        walked, rewrite = self.walked, functools.cache(rewrite)
        totals = ((new, n / per) for op, n in walked.totals.items() if (new := rewrite(op)))
        traffic = sharing.traffic(totals, walked.localities, walked.traffic.line_bytes)
        spans, needs = [], []
        for block_class in self._rescheduled:
            cores = self.schedule(block_class, rewrite)
            counts = [rewrite_counts(core, rewrite) for core in walked.counts[block_class]]
            spans.append(max(core.elapsed for core in cores) / per)
            needs.append(np.array(sharing.demands(counts, cores, traffic, self.costs)) / per)
        # Each other class changes by the same factor as the one whose span is nearest to its own.
        old, chosen = self._classes, self._rescheduled
        apart = np.abs(np.log1p(old.spans)[:, None] - np.log1p(old.spans[chosen]))
        nearest = apart.argmin(axis=1)
        nearest[chosen] = range(len(chosen))
        slower = (np.array(spans) / np.maximum(old.spans[chosen], 1))[nearest]
        more = (np.array(needs) / np.maximum(old.needs[chosen], 1e-9))[nearest]
        class_of = walked.grid.class_of
        return Blocks((old.spans * slower)[class_of], (old.needs * more)[class_of])

    def without(self, ops: Container[Operation]) -> Blocks:
        return self.rewritten(lambda op: None if op in ops else op)

    def schedule(self, block_class: int, rewrite: Rewrite) -> list[CoreSchedule]:
        """The schedules of the cores of one class of blocks, under a rewrite."""
        traces = [rewrite_trace(each, rewrite) for each in self.walked.grid.classes[block_class]]
        steps = StepCounter(most_steps=LIMITS.most_steps)
        return schedule_block(traces, self.costs, steps.count_steps, self.walked.limits)

    def run(self, blocks: Blocks) -> float:
        """The cycles of a launch of these blocks."""
        walked = self.walked
        times = sharing.run_grid(*blocks, walked.cores, walked.argument_lines, self.costs)
        return max(time.finish for time in times)

    def run_evenly(self, programs: int, span: float, blocks: Blocks | None = None) -> float:
        """The cycles of so many programs of one span, which share the demands of all the blocks."""
        needs = (blocks or self.blocks).needs.sum(axis=0) / programs
        return self.run(Blocks(np.full(programs, span), np.tile(needs, (programs, 1))))

    def finding(
        self,
        rule: str,
        cycles: float | Trial | None,
        value: float,
        ops: Iterable[Operation] | Mapping[Operation, float],
        figures: Figures,
    ) -> Finding:
        """A finding whose cure gives so many `cycles`, on the line where `ops` take most.

        Without `cycles` it has no cure. A mapping gives each operation's own weight.
        """
        weights = ops if isinstance(ops, Mapping) else {op: self.spent[op] for op in ops}
        lines: dict[Place, float] = {}
        for op, weight in weights.items():
            place = self.walked.sites.plain[op.site]
            lines[place] = lines.get(place, 0) + weight
        place = max(sorted(lines), key=lambda place: lines[place])
        there = [op for op in weights if self.walked.sites.plain[op.site] == place]
        gain, core = None, self._core(self.dearest(there))
        if isinstance(cycles, Trial):
            gain = self.cycles / cycles.cycles
        elif cycles is not None:
            gain = self.cycles / max(cycles, self.bound.cycles)
        return Finding(rule, value, None, *place, core=core, figures=figures, gain=gain)

    def _core(self, op: Operation) -> CoreKind:
        kinds = self.walked.grid.cores
        for cores in self.walked.counts:
            for kind, counts in zip(kinds, cores, strict=True):
                if op in counts:
                    return kind
        return kinds[0]

    @functools.cached_property
    def _runs(self) -> Counter[int]:
        runs: Counter[int] = Counter()
        for core in self.walked.counts[self.typical]:
            own: Counter[int] = Counter()
            for op, times in core.items():
                # Each run of a library call lists one `call`, and sizes may differ between runs.
                if op.kind in ("call", "barrier"):
                    own[op.site] += times
            runs |= own
        return runs

    @functools.cached_property
    def _classes(self) -> Blocks:
        return Blocks(*spans_and_needs(self.walked, self.schedules, self.costs))

    @functools.cached_property
    def _rescheduled(self) -> list[int]:
        """The classes to schedule again, from the one in which the launch spends most."""
        spans, steps = self._classes.spans, 0
        chosen: list[int] = []
        blocks = dict(tally(self.walked.grid.class_of))
        for block_class in sorted(blocks, key=lambda each: -spans[each] * blocks[each]):
            steps += sum(map(scheduling_steps, self.walked.grid.classes[block_class]))
            if chosen and steps > LIMITS.scheduled_steps:
                break
            chosen.append(block_class)
        return chosen


def is_tile_transfer(op: Operation, walked: WalkedLaunch) -> bool:
    """Whether it moves a tile of one of the launch's tensors, as the kernel's source asks."""
    return op.kind == "transfer" and op.storage is not None and op.site not in walked.sites.lowered


def scaled(op: Operation, factor: float) -> Operation:
    """The operation on a tile of `factor` times the size, in rows of the same length."""
    if op.bursts > 1:
        bursts = math.ceil(op.bursts * factor)
        return op._replace(size=op.size // op.bursts * bursts, bursts=bursts)
    if op.size:
        return op._replace(size=math.ceil(op.size * factor))
    if op.pipe in ("VECTOR", "CUBE") and op.repeats:
        return op._replace(repeats=math.ceil(op.repeats * factor))
    if op.kind in ("load", "store", "unknown") or (op.kind == "arithmetic" and op.elements):
        amounts = ("calls", "elements", "repeats", "multiplies")
        return op._replace(**{name: math.ceil(getattr(op, name) * factor) for name in amounts})
    return op


def tensor_name(walked: WalkedLaunch, storage: int | None) -> str:
    """The first of the arguments in a storage that the kernel uses."""
    tensors, used = walked.launch.tensors, walked.launch.facts.used_parameters
    names = (name for name, each in tensors.items() if each.storage == storage and name in used)
    return next(names, "memory")
