"""Computes reductions and scans, by running their combining function on whole tiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pytest_triton_sim.accesses import operations, tiles
from pytest_triton_sim.accesses.kernel import Kernel, yielded
from pytest_triton_sim.accesses.tiles import Array, Value
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.reductions import reduce_arrays, scan_arrays

#: Gives the results of an operation from its operands.
Compute = Callable[[Op, Sequence[Value]], list[Value]]


class _Unknown(Exception):
    """An operand is unknown, or the combining function has an operation that is."""


def compute(op: Op, given: Sequence[Value], kernel: Kernel, compute_op: Compute) -> list[Value]:
    try:
        return [*map(tiles.from_array, _compute(op, given, kernel, compute_op))]
    except _Unknown:
        return [None] * len(op.results)


def _compute(op: Op, given: Sequence[Value], kernel: Kernel, compute_op: Compute) -> list[Array]:
    if op.name not in ("tt.reduce", "tt.scan"):
        raise _Unknown
    block, axis = op.regions[0][0], op.integers("axis")[0] + 1
    shape = kernel.type_of(op.operands[0]).shape
    whole = np.broadcast_arrays(*(operations.in_full(_known(x, len(shape)), shape) for x in given))
    arrays = [np.moveaxis(each, axis, 0) for each in whole]

    def combine(left: list[Array], right: list[Array]) -> list[Array]:
        # The function takes scalars, so each pair of lanes is a row.
        flat = (tiles.from_array(each.ravel()) for each in (*left, *right))
        values: dict[int, Value] = dict(zip(block.arguments, flat, strict=True))

        def get(value: int) -> Value:
            maker = kernel.makers.get(value)
            if value not in values and maker and maker.name == "arith.constant":
                return compute_op(maker, [])[0]
            return values.get(value)

        for inner in block.ops[:-1]:
            results = compute_op(inner, [get(each) for each in inner.operands])
            values.update(zip(inner.results, results, strict=True))
        made = (np.broadcast_to(_known(get(each), 0), left[0].size) for each in yielded(block))
        return [each.reshape(left[0].shape) for each in made]

    if op.name == "tt.reduce":
        return [each[0] for each in reduce_arrays(arrays, combine)]
    direction = -1 if op.word("reverse") == "true" else 1
    scanned = scan_arrays([each[::direction] for each in arrays], combine)
    return [np.moveaxis(each[::direction], 0, axis) for each in scanned]


def _known(value: Value, rank: int) -> Array:
    array = tiles.to_array(value, rank)
    if array is None:
        raise _Unknown
    return array
