"""Which constexprs a search may change, and the grid that follows. The launches are synthetic."""

import textwrap

import pytest
from support.source_launches import launch_of, tensor

from pytest_triton_sim.launch.knobs import grid_for, knobs


def launch(body, grid, **scalars):
    """A launch on one tensor, `X`. Scalars in upper case are constexprs."""
    names = [f"{name}: tl.constexpr" if name.isupper() else name for name in scalars]
    text = f"def kernel(X, {', '.join(names)}):\n" + textwrap.indent(textwrap.dedent(body), "  ")
    return launch_of(text, grid, X=tensor(1000, 256), **scalars)


ROWS = "rows = tl.program_id(0) * BM + tl.arange(0, BM)\n"


@pytest.mark.parametrize(
    ("body", "scalars", "expected"),
    [
        ("tl.load(X + tl.program_id(0) * n + tl.arange(0, BLOCK))", {"n": 256, "BLOCK": 512}, ()),
        ("tl.load(X + tl.program_id(0) * N + tl.arange(0, N))", {"N": 256}, ()),
        ("for b in range(N):\n  tl.load(X + tl.program_id(0) * N + b)", {"N": 256}, ()),
        (ROWS + "tl.load(X + rows[:, None] * D + tl.arange(0, D))", {"BM": 8, "D": 256}, ("BM",)),
        (
            "for s in range(0, N, T):\n  tl.load(X + tl.program_id(0) * N + s + tl.arange(0, T))",
            {"N": 256, "T": 256},
            ("T",),
        ),
        (
            "for s in range(0, SPAN, T):\n  X + tl.program_id(0) * SPAN + s + tl.arange(0, T)",
            {"SPAN": 512, "T": 64},
            ("T", "SPAN"),
        ),
    ],
)
def test_a_dimension_and_a_tile_that_covers_a_row_are_no_knobs(body, scalars, expected):
    assert knobs(launch(body, (1000,), **scalars)).sizes == expected


def test_the_grid_covers_the_same_lengths():
    body = """
        pid, across = tl.program_id(0), tl.cdiv(n, BN)
        rows = pid // across * BM + tl.arange(0, BM)
        columns = pid % across * BN + tl.arange(0, BN)
        tl.load(X + rows[:, None] * n + columns[None, :])
    """
    flat = launch(body, (63 * 8, 3), m=1000, n=256, BM=16, BN=32)
    assert grid_for(flat, knobs(flat), {"BM": 128, "BN": 100}) == (8 * 3, 3, 1)


def test_a_loop_over_the_grid_keeps_it_and_its_count_goes_with_it():
    body = "for t in range(tl.program_id(0), tl.cdiv(n, B), CORES):\n  t * B + tl.arange(0, B)"
    persistent = launch(body, (20,), n=256000, B=64, CORES=20)
    found = knobs(persistent)
    assert (found.sizes, found.open_axes) == (("B",), {0: "CORES"})
    assert grid_for(persistent, found, {"B": 4096}) == (20, 1, 1)


def test_a_loop_count_follows_its_tile():
    body = "for c in range(COUNT):\n  tl.program_id(0) * 256 + c * B + tl.arange(0, B)"
    assert knobs(launch(body, (1000,), COUNT=8, B=32)).trips == {"B": "COUNT"}
