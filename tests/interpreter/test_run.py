"""A launch runs its programs within a budget, or says where it cannot go on."""

import runpy

import numpy as np
import pytest

from pytest_triton_sim.interpreter.run import Uninterpretable
from pytest_triton_sim.interpreter.values import TooCostly
from pytest_triton_sim.launch import compat
from pytest_triton_sim.launch.describe import bind
from pytest_triton_sim.standin import execution, taint

COUNT = "tl.atomic_add(Runs + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), 1)"
DOUBLE = """
import triton
import triton.language as tl

@triton.jit
def double(X, Out, shift):
    i = tl.arange(0, 4)
    tl.store(Out + i, (tl.load(X + shift + i) * 2).to(tl.int32))
"""


def test_every_program_runs_once(interpreter):
    done = interpreter(COUNT, grid=(2, 3, 4), Runs=np.zeros(6, np.int32))
    assert done["Runs"].tolist() == [4] * 6


TICKETS = "tl.store(Seen + tl.atomic_add(Next, 1), tl.program_id(0))"


def test_programs_run_in_the_order_that_is_asked_for(interpreter):
    def seen(order):
        arrays = {"Next": np.zeros(1, np.int32), "Seen": np.zeros(8, np.int32)}
        return interpreter(TICKETS, grid=8, order=order, **arrays)["Seen"].tolist()

    assert seen("forward") == seen("reverse")[::-1] == sorted(seen("shuffled")) == [*range(8)]
    assert seen("shuffled") not in (seen("forward"), seen("reverse"))


@pytest.mark.parametrize(
    ("body", "is_shared"),
    [
        ("tl.store(X + tl.program_id(0), tl.load(X + tl.program_id(0)) + tl.load(X + 7))", False),
        ("tl.store(X + tl.program_id(0), tl.load(X + tl.program_id(0) + 1))", True),
        ("tl.store(X + tl.program_id(0) + 1, tl.load(X + tl.program_id(0)))", True),
        ("tl.atomic_add(X, 1)", True),
    ],
)
def test_a_buffer_knows_whether_the_order_could_matter(interpreter, body, is_shared):
    assert interpreter(body, grid=4, X=np.zeros(8, np.int32)).buffers["X"].is_shared == is_shared


@pytest.mark.parametrize(
    ("n", "kinds"),
    [
        (0, set()),
        (4, set()),
        (3, {"mask"}),
        (8, {"round", "again"}),
        (7, {"round", "again", "mask"}),
    ],
)
def test_a_launch_says_what_it_has_covered(interpreter, n, kinds):
    body = """
        for first in range(0, n, 4):
            at = first + tl.arange(0, 4)
            tl.store(X + at, 1, mask=at < n)
    """
    covered = interpreter(body, X=np.zeros(8, np.int32), n=n).coverage
    assert {each.kind for each in covered} == {"line", *kinds}
    assert sum(each.kind == "line" for each in covered) == (3 if n else 1)


def test_the_budget_is_exact(interpreter):
    runs = np.zeros(4, np.int32)
    spent = interpreter(COUNT, grid=4, Runs=runs).spent
    assert interpreter(COUNT, grid=4, budget=spent, Runs=runs).spent == spent
    with pytest.raises(TooCostly):
        interpreter(COUNT, grid=4, budget=spent - 1, Runs=runs)


def test_an_endless_loop_is_stopped(interpreter):
    with pytest.raises(TooCostly):
        interpreter("while tl.load(Lock) == 0:\n    pass", budget=1000, Lock=np.int32([0]))


def test_a_grid_that_is_far_too_large_is_given_up_after_one_program(interpreter):
    body = "tl.store(X + tl.program_id(0).to(tl.int64) * 2**40, 1)"  # The second would fail.
    with pytest.raises(TooCostly):
        interpreter(body, grid=10**6, budget=10_000, X=np.int32([0]))


def test_a_failure_names_the_innermost_line_of_the_users_code(interpreter):
    helpers = "@triton.jit\ndef far(X):\n    return tl.load(X + 2**40)"
    with pytest.raises(Uninterpretable, match=r"^an address far outside .* at kernel_\d+\.py:7$"):
        interpreter("tl.store(X, far(X))", helpers=helpers, X=np.int32([0]))


@pytest.mark.parametrize(("shift", "expected"), [(0, [6, -2, 15, 8]), (2**40, None)])
def test_the_stand_in_gets_true_values_or_none(tmp_path, shift, expected):
    pytest.importorskip("triton")
    torch = pytest.importorskip("torch")
    compat.install()
    (tmp_path / "double.py").write_text(DOUBLE, encoding="utf-8")
    kernel = runpy.run_path(str(tmp_path / "double.py"))["double"]
    x = torch.tensor([0, 3, -1, 7.5, 4], dtype=torch.bfloat16)[1:]
    out = torch.zeros(4, dtype=torch.int32)
    execution.stand_in_for(bind(kernel, (1,), (x, out, shift), {}))
    assert (None if taint.is_tainted(out) else out.tolist()) == expected
