"""A kernel's names, comments and unused arguments change no figure and no finding."""

import random
import re
import runpy

import pytest
from support import needs

from pytest_triton_sim.launch.effects import effects

pytestmark = needs.compiler

SOURCE = """
import triton, triton.language as tl

@triton.jit
def HELPER(POINTER, INDEX):
    return POINTER + INDEX

@triton.jit
def KERNEL(INPUT, OUTPUT, SIZE: tl.constexpr, UNUSED):
    # COMMENT
    INDEX = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    VALUE = {value}  # COMMENT
    tl.store(HELPER(OUTPUT, INDEX), VALUE)
"""
VALUES = [
    "tl.load(INPUT + INDEX % 100)",
    "tl.load(INPUT + INDEX) + (INDEX.to(tl.int64) // 7).to(tl.float32)",
    "tl.load(INPUT + INDEX * 2)",
]
PLACEHOLDERS = ("HELPER", "KERNEL", "POINTER", "INPUT", "OUTPUT", "SIZE", "INDEX", "VALUE")
TELLING = ["dot", "load_row", "atomic_sum", "cumsum", "scan", "diff", "store", "pointer_type"]


def outcome(bench, value, names, comment="", unused=()):
    import torch

    text = SOURCE.format(value=value).replace("COMMENT", comment)
    text = text.replace(", UNUSED", ", unused" * len(unused))
    for placeholder, name in zip(PLACEHOLDERS, names, strict=True):
        text = re.sub(rf"\b{placeholder}\b", name, text)
    (path := bench.folder / f"kernel_{next(bench.numbers)}.py").write_text(text)
    kernel = runpy.run_path(str(path))[names[1]]
    arguments = (kernel, (48,), torch.ones(2**17), torch.ones(2**16), 1024, *unused)
    case, launch = bench(*arguments), bench.launch(*arguments)
    findings = [
        (each.rule, each.line, each.gain, each.figures.get("kind")) for each in case.findings
    ]
    facts = launch.multiplies, launch.unreplayable, launch.program_id_place[1]
    return case.cycles, findings, facts, [name in effects(kernel).writes for name in names]


@pytest.mark.parametrize("seed", range(len(VALUES)))
def test_other_names_a_comment_and_an_unused_argument_change_nothing(bench, seed):
    import torch

    helper, *others = TELLING[seed:] + TELLING[:seed]
    names = [helper, *random.Random(seed).sample(others, len(others))]
    comment = "program_id(0) % dot(a, b), cumsum(x), atomic_add, pointer_type"
    unused = [torch.zeros(1, dtype=torch.int32)]
    plain = outcome(bench, VALUES[seed], [f"name_{n}" for n in range(len(PLACEHOLDERS))])
    assert outcome(bench, VALUES[seed], names, comment, unused) == plain
