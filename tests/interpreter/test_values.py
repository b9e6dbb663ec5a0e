"""Values keep to their types, and bfloat16, which numpy lacks, rounds as torch's does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.run import Uninterpretable

X = np.float32([3, -1, 7, 2, 7.5, -4, 0.1, 301])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_bfloat16_rounds_as_torch_does(torch):
    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32)
    bits[::2] = bits[::2] & 0xFFFF0000 | 0x8000  # Ties.
    floats = bits.view(np.float32)
    expected = torch.from_numpy(floats).bfloat16().float().numpy()
    assert_array_equal(values.from_bfloat16(values.to_bfloat16(floats)), expected)


@pytest.mark.parametrize(
    ("expression", "reference"),
    [
        ("x * 2 + 1", lambda x: x * 2 + 1),
        ("x + x * 37", lambda x: x + x * 37),
        ("x * x", lambda x: x * x),
        ("tl.abs(x)", lambda x: x.abs()),
        ("x >= tl.max(x, axis=0)", lambda x: x >= x.max()),
        ("x.to(tl.int32)", lambda x: x.int()),
    ],
)
def test_bfloat16_is_rounded_after_each_operation(interpreter, torch, expression, reference):
    expected = reference(torch.from_numpy(X).bfloat16()).float().numpy()
    assert_array_equal(interpreter.evaluate(expression, X, x=values.to_bfloat16(X)), expected)


@pytest.mark.parametrize("source", ["float16", "float32"])
@pytest.mark.parametrize("target", ["bfloat16", "float16", "int32"])
def test_a_cast_gives_what_torchs_does(interpreter, torch, source, target):
    x = X.astype(source)
    expected = torch.from_numpy(x).to(getattr(torch, target)).float().numpy()
    assert_array_equal(interpreter.evaluate(f"x.to(tl.{target})", X, x=x), expected)


def test_a_bitcast_sees_the_bits_that_memory_would_hold(interpreter, torch):
    bits = torch.from_numpy(X).bfloat16().view(torch.int16).numpy()
    cast = "x.to(tl.bfloat16).to(tl.int16, bitcast=True)"
    assert_array_equal(interpreter.evaluate(cast, bits, x=X), bits)
    cast = "x.to(tl.int32, bitcast=True)"
    assert_array_equal(interpreter.evaluate(cast, X.view(np.int32), x=X), X.view(np.int32))


@pytest.mark.parametrize(("x", "is_doubted"), [(127.9, False), (128, True), (np.nan, True)])
def test_a_cast_out_of_range_is_doubted(interpreter, x, is_doubted):
    done = interpreter("tl.store(X, tl.load(X).to(tl.int8))", X=np.float32([x]))
    assert done.doubts == ({"cast"} if is_doubted else set())


def test_what_numpy_cannot_compute_is_refused(interpreter):
    with pytest.raises(Uninterpretable, match="rounding towards zero"):
        interpreter.evaluate("x.to(tl.float16, fp_downcast_rounding='rtz')", X, x=X)


def test_the_meter_counts_large_tiles_more():
    meter = values.Meter(budget=5)
    meter.charge(1)
    meter.charge(3 * 8192)
    assert meter.spent == 5
    with pytest.raises(values.TooCostly):
        meter.charge(1)
