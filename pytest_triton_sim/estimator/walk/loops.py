"""Runs counted loops. A long one is summarised from a few of its rounds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator.operations import InstructionTrace, Operation, TraceLoop
from pytest_triton_sim.estimator.values import Unknown, as_unknown, worst_unknown
from pytest_triton_sim.estimator.walk.dataflow import is_grid_loop
from pytest_triton_sim.estimator.walk.machine import IrMachine, RegionRunner
from pytest_triton_sim.estimator.walk.sampling import sample_runs

#: After this many rounds, rotating buffers and flags are back where they were. Rounds that use
#: them are taken in groups of that size.
ROTATION = 4
#: The groups that are walked before anything is decided. Two show a trend in the carried values.
_LEAD_IN = 2


class ForLoop:
    """The runner of an `scf.for`."""

    def __init__(self, op: Op, bodies: list[RegionRunner], machine: IrMachine) -> None:
        self.op, self.body, self.machine = op, bodies[0], machine
        self._facts = facts = machine.dataflow.loop_facts(op)
        # The walk for addresses runs no flags or signals.
        rotates = (facts.rotates_flags or facts.signals_differ) and not machine.dataflow.addresses
        self._group = ROTATION if rotates else 1
        self._short_rounds = machine.limits.short_loop_groups * self._group
        self._is_over_grid = is_grid_loop(op)

    def __call__(self) -> None:
        start, stop, step, *carried = self.machine.operands(self.op)
        if self._is_over_grid:
            carried = self._run_program(start + self.machine.grid_round * step, carried)
        elif (why := worst_unknown((start, stop, step))) is not None:
            self.machine.note_guess(self.op, "loop-bound", why)
            carried = [as_unknown(each, why) for each in self.body([start, *carried])]
        else:
            # The hardware would never leave a loop whose step is not positive.
            rounds = range(start, stop, step) if step > 0 else range(start, stop)[:1]
            if step <= 0 and rounds:
                self.machine.note_guess(self.op, "loop-bound", Unknown.VALUE)
            short = not rounds[self._short_rounds :]  # `len` would overflow on a huge range.
            carried = self._walk(rounds, carried) if short else self._summarise(rounds, carried)
        self.machine.assign(self.op, carried)

    def _run_program(self, index: int, carried: list[Any]) -> list[Any]:
        """Runs one round of the compiler's loop over the grid. `grid_loop.py` joins the rounds."""
        machine = self.machine
        outer, machine.trace = machine.trace, []
        carried = self.body([index, *carried])
        outer.append(TraceLoop(1, tuple(machine.trace), self._facts.couples_cores, is_program=True))
        machine.trace = outer
        return carried

    def _walk(self, rounds: range, carried: list[Any]) -> list[Any]:
        for index in rounds:
            carried = self.body([index, *carried])
        return carried

    def _summarise(self, rounds: range, carried: list[Any]) -> list[Any]:
        """Walks a few groups of rounds, and lets samples stand for the rest if that saves much."""
        machine, size = self.machine, self._group
        steps, known_writes, known_reads = machine.steps, machine.known_writes, machine.known_reads
        with machine.watching_writes() as invalidate:
            states = [carried]
            for group in range(_LEAD_IN):
                states.append(self._walk(rounds[group * size :][:size], states[-1]))
            rest = rounds[_LEAD_IN * size :]
            groups = len(rest) // size
            to_go = (machine.steps - steps) // _LEAD_IN * groups
            loses_data = self._facts.reads_data or machine.known_writes > known_writes
            is_worth_it = self._is_worth_summarising(groups, to_go, loses_data)
            predict = self._predictor(states) if is_worth_it else None
            if predict is None:
                return self._walk(rest, states[-1])

            def probe(group: int) -> InstructionTrace:
                invalidate()
                outer, machine.trace = machine.trace, []
                self._walk(rest[group * size :][:size], predict(group))
                inner, machine.trace = machine.trace, outer
                return tuple(inner)

            if self._facts.rounds_differ:
                machine.sampled_loops[self.op] = None
                runs = sample_runs(groups, machine.limits.loop_samples, probe)
            else:
                runs = [(groups, probe(0))]
            for times, trace in runs:
                append_rounds(machine.trace, times, trace, self._facts.couples_cores)
            if self._facts.reads_new_data and machine.known_reads > known_reads:
                machine.unread_loops[self.op] = None
            invalidate()
            return self._walk(rest[groups * size :], predict(groups))

    def _is_worth_summarising(self, groups: int, steps: int, loses_data: bool) -> bool:
        """Whether to sample the `groups` that are left, which would take that many `steps`."""
        limits = self.machine.limits
        if self._facts.signals_differ:
            return groups > limits.coupled_loop_groups
        if loses_data:
            budget = limits.loop_steps_for_data
        elif self._facts.rounds_differ:
            budget = limits.cheap_loop_steps
        else:
            budget = 0
        if self.machine.steps > limits.most_loop_budgets * budget:
            budget = 0
        return steps > budget

    def _predictor(self, states: list[list[Any]]) -> Callable[[int], list[Any]] | None:
        """Returns a function that predicts the carried values a number of groups later.

        `states` are those before and after each group of the lead-in. Returns None if a value that
        the walk needs has no trend.
        """
        slots, adding = self.op.regions[0][0].arguments[1:], self._facts.is_induction
        needed = self.machine.dataflow.needed
        trends = []
        for slot, adds, first, second, last in zip(slots, adding, *states, strict=True):
            if adds and type(first) is type(last) is int and last - second == second - first:
                trends.append((last, last - second))
            elif type(last) is Unknown or slot not in needed:
                trends.append((as_unknown(last, Unknown.VALUE), 0))
            else:
                return None
        return lambda groups: [now + groups * gain if gain else now for now, gain in trends]


def append_rounds(
    trace: list[Operation | TraceLoop], times: int, body: InstructionTrace, coupled: bool
) -> None:
    """Lists equal rounds as one loop, with the shortest body and any equal rounds before it."""
    while body and body[: len(body) // 2] == body[len(body) // 2 :]:
        times, body = 2 * times, body[: len(body) // 2]
    while body and tuple(trace[-len(body) :]) == body:
        del trace[-len(body) :]
        times += 1
    trace.append(TraceLoop(times, body, coupled))
