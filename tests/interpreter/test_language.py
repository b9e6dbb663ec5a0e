"""Parts of the language that Triton's own interpreter lacks, or gets wrong."""

import numpy as np
import pytest

X = np.random.default_rng(0).standard_normal((4, 16)).astype(np.float32)
LANES = np.arange(4096, dtype=np.int32)


def test_philox_gives_its_published_first_words(interpreter):
    # Random123's known answer for philox4x32 with ten rounds, a zero key and a zero counter.
    body = """
        a, b, c, d = tl.randint4x(0, tl.arange(0, 1))
        for_each = Out + tl.arange(0, 1)
        tl.store(for_each, a); tl.store(for_each + 1, b)
        tl.store(for_each + 2, c); tl.store(for_each + 3, d)
    """
    done = interpreter(body, Out=np.zeros(4, np.uint32))
    assert done["Out"].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize(
    ("call", "mean", "deviation"),
    [
        ("tl.rand(7, at)", 0.5, 12**-0.5),
        ("tl.rand(tl.program_id(0).to(tl.int64) + 2**40, at)", 0.5, 12**-0.5),
        ("tl.randn(7, at)", 0, 1),
    ],
)
def test_random_numbers(interpreter, call, mean, deviation):
    drawn = interpreter.evaluate(call, LANES.astype(np.float32), at=LANES)
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.04)
    assert len(np.unique(drawn)) > 4000


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("tl.sort(x)", np.sort(X)),
        ("x.sort()", np.sort(X)),
        ("tl.sort(x, dim=1, descending=True)", np.sort(X)[:, ::-1]),
        ("tl.sort(x, 1, True)", np.sort(X)[:, ::-1]),
        ("ext.sort(x, dim=-1)", np.sort(X)),
        ("tl.sort((x * 9).to(tl.int16))", np.sort((X * 9).astype(np.int16)).astype(np.float32)),
        ("tl.standard.sort(x)", np.sort(X)),
    ],
)
def test_sort(interpreter, call, expected):
    assert (interpreter.evaluate(call, X, x=X) == expected).all()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("float8e4nv", [0.3125, 1.0, 1.25, 448.0]), ("float8e5", [0.3125, 1.0, 1.25, 448.0])],
)
def test_a_cast_to_fp8_rounds_to_nearest_even(interpreter, kind, expected):
    x = np.float32([0.3, 1.0625, 1.1875, 440])
    assert interpreter.evaluate(f"x.to(tl.{kind}).to(tl.float32)", x, x=x).tolist() == expected


def test_fp8_is_stored_and_loaded_as_its_bits(interpreter):
    body = """
        at, bytes = tl.arange(0, 4), Bits.to(tl.pointer_type(tl.float8e4nv))
        tl.store(bytes + at, tl.load(X + at).to(tl.float8e4nv))
        tl.store(X + at, tl.load(bytes + at).to(tl.float32) * 2)
    """
    done = interpreter(body, X=np.float32([0, 1, -2, 448]), Bits=np.zeros(4, np.uint8))
    assert done["Bits"].tolist() == [0x00, 0x38, 0xC0, 0x7E]
    assert done["X"].tolist() == [0, 2, -4, 896]


def test_a_dtype_has_the_value_of_the_constexpr_that_the_compiler_wraps_it_in(interpreter):
    helper = "@triton.jit\ndef bits(kind, n):\n    return kind.value.primitive_bitwidth + n.value"
    assert interpreter.evaluate("bits(x.dtype, 1)", np.int32(0), helper, x=X) == 33
