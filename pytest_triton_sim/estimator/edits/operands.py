"""Finds the casts and scales between a load and a product, and takes them out of the way.

Cube can load an operand itself only if nothing is computed on it. A scale can go after the product
if it does not vary along the axis that is summed over.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from pytest_triton_sim.accesses.kernel import Kernel
from pytest_triton_sim.compiler.ir.editor import Editor, Named, tensor_type
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.compiler.ir.types import bits

_CASTS = ("arith.extf", "arith.truncf")
#: The types of floats that Cube multiplies.
_FLOATS = ("f16", "bf16", "f32")
_TRANSPOSED = "order = array<i32: 1, 0>"


@dataclass(frozen=True)
class Loaded:
    """An operand of a product that is a loaded tile, but for casts, scales and a transpose."""

    #: The value that the load gives.
    tile: int
    is_transposed: bool = False
    is_cast: bool = False
    #: What it is scaled by: a tile with one axis, or None for a single number.
    scales: tuple[int | None, ...] = ()


@dataclass(frozen=True)
class Plan:
    """How a product gets its operands after the edit."""

    product: Op
    #: The type that both then have.
    element: str
    #: Each operand that is then taken as it was loaded. Any other is kept, or cast down.
    operands: tuple[Loaded | None, ...]


def plan_for(kernel: Kernel, product: Op, position: int, also: Collection[int] = ()) -> Plan | None:
    """The plan by which one operand goes straight to Cube, and `also` the other if it can."""
    if len(kernel.type_of(product.results[0]).shape) != 2:
        return None
    found = [_as_loaded(kernel, product.operands[side], 1 - side) for side in (0, 1)]
    own, other = found[position], found[1 - position]
    if own is None or not (own.is_cast or own.scales):
        return None
    element = kernel.type_of(own.tile).element
    if element not in _FLOATS:
        return None
    now = kernel.type_of(product.operands[0]).element
    if other is None:  # It is computed on Vector anyway, which can cast it down.
        if now != element and bits(now) <= bits(element):
            return None
    elif kernel.type_of(other.tile).element == element:
        other = other if now != element or 1 - position in also else None
    elif now == element:
        other = None
    else:
        return None
    return Plan(product, element, (own, other) if position == 0 else (other, own))


def apply(plan: Plan, kernel: Kernel, editor: Editor) -> None:
    product, result = plan.product, kernel.type_of(plan.product.results[0])
    kind = tensor_type(result.shape, result.element)
    left, right = (_operand(plan, side, kernel, editor) for side in (0, 1))
    scales = [
        (side, scale) for side, each in enumerate(plan.operands) if each for scale in each.scales
    ]
    start = editor.use(product.operands[2])
    if not scales:
        editor.add(product, "tt.dot", [left, right, start], kind)
        return
    zero = editor.constant(product, 0.0, result.shape, result.element)
    value = editor.add(product, "tt.dot", [left, right, zero], kind)
    for side, scale in scales:
        factor = _spread(product, side, scale, kernel, editor)
        value = editor.add(product, "arith.mulf", [value, factor], kind)
    if not _is_made_by(kernel, product.operands[2], "arith.constant"):
        editor.add(product, "arith.addf", [start, value], kind)


def _as_loaded(kernel: Kernel, value: int, summed_axis: int) -> Loaded | None:
    """Follows an operand back to its load, unless something else is computed on the way."""
    op = kernel.makers.get(value)
    if op is None:
        return None
    if op.name == "tt.load":
        return Loaded(value)
    if op.name == "tt.trans":
        inner = _as_loaded(kernel, op.operands[0], 1 - summed_axis)
        return inner and replace(inner, is_transposed=not inner.is_transposed)
    if op.name in _CASTS:
        inner = _as_loaded(kernel, op.operands[0], summed_axis)
        return inner and replace(inner, is_cast=True)
    orders = {"arith.mulf": (op.operands, op.operands[::-1]), "arith.divf": (op.operands,)}
    for tile, factor in orders.get(op.name, ()):
        scales = _scales(kernel, factor, summed_axis)
        if scales and (inner := _as_loaded(kernel, tile, summed_axis)):
            return replace(inner, scales=inner.scales + scales)
    return None


def _scales(kernel: Kernel, factor: int, summed_axis: int) -> tuple[int | None, ...]:
    """What a factor is spread from, if it is the same all along the summed axis."""
    op = kernel.makers.get(factor)
    if op is None:
        return ()
    if op.name in ("tt.splat", "arith.constant"):
        return (None,)
    if op.name == "tt.expand_dims":
        return (op.operands[0],) if op.integers("axis") == [summed_axis] else ()
    if op.name in ("tt.broadcast", *_CASTS):
        return _scales(kernel, op.operands[0], summed_axis)
    return ()


def _operand(plan: Plan, side: int, kernel: Kernel, editor: Editor) -> Named:
    product, loaded = plan.product, plan.operands[side]
    now = kernel.type_of(product.operands[side])
    kind = tensor_type(now.shape, plan.element)
    if loaded is None:
        value = editor.use(product.operands[side])
        if now.element == plan.element:
            return value
        return editor.add(product, "arith.truncf", [value], kind)
    if loaded.is_transposed:
        return editor.add(product, "tt.trans", [editor.use(loaded.tile)], kind, _TRANSPOSED)
    return editor.use(loaded.tile)


def _spread(product: Op, side: int, scale: int | None, kernel: Kernel, editor: Editor) -> Named:
    """A scale of one operand, spread over the product's result."""
    shape, element, _ = kernel.type_of(product.results[0])
    kind = tensor_type(shape, element)
    if scale is None:  # Any number takes as long.
        return editor.constant(product, 3.0, shape, element)
    value, own = editor.use(scale), kernel.type_of(scale)
    if own.element != element:
        cast = "arith.extf" if own.bits < bits(element) else "arith.truncf"
        value = editor.add(product, cast, [value], tensor_type(own.shape, element))
    thin = tensor_type((shape[0], 1) if side == 0 else (1, shape[1]), element)
    value = editor.add(product, "tt.expand_dims", [value], thin, f"axis = {1 - side} : i32")
    return editor.add(product, "tt.broadcast", [value], kind)


def _is_made_by(kernel: Kernel, value: int, name: str) -> bool:
    return value in kernel.makers and kernel.makers[value].name == name
