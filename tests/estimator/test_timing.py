"""Sampling and scheduling, on synthetic items and traces."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_triton_sim.estimator.costs import CostModel, RouteCost
from pytest_triton_sim.estimator.operations import Operation, TraceLoop, set_flag, wait_flag
from pytest_triton_sim.estimator.schedule import schedule_block, unroll
from pytest_triton_sim.estimator.walk.sampling import sample_runs

seeded = settings(derandomize=True, database=None, deadline=None)

#: A byte, a repeat and a step each take one cycle.
COSTS = CostModel(
    gm_to_ub=RouteCost(1, 0), burst_unit_bytes=1, vector_latency_cycles=0, mmad_latency_cycles=0
)
AWAIT = Operation("wait_signal", 2, "WAIT_FLAG_DEVI", "FLOWCTRL", flag=3)
BARRIER = Operation("barrier", 3, "BAR", "VECTOR")


def load(size):
    return Operation("transfer", 0, "MOV", "MTE2", "gm_to_ub", size, bursts=1)


def add(repeats):
    return Operation("vector", 0, "VADDS", "VECTOR", repeats=repeats, element="f32")


def mmad(steps):
    return Operation("mmad", 0, "MMAD", "CUBE", repeats=steps, element="f16")


def signal(pipe):
    return Operation("signal", 1, "SET_CROSS_CORE", pipe, flag=3)


def scheduled(*traces, **costs):
    return schedule_block(traces, replace(COSTS, **costs), count_steps=lambda steps: None)


def unrolled(core):
    return core.elapsed, core.stalls, {pipe: list(unroll(busy)) for pipe, busy in core.busy.items()}


@seeded
@given(st.integers(1, 10**7), st.data())
def test_a_masked_tail_is_found_wherever_it_is(size, data):
    tail, probed = data.draw(st.integers(0, size - 1)), set()

    def probe(index):
        probed.add(index)
        return "full" if index < tail else "partial" if index == tail else "empty"

    runs = [(tail, "full"), (1, "partial"), (size - tail - 1, "empty")]
    assert sample_runs(size, 8, probe) == [each for each in runs if each[0]]
    assert len(probed) < 60


@pytest.mark.parametrize("period", [2, 3, 8, 16])
def test_periodic_work_keeps_its_share(period):
    runs = sample_runs(2**16 + 2, 258, lambda index: index % period == 1)
    assert sum(length for length, works in runs if works) == pytest.approx(2**16 / period, rel=0.3)


def test_pipes_overlap_unless_a_flag_orders_them():
    loads, slow = (load(100), load(100)), RouteCost(1, 400)
    flag = set_flag(0, "MTE2", "VECTOR", 0), wait_flag(0, "MTE2", "VECTOR", 0)
    assert scheduled((*loads, add(50)), gm_to_ub=slow)[0].elapsed == 600
    (core,) = scheduled((*loads, *flag, add(50)), gm_to_ub=slow)
    assert (core.elapsed, core.busy["VECTOR"]) == (650, [(600, 650, add(50))])


def test_a_barrier_costs_the_overlap_that_it_prevents():
    (core,) = scheduled((add(500), BARRIER, add(500)), vector_latency_cycles=20)
    assert (core.elapsed, core.stalls[BARRIER]) == (1040, 20)


def test_cube_waits_for_the_slower_vector_core():
    vectors = [(AWAIT, add(busy), signal("VECTOR")) for busy in (300, 900)]
    cube, _, slower = scheduled((mmad(100), signal("CUBE"), AWAIT, mmad(10)), *vectors)
    assert (cube.elapsed, slower.stalls[AWAIT], cube.has_unmatched_wait) == (1010, 100, False)
    assert cube.stalls[AWAIT] == 3 * 1000 + 900


def test_a_wait_that_nothing_answers_is_reported():
    assert [core.has_unmatched_wait for core in scheduled((AWAIT,), (), ())] == [True, False, False]


@seeded
@given(st.lists(st.integers(1, 500), min_size=4, max_size=4), st.integers(1, 200))
def test_a_loop_is_scheduled_as_its_rounds_would_be(cycles, times):
    free, full = ("VECTOR", "MTE2", 0), ("MTE2", "VECTOR", 0)
    body = (
        *(wait_flag(0, *free), load(cycles[0]), set_flag(0, *full)),
        *(wait_flag(0, *full), BARRIER, add(cycles[1]), set_flag(0, *free)),
    )
    start, end = set_flag(0, *free), (wait_flag(0, *free), load(5))
    costs = {"gm_to_ub": RouteCost(1, cycles[2]), "vector_latency_cycles": cycles[3]}
    (looped,) = scheduled((start, TraceLoop(times, body), *end), **costs)
    (flat,) = scheduled((start, *body * times, *end), **costs)
    assert unrolled(looped) == unrolled(flat)


def test_long_loops_take_few_intervals():
    (alone,) = scheduled((TraceLoop(10**6, (add(3), TraceLoop(10**6, (add(2),)))),))
    cube, vector = (mmad(7), signal("CUBE"), AWAIT), (AWAIT, add(9), signal("VECTOR"))
    _, coupled = scheduled((TraceLoop(1000, cube),), (TraceLoop(1000, vector),))
    assert [loop.times for loop in alone.busy["VECTOR"]] == [10**6]
    assert [each.times for each in alone.busy["VECTOR"][0].body[1:]] == [10**6]
    assert [(loop.times, loop.period) for loop in coupled.busy["VECTOR"]] == [(1000, 16)]
