"""The ops that make one view of memory from another."""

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
from pytest_triton_sim.estimator.walk.machine import Machine, Step
from pytest_triton_sim.estimator.walk.values import (
    Unknown,
    View,
    advance,
    dense_strides,
    doubt,
    unknown,
)

#: In a list of static offsets, sizes or strides, this marks one that an operand gives.
_DYNAMIC = -(2**63)

#: The base of a view whose address is unknown.
_NOWHERE = -1

Make = Callable[[], Any]


def compile_view(op: Op, machine: Machine) -> Step | None:
    if op.name == "memref.extract_strided_metadata":
        return _metadata(op, machine)
    if op.name not in _MAKERS:
        return None
    make, values, result = _MAKERS[op.name](op, machine), machine.values, op.results[0]

    def step() -> None:
        values[result] = make()

    return step


def placeholder(kind: str, machine: Machine) -> Any:
    """A value of which only the type is known."""
    if (memref := types.memref(kind)) is None:
        return Unknown.VALUE
    sizes = tuple(1 if size is None else size for size in memref.shape)
    buffer = machine.space(memref.space)
    return View(buffer, _NOWHERE, Unknown.VALUE, sizes, dense_strides(sizes), memref.element)


def _result(op: Op, machine: Machine) -> MemRef:
    memref = types.memref(machine.module.types[op.results[0]])
    assert memref is not None
    return memref


def _mixed(static: Sequence[int | None], dynamic: Sequence[int], machine: Machine) -> Make:
    """Gives a list of numbers, some of which are static."""
    fixed, values = tuple(static), machine.values
    if not dynamic:
        return lambda: fixed
    rest = iter(dynamic)
    slots = [(number, next(rest) if number in (_DYNAMIC, None) else None) for number in static]
    return lambda: tuple([number if slot is None else values[slot] for number, slot in slots])


def _geometry(op: Op, machine: Machine) -> list[Make]:
    names = ("static_offsets", "static_sizes", "static_strides")
    groups = zip(names, op.segments()[1:], strict=True)
    return [_mixed(op.integers(name), operands, machine) for name, operands in groups]


def _settle(sizes: Any, largest: Sequence[int], op: Op, machine: Machine) -> tuple[int, ...]:
    """Sizes as numbers. One that is unknown is taken at its largest."""
    try:
        return tuple([max(size, 0) for size in sizes])
    except TypeError:
        machine.guess(op, "size", unknown(sizes))
        pairs = zip(sizes, largest, strict=False)
        return tuple(bound if isinstance(size, Unknown) else max(size, 0) for size, bound in pairs)


