"""Sampling and scheduling, on synthetic items and traces."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_triton_sim.estimator.schedule import play
from pytest_triton_sim.estimator.spread import spread
from pytest_triton_sim.estimator.trace import Event, Kind, Repeat
from pytest_triton_sim.estimator.walk.sync import set_flag, wait_flag

seeded = settings(derandomize=True, database=None, deadline=None)


def run(pipe, busy, latency=0):
    return Event(Kind.RUN, 0, "OP", pipe, busy, latency)


def signal(pipe):
    return Event(Kind.SIGNAL_PARTNER, 1, "SET_CROSS_CORE", pipe, flag=3)


AWAIT = Event(Kind.AWAIT_SIGNAL, 2, "WAIT_FLAG_DEVI", "FLOWCTRL", flag=3)
BARRIER = Event(Kind.BARRIER, 3, "BAR", "VECTOR")


def played(*traces):
    return play(traces, spend=lambda steps: None)


@seeded
@given(st.integers(1, 10**7), st.data())
def test_a_masked_tail_is_found_wherever_it_is(size, data):
    tail, probed = data.draw(st.integers(0, size - 1)), set()

    def probe(index):
        probed.add(index)
        return "full" if index < tail else "partial" if index == tail else "empty"

    runs = [(tail, "full"), (1, "partial"), (size - tail - 1, "empty")]
    assert spread(size, 8, probe) == [each for each in runs if each[0]]
    assert len(probed) < 60


@pytest.mark.parametrize("period", [2, 3, 8, 16])
def test_periodic_work_keeps_its_share(period):
    runs = spread(2**16 + 2, 258, lambda index: index % period == 1)
    assert sum(length for length, works in runs if works) == pytest.approx(2**16 / period, rel=0.3)


def test_pipes_overlap_unless_a_flag_orders_them():
    load, add = run("MTE2", 100, 400), run("VECTOR", 50)
    flag = set_flag(0, "MTE2", "VECTOR", 0), wait_flag(0, "MTE2", "VECTOR", 0)
    assert played((load, load, add))[0].elapsed == 600
    assert played((load, load, *flag, add))[0].elapsed == 650


def test_a_barrier_costs_the_overlap_that_it_prevents():
    (core,) = played((run("VECTOR", 500, 20), BARRIER, run("VECTOR", 500, 20)))
    assert (core.elapsed, core.stalls[BARRIER]) == (1040, 20)


def test_cube_waits_for_the_slower_vector_core():
    vectors = [(AWAIT, run("VECTOR", busy), signal("VECTOR")) for busy in (300, 900)]
    cube, _, slower = played((run("CUBE", 100), signal("CUBE"), AWAIT, run("CUBE", 10)), *vectors)
    assert (cube.elapsed, slower.stalls[AWAIT], cube.unanswered) == (1010, 100, False)
    assert cube.stalls[AWAIT] == 3 * 1000 + 900


def test_a_wait_that_nothing_answers_is_reported():
    assert [core.unanswered for core in played((AWAIT,), (), ())] == [True, False, False]


@seeded
@given(st.lists(st.integers(1, 500), min_size=4, max_size=4), st.integers(1, 200))
def test_a_repeat_takes_as_long_as_its_rounds(cycles, times):
    free, full = ("VECTOR", "MTE2", 0), ("MTE2", "VECTOR", 0)
    body = (
        *(wait_flag(0, *free), run("MTE2", *cycles[:2]), set_flag(0, *full)),
        *(wait_flag(0, *full), BARRIER, run("VECTOR", *cycles[2:]), set_flag(0, *free)),
    )
    start, end = set_flag(0, *free), (wait_flag(0, *free), run("MTE2", 5))
    assert played((start, Repeat(times, body), *end)) == played((start, *body * times, *end))
