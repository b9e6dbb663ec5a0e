"""The time axis of an estimate's timeline, and each line's pipes."""

import itertools

import pytest
from support import needs

pytestmark = needs.compiler


def steps(axis):
    return [after - before for before, after in itertools.pairwise(axis.microseconds)]


def test_the_axis_of_a_whole_timeline_is_even(estimate, causes):
    case = estimate(*causes.tiled(1, 8192))
    axis = case.vector.axis
    assert (axis.microseconds[0], axis.left_out) == (0, 0)
    assert axis.microseconds[-1] < case.microseconds
    assert min(steps(axis)) == pytest.approx(max(steps(axis)), abs=0.002)


def test_the_axis_jumps_where_rounds_are_left_out(estimate, causes):
    case = estimate(*causes.doubled(1, 64))
    axis, activity = case.vector.axis, case.vector.pipes["MTE2"].activity
    assert axis.microseconds[-1] == pytest.approx(case.microseconds, rel=0.05)
    assert axis.left_out > 0.95 * axis.microseconds[-1]
    longest = steps(axis).index(max(steps(axis)))
    width = len(activity) // len(steps(axis))
    assert "-" in activity[longest * width :][:width]


def test_a_lines_cycles_are_split_by_pipe(estimate, causes):
    line = estimate(*causes.doubled(1, 64)).hot_lines[0]
    assert {"MTE2", "VECTOR", "MTE3"} <= line.pipes.keys()
    assert sum(line.pipes.values()) == line.summed_cycles
    assert list(line.pipes.values()) == sorted(line.pipes.values(), reverse=True)
