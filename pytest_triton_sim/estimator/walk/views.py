"""Compiles the ops that make one view of memory from another."""

from __future__ import annotations

import functools
import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.compiler.ir.types import MemRef
from pytest_triton_sim.estimator.values import Unknown, View, unknown_result, worst_unknown
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner

#: In a list of static offsets, sizes or strides, this marks one that an operand gives.
_DYNAMIC = -(2**63)
#: The base of a view whose address is unknown.
_NOWHERE = -1
#: The result of each of these follows from its operands alone.
_SLOW_AND_PURE = tuple(
    f"memref.{name}"
    for name in ("reinterpret_cast", "subview", "view", "collapse_shape", "expand_shape")
)

#: Makes the result of an op from its first operand, which is mostly the view that it starts from.
Derive = Callable[[Any], Any]
#: Gives the present values of a list of offsets, sizes or strides.
Numbers = Callable[[], tuple[Any, ...]]


def compile_view(op: Op, machine: IrMachine) -> OpRunner | None:
    values = machine.values
    if op.name == "memref.extract_strided_metadata":
        return lambda: machine.assign(op, _metadata(values[op.operands[0]]))
    if op.name == "memref.alloca":
        view = placeholder(machine.module.types[op.results[0]], machine)
        local = view._replace(buffer=machine.local(view.elements * 8), offset=0)
        return lambda: machine.assign(op, [local])
    if op.name not in _OPS:
        return None
    derive, source, result = _OPS[op.name](op, machine), op.operands[0], op.results[0]

    def run() -> None:
        values[result] = derive(values[source])

    if op.name not in _SLOW_AND_PURE:
        return run
    fetch = operator.itemgetter(*op.operands)
    # Most views are of tiles, which take turns at a few addresses with a few sizes.
    remembered = functools.lru_cache(maxsize=8)(lambda operands: derive(values[source]))

    def run_remembered() -> None:
        values[result] = remembered(fetch(values))

    return run_remembered


def placeholder(kind: str, machine: IrMachine) -> Any:
    """A value of which only the type is known."""
    if (memref := types.memref(kind)) is None:
        return Unknown.VALUE
    sizes = tuple(1 if size is None else size for size in memref.shape)
    buffer = machine.space(memref.space)
    return View(buffer, _NOWHERE, Unknown.VALUE, sizes, _dense_strides(sizes), memref.element)


