"""`--triton-sim-tune`, with the real compiler."""

import re
import textwrap

from support import needs

pytestmark = needs.compiler

KERNELS = """
@triton.jit
def one_core(X, Y, n, B: tl.constexpr):
    for s in range(tl.program_id(0) * B, n, B * tl.num_programs(0)):
        o = s + tl.arange(0, B)
        tl.store(Y + o, tl.load(X + o) * 2)

@triton.heuristics({"WIDTH": lambda given: given["B"]})
@triton.jit
def by_function(X, Y, n, B: tl.constexpr, WIDTH: tl.constexpr):
    tl.static_assert(WIDTH == B)
    o = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(Y + o, tl.load(X + o, mask=o < n) * 2, mask=o < n)

@triton.jit
def overflows(X, Y, B: tl.constexpr):
    o = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(Y + o, tl.load(X + o) * 2)

@triton.jit
def flips_first(X, Y, n, BLOCK: tl.constexpr):
    for s in range(tl.program_id(0) * BLOCK, n, BLOCK * 48):
        x = tl.load(X + s + tl.arange(0, BLOCK)).to(tl.float32)
        if s == 0:
            x = -x
        tl.store(Y + s + tl.arange(0, BLOCK), x)

if __name__ == "__main__":
    n = 48 * 8192
    x = torch.randn(n).npu()
    y = torch.empty_like(x)
    one_core[(1,)](x, y, n, 8192)
    by_function[lambda meta: (triton.cdiv(n, meta["B"]) + 1,)](x, y, n, 256)
    overflows[(6,)](x, y, 65536)
    flips_first[(48,)](x.bfloat16(), y.bfloat16(), n, 1024)
"""


def test_the_search_finds_what_does_the_same_job(project):
    source = project.ops(KERNELS).read_text()
    reports = [f"--triton-sim-report={kind}:report.{kind}" for kind in ("html", "markdown")]
    result = project.run("--triton-sim-tune", *reports)
    tuned = {name: result.case(name)["tuned"] for name in result.statuses}
    assert (project.path / "ops.py").read_text() == source
    assert all(0 < each["compiles"] <= each["max_compiles"] for each in tuned.values())

    assert tuned["one_core"]["grid"][0] > 1
    assert tuned["one_core"]["gain"] > 3
    assert tuned["one_core"]["same_job"] == "whole"

    size = tuned["by_function"]["settings"]["B"]
    assert size > 256
    assert tuned["by_function"]["grid"] == [-(-48 * 8192 // size) + 1, 1, 1]

    assert result.statuses["overflows"] == "failed"
    assert tuned["overflows"]["settings"]["B"] * tuned["overflows"]["grid"][0] == 48 * 8192
    assert tuned["overflows"]["gain"] is None

    assert tuned["flips_first"]["settings"]["BLOCK"] == 1024
    assert "other values in Y" in tuned["flips_first"]["notes"][-1]

    pasted = re.findall(r"(?ms)^    (configs = \[.*?^    \])", result.pytest.stdout.str())
    exec(pasted[0], found := {"triton": type("triton", (), {"Config": dict})})
    assert found["configs"][0] == tuned["overflows"]["settings"]
    assert "# Your grid is fixed" in result.text
    assert all(
        "triton.Config({" in (project.path / f"report.{x}").read_text()
        for x in ("html", "markdown")
    )

    again = project.run("--triton-sim-tune", "--triton-sim-no-cache", "ops.py::by_function")
    assert again.case("by_function")["tuned"] == tuned["by_function"]


IN_PLACE = """
@triton.jit
def add_(X, Y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(X + at, tl.load(X + at, mask=at < n) + tl.load(Y + at, mask=at < n), mask=at < n)

if __name__ == "__main__":
    x, y = torch.zeros(2**16).npu(), torch.ones(2**16).npu()
    add_[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x), BLOCK=128)
"""


def test_what_is_printed_can_be_pasted_above_a_kernel_that_works_in_place(project):
    project.ops(IN_PLACE)
    printed = project.run("--triton-sim-tune").pytest.stdout.str()
    (pasted,) = re.findall(r"(?ms)^    # The kernel updates.*?^    @triton.autotune.*?$", printed)
    assert pasted.endswith("key=['n'], restore_value=['X'])")
    project.edit("ops.py", "@triton.jit", f"{textwrap.dedent(pasted)}\n@triton.jit")
    project.edit("ops.py", ", BLOCK=128", "")
    assert project.run().case("add_")["config"] == "BLOCK=4096"
