"""The count of a tensor's bytes is exact, or says that it is not. The kernels are synthetic."""

import random

import pytest
from support import needs

pytestmark = needs.compiler

#: Sums the columns of tiles that the programs share out unevenly. It reads each tile twice.
SUM = """
at = tl.arange(0, 32)
for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
    row = tile // 4 * 8 + tl.arange(0, 8)[:, None]
    column = tile % 4 * 32 + at[None, :]
    is_kept = (column < width) & (tile != skipped)
    x = tl.load(X + row * stride + column, is_kept)
    tl.store(Y + tile * 32 + at, tl.sum(x * tl.load(X + row * stride + column, is_kept), 0))
"""
READS, WRITES = ("reads", "X", True), ("writes", "Y", True)


def missed(counts):
    """Each verb and tensor that may be left in part, with whether that was counted."""
    together = (each for each in counts if each.spot is None)
    found = (each for each in together if each.is_partial or each.size is None)
    return {(each.verb, each.parameter, each.is_partial) for each in found}


@pytest.mark.parametrize("seed", range(3))
def test_one_tile_that_is_left_out_is_found_wherever_it_is(bench, empty, seed):
    chance, kernel = random.Random(seed), bench.jit(SUM, "X, Y, tiles, width, stride, skipped")
    tiles, width = 4 * chance.randrange(20_000, 40_000), chance.randrange(98, 128)
    x, y = empty(tiles * 2, 128)[:, : chance.choice([width, 128])], empty(tiles * 32)
    grid, width = (chance.choice([7, 48, 65535]),), x.shape[1]

    def untouched(tiles=tiles, width=width, skipped=-2):
        return missed(bench.touched(kernel, grid, x, y, tiles, width, 128, skipped))

    assert untouched() == set()
    assert untouched(skipped=chance.randrange(tiles)) == {READS}
    assert untouched(width=width - 1) == {READS}
    assert untouched(tiles=tiles - 1) == {READS, WRITES}


def test_a_long_while_loop_is_followed_to_its_end(bench, empty):
    body = """
    row = tl.program_id(0)
    while row < rows:
        tl.store(Y + row * 16 + tl.arange(0, 16), 0)
        row += tl.num_programs(0)
    """
    kernel, y = bench.jit(body, "Y, rows"), empty(1001, 16)
    assert missed(bench.touched(kernel, (4,), y, 1001)) == set()
    assert missed(bench.touched(kernel, (4,), y, 1000)) == {WRITES}


def test_indices_excuse_their_table_and_nothing_else(bench, empty, integers):
    body = "tl.store(Y + tl.program_id(0), tl.load(X + tl.load(Index + tl.program_id(0))))"
    given = empty(100), empty(8), integers([3] * 8)
    kernel = bench.jit(body, "X, Y, Index")
    assert missed(bench.touched(kernel, (8,), *given)) == set()
    assert missed(bench.touched(kernel, (7,), *given)) == {WRITES, ("reads", "Index", True)}


@pytest.mark.parametrize(("size", "expected"), [(2**18, set()), (2**28, {("reads", "X", False)})])
def test_addresses_that_are_not_affine_are_counted_lane_by_lane(bench, empty, size, expected):
    body = """
    at = tl.program_id(0) * 8192 + tl.arange(0, 8192)
    tl.store(Y + at, tl.load(X + at // 3 * 3 + at % 3))
    """
    found = bench.touched(bench.jit(body, "X, Y"), (size // 8192,), empty(size), empty(size))
    assert missed(found) == expected


@pytest.mark.parametrize(("first", "step"), [(8, 16), (7, 16), (8, 15)])
def test_each_statement_is_counted_with_its_repeats(bench, empty, first, step):
    body = """
    for tile in range(first):
        tl.store(Y + tl.arange(0, 16), tl.load(X + tile * step + tl.arange(0, 16)))
    tl.store(Y, tl.sum(tl.load(X + tl.arange(0, 128))))
    """
    kernel = bench.jit(body, "X, Y, first, step")
    found = bench.touched(kernel, (1,), empty(128), empty(16), first, step)
    together, loop, rest = ((x.size, x.is_partial, x.repeats) for x in found if x.parameter == "X")
    assert (together, rest) == ((512, False, True), (512, False, False))
    size = 4 * ((first - 1) * step + 16)
    assert loop == (size, size < 512, step < 16)
