"""Interpreted launches give the values that the device would."""

import importlib.util

import numpy as np
import pytest
from support import needs

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.launch import compat
from pytest_triton_sim.launch.describe import bind
from pytest_triton_sim.standin import execution, taint

pytestmark = needs.compiler

TEMPLATE = """
import triton
import triton.language as tl
from triton.language.math import tanh

@triton.jit
def twice(x):
    return x * 2

@triton.jit
def later(a, b):
    return tl.where(b < 0, a, b)

@triton.jit
def halves():
    total = 0
    for n in range(-3, 0):
        total += n // 2
    return total

@triton.jit
def window(X):
    block = tl.make_block_ptr(X, (4,), (1,), (0,), (6,), (0,))
    return tl.load(tl.advance(block, (-1,)), boundary_check=(0,), padding_option="zero")

@triton.jit
def kernel(X, Out):
    i = tl.arange(0, 6)
    x = tl.load(X + i)
    tl.store(Out + i, ({}).to(tl.int32), mask=i < 6)
"""
X = [3.0, -1.0, 7.0, 2.0, 7.5, -4.0]


def interpreted(expression, dtype, folder):
    import torch

    compat.install()
    (folder / "kernel.py").write_text(TEMPLATE.format(expression))
    spec = importlib.util.spec_from_file_location("kernel", folder / "kernel.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    out = torch.zeros(6, dtype=torch.int32)
    x = torch.tensor([0.0, *X], dtype=getattr(torch, dtype))[1:]
    execution.stand_in_for(bind(module.kernel, (1,), (x, out), {}))
    return None if taint.is_tainted(out) else out.tolist()


@pytest.mark.parametrize(
    ("expression", "dtype", "expected"),
    [
        ("twice(x)", "float32", [6, -2, 14, 4, 15, -8]),
        ("twice(x) + 1", "bfloat16", [7, -1, 15, 5, 16, -7]),
        ("x.to(tl.bfloat16) * x.to(tl.bfloat16)", "float16", [9, 1, 49, 4, 56, 16]),
        ("x >= tl.max(x, axis=0)", "bfloat16", [0, 0, 0, 0, 1, 0]),
        ("i * 0 + tl.argmin(x, axis=0)", "float32", [5] * 6),
        ("tl.cumsum(x, axis=0)", "int32", [3, 2, 9, 11, 18, 14]),
        ("tl.sort(x, descending=True)", "float32", [7, 7, 3, 2, -1, -4]),
        ("tanh(x) * 10", "float32", [9, -7, 9, 9, 9, -9]),
        ("x % 2.0", "float32", [1, -1, 1, 0, 1, 0]),
        ("x + tl.get_element(x, (2,))", "int32", [10, 6, 14, 9, 14, 3]),
        (
            "tl.insert_slice(x, tl.extract_slice(x, (4,), (2,), (1,)), (0,), (2,), (1,))",
            "int32",
            [7, -4, 7, 2, 7, -4],
        ),
        ("(x * 100 + 1).to(tl.bfloat16)", "float32", [300, -99, 700, 201, 752, -400]),
        ("x + x * 37", "bfloat16", [114, -38, 268, 76, 286, -152]),
        ("x.to(tl.int16, bitcast=True)", "bfloat16", [16448, -16512, 16608, 16384, 16624, -16256]),
        ("tl.abs(x)", "bfloat16", [3, 1, 7, 2, 7, 4]),
        ("x > 0 and i < 3", "float32", [1, 0, 1, 0, 0, 0]),
        ("~(x > 0)", "float32", [0, 1, 0, 0, 0, 1]),
        ("not (x > 0 or i < 3)", "float32", [0, 0, 0, 0, 0, 1]),
        ("i * 0 + halves()", "float32", [-2] * 6),
        ("window(X)", "bfloat16", [0, 3, -1, 7, 2, 0]),
        ("tl.associative_scan(x, 0, later)", "int32", [3, 3, 7, 2, 7, 7]),
        ("i * 0 + tl.reduce(x, 0, later)", "int32", [7] * 6),
        ("tl.atomic_add(X + i % 2, x)", "bfloat16", [3, -1, 6, -2, 13, 0]),
        ("x.to(tl.float8e5).to(tl.float32)", "float32", None),
        ("tl.load(X + i + 2**40)", "float32", None),
    ],
)
def test_values(tmp_path, expression, dtype, expected):
    assert interpreted(expression, dtype, tmp_path) == expected


def test_bfloat16_rounds_as_torch_does():
    import torch

    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32)
    bits[::2] = bits[::2] & 0xFFFF0000 | 0x8000  # Ties.
    floats = bits.view(np.float32)
    expected = torch.from_numpy(floats).bfloat16().float().numpy()
    np.testing.assert_array_equal(values.from_bfloat16(values.to_bfloat16(floats)), expected)
