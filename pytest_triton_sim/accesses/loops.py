"""Runs a `for` loop: its rounds all at once if they are independent, and else in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from pytest_triton_sim.accesses import tiles
from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.accesses.limits import Budget
from pytest_triton_sim.accesses.scopes import Scope
from pytest_triton_sim.accesses.tiles import Integers, Tile, Value
from pytest_triton_sim.compiler.ir.reader import Block, Op

#: Some of a scope's rows, with the values that they end up with.
Part = tuple[Integers, Sequence[Value]]


class Runner(Protocol):
    """What a loop needs of its `Walk`."""

    kernel: Kernel
    budget: Budget

    def is_needed(self, value: int) -> bool: ...

    def run_block(self, block: Block, scope: Scope, given: Sequence[Value] = ()) -> list[Value]: ...

    def run_rounds(self, loop: Loop) -> None: ...

    def compute(self, op: Op, given: Sequence[Value]) -> list[Value]: ...

    def merge(self, parts: Sequence[Part], scope: Scope, results: Sequence[int]) -> list[Value]: ...


class Loop:
    """One `for` loop, in the rows that come to it."""

    def __init__(self, walk: Runner, op: Op, scope: Scope) -> None:
        self.op, self.scope = op, scope
        #: The number of rounds in each row.
        self.trips: Integers = np.zeros(len(scope.rows), np.int64)
        self._walk, self._body = walk, op.regions[0][0]
        #: The operations that step each needed variable, or None if it changes in another way.
        self._steps = {
            position: walk.kernel.steps_of(op, position)
            for position, variable in enumerate(self._body.arguments[1:])
            if walk.is_needed(variable)
        }

    def run(self) -> list[Value]:
        walk, scope = self._walk, self.scope
        start, end, step = map(scope.in_each_row, self.op.operands[:3])
        if start is None or end is None or step is None or (step <= 0).any():
            walk.run_block(self._body, scope.uncertain(self.op))
            return [None] * len(self.op.results)
        self.trips = np.maximum(-((start - end) // step), 0)
        if self.trips.max() <= walk.budget.dependent_rounds and self._has_dependent_rounds():
            return self._run_in_turn()
        walk.run_rounds(self)
        return self._stepped(scope, self.trips, self.op.results)

    def run_together(self, rows: Integers, rounds: Integers, weight: float = 1) -> None:
        """Runs some rounds of some rows at once. Each stands for `weight` of them."""
        if len(rows):
            inner = self.scope.inner(rows, self.op, rounds)
            inner.rows = replace(inner.rows, weight=inner.rows.weight * weight)
            variables = self._stepped(inner, rounds, self._body.arguments[1:])
            self._walk.run_block(self._body, inner, [self._counter(inner, rounds), *variables])

    def _has_dependent_rounds(self) -> bool:
        """Whether a variable needs the round before, and could be known if that were run."""
        kernel, walk = self._walk.kernel, self._walk
        variables = (self._body.arguments[n + 1] for n, s in self._steps.items() if s is None)
        return any(all(map(walk.is_needed, kernel.feeding([each]))) for each in variables)

    def _run_in_turn(self) -> list[Value]:
        active, ended = np.arange(len(self.trips)), []
        carried = self.scope.get_all(self.op.operands[3:])
        for number in range(self.trips.max() + 1):
            goes_on = self.trips[active] > number
            if not goes_on.all():
                done, going = np.flatnonzero(~goes_on), np.flatnonzero(goes_on)
                ended.append((active[done], [tiles.in_rows(each, done) for each in carried]))
                active, carried = active[going], [tiles.in_rows(each, going) for each in carried]
            if len(active):
                inner = self.scope.inner(active, self.op, number)
                given = [self._counter(inner, np.array([number])), *carried]
                carried = self._walk.run_block(self._body, inner, given)
        return self._walk.merge(ended, self.scope, self.op.results)

    def _counter(self, scope: Scope, rounds: Integers) -> Value:
        start, step = scope.get(self.op.operands[0]), scope.get(self.op.operands[2])
        assert isinstance(start, Tile) and isinstance(step, Tile)
        return start + step * Tile((rounds,))

    def _stepped(self, scope: Scope, rounds: Integers, names: Sequence[int]) -> list[Value]:
        """The loop's variables after some rounds. Those that are not stepped evenly are unknown."""
        variables: list[Value] = [None] * len(names)
        for position, steps in self._steps.items():
            if steps is not None and self._walk.is_needed(names[position]):
                value = scope.get(self.op.operands[3 + position])
                for op in steps:
                    given = [self._operand(each, value, scope, rounds) for each in op.operands]
                    value = self._walk.compute(op, given)[0]
                variables[position] = value
        return variables

    def _operand(self, number: int, variable: Value, scope: Scope, rounds: Integers) -> Value:
        """An operand of a step that is taken `rounds` times at once."""
        if number >= self._body.arguments[0]:
            return variable
        step = scope.get(number)
        if not isinstance(step, Tile):
            return None
        return step * Tile((rounds.reshape(-1, *[1] * (step.terms[0].ndim - 1)),))
