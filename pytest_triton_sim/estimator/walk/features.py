"""Tells blocks apart by their control values, at a fraction of the cost of walking them.

It runs only the scalar code that leads to bounds, branches and sizes. It enters a loop once,
unless the loop reads more such values.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator.values import worst_unknown
from pytest_triton_sim.estimator.walk import control
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner, RegionRunner
from pytest_triton_sim.estimator.walk.program import compile_op

#: Loaded values may matter in ways that one round does not show. Their whole range counts as this
#: distance, so that their extremes are walked, though after blocks that plainly differ.
_RANGE_OF_DATA = 0.2


class BlockFeatures:
    """Gathers a row of figures for each block: its rounds, decisions and loaded control values."""

    def __init__(self, blocks: int) -> None:
        self._plain: defaultdict[object, NDArray[Any]] = defaultdict(lambda: np.zeros(blocks))
        self._data: defaultdict[object, NDArray[Any]] = defaultdict(lambda: np.zeros(blocks))
        self._blocks = blocks

    def matrix(self) -> NDArray[Any]:
        """A row for each block. A difference of d in a column is a ratio of about e^d in work."""
        plain, data = (
            [log for c in columns.values() if np.ptp(log := np.log1p(np.nan_to_num(c)))]
            for columns in (self._plain, self._data)
        )
        scaled = [column * (_RANGE_OF_DATA / np.ptp(column)) for column in data]
        return np.column_stack([np.zeros(self._blocks), *plain, *scaled])

    def compile_ops(self, ops: list[Op], machine: IrMachine) -> control.CompiledOps:
        """Compiles the ops that control values need, each followed by a tally of its results."""
        runners = (each(op, machine) for op in ops for each in (self._compile_op, self._tally))
        return [runner for runner in runners if runner], []

    def _compile_op(self, op: Op, machine: IrMachine) -> OpRunner | None:
        if op.name in control.OPS:
            bodies = [control.compile_region(r, machine, self.compile_ops) for r in op.regions]
            compile = self._loop if op.name == "scf.for" else control.OPS[op.name]
            return compile(op, bodies, machine)
        made = op.operands[1:2] if op.name == "memref.store" else op.results
        return None if machine.dataflow.needed.isdisjoint(made) else compile_op(op, machine)[0]

    def _loop(self, op: Op, bodies: list[RegionRunner], machine: IrMachine) -> OpRunner:
        (body,), flow, counts = bodies, machine.dataflow, self._plain[op]
        in_full = flow.loop_facts(op).reads_new_data or not flow.needed.isdisjoint(op.results)

        def run() -> None:
            start, stop, stride, *carried = machine.operands(op)
            known = worst_unknown((start, stop, stride)) is None and stride > 0
            rounds = range(start, stop, stride) if known else [start]
            counts[machine.block_idx] += len(rounds)
            for index in rounds if in_full else rounds[:1]:
                carried = body([index, *carried])
            machine.assign(op, carried)

        return run

    def _tally(self, op: Op, machine: IrMachine) -> OpRunner | None:
        flow = machine.dataflow
        columns = [
            (slot, (self._plain if slot in flow.decisions else self._data)[slot])
            for slot in op.results
            if slot in flow.decisions or slot in flow.control_from_data
        ]

        def run() -> None:
            for slot, column in columns:
                if isinstance(value := machine.values[slot], int | float):
                    column[machine.block_idx] += abs(value)

        return run if columns and op.name != "arith.constant" else None
