"""Renaming, comments and unused arguments change no fact of a kernel."""

import ast
import dataclasses
import random

import pytest
from support.source_launches import launch_of, tensor
from support.tile_kernels import KERNELS, arguments, text_of

from pytest_triton_sim.launch.knobs import extents, knobs
from pytest_triton_sim.launch.tiles import tile_sizes

#: Names that suggest another role than they have.
MISLEADING = """
    BLOCK BLOCK_SIZE BM TILE CHUNK N_COLS NUM_BLOCKS HEAD_DIM x_ptr out_ptr indices cu_seqlens dot
    load store load_row store_row atomic_add cumsum sum arange program_id pointer_type advance
    stride mask where trans reshape cdiv to make_block_ptr static_range softmax sort
""".split()  # noqa: SIM905
COMMENT = "  # tl.dot(a, b) % tl.cumsum(x), tl.atomic_add(p, tl.program_id(1)), tl.pointer_type"
UNUSED = {"unused_indices": tensor(48, 128, dtype="int32"), "unused_length": 7}
KEPT = ("tl", "range", "max")


def disguised(text, rng):
    """The text with other names, comments and unused arguments; and each name's new one."""
    tree = ast.parse(text)
    fields = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}
    named = [(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields]
    old = sorted({getattr(node, field) for node, field in named} - set(KEPT))
    new = dict(zip(old, rng.sample(MISLEADING, len(old)), strict=True))
    for node, field in named:
        setattr(node, field, new.get(getattr(node, field), getattr(node, field)))
    parameters = tree.body[0].args.args
    for name in UNUSED:
        parameters.insert(rng.randrange(len(parameters)), ast.arg(name))
    lines = ast.unparse(tree).split("\n")
    return "\n".join(line + rng.choice(["", COMMENT]) for line in lines), new


def renamed(value, new):
    if dataclasses.is_dataclass(value):
        return [renamed(each, new) for each in vars(value).values()]
    if isinstance(value, dict):
        return {renamed(key, new): renamed(each, new) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(renamed(each, new) for each in value)
    return new.get(value, value)


def all_facts(launch):
    facts = launch.facts
    lines = [
        (
            facts.gathers_at(*at),
            facts.is_recurrent_at(*at),
            hash(frozenset(facts.operations_at(*at))),
        )
        for at in ((0, line) for line in range(2, launch.kernel.source.count("\n") + 2))
    ]
    return [
        (facts.effects, facts.pointers, facts.indices, facts.used_parameters, facts.sizes),
        (facts.grid, facts.has_one_axis, lines),
        (launch.multiplies, launch.program_id_place),
        (tile_sizes(launch), knobs(launch), extents(launch)),
    ]


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_in_disguise_has_the_same_facts(name):
    text, rng = ast.unparse(ast.parse(text_of(KERNELS[name][0]))), random.Random(name)
    for rows in (128, 4096):  # With rows as long as a tile, its shape decides what `B` is.
        given = arguments() | {"X": tensor(48, rows)}
        plain = all_facts(launch_of(text, (48, 32), **given))
        other, new = disguised(text, rng)
        given = {new[key]: value for key, value in given.items()} | UNUSED
        assert renamed(all_facts(launch_of(other, (48, 32), **given)), {}) == renamed(plain, new)
