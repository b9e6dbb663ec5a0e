"""Python's syntax means in the interpreter what it means to the compiler."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.int32([3, -1, 7, 0, 5, -4])
Y = np.arange(6, dtype=np.int32)


def result_of(interpreter, body, **arguments):
    """The value that some lines leave in `result`."""
    done = interpreter(f"{body}\ntl.store(Out, result)", Out=np.int64([0]), **arguments)
    return done["Out"].item()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x > 0 and y < 3", (X > 0) & (Y < 3)),
        ("x > 0 or y < 3", (X > 0) | (Y < 3)),
        ("not (x > 0 or y < 3)", ~((X > 0) | (Y < 3))),
        ("x > 0 and True", X > 0),
        ("x > 0 and False", np.zeros(6, bool)),
        ("False or x > 0", X > 0),
        ("True or never_defined", np.ones(6, bool)),
        ("min(x, y)", np.minimum(X, Y)),
        ("max(x, y, 4)", np.maximum(np.maximum(X, Y), 4)),
        ("x + min(2, 3)", X + 2),
    ],
)
def test_operators_work_on_each_element(interpreter, expression, expected):
    assert_array_equal(interpreter.evaluate(expression, expected, x=X, y=Y), expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("n = -3\nresult = n // 2", -1),
        ("n = -3\nresult = n % 2", -1),
        ("n: tl.constexpr = -3\nresult = n // 2", -2),
        ("result = 0\nfor n in range(-3, 0):\n    result += n // 2", -2),
        ("result = 0\nfor n in tl.range(9, 0, -4, num_stages=2):\n    result += n", 9 + 5 + 1),
        ("n = 2**31 - 1\nresult = n + 1", -(2**31)),
        ("n = 2**31\nresult = n + 1", 2**31 + 1),
        ("for n in range(2**32, 2**32 + 2):\n    result = n", 2**32 + 1),
    ],
)
def test_a_variable_divides_towards_zero_and_wraps(interpreter, body, expected):
    assert result_of(interpreter, body) == expected


@pytest.mark.parametrize(("n", "expected"), [(0, -1), (20, 5)])
def test_a_branch_and_a_while_loop_follow_a_tensor(interpreter, n, expected):
    body = "result = 0 if n else -1\nwhile n > 0:\n    n = n // 2\n    result += 1"
    assert result_of(interpreter, body, n=n) == expected


def test_assertions_are_left_out_as_in_a_normal_compile(interpreter):
    assert result_of(interpreter, "assert False\ntl.device_assert(n < 0)\nresult = n", n=4) == 4


def test_a_jit_function_reads_its_globals_and_defaults(interpreter):
    helpers = """
        SCALE = tl.constexpr(3)

        @triton.jit
        def scaled(x, shift=1):
            return x * SCALE + shift
    """
    found = interpreter.evaluate("scaled(scaled(x), shift=y)", X, helpers, x=X, y=Y)
    assert_array_equal(found, (X * 3 + 1) * 3 + Y)
