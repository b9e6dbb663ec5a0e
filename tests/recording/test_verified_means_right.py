"""The law that a verified kernel passes its tests, in any order of its programs and at any size.

The kernels are generated, each with one fault or none. Which variants a fault breaks is known from
how it was made, so also for the one that is too large to interpret.
"""

import random
from typing import NamedTuple

import numpy as np
import pytest
from support import needs
from support.project import SharedProject

pytestmark = needs.compiler

FAULTS = (None, "no reset", "no mask", "no atomic", "wrong branch", "last wins", "second axis")
KERNEL = """
@triton.jit
def {name}(X, Rows, Total, rows, n, SHIFT: tl.constexpr):
    at, first = tl.arange(0, 16), tl.program_id(0) * tl.num_programs(1) + {second}
    own, sums = 0.0, tl.zeros((16,), tl.float32)
    for row in range(first, rows, tl.num_programs(0) * tl.num_programs(1)):
        x = tl.load(X + row * n + at, mask=at < n, other={padding})
        if SHIFT:
            x = tl.where(at < n, x {sign} 1, x)
        sums = {kept} + x
        tl.store(Rows + row, tl.sum(sums))
        own += tl.sum(x)
    {add}
"""
TEST = """
@pytest.mark.parametrize(("rows", "n", "shift", "grid"), {variants})
def test_{name}(rows, n, shift, grid):
    x = torch.ones(rows, n, device="npu")
    sums, total = torch.zeros(rows, device="npu"), torch.zeros(1, device="npu")
    ops.{name}[grid](x, sums, total, rows, n, shift)
    torch.testing.assert_close(sums, (x + shift).sum(1))
    torch.testing.assert_close(total[0], (x + shift).sum(), rtol=1e-3, atol=0)
"""


class Variant(NamedTuple):
    rows: int
    n: int
    shift: bool
    grid: tuple


def source(name, fault):
    adds = {
        "no atomic": "tl.store(Total, tl.load(Total) + own)",
        "last wins": "tl.atomic_xchg(Total, own)",
    }
    return KERNEL.format(
        name=name,
        second="tl.program_id(1) * 0" if fault == "second axis" else "tl.program_id(1)",
        padding=1.0 if fault == "no mask" else 0.0,
        sign="-" if fault == "wrong branch" else "+",
        kept="sums" if fault == "no reset" else "0",
        add=adds.get(fault, "tl.atomic_add(Total, own)"),
    )


def passes(fault, variant):
    """Whether a variant passes on a device, however its programs are scheduled."""
    programs = np.prod(variant.grid)
    return not {
        None: False,
        "no reset": variant.rows > programs,
        "no mask": variant.n < 16,
        "no atomic": programs > 1,
        "wrong branch": variant.shift,
        "last wins": programs > 1,
        "second axis": variant.grid[1] > 1,
    }[fault]


def draw(chance, rows):
    grid = chance.choice([(1, 1), (4, 1), (2, 2)] if rows < 100 else [(48, 1), (24, 2)])
    rows = rows * grid[0] * grid[1] if rows < 100 else rows
    return Variant(rows, chance.choice([16, 16, 11]), chance.random() < 0.4, grid)


@pytest.mark.parametrize("seed", [0, 1])
def test_verified_means_right(tmp_path_factory, seed):
    chance, project, kernels = random.Random(seed), SharedProject(tmp_path_factory), {}
    for number, fault in enumerate(FAULTS * 2):
        small = [draw(chance, chance.choice([1, 1, 3])) for _ in range(chance.randint(1, 3))]
        kernels[f"k{number}"] = fault, [*dict.fromkeys(small), draw(chance, 200_000)]
    project.ops(*(source(name, fault) for name, (fault, _) in kernels.items()))
    tests = (TEST.format(name=x, variants=[*map(tuple, kernels[x][1])]) for x in kernels)
    project.tests("import ops", *tests)
    result, verdicts = project.run("--triton-sim-verify"), set()
    for name, (fault, variants) in kernels.items():
        small_ones_pass = all(passes(fault, each) for each in variants[:-1])
        assert name in result.failures or small_ones_pass, (name, fault)
        if all(passes(fault, each) for each in variants):
            assert name not in result.failures, (name, fault)
        for case in result.cases(name):
            (variant,) = (x for n, x in enumerate(variants) if case["id"].endswith(f"grid{n}]"))
            assert not case["verified"] or (small_ones_pass and passes(fault, variant)), case["id"]
            verdicts.add(case["verified"])
    assert verdicts == {True, False, None}
