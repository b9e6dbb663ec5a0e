"""Boxes, spans and overlaps, against a count of every lane. The accesses are synthetic."""

import itertools

import numpy as np
import pytest

from pytest_triton_sim.accesses import boxes, overlaps, tiles
from pytest_triton_sim.accesses.account import Access
from pytest_triton_sim.accesses.scopes import Rows
from pytest_triton_sim.accesses.spans import Spans

WIDTH = 4


def draw(random, full, strides):
    """A tile that is affine, or has a term that is not."""
    terms = [random.integers(0, 400, (full[0], *[1] * (len(full) - 1)))]
    for axis, stride in enumerate(strides, 1):
        terms.append(np.ix_(*map(np.arange, full))[axis] * stride)
    if random.random() < 0.3:
        terms.append(random.integers(0, 9, [size if random.random() < 0.5 else 1 for size in full]))
    return tiles.total(terms)


def draw_access(random, strides=None):
    """Some boxes, and for each of their rows the first byte of each active lane."""
    rank = len(strides) if strides else random.integers(0, 4)
    full = tuple(map(int, random.integers(1, 7, rank + 1)))
    address = (
        draw(random, full, strides or random.choice([-7, -1, 0, 1, 1, 2, 6, 36], rank)) * WIDTH
    )
    conditions = [
        draw(random, full, random.choice([-40, 0, 0, 60], rank)) + -350
        for _ in range(random.integers(0, 3))
    ]
    is_active = np.broadcast_to(tiles.Mask(tuple(conditions)).dense(), full)
    places = np.broadcast_to(address.dense(), full)
    lanes = [np.ravel(places[row])[np.ravel(is_active[row])].tolist() for row in range(full[0])]
    return boxes.from_tile(address, conditions, full[1:], full[0], WIDTH), lanes


def elements(spans):
    return {
        x
        for start, end in zip(spans.starts, spans.ends, strict=True)
        for x in range(start, end, WIDTH)
    }


@pytest.mark.parametrize("seed", range(10))
def test_boxes_hold_the_active_lanes_and_no_others(seed):
    random = np.random.default_rng(seed)
    for _ in range(60):
        found, lanes = draw_access(random)
        starts = random.integers(0, 400, 5) * WIDTH
        windows = Spans.of(starts, starts + random.integers(0, 40, 5) * WIDTH)
        for row, own in enumerate(lanes):
            of_row = found.take(found.rows == row)
            assert of_row.volumes.sum() == len(own) * WIDTH
            assert elements(of_row.spans()[0]) == set(own)
            assert elements(of_row.within(windows).spans()[0]) == set(own) & elements(windows)
            assert elements(of_row.spans()[0].without(windows)) == set(own) - elements(windows)
        repeating = [row for row, own in enumerate(lanes) if len(set(own)) < len(own)]
        assert overlaps.rows_with_repeats(found).tolist() == repeating


@pytest.mark.parametrize("seed", range(10))
def test_programs_that_share_an_element_are_found_and_no_others(seed):
    random, outcomes = np.random.default_rng(seed), set()
    for _ in range(80):
        found, lanes = draw_access(random, [[1], [2], [30, 1], [1, 30], [90, 12, 1]][seed % 5])
        if not len(found):
            continue
        access = Access(None, 0, Rows(np.arange(len(lanes))), 0, found)
        runs = overlaps.Runs.of([(access, *overlaps.telling_runs([found]))])
        shown = [
            runs.overlap(i, runs, j) for i, j in zip(*overlaps.meetings(runs, runs), strict=True)
        ]
        for one, other, shared in shown:
            assert one.program != other.program
            assert elements(shared) <= set(lanes[one.row]) & set(lanes[other.row])
        do_share = any(set(x) & set(y) for x, y in itertools.combinations(lanes, 2))
        assert bool(shown) == do_share
        outcomes.add(do_share)
    assert outcomes == {True, False}
