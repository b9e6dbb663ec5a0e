import re

import pytest
from support import needs

from pytest_triton_sim.cli import main

KERNELS = """
@triton.jit
def _row(X, at):
    return tl.load(X + at)

@triton.autotune([triton.Config({"BLOCK": 64})], key=[])
@triton.jit
def _gather(Table, Picks, Out, pitch, scale, BLOCK: tl.constexpr):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    row = _row(Table, tl.load(Picks + tl.program_id(0)) * pitch + columns)
    tl.store(Out + tl.program_id(0) * pitch + columns, row * scale)

def gather(
    table,
    picks,  # [count]
    scale: float,
    exact=False,
):
    if table.dim() == 1:
        raise ValueError
    rows, width = table.shape
    assert table.dtype == torch.bfloat16
    if exact:
        return table[picks]
    out = table.new_empty((len(picks), width))
    _gather[(len(picks), width // 64)](table, picks, out, table.stride(0), scale)

@triton.jit
def _negate(X, N: tl.constexpr):
    tl.store(X + tl.arange(0, N), -tl.load(X + tl.arange(0, N)))

def _plain(X, B: tl.constexpr, T: tl.constexpr = tl.float16):
    tl.store(X + tl.arange(0, B), 1.0)

fill = triton.jit(_plain)

class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        _negate[(1,)](x, x.numel())
"""


@pytest.fixture
def scaffold(project, capsys):
    project.write("lib/__init__.py", "")
    project.ops(KERNELS, name="lib/ops.py")

    def run(*words):
        code = main(["scaffold", *words])
        said = capsys.readouterr()
        return said.err if code else said.out

    return run


def filled(text, *values):
    left = iter(values)
    return re.sub(r'\.\.\.(?!")', lambda _: str(next(left)), text)


def test_it_fills_in_what_the_source_tells(scaffold):
    text = scaffold("lib/ops.py::_gather")
    for line in (
        "from lib.ops import gather",
        '@pytest.mark.triton_sim("_gather")',
        "scale = ...  # float",
        "exact = False",
        "table = torch.randn((rows, width), dtype=torch.bfloat16,",
        "picks = torch.zeros((count,), dtype=torch.int32,",
        "# gather launches it only if:\n    #   not exact",
    ):
        assert line in text


def test_the_kernel_itself(scaffold):
    text = scaffold("lib/ops.py::_gather", "--direct")
    assert "pitch = Table.stride(0)" in text and "grid = (..., ...)" in text
    assert "BLOCK" not in text
    assert scaffold("lib/ops.py::_plain").endswith("fill[grid](X=X, B=B)\n")


def test_helpers_are_followed_through_imports(scaffold, project):
    project.ops("@triton.jit\ndef read(p, at):\n    return tl.load(p + at)", name="lib/io.py")
    project.write("lib/common.py", "from .io import read")
    project.ops(
        "from triton.language import store as put\nfrom lib.common import read as fetch",
        "@triton.jit\ndef pick(A, B, C, step_ptr):\n    put(C, fetch(A, fetch(B, 0) * step_ptr))",
        name="lib/other.py",
    )
    text = scaffold("lib/other.py::pick")
    for line in ("A = torch.randn(", "B = torch.zeros(", "C = torch.randn(", "step_ptr = ..."):
        assert line in text


@needs.compiler
def test_filled_in_it_gives_a_measured_row(scaffold, project):
    project.write("test_a.py", filled(scaffold("lib/ops.py::_gather"), 32, 128, 8, 0.5))
    direct = filled(scaffold("lib/ops.py::_gather", "--direct"), 2.0, (32, 64), 4, (4, 64), 4, 1)
    project.write("test_b.py", direct)
    project.write("test_c.py", filled(scaffold("lib/ops.py::_negate"), 256))
    result = project.run()
    assert (result.statuses["_gather"], result.statuses["_negate"]) == ("estimated", "estimated")
    assert sorted(case["grid"] for case in result.row("_gather")["cases"]) == [[4, 1, 1], [8, 2, 1]]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("_gather", "is no kernel id"),
        ("lib/ops.py::_gathr", "did you mean '_gather'"),
        ("lib/ops.py::_row", "is a device function"),
        ("lib/absent.py::_gather", "no such file"),
        ("lib::_gather", "is a folder"),
    ],
)
def test_a_wrong_id(scaffold, given, words):
    assert words in scaffold(given)
