"""Deferred operators give the values that torch would, and do no work until those are needed."""

import contextlib
import math
import random

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from pytest_triton_sim.standin import deferred, guesses, storages, taint, watch  # noqa: E402
from pytest_triton_sim.standin.limits import LIMITS  # noqa: E402

LARGE = LIMITS.large_elements


@pytest.fixture(autouse=True)
def own_state():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As in a driver's process.
    guesses.start()
    with torch.random.fork_rng([]):
        yield
    torch.set_num_threads(threads)
    guesses.start()


@pytest.fixture
def deferring():
    with watch.Watch(), watch.deferring():
        yield


def values(tensor):
    """A plain copy of what a tensor should hold."""
    assert deferred.fill(tensor, math.inf)
    with deferred.plain_torch():
        return tensor.clone()


def test_only_large_work_waits(deferring):
    small, large = torch.ones(LARGE - 1), torch.ones(LARGE)
    assert [deferred.is_stale(x) for x in (small, large, large[:4] + 1)] == [False, True, True]
    assert not deferred.is_stale(torch.arange(LARGE, dtype=torch.int32))  # A launch keeps these.
    assert not deferred.is_stale(torch.zeros(LARGE))  # Its fresh pages are right already.


def test_a_result_has_its_layout_at_once(deferring):
    x = torch.ones(LARGE // 64, 64).t().half().exp()
    assert deferred.is_stale(x)
    assert (x.shape, x.stride(), x.dtype) == ((64, LARGE // 64), (1, 64), torch.float16)


def test_a_number_that_host_code_reads_is_computed(deferring):
    assert (torch.ones(LARGE) * 3).sum().item() == 3 * LARGE
    assert guesses.escaped() is None


def test_a_result_keeps_the_inputs_that_it_was_called_with(deferring):
    x, factor = torch.ones(LARGE), torch.full([1], 2.0)
    y = x * factor
    x.add_(10)
    factor.add_(10)
    assert (values(y)[0], values(x)[0]) == (2, 11)


def test_a_write_through_one_view_shows_in_all(deferring):
    x = torch.ones(LARGE)
    rows = x.view(-1, 64)
    x[64:128].mul_(5)
    assert values(rows)[:3, 0].tolist() == [1, 5, 1]


def test_the_default_type_is_that_of_the_call(deferring):
    x = torch.full([LARGE], 1 / 3)
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float16)
        assert values(x)[0].item() == pytest.approx(1 / 3, rel=1e-6)


def test_work_over_the_budget_is_not_done(deferring):
    x = torch.ones(LARGE) + 1
    assert not deferred.fill(x, LARGE)
    assert deferred.is_stale(x)
    deferred.fill_or_taint(x, LARGE)
    assert storages.state_of(x).taint == "costly"


def test_a_long_loop_keeps_no_history_and_its_result_is_a_guess(deferring):
    x = torch.ones(LIMITS.steering_work // 64)
    for _ in range(40):
        x = x + 1
    assert storages.state_of(x).contents.operation.inputs == []
    torch.manual_seed(int(x[0].item()))
    assert guesses.escaped().kind == "guessed-costly"


def test_taint_spreads_through_values_and_not_through_shapes(deferring):
    taint.mark(x := torch.empty(LARGE), "skipped")
    assert storages.state_of(x * 2).taint == "skipped"
    assert taint.is_tainted(x[:4].sum())
    assert not taint.is_tainted(torch.ones_like(x))


def test_memory_that_numpy_holds_is_written_at_once(deferring):
    array = np.ones(LARGE, "f")
    torch.from_numpy(array).mul_(4)
    assert array[0] == 4


def test_views_share_one_state_and_copies_do_not():
    x = torch.ones(8)
    assert storages.state_of(x[2:].view(2, 3)) is storages.state_of(x)
    assert storages.state_of(x.clone()).identity != storages.state_of(x).identity


#: Each takes two tensors of one shape, and gives a third or changes the first.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a.t(),
    lambda a, b: a[::2].mul_(0.5).repeat(2, 1),
    lambda a, b: a.copy_(b.flip(0)),
    lambda a, b: torch.rand_like(a) - b,
    lambda a, b: a.uniform_(),
    lambda a, b: a.softmax(0) @ b,
    lambda a, b: torch.mul(b.clone(), 2, out=a),
    lambda a, b: (deferred.fill(a, math.inf), a)[1],
]


def run_program(seed, defers):
    draw, side = random.Random(seed), math.isqrt(LARGE)
    torch.manual_seed(seed)
    with watch.Watch(), watch.deferring() if defers else contextlib.nullcontext():
        tensors = [torch.rand(side, side), torch.zeros(side, side)]
        for step in draw.choices(STEPS, k=12):
            tensors.append(step(draw.choice(tensors), draw.choice(tensors)))
    order = draw.sample(range(len(tensors)), len(tensors))
    return [values(tensors[at]) for at in order]


@pytest.mark.parametrize("seed", range(15))
def test_any_program_gives_the_same_values_in_any_order_of_asking(seed):
    for got, true in zip(run_program(seed, True), run_program(seed, False), strict=True):
        torch.testing.assert_close(got, true)
