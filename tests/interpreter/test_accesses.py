"""Loads, stores, atomics and block pointers do what numpy's indexing does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.accesses import GARBAGE

COPY = "i = tl.arange(0, 8)\ntl.store(Out + i, tl.load(X + i))"
MATRIX = np.arange(1, 21, dtype=np.float32).reshape(4, 5)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "float16", "float32"])
def test_a_copy_keeps_every_type(interpreter, dtype):
    x = np.array([0, 1, 2, 0, 127, 5, 0, 100]).astype(dtype)
    done = interpreter(COPY, X=x, Out=np.zeros_like(x))
    assert_array_equal(done["Out"], x)
    uses = [(each.is_read, each.is_written) for each in done.buffers.values()]
    assert uses == [(True, False), (False, True)]


def test_masked_lanes_touch_nothing(interpreter):
    body = """
        i = tl.arange(0, 8)
        tl.store(Out + i, tl.load(X + i, mask=i < 3, other=-1), mask=i != 4)
    """
    done = interpreter(body, X=np.int32([5, 6, 7]), Out=np.full(8, 9, np.int32))
    assert done["Out"].tolist() == [5, 6, 7, -1, 9, -1, -1, -1]
    assert not done.buffers["X"].strays


def test_a_mask_of_rows_is_broadcast(interpreter):
    body = """
        rows = tl.arange(0, 8)[:, None]
        at = rows * 5 + tl.arange(0, 5)[None, :]
        tl.store(Out + at, tl.load(X + at, mask=rows < 4, other=0.0))
    """
    done = interpreter(body, X=MATRIX, Out=np.ones((8, 5), np.float32))
    assert_array_equal(done["Out"], np.pad(MATRIX, [(0, 4), (0, 0)]))


@pytest.mark.parametrize(("dtype", "filler"), [("float32", GARBAGE), ("int32", 0)])
def test_an_unmasked_load_past_the_end_is_noted(interpreter, dtype, filler):
    done = interpreter(COPY, X=np.ones(6, dtype), Out=np.zeros(8, dtype))
    assert done["Out"].tolist() == [1] * 6 + [filler] * 2
    assert done.buffers["X"].strays == {"load"}


def test_a_gather_and_a_scatter(interpreter):
    index = np.random.default_rng(0).permutation(20)
    body = """
        i = tl.arange(0, 20)
        where = tl.load(Index + i)
        tl.store(Gathered + i, tl.load(X + where))
        tl.store(Scattered + where, tl.load(X + i))
    """
    x = MATRIX.ravel()
    done = interpreter(body, X=x, Index=index, Gathered=x * 0, Scattered=x * 0)
    assert_array_equal(done["Gathered"], x[index])
    assert_array_equal(done["Scattered"][index], x)


@pytest.mark.parametrize(
    ("name", "update"),
    [
        ("add", np.add),
        ("min", np.minimum),
        ("max", np.maximum),
        ("and", np.bitwise_and),
        ("or", np.bitwise_or),
        ("xor", np.bitwise_xor),
        ("xchg", lambda old, new: new),
    ],
)
def test_lanes_of_an_atomic_take_turns(interpreter, name, update):
    generator = np.random.default_rng(0)
    x, start = generator.integers(-99, 99, 16, np.int32), generator.integers(-99, 99, 3, np.int32)
    body = f"""
        i = tl.arange(0, 16)
        old = tl.atomic_{name}(Total + i % 3, tl.load(X + i), mask=i < 13)
        tl.store(Old + i, old, mask=i < 13)
    """
    done = interpreter(body, X=x, Total=start, Old=np.zeros(13, np.int32))
    total, old = start.copy(), []
    for lane in range(13):
        old.append(total[lane % 3])
        total[lane % 3] = update(total[lane % 3], x[lane])
    assert_array_equal(done["Total"], total)
    assert_array_equal(done["Old"], old)


def test_an_atomic_on_bfloat16_rounds_after_each_lane(interpreter):
    total = values.to_bfloat16(np.float32([254]))
    body = "tl.atomic_add(Total + tl.arange(0, 4) * 0, tl.full((4,), 1, tl.bfloat16))"
    assert values.from_bfloat16(interpreter(body, Total=total)["Total"]) == 256  # 257 is a tie.


def test_only_the_first_program_wins_a_compare_and_swap(interpreter):
    body = "tl.store(Seen + tl.program_id(0), tl.atomic_cas(Lock, 0, tl.program_id(0) + 7))"
    done = interpreter(body, grid=3, Lock=np.int32([0]), Seen=np.ones(3, np.int32))
    assert (done["Lock"].tolist(), done["Seen"].tolist()) == ([7], [0, 7, 7])


@pytest.mark.parametrize(("row", "column"), [(0, 0), (3, 3), (-1, -2), (4, 0)])
@pytest.mark.parametrize(("padding", "filler"), [("zero", 0), ("nan", np.nan)])
def test_a_block_pointer_pads_beyond_either_edge(interpreter, row, column, padding, filler):
    body = f"""
        block = tl.make_block_ptr(X, (4, 5), (5, 1), (0, column), (2, 4), (1, 0))
        block = tl.advance(block, (row, 0))
        tile = tl.load(block, boundary_check=(0, 1), padding_option="{padding}")
        tl.store(tl.make_block_ptr(Out, (2, 4), (4, 1), (0, 0), (2, 4), (1, 0)), tile)
    """
    done = interpreter(body, X=MATRIX, Out=np.ones((2, 4), np.float32), row=row, column=column)
    padded = np.pad(MATRIX, 4, constant_values=filler)
    assert_array_equal(done["Out"], padded[row + 4 : row + 6, column + 4 : column + 8])
    assert not done.buffers["X"].strays


def test_a_block_pointer_stores_only_inside_its_shape(interpreter):
    body = """
        tile = tl.load(tl.make_block_ptr(X, (5, 4), (1, 5), (0, 0), (4, 4), (0, 1)))
        block = tl.make_block_ptr(Out, (4, 5), (5, 1), (1, 2), (4, 4), (1, 0))
        tl.store(block, tile, boundary_check=(0, 1))
    """
    done = interpreter(body, X=MATRIX, Out=np.zeros((4, 5), np.float32))
    assert_array_equal(done["Out"], np.pad(MATRIX.T[:3, :3], [(1, 0), (2, 0)]))
    assert not done.buffers["Out"].strays