def _pointer_cast(op: Op, machine: Machine) -> Make:
    """Most tiles have a fixed shape and one of a few addresses, and are made only once."""
    memref, values = _result(op, machine), machine.values
    addresses, dynamic = op.segments()
    shape, space = _mixed(memref.shape, dynamic, machine), machine.space(memref.space)
    ones = (1,) * len(memref.shape)

    @functools.lru_cache(maxsize=16)
    def place(address: int | Unknown, given: tuple[Any, ...]) -> View:
        sizes = _settle(given, ones, op, machine)
        if isinstance(address, Unknown):
            return View(space, _NOWHERE, address, sizes, dense_strides(sizes), memref.element)
        buffer, base = machine.at_address(address) if memref.space == "gm" else (space, address)
        if buffer is space and space.data:
            size = -(-math.prod(sizes) * types.bits(memref.element) // 8)
            space.extents[base] = max(size, space.extents.get(base, 0))
        return View(buffer, base, 0, sizes, dense_strides(sizes), memref.element)

    return lambda: place(values[addresses[0]], shape())


def _alloca(op: Op, machine: Machine) -> Make:
    view = placeholder(machine.module.types[op.results[0]], machine)
    local = view._replace(buffer=machine.local(view.elements * 8), offset=0)
    return lambda: local


def _reinterpret_cast(op: Op, machine: Machine) -> Make:
    values, source, memref = machine.values, op.operands[0], _result(op, machine)
    offsets, sizes, strides = _geometry(op, machine)
    ones = (1,) * len(memref.shape)

    def make() -> View:
        view, (offset,), steps = values[source], offsets(), strides()
        if (why := doubt((view.offset, *steps))) is not None:
            offset, steps = why, tuple(1 if isinstance(s, Unknown) else s for s in steps)
        shape = _settle(sizes(), ones, op, machine)
        return View(view.buffer, view.base, offset, shape, steps, memref.element)

    return make


def _subview(op: Op, machine: Machine) -> Make:
    values, source = machine.values, op.operands[0]
    offsets, sizes, strides = _geometry(op, machine)
    kept = _kept_axes(op.integers("static_sizes"), _result(op, machine))

    def make() -> View:
        view = values[source]
        offset, shape = advance(view, offsets()), _settle(sizes(), view.sizes, op, machine)
        try:
            steps = tuple(map(operator.mul, view.strides, strides()))
        except TypeError:
            offset, steps = unknown(strides()), view.strides
        if len(kept) < len(shape):
            shape, steps = tuple(shape[i] for i in kept), tuple(steps[i] for i in kept)
        return View(view.buffer, view.base, offset, shape, steps, view.element)

    return make


def _kept_axes(sizes: list[int], result: MemRef) -> list[int]:
    """A subview may drop axes of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(result.shape) and (size != 1 or result.shape[len(kept)] == 1):
            kept.append(axis)
    return kept


def _view(op: Op, machine: Machine) -> Make:
    values, memref = machine.values, _result(op, machine)
    shape, ones = _mixed(memref.shape, op.operands[2:], machine), (1,) * len(memref.shape)

    def make() -> View:
        view, shift = values[op.operands[0]], values[op.operands[1]]
        sizes, why = _settle(shape(), ones, op, machine), doubt((view.offset, shift))
        base, offset = (view.base + view.offset + shift, 0) if why is None else (view.base, why)
        return View(view.buffer, base, offset, sizes, dense_strides(sizes), memref.element)

    return make


def _collapse_shape(op: Op, machine: Machine) -> Make:
    values, groups = machine.values, json.loads(op.attribute("reassociation") or "[]")

    def make() -> View:
        buffer, base, offset, sizes, strides, element = values[op.operands[0]]
        merged = tuple([math.prod(sizes[group[0] : group[-1] + 1]) for group in groups])
        inner = [max((i for i in group if sizes[i] != 1), default=group[-1]) for group in groups]
        return View(buffer, base, offset, merged, tuple([strides[i] for i in inner]), element)

    return make


def _expand_shape(op: Op, machine: Machine) -> Make:
    values, groups = machine.values, json.loads(op.attribute("reassociation") or "[]")
    shape = _mixed(op.integers("static_output_shape"), op.operands[1:], machine)
    largest = {axis: outer for outer, group in enumerate(groups) for axis in group}

    def make() -> View:
        view = values[op.operands[0]]
        sizes = shape()
        if op.operands[1:]:
            sizes = _settle(sizes, [view.sizes[outer] for outer in largest.values()], op, machine)
        strides = [
            stride * inner
            for group, stride in zip(groups, view.strides, strict=True)
            for inner in dense_strides(sizes[group[0] : group[-1] + 1])
        ]
        steps = tuple(strides) or (1,) * len(sizes)
        return View(view.buffer, view.base, view.offset, sizes, steps, view.element)

    return make


def _bitcast(op: Op, machine: Machine) -> Make:
    element = _result(op, machine).element
    return lambda: machine.values[op.operands[0]]._replace(element=element)


def _dim(op: Op, machine: Machine) -> Make:
    return lambda: machine.values[op.operands[0]].sizes[machine.values[op.operands[1]]]


def _pointer(op: Op, machine: Machine) -> Make:
    def make() -> int | Unknown:
        view = machine.values[op.operands[0]]
        address = machine.address(view.buffer)
        return address if isinstance(address, Unknown) else address + view.base

    return make


def _metadata(op: Op, machine: Machine) -> Step:
    def step() -> None:
        view = machine.values[op.operands[0]]
        start = view._replace(offset=view.offset if isinstance(view.offset, Unknown) else 0)
        parts = (start._replace(sizes=(), strides=()), view.offset, *view.sizes, *view.strides)
        machine.assign(op, parts)

    return step


_MAKERS: dict[str, Callable[[Op, Machine], Make]] = {
    "hivm.hir.pointer_cast": _pointer_cast,
    "hivm.hir.bitcast": _bitcast,
    "memref.alloca": _alloca,
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.subview": _subview,
    "memref.view": _view,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.dim": _dim,
    "memref.extract_aligned_pointer_as_index": _pointer,
}