def _dense_strides(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


def _result(op: Op, machine: IrMachine) -> MemRef:
    memref = types.memref(machine.module.types[op.results[0]])
    assert memref is not None
    return memref


def _numbers(static: Sequence[Any], dynamic: Sequence[int], machine: IrMachine) -> Numbers:
    """Compiles a list of offsets, sizes or strides. Operands fill in those that are not static."""
    fixed, values = tuple(static), machine.values
    if not dynamic:
        return lambda: fixed
    rest = iter(dynamic)
    slots = [(number, next(rest) if number in (_DYNAMIC, None) else None) for number in static]
    return lambda: tuple([number if slot is None else values[slot] for number, slot in slots])


def _geometry(op: Op, machine: IrMachine) -> list[Numbers]:
    names = ("static_offsets", "static_sizes", "static_strides")
    groups = zip(names, op.segments()[1:], strict=True)
    return [_numbers(op.integers(name), operands, machine) for name, operands in groups]


def _resolve_sizes(sizes: Any, op: Op, machine: IrMachine, most: Any = ()) -> tuple[int, ...]:
    """Sizes as numbers. One that is unknown is taken at the `most` it can be, or else as 1."""
    try:
        return tuple([max(size, 0) for size in sizes])
    except TypeError:
        machine.note_guess(op, "size", unknown_result(sizes))
        pairs = zip(sizes, most or [1] * len(sizes), strict=False)
        return tuple(bound if isinstance(size, Unknown) else max(size, 0) for size, bound in pairs)


def _pointer_cast(op: Op, machine: IrMachine) -> Derive:
    """Places a tile at an address. It is cached, as most have one shape and a few addresses."""
    memref, (_, dynamic) = _result(op, machine), op.segments()
    shape, space = _numbers(memref.shape, dynamic, machine), machine.space(memref.space)

    @functools.lru_cache(maxsize=16)
    def place(address: int | Unknown, given: tuple[Any, ...]) -> View:
        sizes = _resolve_sizes(given, op, machine)
        if isinstance(address, Unknown) and memref.space == "ub" and not space.data:
            address = 0  # Only its alignment matters, and every tile is aligned.
        if isinstance(address, Unknown):
            return View(space, _NOWHERE, address, sizes, _dense_strides(sizes), memref.element)
        buffer, base = machine.at_address(address) if memref.space == "gm" else (space, address)
        view = View(buffer, base, 0, sizes, _dense_strides(sizes), memref.element)
        if buffer is space and space.data:
            space.extents[base] = max(view.nbytes, space.extents.get(base, 0))
        return view

    return lambda address: place(address, shape())


def _reinterpret_cast(op: Op, machine: IrMachine) -> Derive:
    element = _result(op, machine).element
    offsets, sizes, strides = _geometry(op, machine)

    def derive(view: View) -> View:
        (offset,), steps = offsets(), strides()
        if (why := worst_unknown((view.offset, *steps))) is not None:
            offset, steps = why, tuple(1 if isinstance(s, Unknown) else s for s in steps)
        shape = _resolve_sizes(sizes(), op, machine)
        return View(view.buffer, view.base, offset, shape, steps, element)

    return derive


def _subview(op: Op, machine: IrMachine) -> Derive:
    offsets, sizes, strides = _geometry(op, machine)
    kept = _kept_axes(op.integers("static_sizes"), _result(op, machine))

    def derive(view: View) -> View:
        offset, shape = view.offset_of(offsets()), _resolve_sizes(sizes(), op, machine, view.sizes)
        try:
            steps = tuple(map(operator.mul, view.strides, strides()))
        except TypeError:
            offset, steps = unknown_result(strides()), view.strides
        if len(kept) < len(shape):
            shape, steps = tuple(shape[i] for i in kept), tuple(steps[i] for i in kept)
        return View(view.buffer, view.base, offset, shape, steps, view.element)

    return derive


def _kept_axes(sizes: list[int], result: MemRef) -> list[int]:
    """The axes that a subview keeps. It may drop those of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(result.shape) and (size != 1 or result.shape[len(kept)] == 1):
            kept.append(axis)
    return kept


def _view(op: Op, machine: IrMachine) -> Derive:
    values, memref = machine.values, _result(op, machine)
    shape = _numbers(memref.shape, op.operands[2:], machine)

    def derive(view: View) -> View:
        shift = values[op.operands[1]]
        sizes, why = _resolve_sizes(shape(), op, machine), worst_unknown((view.offset, shift))
        base, offset = (view.base + shift + view.offset, 0) if why is None else (view.base, why)
        return View(view.buffer, base, offset, sizes, _dense_strides(sizes), memref.element)

    return derive


def _collapse_shape(op: Op, machine: IrMachine) -> Derive:
    groups = json.loads(op.attribute("reassociation") or "[]")

    def derive(view: View) -> View:
        buffer, base, offset, sizes, strides, element = view
        merged = tuple([math.prod(sizes[group[0] : group[-1] + 1]) for group in groups])
        inner = [max((i for i in group if sizes[i] != 1), default=group[-1]) for group in groups]
        return View(buffer, base, offset, merged, tuple([strides[i] for i in inner]), element)

    return derive


def _expand_shape(op: Op, machine: IrMachine) -> Derive:
    groups = json.loads(op.attribute("reassociation") or "[]")
    shape = _numbers(op.integers("static_output_shape"), op.operands[1:], machine)
    outer = [axis for axis, group in enumerate(groups) for _ in group]

    def derive(view: View) -> View:
        sizes = shape()
        if op.operands[1:]:
            sizes = _resolve_sizes(sizes, op, machine, [view.sizes[axis] for axis in outer])
        strides = [
            stride * inner
            for group, stride in zip(groups, view.strides, strict=True)
            for inner in _dense_strides(sizes[group[0] : group[-1] + 1])
        ]
        steps = tuple(strides) or (1,) * len(sizes)
        return View(view.buffer, view.base, view.offset, sizes, steps, view.element)

    return derive


def _bitcast(op: Op, machine: IrMachine) -> Derive:
    element = _result(op, machine).element
    return lambda view: view._replace(element=element)


def _dim(op: Op, machine: IrMachine) -> Derive:
    return lambda view: view.sizes[machine.values[op.operands[1]]]


def _metadata(view: View) -> tuple[Any, ...]:
    start = view._replace(offset=view.offset if isinstance(view.offset, Unknown) else 0)
    return start._replace(sizes=(), strides=()), view.offset, *view.sizes, *view.strides


_OPS: dict[str, Callable[[Op, IrMachine], Derive]] = {
    "hivm.hir.pointer_cast": _pointer_cast,
    "hivm.hir.bitcast": _bitcast,
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.subview": _subview,
    "memref.view": _view,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.dim": _dim,
    "memref.extract_aligned_pointer_as_index": lambda op, machine: machine.address,
}
