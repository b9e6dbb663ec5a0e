"""Sampling and scheduling, on synthetic items and traces."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.operations import Operation, TraceLoop, set_flag, wait_flag
from pytest_triton_sim.estimator.schedule import schedule_block
from pytest_triton_sim.estimator.walk.sampling import sample_runs

seeded = settings(derandomize=True, database=None, deadline=None)

#: A byte, a repeat and a step each take one cycle.
COSTS = CostModel(
    CHIPS["Ascend910B1"],
    load_rate=1,
    load_latency_cycles=0,
    store_latency_cycles=0,
    vector_latency_cycles=0,
    mmad_latency_cycles=0,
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


def totals(core):
    return core.elapsed, +core.spent


def grouped(times, body, size):
    """A coupled loop as the walk may list it: in groups of rounds, and then the rest."""
    loop = [TraceLoop(times // size, body * size, coupled=True)] if times >= size else []
    return (*loop, *body * (times % size))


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
    loads = load(100), load(100)
    flag = set_flag(0, "MTE2", "VECTOR", 0), wait_flag(0, "MTE2", "VECTOR", 0)
    assert scheduled((*loads, add(50)), load_latency_cycles=400)[0].elapsed == 600
    (core,) = scheduled((*loads, *flag, add(50)), load_latency_cycles=400)
    assert (core.elapsed, core.intervals[-1]) == (650, (600, 650, add(50)))
    assert core.spent[load(100)] == 600  # The two latencies overlap, and count once.


def test_a_barrier_costs_the_overlap_that_it_prevents():
    (core,) = scheduled((add(500), BARRIER, add(500)), vector_latency_cycles=20)
    assert (core.elapsed, core.spent[BARRIER], core.spent.total()) == (1040, 20, 1040)


def test_cube_waits_for_the_slower_vector_core():
    vectors = [(AWAIT, add(busy), signal("VECTOR")) for busy in (300, 900)]
    cube, _, slower = scheduled((mmad(100), signal("CUBE"), AWAIT, mmad(10)), *vectors)
    assert (cube.elapsed, slower.spent[AWAIT], cube.has_unmatched_wait) == (1010, 100, False)
    assert cube.spent[AWAIT] == 900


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
    costs = {"load_latency_cycles": cycles[2], "vector_latency_cycles": cycles[3]}
    (looped,) = scheduled((start, TraceLoop(times, body), *end), **costs)
    (flat,) = scheduled((start, *body * times, *end), **costs)
    assert totals(looped) == totals(flat)


@seeded
@given(
    st.lists(st.integers(1, 500), min_size=5, max_size=5),
    st.lists(st.sampled_from([1, 2, 4]), min_size=3, max_size=3),
    st.tuples(st.integers(1, 12), st.integers(1, 60), st.integers(1, 4)),
)
def test_coupled_loops_are_scheduled_as_their_rounds_would_be(cycles, sizes, shape):
    tiles, rounds, buffers = shape
    bodies = [(AWAIT, mmad(cycles[0]), signal("CUBE"))]
    bodies += [(AWAIT, add(busy), signal("VECTOR")) for busy in cycles[1:3]]
    starts = [(), *[(signal("VECTOR"),) * buffers] * 2]
    looped, flat = [], []
    for start, body, size in zip(starts, bodies, sizes, strict=True):
        tile = (load(cycles[3]), *grouped(rounds, body, size))
        looped.append((*start, *grouped(tiles, tile, size)))
        flat.append((*start, *(load(cycles[3]), *body * rounds) * tiles))
    results = [scheduled(*each, store_latency_cycles=cycles[4]) for each in (looped, flat)]
    for ours, exact in zip(*results, strict=True):
        assert not ours.has_unmatched_wait
        assert ours.spent[mmad(cycles[0])] == exact.spent[mmad(cycles[0])]
        assert ours.elapsed == pytest.approx(exact.elapsed, rel=0.02)


def test_the_effort_does_not_grow_with_the_rounds():
    cube, vector = (mmad(7), signal("CUBE"), AWAIT), (AWAIT, add(9), signal("VECTOR"))

    def run(rounds):
        traces = [
            (TraceLoop(rounds, grouped(rounds, body, size), coupled=True),)
            for body, size in ((cube, 4), (vector, 1), (vector, 1))
        ]
        steps = []
        cores = schedule_block(traces, COSTS, steps.append)
        assert cores[0].elapsed == 16 * rounds**2
        assert sum(each.period * each.times for each in cores[0].repeats) > 15 * rounds**2
        return sum(steps)

    assert run(10**6) == run(10**3) < 2000


@seeded
@given(st.data())
def test_a_pipes_time_is_shared_out_whole_and_once(data):
    steps = st.lists(st.one_of(st.just(BARRIER), st.integers(1, 40).map(add)), max_size=5).map(
        tuple
    )
    before, body, times = data.draw(steps), data.draw(steps), data.draw(st.integers(1, 1000))
    (core,) = scheduled((*before, TraceLoop(times, body)), vector_latency_cycles=22)
    assert min(core.spent.values(), default=0) >= 0
    assert core.spent.total() == core.elapsed
