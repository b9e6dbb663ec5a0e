"""Finds operations on tiles that have a cheaper form, and puts that in their place."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.compiler.ir.editor import Editor
from pytest_triton_sim.compiler.ir.reader import Op

#: Triton's maximum and minimum skip a NaN, which takes two compares and two selects. Vector's own
#: instructions pass it on.
_PASSING_NAN_ON = {"arith.maxnumf": "arith.maximumf", "arith.minnumf": "arith.minimumf"}
_CLAMP_SKIPS_NAN, _CLAMP_PASSES_NAN_ON = "0", "propagateNan = 65535 : i32"
_SPREADS = ("tt.splat", "tt.broadcast")


class Cure(NamedTuple):
    #: The `kind` of its finding.
    kind: str
    #: The instructions of Vector's that it saves.
    saves: tuple[str, ...]
    applies: Callable[[Kernel, Op], bool]
    replaces: Callable[[Kernel, Op, Editor], None]

    def edit(self, kernel: Kernel, editor: Editor) -> None:
        for op in kernel.ops:
            if self.applies(kernel, op):
                self.replaces(kernel, op, editor)


def _skips_nan(kernel: Kernel, op: Op) -> bool:
    is_clamp = op.name == "tt.clampf" and op.attribute("propagateNan") == _CLAMP_SKIPS_NAN
    return (op.name in _PASSING_NAN_ON or is_clamp) and op not in kernel.combining


def _pass_nan_on(kernel: Kernel, op: Op, editor: Editor) -> None:
    operands = [editor.use(each) for each in op.operands]
    properties = _CLAMP_PASSES_NAN_ON if op.name == "tt.clampf" else ""
    editor.add(op, _PASSING_NAN_ON.get(op.name, op.name), operands, operands[0].type, properties)


def _divides_many_by_one(kernel: Kernel, op: Op) -> bool:
    if op.name != "arith.divf" or not kernel.type_of(op.results[0]).shape:
        return False
    divisor = kernel.makers.get(op.operands[1])
    return divisor is not None and divisor.name in (*_SPREADS, "arith.constant")


def _multiply_by_reciprocal(kernel: Kernel, op: Op, editor: Editor) -> None:
    tile, divisor = editor.use(op.operands[0]), kernel.makers[op.operands[1]]
    if divisor.name in _SPREADS:
        few = editor.use(divisor.operands[0])
        shape, element, _ = kernel.type_of(divisor.operands[0])
        one = editor.constant(op, 1.0, shape, element)
        inverse = editor.add(op, "arith.divf", [one, few], few.type)
        factor = editor.add(op, divisor.name, [inverse], tile.type)
    else:  # Any constant takes as long.
        factor = editor.use(op.operands[1])
    editor.add(op, "arith.mulf", [tile, factor], tile.type)


CURES = (
    Cure("nan", ("VCMPV", "VSEL", "MOVEMASK"), _skips_nan, _pass_nan_on),
    Cure("reciprocal", ("VDIV",), _divides_many_by_one, _multiply_by_reciprocal),
)
