"""Tells whether triton-ascend 3.2.2 would put a lock between a kernel's blocks.

A store whose mask is no range becomes a load, a select and a store of the whole tile. 3.2.2 guards
that with a lock, unless it sees that each program has a tile of its own. 3.2.0 never does.
"""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict

from pytest_triton_sim.compiler import triton_ir
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.reader import Module, Op, read
from pytest_triton_sim.compiler.triton_ir import TritonIr

_MASKED_STORE = re.compile(r"tt\.store %\S+, %\S+, %")
_CONVERT_MASKS = "--discrete-mask-access-conversion"
#: These keep a value, and change its type or its shape.
_RESHAPES = ("arith.extsi", "tt.splat", "tt.expand_dims", "tt.broadcast")


def takes_lock(ir: TritonIr, linalg: str, is_linearized: bool) -> bool:
    if "arith.select" not in linalg or not _MASKED_STORE.search(ir.text):
        return False
    before = ir.text
    if is_linearized:
        with contextlib.suppress(Refusal):  # That pass crashes now and then.
            before = triton_ir.run_adapter(ir.text, "--triton-linearize")
    after = triton_ir.run_adapter(before, _CONVERT_MASKS)
    if len(_MASKED_STORE.findall(after)) == len(_MASKED_STORE.findall(before)):
        return False
    return not _has_own_tiles(read(triton_ir.in_generic_form(ir).text))


def _has_own_tiles(module: Module) -> bool:
    """Whether every program id is used as in `id * N + tl.arange(0, N)`, with a constant N."""
    ops = list(module.root.inside())
    made_by = {value: op for op in ops for value in op.results}
    users: defaultdict[int, list[Op]] = defaultdict(list)
    for op in ops:
        for value in op.operands:
            users[value].append(op)

    def origin(value: int) -> Op | None:
        op = made_by.get(value)
        return origin(op.operands[0]) if op and op.name in _RESHAPES else op

    def joined(value: int, name: str) -> list[tuple[Op, Op]]:
        """Each op of that name that takes the value, with the origin of its other operand."""
        found = []
        for user in users[value]:
            if user.name in _RESHAPES:
                found += joined(user.results[0], name)
            elif user.name == name:
                others = (origin(each) for each in user.operands if each != value)
                found += [(user, other) for other in others if other]
        return found

    def steps_by_a_tile(value: int) -> bool:
        for product, factor in joined(value, "arith.muli"):
            if factor.name != "arith.constant":
                continue
            added = (other for _, other in joined(product.results[0], "arith.addi"))
            sizes = [each.attribute("end") for each in added if each.name == "tt.make_range"]
            if factor.attribute("value") in sizes or steps_by_a_tile(product.results[0]):
                return True
        return False

    return all(steps_by_a_tile(op.results[0]) for op in ops if op.name == "tt.get_program_id")
