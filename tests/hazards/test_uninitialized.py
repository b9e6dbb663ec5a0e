"""`uninitialized-read`, given what has written a storage since `torch.empty`."""

import pytest
from support import needs

from pytest_triton_sim.model import EmptyStorage, View, Writer

pytestmark = needs.compiler

AT = "at = tl.program_id(0) * 64 + tl.arange(0, 64)\n"
COPY = "tl.store(Y + at, tl.load(W + at))"
#: Torch has written the first 200 of its 256 elements.
PARTLY = EmptyStorage(0, "host.py", 1, views=(View(0, (200,), (1,), 4),))
UNTOUCHED = EmptyStorage(0, "host.py", 1)


@pytest.fixture
def elements(bench, empty):
    def elements(body, history):
        launch = bench.launch(bench.jit(AT + body, "W, Y, n"), (4,), empty(256), empty(256), 200)
        hazards = bench.check(launch, [history]).hazards
        assert {each.rule for each in hazards} <= {"uninitialized-read"}
        return [each.figures["element"] for each in hazards]

    return elements


@pytest.mark.parametrize(
    ("body", "is_shown"),
    [
        (COPY, True),
        ("tl.store(Y + at, tl.load(W + at, mask=at < n, other=0))", False),
        ("tl.store(Y + at, tl.load(W + at), mask=at < n)", False),
        ("tl.store(Y + at, tl.sum(tl.load(W + at)), mask=at < n)", True),
        ("tl.store(Y + at, tl.max(tl.load(W + at)), mask=at < n)", True),
        ("tl.store(Y + at, tl.sum(tl.where(at < n, tl.load(W + at), 0)))", False),
        ("tl.store(Y + at, tl.sum(tl.where(at <= n, tl.load(W + at), 0)))", True),
        # The real floats may drop it.
        ("tl.store(Y + at, tl.where(tl.load(Y + at) < 0, 0.0, tl.load(W + at)))", False),
        ("tl.store(Y + at, tl.where(tl.load(Y + at) < 0, 1.0, 2.0) * tl.load(W + at))", True),
        ("tl.store(Y + at, tl.where(tl.load(W + at) > 0, 1.0, 2.0))", True),
        # Such memory may hold NaN.
        ("tl.store(Y + at, tl.load(W + at) * (at < n))", True),
        ("tl.store(W + at, tl.where(at < n, 1.0, tl.load(W + at)))", False),
        (f"{COPY}\ntl.store(Y + at, 0.0, mask=at >= n)", False),
        (f"tl.store(W + at, 0.0, mask=at >= n)\n{COPY}", False),
        (f"if tl.load(W) > 0: {COPY}", False),
    ],
)
def test_only_a_value_that_reaches_a_result_counts(elements, body, is_shown):
    assert elements(body, PARTLY) == ([200] if is_shown else [])


@pytest.mark.parametrize(
    ("body", "is_shown"),
    [
        ("tl.atomic_add(W + at % 64, tl.load(Y + at))", True),
        ("tl.atomic_max(W + at % 64, tl.load(Y + at))", True),
        ("tl.atomic_xchg(W + at, 1.0)", False),
        ("tl.store(W + at, 0.0)\ntl.atomic_add(W + at, 1.0)", False),
        ("for _ in range(n): tl.store(W + at, tl.load(W + at) + 1)", True),
        ("for k in range(n): tl.store(W + at, tl.load(W + at, mask=k > 0, other=0) + 1)", False),
        (
            "for k in range(n):\n  if k > 0: tl.store(Y + at, tl.load(W + at))\n"
            "  tl.store(W + at, 1.0)",
            False,
        ),
    ],
)
def test_adding_up_in_memory(elements, body, is_shown):
    assert elements(body, UNTOUCHED) == ([0] if is_shown else [])


@pytest.mark.parametrize(
    ("writes", "first"),
    [
        ("tl.store(W + at, 1.0)", []),
        ("tl.store(W + at, 1.0, mask=at != 77)", [77]),
        ("if tl.program_id(0) != 2: tl.store(W + at, 1.0)", [128]),
        # What it may have written counts as written.
        ("tl.store(W + at, 1.0, mask=tl.load(X + at) > 0)", []),
        ("tl.store(W + tl.load(X + at).to(tl.int32), 1.0)", []),
    ],
)
def test_what_an_earlier_launch_has_left_out(bench, elements, empty, writes, first):
    earlier = bench.launch(bench.jit(AT + writes, "X, W"), (4,), empty(256), empty(256))
    history = EmptyStorage(0, "host.py", 1, writers=(Writer(bench.save(earlier).name, 1),))
    assert elements(COPY, history) == first


@pytest.mark.parametrize(("rounds", "is_whole"), [(1, True), (2, False)])
def test_an_unrolled_read_that_is_left_untried_makes_the_search_partial(
    bench, empty, rounds, is_whole
):
    dropped = "tl.store(Y + at, tl.where(at < n, tl.load(W + at), 0))"
    body = f"{AT}for _ in tl.static_range({rounds}): {dropped}"
    launch = bench.launch(bench.jit(body, "W, Y, n"), (1,), empty(256), empty(256), 0)
    checked = bench.check(launch, [UNTOUCHED])
    assert (checked.hazards, checked.is_whole) == ((), is_whole)
