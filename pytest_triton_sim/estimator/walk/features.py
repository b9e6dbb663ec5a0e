"""Tells blocks apart by their control values, at a fraction of the cost of walking them.

It runs only the scalar code that leads to bounds, branches and sizes. It enters a loop once,
unless the loop reads more such values.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator.values import worst_unknown
from pytest_triton_sim.estimator.walk import control
from pytest_triton_sim.estimator.walk.blocks import Arguments, BlockRunner
from pytest_triton_sim.estimator.walk.dataflow import is_grid_loop
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner, RegionRunner, StepCounter
from pytest_triton_sim.estimator.walk.program import compile_op


def read_features(machine: IrMachine, given: Arguments, blocks: int) -> NDArray[Any] | None:
    """Returns a row of features for every block, or None if no recorded value controls any.

    It raises `Refusal` if that would take too many steps.
    """
    features, limits = _BlockFeatures(blocks), machine.limits
    runner = BlockRunner(machine, given, features.compile_ops)
    machine.block_num = blocks
    forecast_at = max(blocks // 32, limits.most_sampled_blocks)
    for block in range(blocks):
        runner.run(block)
        if block == forecast_at:  # If the rest plainly cannot be afforded, it gives up now.
            forecast = machine.steps * blocks // (block + 1)
            StepCounter(limits.most_steps).count_steps(forecast * 9 // 10)
    return features.matrix(limits.data_distance) if machine.known_reads else None


class _BlockFeatures:
    """Gathers a row of figures for each block: its rounds, decisions and loaded control values."""

    def __init__(self, blocks: int) -> None:
        #: The columns for counts of rounds, conditions and sizes.
        self._plain: defaultdict[object, NDArray[Any]] = defaultdict(lambda: np.zeros(blocks))
        #: The columns for other control values that come from memory.
        self._data: defaultdict[object, NDArray[Any]] = defaultdict(lambda: np.zeros(blocks))
        self._blocks = blocks

    def matrix(self, data_distance: float) -> NDArray[Any]:
        """A row for each block. A difference of d in a column is a ratio of about e^d in work."""
        plain, data = _varying_logs(self._plain.values()), _varying_logs(self._data.values())
        scaled = [column * (data_distance / np.ptp(column)) for column in data]
        return np.column_stack([np.zeros(self._blocks), *plain, *scaled])

    def compile_ops(self, ops: list[Op], machine: IrMachine) -> control.CompiledOps:
        """Compiles the ops that control values need, each followed by a tally of its results."""
        runners = []
        for op in ops:
            runners += [self._compile_op(op, machine), self._compile_tally(op, machine)]
        return [runner for runner in runners if runner], []

    def _compile_op(self, op: Op, machine: IrMachine) -> OpRunner | None:
        if op.name in control.OPS:
            bodies = [control.compile_region(r, machine, self.compile_ops) for r in op.regions]
            is_users_loop = op.name == "scf.for" and not is_grid_loop(op)
            compile = self._compile_loop if is_users_loop else control.OPS[op.name]
            return compile(op, bodies, machine)
        return compile_op(op, machine)[0] if machine.dataflow.makes_needed_value(op) else None

    def _compile_loop(self, op: Op, bodies: list[RegionRunner], machine: IrMachine) -> OpRunner:
        (body,) = bodies
        flow, counts = machine.dataflow, self._plain[op]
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

    def _compile_tally(self, op: Op, machine: IrMachine) -> OpRunner | None:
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


def _varying_logs(columns: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
    """The logarithm of each column, without those that are the same for all blocks."""
    logs = (np.log1p(np.nan_to_num(column)) for column in columns)
    return [log for log in logs if np.ptp(log)]
