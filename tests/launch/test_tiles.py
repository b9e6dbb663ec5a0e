"""Which constexprs size a tile, and which of those may change."""

import pytest
from support.source_launches import tensor
from support.tile_kernels import GRID, KERNELS, LOOP, launch

from pytest_triton_sim.launch.knobs import knobs
from pytest_triton_sim.launch.tiles import cures, tile_sizes
from pytest_triton_sim.model import Overflow, Resize


@pytest.mark.parametrize("name", KERNELS)
def test_the_advice_and_the_tuner_change_the_same_sizes(name):
    body, free = KERNELS[name]
    assert "".join(size.name for size in tile_sizes(launch(body)) if size.steps) == free
    assert "".join(knobs(launch(body)).tiles) == free


def size_b(body, **changes):
    return next(size for size in tile_sizes(launch(body, **changes)) if size.name == "B")


COPY = "tl.store(Y + at, x)"
MASKED = GRID.replace("X + at", "X + at, mask=at < n") + COPY


@pytest.mark.parametrize(
    ("body", "changes", "steps", "can_grow"),
    [
        pytest.param(LOOP + "    " + COPY, {"n": 128}, True, False, id="a loop of one round"),
        pytest.param(MASKED, {"n": 100}, True, False, id="a mask within the first tile"),
        pytest.param(GRID + COPY, {"X": tensor(48, 128)}, False, False, id="a row"),
        pytest.param(MASKED, {"X": tensor(48, 128)}, True, True, id="as long as a row by chance"),
        pytest.param(GRID + COPY, {"W": tensor(48, 128)}, True, True, id="another tensor's row"),
    ],
)
def test_the_launchs_values_tell_whether_a_tile_can_grow(body, changes, steps, can_grow):
    size = size_b(body, **changes)
    assert (size.steps, size.can_grow) == (steps, can_grow)


@pytest.mark.parametrize(
    ("head", "first"),
    [
        ("for i in range(B // C):", "pid * B + i * C"),
        ("for i in range(0, B, C):", "pid * B + i"),
        ("for i in range(pid * B, pid * B + B, C):", "i"),
        ("if n:", "pid * B + tl.program_id(1) * C"),
    ],
)
def test_a_tile_grows_no_larger_than_the_constexpr_that_it_divides(head, first):
    body = f"pid = tl.program_id(0)\n{head}\n    put(Y + lanes({first}, C), 0)"
    (size,) = tile_sizes(launch(body))
    assert (size.can_grow, size.grown(2), size.grown(8)) == (True, 64, 128)
    assert not tile_sizes(launch(body, C=128))[0].can_grow


def test_a_tile_may_outgrow_the_one_that_divides_it():
    body = GRID + COPY + "\nfor i in range(B // C):\n    put(W + lanes(pid * B + i * C, C), 0)"
    assert [size.most for size in tile_sizes(launch(body, C=128))] == [None, 128]


def test_a_factor_of_a_stride_does_not_limit_a_tile():
    body = "put(Y + tl.program_id(1) * n * B + lanes(tl.program_id(0) * C, C), 0)"
    assert tile_sizes(launch(body))[0].grown(8) == 256


def test_a_branch_counts_only_in_launches_that_take_it():
    body, _ = KERNELS["a norm that is switched off"]
    assert not size_b(body, FLAG=False).changes_results
    assert size_b(body, FLAG=True).changes_results


def test_a_tile_from_a_table_is_for_the_host_to_change():
    body = MASKED.replace("tl.program_id(0)", "tl.load(W + tl.program_id(0))")
    assert size_b(body).can_grow
    assert knobs(launch(body)).tiles == ()
    assert not size_b(body.replace(", mask=at < n", "")).steps  # It may be the size of a page.


def test_a_span_with_a_result_of_its_own_is_no_knob():
    rows = "pid, total = tl.program_id(0), 0.0\nfor row in range(pid * A, (pid + 1) * A):\n"
    assert knobs(launch(rows + "    tl.store(Y + row, tl.load(X + row))")).spans == ("A",)
    assert knobs(launch(rows + "    total += tl.load(X + row)\nput(Y + pid, total)")).spans == ()


def test_an_overflow_is_cured_first_by_a_size_that_steps():
    body, _ = KERNELS["several such rows"]
    found = cures(launch(body), Overflow(needed_bytes=300, available_bytes=100))
    assert found == [Resize("A", 16, 4, steps=True), Resize("B", 128, 32, steps=False)]
