"""Computes the operations of Triton's IR that touch no memory. An unknown one gives None."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence

import numpy as np

from pytest_triton_sim.accesses import elementwise, tiles
from pytest_triton_sim.accesses.kernel import Kernel, Type
from pytest_triton_sim.accesses.limits import check_size
from pytest_triton_sim.accesses.tiles import Array, Mask, Tile, Value
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.ascend import sort

#: These leave every number as it is.
_SAME = ("arith.extsi", "arith.trunci", "arith.index_cast")
_POINTER_CASTS = ("tt.int_to_ptr", "tt.ptr_to_int")
#: By predicate of `arith.cmpi`: the conditions, as functions of left minus right.
_COMPARISONS: dict[str, Callable[[Tile], list[Tile]]] = {
    "0": lambda difference: [difference + -1, difference * -1 + -1],
    "2": lambda difference: [difference],
    "3": lambda difference: [difference + -1],
    "4": lambda difference: [difference * -1],
    "5": lambda difference: [difference * -1 + -1],
}
#: The signed predicate for each unsigned one, which agree where no operand is negative.
_SIGNED = {"6": "2", "7": "3", "8": "4", "9": "5"}
_DYNAMIC = -(2**63)


def compute(op: Op, given: Sequence[Value], kernel: Kernel) -> list[Value]:
    """The results of an operation. Integers are not yet wrapped to their width."""
    result = kernel.type_of(op.results[0])
    if op.name == "arith.constant":
        return [_constant(op.attribute("value") or "", result)]
    if op.name == "tt.make_range":
        start, end = op.integers("start")[0], op.integers("end")[0]
        return [Tile((np.arange(start, end)[None],))]
    kinds = [kernel.type_of(value) for value in op.operands]
    found = (
        _layout(op, given, kinds, result)
        or _on_masks(op, given, result)
        or _affine(op, given, kinds, result)
    )
    if found:
        return [found]
    arrays = [tiles.to_array(x, len(kind.shape)) for x, kind in zip(given, kinds, strict=True)]
    known = [each for each in arrays if each is not None]
    made = _dense(op, known, kinds, result) if len(known) == len(arrays) else []
    return [*map(tiles.from_array, made)] or [None] * len(op.results)


def in_full(array: Array, shape: Sequence[int]) -> Array:
    """An array with every lane of a tile of this shape."""
    check_size(len(array) * math.prod(shape))
    return np.broadcast_to(array, (len(array), *shape))


def _constant(text: str, kind: Type) -> Value:
    text, rank = text.removeprefix("dense<").removesuffix(">"), len(kind.shape)
    if text in ("true", "false"):
        return Mask() if text == "true" else Mask((tiles.constant(0, rank),))
    if not kind.is_float:
        return tiles.constant(int(text), rank) if text.lstrip("-").isdigit() else None
    if not text.startswith("0x"):
        return tiles.constant(float(text), rank)
    # MLIR prints infinities, NaN and long fractions as bits.
    bits = bytes.fromhex(text[2:] + ("0000" if kind.element == "bf16" else ""))
    code = {2: ">e", 4: ">f", 8: ">d"}.get(len(bits))
    return tiles.constant(struct.unpack(code, bits)[0], rank) if code else None


def _layout(op: Op, given: Sequence[Value], kinds: Sequence[Type], result: Type) -> Value:
    """The result of an operation that only moves lanes, which can be done term by term."""
    match op.name:
        case "tt.splat":
            shape = (-1, *[1] * len(result.shape))
            return tiles.rearranged(given[0], lambda term: term.reshape(shape))
        case "tt.expand_dims":
            axis = op.integers("axis")[0] + 1
            return tiles.rearranged(given[0], lambda term: np.expand_dims(term, axis))
        case "tt.trans":
            order = [0, *(axis + 1 for axis in op.integers("order"))]
            return tiles.rearranged(given[0], lambda term: term.transpose(order))
        case "tt.reshape":
            return tiles.rearranged(given[0], lambda x: _reshaped(x, kinds[0].shape, result.shape))
        case "tt.broadcast":
            return given[0]
    return None


def _reshaped(term: Array, old: Sequence[int], new: Sequence[int]) -> Array:
    if term[0].size == 1:
        return term.reshape(-1, *[1] * len(new))
    term = in_full(term, old).reshape(-1, *new)
    for axis in range(1, term.ndim):
        if ((first := term.take([0], axis)) == term).all():
            term = first
    return term


def _on_masks(op: Op, given: Sequence[Value], result: Type) -> Value:
    """The result of joining masks, or of selecting by one that is true everywhere."""
    if op.name == "arith.andi" and result.element == "i1":
        left, right = (x if isinstance(x, Mask) else Mask(is_known=False) for x in given)
        return Mask((*left.conditions, *right.conditions), left.is_known and right.is_known)
    is_select = op.name == "arith.select"
    if is_select and isinstance(mask := given[0], Mask) and mask.is_known and not mask.conditions:
        return given[1]
    return None


def _affine(op: Op, given: Sequence[Value], kinds: Sequence[Type], result: Type) -> Value:
    """The result of an operation on integers or pointers, if it can keep their terms apart."""
    numbers = [each for each in given if isinstance(each, Tile)]
    if op.name == "tt.advance" and isinstance(pointer := given[0], tuple):
        rank = len(result.shape)
        if len(numbers) < rank:
            return None
        return *pointer[:-rank], *(x + y for x, y in zip(pointer[-rank:], numbers, strict=True))
    if not numbers or len(numbers) < len(given) or kinds[0].is_float or result.is_float:
        return None
    left, right = numbers[0], numbers[-1]
    match op.name:
        case "tt.make_tensor_ptr":
            return tuple(numbers)
        case "arith.addi":
            return left + right
        case "arith.subi":
            return left - right
        case "arith.muli":
            return left * right
        case "tt.addptr":
            return left + right * max(result.bits // 8, 1)
        case "arith.shli" if 0 <= right.bounds[0] <= right.bounds[1] < 63:
            return left * Tile((1 << right.dense(),))
        case "arith.cmpi":
            return _compare(op.attribute("predicate") or "", left, right)
    return left if _is_unchanged(op, left, right, result) else None


def _is_unchanged(op: Op, left: Tile, right: Tile, result: Type) -> bool:
    """Whether an operation gives its first operand back, as a clamp that never applies does."""
    match op.name:
        case "arith.extui":
            return left.bounds[0] >= 0
        case "arith.remsi" | "arith.remui" | "tt.mod":
            return left.bounds[0] >= 0 and left.bounds[1] < right.bounds[0]
        case "arith.minsi":
            return left.bounds[1] <= right.bounds[0]
        case "arith.maxsi":
            return left.bounds[0] >= right.bounds[1]
        case "tt.bitcast":
            return True
    return op.name in _POINTER_CASTS or (op.name in _SAME and result.element != "i1")


def _compare(predicate: str, left: Tile, right: Tile) -> Value:
    if predicate in _SIGNED and min(left.bounds[0], right.bounds[0]) >= 0:
        predicate = _SIGNED[predicate]
    is_exact = max(map(abs, (*left.bounds, *right.bounds))) < 2**62
    if predicate not in _COMPARISONS or not is_exact:
        return None
    return tiles.below_zero(*_COMPARISONS[predicate](left - right))


def _dense(op: Op, given: list[Array], kinds: Sequence[Type], result: Type) -> list[Array]:
    """The results of an operation on whole arrays, or none if it is an unknown one."""
    if function := elementwise.find(op, kinds, result):
        rank = len(result.shape)
        arrays = [x.reshape(x.shape + (1,) * (rank + 1 - x.ndim)) for x in given]
        tiles.check_broadcast(arrays)
        return [np.asarray(function(*arrays)).astype(elementwise.carrier(result), copy=False)]
    if op.name not in _OF_TILES:
        return []
    count = max(map(len, given))
    rows = [np.broadcast_to(each, (count, *each.shape[1:])) for each in given]
    return _OF_TILES[op.name](op, *(in_full(x, k.shape) for x, k in zip(rows, kinds, strict=True)))


def _window(op: Op, offsets: Sequence[Array], count: int) -> tuple[Array, ...]:
    """The index of a slice of a tile, whose offsets may differ from row to row."""
    dynamic, sizes = iter(offsets), op.integers("static_sizes")
    steps = zip(op.integers("static_offsets"), op.integers("static_strides"), strict=True)
    rows, *lanes = np.ix_(*map(np.arange, (count, *sizes)))
    index = [rows]
    for lane, (offset, stride) in zip(lanes, steps, strict=True):
        start = next(dynamic).reshape(rows.shape) if offset == _DYNAMIC else offset
        index.append(start + lane * stride)
    return tuple(index)


def _extract_slice(op: Op, tile: Array, *offsets: Array) -> list[Array]:
    return [tile[_window(op, offsets, len(tile))]]


def _insert_slice(op: Op, part: Array, tile: Array, *offsets: Array) -> list[Array]:
    tile = tile.copy()
    tile[_window(op, offsets, len(tile))] = part
    return [tile]


def _gather(op: Op, tile: Array, index: Array) -> list[Array]:
    return [np.take_along_axis(tile, index, _axis(op, "axis"))]


def _axis(op: Op, attribute: str) -> int:
    """The axis of an array for an axis of its tile."""
    axis = op.integers(attribute)[0]
    return axis if axis < 0 else axis + 1


#: Operations across lanes, by name. Each takes the operation and arrays with all their lanes.
_OF_TILES: dict[str, Callable[..., list[Array]]] = {
    "tt.dot": lambda op, left, right, added: [left @ right + added],
    "tt.join": lambda op, left, right: [np.stack([left, right], -1)],
    "tt.split": lambda op, tile: [tile[..., 0], tile[..., 1]],
    "tt.cat": lambda op, left, right: [np.concatenate([left, right], 1)],
    "tt.gather": _gather,
    "tt.flip": lambda op, tile: [np.flip(tile, _axis(op, "dim"))],
    "tt.sort": lambda op, tile: [sort(tile, _axis(op, "dim"), op.word("descending") == "true")],
    "tensor.extract": lambda op, tile, *index: [tile[(np.arange(len(tile)), *index)]],
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
}
