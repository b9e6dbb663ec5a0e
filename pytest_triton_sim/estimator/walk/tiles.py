"""What library calls do to memory, for kernels that are steered by the contents of a tile."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_triton_sim.estimator.library import model
from pytest_triton_sim.estimator.library.vector import result_position
from pytest_triton_sim.estimator.walk.memory import Contents, contents_of
from pytest_triton_sim.estimator.walk.values import Unknown, View, unknown

#: From the call's arguments, and the contents of its sources, to the contents of its result.
Rule = Callable[[Sequence[Any], list[Contents]], Contents]

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "vadds?": np.add,
    "vsub": np.subtract,
    "vmuls?": np.multiply,
    "vdiv": np.divide,
    "vmaxs?": np.maximum,
    "vmins?": np.minimum,
    "vand": np.bitwise_and,
    "vor": np.bitwise_or,
    "vxor": np.bitwise_xor,
    "vnot": np.invert,
    "vabs": np.abs,
    "vrec": np.reciprocal,
    "vrelu": lambda a: np.maximum(a, 0),
    "vshls": np.left_shift,
    "vshrs": np.right_shift,
    "vcmps?_eq": np.equal,
    "vcmps?_ne": np.not_equal,
    "vcmps?_lt": np.less,
    "vcmps?_le": np.less_equal,
    "vcmps?_gt": np.greater,
    "vcmps?_ge": np.greater_equal,
    "load_gm_to_ubuf|copy_ubuf_to_ubuf|broadcast": lambda a: a,
}
_FOLDS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
#: By the number of HIVM's rounding mode.
_ROUNDING: dict[int, Callable[..., Any]] = {
    0: np.rint,
    1: lambda a: np.copysign(np.floor(np.abs(a) + 0.5), a),
    2: np.floor,
    3: np.ceil,
    4: np.trunc,
}


def effect(name: str) -> Callable[[Sequence[Any], bool], None]:
    """Applies a call to memory. The flag says that other blocks may have changed global memory."""
    position, rule = result_position(name), _rule(name)
    # A select needs only the source that it picks.
    needed = 1 if name.startswith("vsel") else position

    def apply(args: Sequence[Any], contested: bool) -> None:
        target = args[position] if position < len(args) else None
        if rule is None or type(target) is not View:
            _spoil(args[min(position, 1) :] if model(name) else args, args)
        elif target.buffer.data and target.elements:
            if contested and name.startswith("load_gm"):
                target.buffer.forget(target)
            elif (why := _hopeless(args[:needed])) is not None:
                target.buffer.forget(target, why)
            else:
                _compute(rule, args, position)

    return apply


def _hopeless(sources: Sequence[Any]) -> Unknown | None:
    doubts = [s.buffer.wholly_unknown(s) if type(s) is View else s for s in sources]
    return unknown(doubts) if any(type(each) is Unknown for each in doubts) else None


def _spoil(written: Sequence[Any], args: Sequence[Any]) -> None:
    targets = [view for view in written if type(view) is View and view.buffer.data]
    if targets:
        why = unknown([_hopeless(args[:1])])
        for view in targets:
            view.buffer.forget(view, why)


def _compute(rule: Rule, args: Sequence[Any], position: int) -> None:
    target = args[position]
    sources = [s.buffer.read(s) if type(s) is View else contents_of(s) for s in args[:position]]
    try:
        with np.errstate(all="ignore"):
            target.buffer.write(target, rule(args, sources))
    except (TypeError, ValueError, LookupError, OverflowError):  # Operands that no rule foresaw.
        target.buffer.forget(target)


def _rule(name: str) -> Rule | None:
    if "uint" in name and not name.startswith(("load", "store", "copy", "broadcast", "vcast")):
        return None
    if name.startswith("vcast"):
        return functools.partial(_cast, name.startswith("vcast_uint"), name.endswith("with_mode"))
    if name.startswith("store_ubuf_to_gm"):
        return lambda args, sources: contents_of(Unknown.VALUE) if args[2] else sources[0]
    if name.startswith("vsel"):
        return _select
    if name.startswith("arange"):
        return _arange
    if name.startswith(("cumsum", "cumprod")):
        return functools.partial(_scan, np.add if "sum" in name else np.multiply)
    if (found := re.match(r"(?:enablevcg?_)?reduce_([a-z]+)_a*r", name)) and found[1] in _FOLDS:
        return functools.partial(_reduce, _FOLDS[found[1]])
    for pattern, function in _ELEMENTWISE.items():
        if re.match(f"(?:{pattern})_", name):
            return functools.partial(_elementwise, function)
    return None


def _elementwise(
    function: Callable[..., Any], _: Sequence[Any], sources: list[Contents]
) -> Contents:
    doubts = functools.reduce(np.maximum, [source.doubts for source in sources])
    return Contents(function(*(source.values for source in sources)), np.asarray(doubts))


def _select(_: Sequence[Any], sources: list[Contents]) -> Contents:
    condition, a, b = sources
    doubts = np.maximum(condition.doubts, np.where(condition.values, a.doubts, b.doubts))
    return Contents(np.where(condition.values, a.values, b.values), doubts)


def _cast(unsigned: bool, has_mode: bool, args: Sequence[Any], sources: list[Contents]) -> Contents:
    values, doubts = sources[0]
    if unsigned:
        values = values.view(f"u{values.itemsize}")
    source, target = args[0].element, args[1].element
    if values.dtype.kind == "f" and (source == target or target.startswith(("i", "u"))):
        values = _ROUNDING[args[-1] if has_mode else 4](values)
    return Contents(values, doubts)


def _arange(args: Sequence[Any], _: list[Contents]) -> Contents:
    target, offset, *strides = args
    axes = zip(np.indices(target.sizes, sparse=True), strides, strict=True)
    return contents_of(sum((index * stride for index, stride in axes), offset))


def _reduce(fold: np.ufunc, args: Sequence[Any], sources: list[Contents]) -> Contents:
    sizes = zip(args[0].sizes, args[1].sizes, strict=True)
    axes = tuple(axis for axis, (before, after) in enumerate(sizes) if before != after)
    values, doubts = sources[0]
    return Contents(fold.reduce(values, axes, keepdims=True), doubts.max(axes, keepdims=True))


def _scan(fold: np.ufunc, args: Sequence[Any], sources: list[Contents]) -> Contents:
    if args[0].sizes[2:] or any(each for each in args[2:] if type(each) is not View):
        raise ValueError("only a forward scan down the rows of a matrix is followed")
    values, doubts = sources[0]
    return Contents(fold.accumulate(values), np.maximum.accumulate(doubts))
