"""Reductions and scans on whole tiles, where Triton's interpreter goes element by element."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.observations import seen
from pytest_triton_sim.interpreter.values import data_of, is_tensor

#: Triton's own combining functions that numpy has too, by a pattern for their name.
_OWN_COMBINERS: dict[str, np.ufunc] = {
    "_sum_combine": np.add,
    "_prod_combine": np.multiply,
    "_elementwise_max(_default)?": np.fmax,
    "_elementwise_min(_default)?": np.fmin,
}

Arrays = list[NDArray[Any]]
#: Combines the elements of some arrays with those of as many others.
Combine = Callable[[Arrays, Arrays], Arrays]


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **_: Any) -> Any:
    import triton.language as tl

    operands, axis = _operands(input), data_of(axis)
    arrays = [data_of(x).ravel() if axis is None else _axis_first(x, axis) for x in operands]
    if ufunc := _ufunc(combine_fn):
        arrays = [ufunc.reduce(_widened(arrays[0]), keepdims=True)]
        # triton-ascend keeps such a sum in one bit, where later Tritons count.
        if ufunc is np.add and data_of(operands[0]).dtype == bool and seen.doubt("booleans"):
            input = operands[0].to(tl.int32)
    arrays = reduce_arrays(arrays, functools.partial(_combine, combine_fn, operands))
    kept = tuple(range(len(operands[0].shape))) if axis is None else axis
    return _results(input, [np.expand_dims(x[0], kept) if keep_dims else x[0] for x in arrays])


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **_: Any) -> Any:
    operands, axis = _operands(input), data_of(axis)
    direction = -1 if reverse else 1
    arrays = [_axis_first(x, axis)[::direction] for x in operands]
    if ufunc := _ufunc(combine_fn):
        arrays = [ufunc.accumulate(_widened(arrays[0]))]
    else:
        arrays = scan_arrays(arrays, functools.partial(_combine, combine_fn, operands))
    return _results(input, [np.moveaxis(x[::direction], 0, axis) for x in arrays])


def reduce_arrays(arrays: Arrays, combine: Combine) -> Arrays:
    """Reduces the first axis to one element. Each pass combines neighbours."""
    while len(arrays[0]) > 1:
        even = len(arrays[0]) // 2 * 2
        left, right = [x[0:even:2] for x in arrays], [x[1:even:2] for x in arrays]
        pairs = zip(combine(left, right), arrays, strict=True)
        arrays = [np.concatenate([new, old[even:]]) for new, old in pairs]
    return arrays


def scan_arrays(arrays: Arrays, combine: Combine) -> Arrays:
    """Scans the first axis. Each pass combines an element with one that is further before it."""
    distance = 1
    while distance < len(arrays[0]):
        left, right = [x[:-distance] for x in arrays], [x[distance:] for x in arrays]
        pairs = zip(combine(left, right), arrays, strict=True)
        arrays = [np.concatenate([old[:distance], new]) for new, old in pairs]
        distance *= 2
    return arrays


def _operands(input: Any) -> list[Any]:
    return [input] if is_tensor(input) else list(input)


def _results(input: Any, arrays: Arrays) -> Any:
    made = [values.tensor(x, old.dtype) for x, old in zip(arrays, _operands(input), strict=True)]
    return made[0] if is_tensor(input) else tuple(made)


def _axis_first(operand: Any, axis: int) -> NDArray[Any]:
    return np.moveaxis(data_of(operand), axis, 0)


def _widened(data: NDArray[Any]) -> NDArray[Any]:
    """Widens floats, as numpy may add one by one and lose more digits than a device does."""
    return data.astype(np.float64) if data.dtype.kind == "f" else data


def _ufunc(combine_fn: Any) -> np.ufunc | None:
    if not combine_fn.fn.__module__.startswith("triton."):
        return None
    name = combine_fn.fn.__name__
    return next((ufunc for key, ufunc in _OWN_COMBINERS.items() if re.fullmatch(key, name)), None)


def _combine(combine_fn: Any, operands: list[Any], left: Arrays, right: Arrays) -> Arrays:
    kinds = [each.dtype for each in operands] * 2
    result = combine_fn(*map(values.tensor, (*left, *right), kinds))
    return [np.broadcast_to(data_of(each), left[0].shape) for each in _operands(result)]
