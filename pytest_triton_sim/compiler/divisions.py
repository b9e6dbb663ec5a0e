"""Finds a division in an address that later releases tile only with a launch option.

The pinned adapter tiles `//` and `%` by a constant wherever the tile starts. 3.2.1 and 3.2.2 need
`optimize_dynamic_offset` if that start is not a constant, as they cannot see that it is aligned.
"""

from __future__ import annotations

import contextlib
import re

from pytest_triton_sim.compiler import triton_ir
from pytest_triton_sim.compiler.failures import Refusal, in_user_code
from pytest_triton_sim.compiler.ir.reader import Module, Op, read
from pytest_triton_sim.compiler.triton_ir import TritonIr
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Note

OPTION = "optimize_dynamic_offset"
NOTE = "tiled-division"
_OF_TILES = re.compile(r"arith\.(div|rem)si \S+ \S+ : tensor")


def note_first(ir: TritonIr, launch: Launch) -> tuple[Note, ...]:
    """A note on the first such division that has been tiled."""
    if launch.options.get(OPTION) or not _OF_TILES.search(ir.text):
        return ()
    with contextlib.suppress(Refusal):
        tiled = triton_ir.run_adapter(ir.text, "--triton-linearize", "--mlir-print-debuginfo")
        before, after = (
            read(triton_ir.in_generic_form(TritonIr(text, ())).text) for text in (ir.text, tiled)
        )
        left = {tuple(after.frames(op)) for op in _moving_divisions(after)}
        for op in _moving_divisions(before):
            if tuple(frames := before.frames(op)) not in left:
                place = in_user_code(frames, launch) or (None, None)
                return (Note(NOTE, {}, *place),)
    return ()


def _moving_divisions(module: Module) -> list[Op]:
    """The divisions of tiles whose values are known only at run time, and whose result is used."""
    ops = list(module.root.inside())
    constant: set[int] = set()
    for op in ops:
        if op.name != "tt.get_program_id" and constant.issuperset(op.operands):
            constant.update(op.results)
    used: set[int] = set()
    for op in reversed(ops):
        if not op.results or op.regions or not used.isdisjoint(op.results):
            used.update(op.operands)
    return [
        op
        for op in ops
        if op.name in ("arith.divsi", "arith.remsi")
        and module.types[op.results[0]].startswith("tensor")
        and op.results[0] in used - constant
    ]
