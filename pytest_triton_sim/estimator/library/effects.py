"""What library calls do to memory, for kernels whose control depends on the values in a tile."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_triton_sim.estimator.values import TileValues, Unknown, View, tile_of, worst_unknown

#: Computes the values of a call's result from its arguments and the values of its sources.
Compute = Callable[[Sequence[Any], list[TileValues]], TileValues]

#: The rounding functions, by the number of HIVM's rounding mode.
_ROUNDING: dict[int, Callable[..., Any]] = {
    0: np.rint,
    1: lambda a: np.copysign(np.floor(np.abs(a) + 0.5), a),
    2: np.floor,
    3: np.ceil,
    4: np.trunc,
}


def apply(compute: Compute | None, result: int, args: Sequence[Any], locked: bool) -> None:
    """Applies a call to memory. Under a lock, other blocks may have changed global memory."""
    target = args[result] if result < len(args) else None
    if compute is None or type(target) is not View:
        written = [v for v in args[min(result, 1) :] if type(v) is View and v.buffer.data]
        if written:
            why = _unknown_source(args[:1])
            for view in written:
                view.buffer.invalidate(view, Unknown.VALUE if why is None else why)
    elif target.buffer.data and target.elements:
        # A select needs only the source that it picks.
        needed = args[: 1 if compute is select else result]
        if locked and type(args[0]) is View and args[0].buffer.space == "gm":
            target.buffer.invalidate(target)
        elif (why := _unknown_source(needed)) is not None:
            target.buffer.invalidate(target, why)
        else:
            sources = [s.buffer.read(s) if type(s) is View else tile_of(s) for s in args[:result]]
            try:
                with np.errstate(all="ignore"):
                    target.buffer.write(target, compute(args, sources))
            except (TypeError, ValueError, LookupError, OverflowError):  # Unforeseen operands.
                target.buffer.invalidate(target)


def _unknown_source(sources: Sequence[Any]) -> Unknown | None:
    """Why no element of a result can be known, if one of its sources is wholly unknown."""
    return worst_unknown([s.buffer.wholly_unknown(s) if type(s) is View else s for s in sources])


def copy(_: Sequence[Any], sources: list[TileValues]) -> TileValues:
    return sources[0]


def store(args: Sequence[Any], sources: list[TileValues]) -> TileValues:
    return tile_of(Unknown.VALUE) if args[2] else sources[0]  # An atomic store mixes in others'.


def elementwise(ufunc: Any, _: Sequence[Any], sources: list[TileValues]) -> TileValues:
    unknowns = functools.reduce(np.maximum, [source.unknowns for source in sources])
    return TileValues(ufunc(*(source.values for source in sources)), np.asarray(unknowns))


def select(_: Sequence[Any], sources: list[TileValues]) -> TileValues:
    condition, a, b = sources
    unknowns = np.maximum(condition.unknowns, np.where(condition.values, a.unknowns, b.unknowns))
    return TileValues(np.where(condition.values, a.values, b.values), unknowns)


def cast(unsigned: bool, rounds: bool, args: Sequence[Any], tiles: list[TileValues]) -> TileValues:
    """Converts a tile. If the call `rounds`, its last argument says how; otherwise it truncates."""
    values, unknowns = tiles[0]
    if unsigned:
        values = values.view(f"u{values.itemsize}")
    source, target = args[0].element, args[1].element
    if values.dtype.kind == "f" and (source == target or target.startswith(("i", "u"))):
        values = _ROUNDING[args[-1] if rounds else 4](values)
    return TileValues(values, unknowns)


def arange(args: Sequence[Any], _: list[TileValues]) -> TileValues:
    target, offset, *strides = args
    axes = zip(np.indices(target.sizes, sparse=True), strides, strict=True)
    return tile_of(sum((index * stride for index, stride in axes), offset))


def reduce(fold: np.ufunc, args: Sequence[Any], sources: list[TileValues]) -> TileValues:
    sizes = zip(args[0].sizes, args[1].sizes, strict=True)
    axes = tuple(axis for axis, (before, after) in enumerate(sizes) if before != after)
    values, unknowns = sources[0]
    return TileValues(fold.reduce(values, axes, keepdims=True), unknowns.max(axes, keepdims=True))


def scan(fold: np.ufunc, args: Sequence[Any], sources: list[TileValues]) -> TileValues:
    if args[0].sizes[2:] or any(each for each in args[2:] if type(each) is not View):
        raise ValueError("only a forward scan down the rows of a matrix is followed")
    values, unknowns = sources[0]
    return TileValues(fold.accumulate(values), np.maximum.accumulate(unknowns))
