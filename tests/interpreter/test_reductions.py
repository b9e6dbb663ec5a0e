"""Reductions and scans give numpy's results, for Triton's combining functions and for a user's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

#: Odd lengths, so that halving leaves an element over.
TILE = np.random.default_rng(0).permutation(35).reshape(5, 7).astype(np.float32) / 8 - 2
HELPERS = """
@triton.jit
def later(a, b):
    return tl.where(b < 0, a, b)

@triton.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b
"""


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("name", ["sum", "max", "min"])
@pytest.mark.parametrize("keep", [False, True])
def test_a_reduction(interpreter, name, axis, keep):
    expected = getattr(np, name)(TILE, axis, keepdims=keep)
    found = interpreter.evaluate(f"tl.{name}(x, {axis}, keep_dims={keep})", expected, x=TILE)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_of_equal_extremes_wins(interpreter, name, axis):
    tied = np.floor(TILE)
    expected = getattr(np, name)(tied, axis)
    assert_array_equal(interpreter.evaluate(f"tl.{name}(x, {axis})", expected, x=tied), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan(interpreter, name, axis, reverse):
    def turned(x):
        return np.flip(x, axis) if reverse else x

    found = interpreter.evaluate(f"tl.{name}(x, {axis}, reverse={reverse})", TILE, x=TILE)
    assert_allclose(found, turned(getattr(np, name)(turned(TILE), axis)), rtol=1e-6)


def test_a_users_function_sees_its_operands_in_order(interpreter):
    x = np.int32([3, -1, 7, 2, 5, -4, -2])
    scanned = interpreter.evaluate("tl.associative_scan(x, 0, later)", x, HELPERS, x=x)
    assert scanned.tolist() == [3, 3, 7, 2, 5, 5, 5]
    assert interpreter.evaluate("tl.reduce(x, 0, later)", x[0], HELPERS, x=x) == 5


def test_a_scan_of_two_tiles_runs_a_recurrence(interpreter):
    decay, x = TILE[0], TILE[1]
    states = [x[0]]
    for scale, shift in zip(decay[1:], x[1:], strict=True):
        states.append(states[-1] * scale + shift)
    scan = "tl.associative_scan((decay, x), 0, compose)[1]"
    assert_allclose(interpreter.evaluate(scan, x, HELPERS, decay=decay, x=x), states, rtol=1e-6)


def test_a_long_sum_loses_no_small_terms(interpreter):
    x = np.float32([[2**24] * 2] + [[1, 1]] * 1000)
    assert interpreter.evaluate("tl.sum(x, 0)", x[0], x=x).tolist() == [2**24 + 1000] * 2


def test_a_maximum_ignores_nan(interpreter):
    x = np.float32([1, np.nan, 3, 2])
    assert interpreter.evaluate("tl.max(x, 0)", x[0], x=x) == np.nanmax(x)
