"""What Triton's own interpreter lacks or gets wrong: some arithmetic, and Ascend's operations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pytest_triton_sim.interpreter.run import Uninterpretable

X = np.float32([3, -1, 7, 2, 7.25, -4])
TILE = np.random.default_rng(0).permutation(24).reshape(4, 6).astype(np.float32)
WITH_NAN = np.float32([np.nan, 1, 9, np.nan, 0, -9])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x % 2.0", np.fmod(X, 2)),
        ("tl.abs(x)", np.abs(X)),
        ("tl.maximum(x, y)", np.fmax(X, WITH_NAN)),
        ("tl.minimum(x, y)", np.fmin(X, WITH_NAN)),
        ("~(x > 0)", X <= 0),
        ("~x.to(tl.int32)", ~X.astype(np.int32)),
        ("x.to(tl.int32) * 2**30", X.astype(np.int32) * np.int32(2**30)),
        ("tl.max_contiguous(tl.multiple_of(x, 8), 8)", X),
        ("tl.sort(x, descending=True)", np.sort(X)[::-1]),
        ("tl.sort(x)", np.sort(X)),
        ("x + ext.get_element(x, (2,))", X + X[2]),
    ],
)
def test_an_expression(interpreter, expression, expected):
    assert_array_equal(interpreter.evaluate(expression, expected, x=X, y=WITH_NAN), expected)


def test_a_small_product_with_a_transpose(interpreter):
    expected = TILE @ TILE.T
    assert_array_equal(interpreter.evaluate("tl.dot(x, x.T)", expected, x=TILE), expected)


def test_a_strided_slice_is_extracted(interpreter):
    expected = TILE[1:3, 1::2]
    found = interpreter.evaluate("ext.extract_slice(x, (1, 1), (2, 3), (1, 2))", expected, x=TILE)
    assert_array_equal(found, expected)


def test_inserting_a_slice_leaves_the_tile_as_it_was(interpreter):
    part, changed = -TILE[:2, :3], TILE.copy()
    changed[1:3, 1::2] = part
    insert = "ext.insert_slice(x, part, (tl.program_id(0) + 1, 1), (2, 3), (1, 2)) - x"
    assert_array_equal(interpreter.evaluate(insert, TILE, x=TILE, part=part), changed - TILE)


@pytest.mark.parametrize(
    ("name", "function"),
    [("tanh", np.tanh), ("log1p", np.log1p), ("atan", np.arctan), ("isinf", np.isinf)],
)
def test_a_function_of_libdevice(interpreter, name, function):
    x = np.float32([0, 0.5, 3, np.inf])
    assert_allclose(interpreter.evaluate(f"libdevice.{name}(x)", x, x=x), function(x), rtol=1e-6)


def test_rounding_a_tie_is_doubted(interpreter):
    body = "i = tl.arange(0, 2)\ntl.store(X + i, libdevice.round(tl.load(X + i)))"
    clear, tied = (interpreter(body, X=np.float32(x)) for x in ([1.4, -1.6], [2.5, -0.5]))
    assert (clear["X"].tolist(), clear.doubts) == ([1, -2], set())
    assert (tied["X"].tolist(), tied.doubts) == ([3, -1], {"tie"})


def test_a_function_of_libdevice_without_a_model_is_named(interpreter):
    with pytest.raises(Uninterpretable, match="ilogb"):
        interpreter.evaluate("libdevice.ilogb(x)", X, x=X)


def test_a_builtin_that_is_imported_by_name(interpreter):
    helpers = "from triton.language import exp, load\nfrom triton.language.math import tanh"
    found = interpreter.evaluate("exp(x) + tanh(load(x_))", X, helpers, x=X)
    assert_allclose(found, np.exp(X) + np.tanh(X[0]), rtol=1e-6)
