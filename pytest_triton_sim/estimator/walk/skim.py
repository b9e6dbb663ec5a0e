"""Tells blocks apart by the data that steers them, at a fraction of the cost of walking them.

A skim runs only the scalar code that leads to bounds, branches and sizes. It enters a loop once,
unless the loop reads more such data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.ir.reader import Block, Op
from pytest_triton_sim.estimator.walk import control
from pytest_triton_sim.estimator.walk.loops import Body
from pytest_triton_sim.estimator.walk.machine import Machine, Step
from pytest_triton_sim.estimator.walk.program import compile_op
from pytest_triton_sim.estimator.walk.values import doubt

#: Loaded values may steer in ways that one round does not show. Their whole range counts as this
#: distance, so that their extremes are walked, though after blocks that plainly differ.
_RANGE_OF_DATA = 0.2


class Skim:
    """Gathers a row of figures for each block: its rounds, decisions and steering data."""

    def __init__(self, machine: Machine, blocks: int) -> None:
        self._machine = machine
        self._plain: defaultdict[object, NDArray[Any]] = defaultdict(lambda: np.zeros(blocks))
        self._data: defaultdict[object, NDArray[Any]] = defaultdict(lambda: np.zeros(blocks))
        self._blocks = blocks

    def features(self) -> NDArray[Any]:
        """A row for each block. A difference of d in a column is a ratio of about e^d in work."""
        plain, data = (
            [c for c in map(_logarithm, columns.values()) if np.ptp(c)]
            for columns in (self._plain, self._data)
        )
        scaled = [column * (_RANGE_OF_DATA / np.ptp(column)) for column in data]
        return np.column_stack([np.zeros(self._blocks), *plain, *scaled])

    def compile(self, region: list[Block]) -> Body:
        bodies = [self._block(block) for block in region]
        if len(bodies) > 1:
            return control.with_jumps(region, bodies, self._machine)
        return bodies[0] if bodies else lambda arguments: []

    def _block(self, block: Block) -> Body:
        machine, values = self._machine, self._machine.values
        *ops, end = block.ops
        steps = [step for op in ops for step in (self._step(op), self._tally(op)) if step]

        def run(arguments: Sequence[Any]) -> list[Any]:
            machine.spend(len(steps) + 1)
            for slot, argument in zip(block.arguments, arguments, strict=True):
                values[slot] = argument
            for step in steps:
                step()
            return [values[slot] for slot in end.operands]

        return run

    def _step(self, op: Op) -> Step | None:
        needed = self._machine.steering.needed
        if op.name in control.OPS:
            bodies = [self.compile(region) for region in op.regions]
            if op.name == "scf.for":
                return self._loop(op, bodies[0])
            return control.OPS[op.name](op, bodies, self._machine)
        made = op.operands[1:2] if op.name == "memref.store" else op.results
        return None if needed.isdisjoint(made) else compile_op(op, self._machine)[0]

    def _loop(self, op: Op, body: Body) -> Step:
        machine, steering, counts = self._machine, self._machine.steering, self._plain[op]
        in_full = steering.reads_anew(op) or not steering.needed.isdisjoint(op.results)

        def step() -> None:
            start, stop, stride, *carried = (machine.values[each] for each in op.operands)
            known = doubt((start, stop, stride)) is None and stride > 0
            rounds: Sequence[Any] = range(start, stop, stride) if known else [start]
            counts[machine.block] += len(rounds)
            for index in rounds if in_full else rounds[:1]:
                carried = body([index, *carried])
            machine.assign(op, carried)

        return step

    def _tally(self, op: Op) -> Step | None:
        machine, steering = self._machine, self._machine.steering
        columns = [
            (slot, (self._plain if slot in steering.decisions else self._data)[slot])
            for slot in op.results
            if slot in steering.decisions or slot in steering.from_data
        ]

        def step() -> None:
            for slot, column in columns:
                if isinstance(value := machine.values[slot], int | float):
                    column[machine.block] += abs(value)

        return step if columns and op.name != "arith.constant" else None


def _logarithm(column: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.log1p(np.nan_to_num(column)))
