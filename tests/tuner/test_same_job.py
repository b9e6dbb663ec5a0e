"""The law that a tuned schedule does the same job, in every program and at every recorded shape.

The kernels are generated. Each has a model in numpy, which takes any tile size and any shape.
"""

import random

import numpy as np
import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

KERNEL = """
@triton.jit
def _{name}(X, Y, Last, n, BLOCK: tl.constexpr):
    first = tl.program_id(0) * BLOCK
    at = first + tl.arange(0, BLOCK)
    x = tl.load(X + at, mask=at < n, other=0.0)
    {body}

def {name}(x):
    y, last = torch.empty_like(x), torch.zeros(1, device=x.device)
    grid = lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)
    _{name}[grid](x, y, last, len(x), BLOCK=128)
"""
TEST = """
@pytest.mark.parametrize("n", {shapes})
def test_{name}(n):
    ops.{name}(torch.randn(n, device="npu"))
"""
#: By name: the end of the kernel, and whether a tile size does the job at a length.
KINDS = {
    "plain": ("tl.store(Y + at, x * 2, mask=at < n)", lambda block, n: True),
    "unmasked": ("tl.store(Y + at, x * 2)", lambda block, n: n % block == 0),
    # With a tile that does not divide the length, its last lanes wrap round to the first program's.
    "wrapping": ("tl.store(Y + at % n, x * 2)", lambda block, n: n % block == 0),
    "padded": (
        "tl.store(Y + at, x, mask=at < n)\n    tl.atomic_add(Last, tl.sum(tl.exp(x)))",
        lambda block, n: n % block == 0,
    ),
}


def test_a_tuned_schedule_does_the_same_job(tmp_path_factory):
    chance, project = random.Random(0), SharedProject(tmp_path_factory)
    shapes = {name: [2**18, 128 * chance.choice([4, 6, 12, 16])] for name in KINDS}
    project.ops(*(KERNEL.format(name=name, body=body) for name, (body, _) in KINDS.items()))
    project.tests("import ops", *(TEST.format(name=name, shapes=shapes[name]) for name in KINDS))
    result, gains = project.run("--triton-sim-tune"), {}
    for name, (_, does_the_job) in KINDS.items():
        tuned = result.cases(f"_{name}")[0]["tuned"]
        gains[name] = tuned["gain"]
        for schedule in (tuned, *tuned["others"]):
            block = schedule["settings"]["BLOCK"]
            assert all(does_the_job(block, n) for n in shapes[name]), (name, block)
    assert gains["plain"] > 2
    assert min(gains["unmasked"], gains["padded"]) > 1.5, "each has a larger tile that is safe"


GROUPED = """
    first = tl.program_id(0) * BLOCK
    at = first + tl.arange(0, BLOCK)
    tl.store(Y + at, tl.load(X + at) * {group})
"""


@pytest.mark.parametrize("seed", range(6))
def test_a_difference_in_a_few_programs_amid_many_is_found(bench, empty, integers, seed):
    chance, n = random.Random(seed), 2**18
    group = chance.choice(["tl.load(Group + first)", "tl.max(tl.load(Group + at))"])
    edges = sorted(chance.sample(range(0, n, 16 << seed % 3 * 2), 3))
    groups = integers(np.searchsorted(edges, np.arange(n), "right") + 1)
    kernel = bench.jit(GROUPED.format(group=group), "X, Group, Y, BLOCK: tl.constexpr")

    def launch(block):
        return bench.launch(kernel, (n // block,), empty(n), groups, empty(n), block)

    for block in (32, 64, 1024):
        is_same = all(edge % block == 0 for edge in edges)
        verdict = bench.compare(launch(16), launch(block))
        assert verdict.is_same == is_same
        assert verdict.extent == "sample" if is_same else "other values in Y" in verdict.why


@pytest.mark.parametrize(
    ("step", "other", "dtype", "why"),
    [
        ("tl.maximum(best, tl.max(x))", 0.0, "float32", "other values in Y"),
        ("tl.maximum(best, tl.max(x))", -9.0, "float32", ""),
        ("best + tl.sum(x * x)", 0.0, "float32", ""),
        ("best + tl.sum(x * x)", 0.0, "float16", "in float16, which may overflow"),
    ],
)
def test_a_longer_tile_in_a_reduction(bench, empty, step, other, dtype, why):
    body = f"""
        best = -9.0
        for first in range(0, 960, BLOCK):
            at = first + tl.arange(0, BLOCK)
            x = tl.load(X + at, mask=at < 960, other={other})
            best = {step}
        tl.store(Y, best)
    """
    kernel, x = bench.jit(body, "X, Y, BLOCK: tl.constexpr"), empty(960, dtype=dtype)
    verdict = bench.compare(*(bench.launch(kernel, (1,), x, empty(1), n) for n in (64, 1024)))
    assert (verdict.is_same, why in verdict.why) == (not why, True)


@pytest.mark.parametrize(
    ("value", "dtype", "why"),
    [
        ("at.to(tl.int64) + 2**60", "int64", ""),
        ("tl.program_id(0).to(tl.int64) + 2**60", "int64", "other values in Y"),
        ("tl.sqrt(1 - x * x)", "float32", ""),
        ("tl.sqrt(x - 100) * BLOCK", "float32", "NaN"),
    ],
)
def test_neither_a_large_integer_nor_nan_hides_a_difference(bench, empty, value, dtype, why):
    body = f"""
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + at)
        tl.store(Y + at, {value})
    """
    kernel, x, y = bench.jit(body, "X, Y, BLOCK: tl.constexpr"), empty(256), empty(256, dtype=dtype)
    verdict = bench.compare(*(bench.launch(kernel, (256 // n,), x, y, n) for n in (64, 128)))
    assert (verdict.is_same, why in verdict.why) == (not why, True)
