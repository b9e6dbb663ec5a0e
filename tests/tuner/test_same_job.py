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
def _{name}(X, Group, Y, Last, n, BLOCK: tl.constexpr):
    first = tl.program_id(0) * BLOCK
    at = first + tl.arange(0, BLOCK)
    x = tl.load(X + at, mask=at < n, other=0.0)
    {body}

def {name}(x, group):
    y, last = torch.empty_like(x), torch.zeros(1, device=x.device)
    grid = lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)
    _{name}[grid](x, group, y, last, len(x), BLOCK=128)
"""
TEST = """
@pytest.mark.parametrize("lengths", {shapes})
def test_{name}(lengths):
    group = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths)).int().npu()
    ops.{name}(torch.randn(len(group), device="npu"), group)
"""
#: By name: the end of the kernel, and whether a tile size does the job for groups of some lengths.
KINDS = {
    "plain": ("tl.store(Y + at, x * 2, mask=at < n)", lambda block, lengths: True),
    "unmasked": ("tl.store(Y + at, x * 2)", lambda block, lengths: sum(lengths) % block == 0),
    "grouped": (
        "tl.store(Y + at, x * tl.load(Group + first), mask=at < n)",
        lambda block, lengths: not (np.cumsum(lengths)[:-1] % block).any(),
    ),
    # With a tile that does not divide the length, its last lanes wrap round to the first program's.
    "wrapping": ("tl.store(Y + at % n, x * 2)", lambda block, lengths: sum(lengths) % block == 0),
    "padded": (
        "tl.store(Y + at, x, mask=at < n)\n    tl.atomic_add(Last, tl.sum(tl.exp(x)))",
        lambda block, lengths: sum(lengths) % block == 0,
    ),
}


def draw_shapes(chance):
    """A large and a small variant. Each is the lengths of its groups, which 128 divides."""
    unit = 128 * chance.choice([1, 2, 4])
    middle = [unit * chance.randint(1, 9) for _ in range(3)]
    large = (2**17, *middle, 2**17 - sum(middle))
    return [large, (128 * chance.choice([4, 6, 16]),)]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_tuned_schedule_does_the_same_job(tmp_path_factory, seed):
    chance, project = random.Random(seed), SharedProject(tmp_path_factory)
    shapes = {name: draw_shapes(chance) for name in KINDS}
    project.ops(*(KERNEL.format(name=name, body=body) for name, (body, _) in KINDS.items()))
    project.tests("import ops", *(TEST.format(name=name, shapes=shapes[name]) for name in KINDS))
    result, gains = project.run("--triton-sim-tune"), {}
    for name, (_, does_the_job) in KINDS.items():
        tuned = result.cases(f"_{name}")[0]["tuned"]
        gains[name] = tuned["gain"]
        for schedule in (tuned, *tuned["others"]):
            block = schedule["settings"]["BLOCK"]
            assert all(does_the_job(block, lengths) for lengths in shapes[name]), (name, block)
    assert gains["plain"] > 5
    assert sum(gain > 1.5 for gain in gains.values()) >= 3, "most have a larger tile that is safe"
