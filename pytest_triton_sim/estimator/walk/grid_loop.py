"""Deals programs to the cores, where the compiler has made each core loop over the grid.

The programs have been walked and sampled one by one, each as the first round of that loop. A core's
trace is put together from theirs. Those of one class follow each other, which keeps it short.
"""

from __future__ import annotations

import functools
from collections import Counter

import numpy as np

from pytest_triton_sim.estimator.operations import (
    InstructionTrace,
    Operation,
    TraceLoop,
    count_operations,
    scheduling_steps,
)
from pytest_triton_sim.estimator.walk import program
from pytest_triton_sim.estimator.walk.blocks import Arguments, BlockRunner
from pytest_triton_sim.estimator.walk.grid import GridWalker, WalkedGrid, sample_farthest_first
from pytest_triton_sim.estimator.walk.loops import ROTATION, append_rounds
from pytest_triton_sim.estimator.walk.machine import IrMachine, StepCounter


def deal_to_cores(
    machine: IrMachine, given: Arguments, programs: WalkedGrid, cores: int
) -> WalkedGrid:
    """The grid of the blocks that are launched: one for each core, or each program if fewer."""
    if len(programs.class_of) <= cores:
        return programs
    dealt = [programs.class_of[core::cores] for core in range(cores)]
    rounds = _Rounds(machine, given, programs, cores)
    walker = GridWalker(
        lambda core: rounds.in_turn(Counter(dealt[core].tolist())), StepCounter(0), machine.limits
    )
    work = np.array([_work(traces) for traces in programs.classes], float)
    features = np.log1p([work[classes].sum(axis=0) for classes in dealt])
    for core in features.argmax(axis=0).tolist():
        walker.classify(core)
    class_of, distance = sample_farthest_first(walker, features)
    return walker.grid(
        programs.cores, class_of, not distance, distance <= machine.limits.far_distance
    )


def count_all(programs: WalkedGrid, cores: int) -> Counter[Operation]:
    """How often each operation runs in the launch. What is around the loop runs once a core."""
    totals: Counter[Operation] = Counter()
    every = np.bincount(programs.class_of).tolist()
    first = np.bincount(programs.class_of[:cores], minlength=len(every)).tolist()
    for traces, rounds, starts in zip(programs.classes, every, first, strict=False):
        for before, own, after in map(_split, traces):
            for part, times in ((own.body, rounds), (before + after, starts)):
                totals.update({op: n * times for op, n in count_operations(part).items()})
    return +totals


class _Rounds:
    """Gives a class's trace as any round of the loop. Buffers and flags rotate with the rounds."""

    def __init__(
        self, machine: IrMachine, given: Arguments, programs: WalkedGrid, cores: int
    ) -> None:
        self._machine, self._given, self._programs, self._cores = machine, given, programs, cores
        steps = sum(scheduling_steps(trace) for traces in programs.classes for trace in traces)
        self._rotates = steps <= machine.limits.rotating_program_steps
        self._runner = functools.cache(self._make_runner)
        self._walked = functools.cache(self._walk)

    def in_turn(self, counts: Counter[int]) -> tuple[InstructionTrace, ...]:
        """The traces of a block that runs so many programs of each class."""
        members = range(len(self._programs.cores))
        return tuple(self._trace(counts, member) for member in members)

    def _trace(self, counts: Counter[int], member: int) -> InstructionTrace:
        first = next(iter(counts))
        before, own, after = _split(self._programs.classes[first][member])
        trace, done = [*before, *own.body], 1
        for program_class, count in (counts - Counter([first])).items():
            numbers = range(done, done + min(count, ROTATION))
            bodies = [self._round(program_class, number, member) for number in numbers]
            groups, left = divmod(count, ROTATION)
            if groups:
                append_rounds(trace, groups, sum(bodies, ()), own.coupled)
            trace += sum(bodies[:left], ())
            done += count
        return (*trace, *after)

    def _round(self, program_class: int, number: int, member: int) -> InstructionTrace:
        if self._rotates:  # No later round stands in as the first, which may have code of its own.
            return self._walked(program_class, (number - 1) % ROTATION + 1)[member]
        return _split(self._programs.classes[program_class][member])[1].body

    def _walk(self, program_class: int, number: int) -> list[InstructionTrace]:
        block = self._programs.examples[program_class] - number * self._cores
        return [_split(trace)[1].body for trace in self._runner(number).run(block)]

    def _make_runner(self, number: int) -> BlockRunner:
        """A machine of its own, as a program that is run again must not see its own writes."""
        machine = self._machine.fresh()
        machine.block_num, machine.grid_round = self._machine.block_num, number
        return BlockRunner(machine, self._given, program.compile_ops)


def _split(trace: InstructionTrace) -> tuple[InstructionTrace, TraceLoop, InstructionTrace]:
    """What comes before a program's round of the loop, that round, and what comes after it."""
    for at, item in enumerate(trace):
        if isinstance(item, TraceLoop) and item.is_program:
            return trace[:at], item, trace[at + 1 :]
    return trace, TraceLoop(1, ()), ()


def _work(traces: tuple[InstructionTrace, ...]) -> tuple[int, ...]:
    """A program's instructions, bytes and elements. Cores that agree in these take as long."""
    ops = [pair for trace in traces for pair in count_operations(_split(trace)[1].body).items()]
    return (
        sum(op.calls * times for op, times in ops),
        sum(op.size * times for op, times in ops),
        sum(op.elements * times for op, times in ops),
    )
