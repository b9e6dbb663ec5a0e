"""A grid too large to walk is sampled by the data that steers it, or is not called reliable."""

import itertools
import random

import pytest
from support import needs

from pytest_triton_sim.estimator.limits import WalkLimits

pytestmark = needs.compiler

TILE = 128 * 4
LONG = 100_000
#: An eighth of the usual budgets for data, so that a small launch is enough to pass them.
TIGHT = WalkLimits(grid_steps_for_data=500_000, loop_steps_for_data=125_000)


def with_one_long_row(rows, usual, long=LONG):
    generator = random.Random(0)
    lengths = [generator.choice(usual) for _ in range(rows)]
    lengths[rows // 3] = long
    return lengths


@pytest.mark.parametrize(("rows", "usual"), [(8192, [4]), (8192, range(1, 60)), (65_535, [0, 3])])
def test_one_long_row_is_not_missed(estimate, kernels, empty, integers, rows, usual):
    lengths = with_one_long_row(rows, usual)
    x, given = empty(128), integers([length * 128 for length in lengths])
    case = estimate(kernels.copy_ragged, (rows,), x, given, x, 0, 128)
    alone = estimate(kernels.copy_ragged, (1,), x, integers([LONG * 128]), x, 0, 128)
    assert case.work.bytes_written == pytest.approx(sum(lengths) * TILE, rel=0.02)
    assert case.cycles >= alone.cycles
    assert case.reliable
    assert case.work.blocks_walked <= 256


@pytest.mark.parametrize("grid", [8192, 48])
def test_a_long_span_between_two_offsets_is_not_missed(estimate, kernels, empty, integers, grid):
    lengths = with_one_long_row(8192, range(1, 9))
    x, starts = empty(128), integers([0, *itertools.accumulate(lengths)])
    case = estimate(kernels.copy_spans, (grid,), x, starts, x, 8192, 128)
    assert case.work.bytes_written == pytest.approx(sum(lengths) * TILE, rel=0.03)
    assert case.reliable


def test_a_length_that_steers_a_branch_in_a_loop_is_not_missed(estimate, kernels, empty, integers):
    lengths = with_one_long_row(1000, [2], long=1500)
    x = empty(128)
    case = estimate(kernels.copy_until, (1000,), x, integers(lengths), x, 2000, 128)
    assert (case.work.bytes_written, case.reliable) == (sum(lengths) * TILE, True)


@pytest.mark.parametrize(("rows", "reliable"), [(512, True), (8192, False)])
def test_lengths_from_vector_work_are_all_walked_or_not_believed(
    estimate, kernels, empty, integers, rows, reliable
):
    lengths = with_one_long_row(rows, [2])
    x, parts = empty(128), integers([[length, *[0] * 7] for length in lengths])
    case = estimate(kernels.copy_summed, (rows,), x, parts, x, 128, limits=TIGHT)
    assert case.reliable is reliable
    assert (case.work.bytes_written == sum(lengths) * TILE) is reliable
    assert any("may take far longer" in note for note in case.notes) is not reliable


def test_a_loop_over_more_rows_than_can_be_read_is_not_believed(
    estimate, kernels, empty, integers, line_of
):
    lengths = with_one_long_row(125_000, [2])
    x, starts = empty(128), integers([0, *itertools.accumulate(lengths)])
    case = estimate(kernels.copy_spans, (1,), x, starts, x, 125_000, 128, limits=TIGHT)
    assert not case.reliable
    place = f"offline_kernels.py:{line_of('copy_spans')}"
    assert any(note.startswith(place) and "may take far longer" in note for note in case.notes)
