"""Counted loops. A long one is summarised from a few of its rounds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator.spread import spread
from pytest_triton_sim.estimator.trace import Repeat, Trace
from pytest_triton_sim.estimator.walk.machine import Machine
from pytest_triton_sim.estimator.walk.values import Unknown, blur, doubt

#: After this many rounds, rotating buffers and flags are back where they were. Rounds that use
#: them are taken in groups of that size.
_ROTATION = 4
#: The groups walked before anything is decided, and the fewest that are worth summarising.
_LEAD_IN, _FEWEST_GROUPS = 2, 5
#: A loop whose rounds may differ is walked in full up to this many steps. If a summary would lose
#: recorded data, it is worth more.
_CHEAP_STEPS, _STEPS_FOR_DATA = 60_000, 1_000_000
#: Once a launch has taken this many such budgets, every loop that can be is summarised.
_THRIFT = 4
_SAMPLES = 12

#: Runs a region on its arguments, and gives what it yields.
Body = Callable[[Sequence[Any]], list[Any]]


class Loop:
    def __init__(self, op: Op, body: Body, machine: Machine) -> None:
        self.op, self.body, self.machine = op, body, machine

    def __call__(self) -> None:
        values = self.machine.values
        start, stop, step, *carried = (values[operand] for operand in self.op.operands)
        if (why := doubt((start, stop, step))) is not None:
            self.machine.guess(self.op, "loop bound", why)
            carried = [blur(each, why) for each in self.body([start, *carried])]
        else:
            # The hardware would never leave a loop whose step is not positive.
            rounds = range(start, stop, step) if step > 0 else range(start, stop)[:1]
            if step <= 0 and rounds:
                self.machine.guess(self.op, "loop bound", Unknown.VALUE)
            short = not rounds[_FEWEST_GROUPS * self._group :]
            carried = self._walk(rounds, carried) if short else self._summarise(rounds, carried)
        self.machine.assign(self.op, carried)

    @functools.cached_property
    def _group(self) -> int:
        return _ROTATION if self.machine.steering.rotates_flags(self.op) else 1

    @functools.cached_property
    def _rounds_differ(self) -> bool:
        return self.machine.steering.rounds_differ(self.op)

    @functools.cached_property
    def _reads_data(self) -> bool:
        return self.machine.steering.reads_data(self.op)

    @functools.cached_property
    def _reads_anew(self) -> bool:
        return self.machine.steering.reads_anew(self.op)

    @functools.cached_property
    def _even(self) -> list[bool]:
        positions = range(len(self.op.results))
        return [self.machine.steering.advances_evenly(self.op, each) for each in positions]

    def _walk(self, rounds: range, carried: list[Any]) -> list[Any]:
        for index in rounds:
            carried = self.body([index, *carried])
        return carried

    def _summarise(self, rounds: range, carried: list[Any]) -> list[Any]:
        machine, size = self.machine, self._group
        steps, known_writes, known_reads = machine.steps, machine.known_writes, machine.known_reads
        with machine.watching_writes() as forget:
            states = [carried]
            for group in range(_LEAD_IN):
                states.append(self._walk(rounds[group * size :][:size], states[-1]))
            rest = rounds[_LEAD_IN * size :]
            groups = len(rest) // size
            cost = (machine.steps - steps) // _LEAD_IN * groups
            loses_data = self._reads_data or machine.known_writes > known_writes
            budget = _STEPS_FOR_DATA if loses_data else _CHEAP_STEPS if self._rounds_differ else 0
            if machine.steps > _THRIFT * budget:
                budget = 0
            foresee = self._foresight(states) if cost > budget else None
            if foresee is None:
                return self._walk(rest, states[-1])

            def probe(group: int) -> Trace:
                forget()
                outer, machine.trace = machine.trace, []
                self._walk(rest[group * size :][:size], foresee(group))
                inner, machine.trace = machine.trace, outer
                return tuple(inner)

            if self._rounds_differ:
                machine.sampled_loops[self.op] = None
            runs = spread(groups, _SAMPLES, probe) if self._rounds_differ else [(groups, probe(0))]
            machine.trace += [Repeat(times, trace) for times, trace in runs]
            if self._reads_anew and machine.known_reads > known_reads:
                machine.unread_loops[self.op] = None
            forget()
            return self._walk(rest[groups * size :], foresee(groups))

    def _foresight(self, states: list[list[Any]]) -> Callable[[int], list[Any]] | None:
        """Gives the carried values so many groups on; None if one that matters cannot be told."""
        inner = self.op.regions[0][0].arguments[1:]
        needed = self.machine.steering.needed
        courses = []
        for slot, even, first, second, last in zip(inner, self._even, *states, strict=True):
            if even and type(first) is type(last) is int and last - second == second - first:
                courses.append((last, last - second))
            elif type(last) is Unknown or slot not in needed:
                courses.append((blur(last, Unknown.VALUE), 0))
            else:
                return None
        return lambda groups: [now + groups * gain if gain else now for now, gain in courses]
