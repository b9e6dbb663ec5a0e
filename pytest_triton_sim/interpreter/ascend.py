"""The operations that triton-ascend adds to the language, computed with numpy."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.observations import seen


def _round(x: Any) -> Any:
    """Rounds ties away from zero, as C does. A device may round them to even."""
    if np.any(np.abs(x) % 1 == 0.5) and seen.doubt("tie"):
        return np.rint(x)
    return np.copysign(np.floor(np.abs(x.astype(np.float64)) + 0.5), x)


#: libdevice functions by their name in `__hmf_<name><type suffix>`.
LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("copysign", "cosh", "expm1", "fmod", "hypot", "isinf")},
    **{name: getattr(np, name) for name in ("isnan", "ldexp", "log10", "log1p", "rint", "signbit")},
    **{name: getattr(np, name) for name in ("sinh", "tan", "tanh", "trunc")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan")},
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("recip", "reciprocal"), np.reciprocal),
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "nearbyint": np.rint,
    "relu": lambda x: np.maximum(x, 0),
    "round": _round,
}


def libdevice_function(symbol: str) -> Callable[..., Any] | None:
    return LIBDEVICE.get(symbol.removeprefix("__hmf_")) or LIBDEVICE.get(_untyped(symbol))


def _untyped(symbol: str) -> str:
    return re.sub(r"(f|Dh|Db)$", "", symbol.removeprefix("__hmf_"))


def extract_slice(tile: NDArray[Any], *window: Sequence[int]) -> NDArray[Any]:
    """Cuts a view out of a tile. The `window` is its offsets, its sizes and its strides."""
    axes = zip(*window, strict=True)
    return tile[tuple(slice(start, start + size * step, step) for start, size, step in axes)]


def insert_slice(tile: NDArray[Any], part: NDArray[Any], *window: Sequence[int]) -> NDArray[Any]:
    """Returns a copy of a tile with `part` in the window."""
    result = tile.copy()
    extract_slice(result, *window)[...] = part
    return result


def sort(tile: NDArray[Any], axis: int, descending: bool) -> NDArray[Any]:
    rising = np.sort(tile, axis)
    return np.flip(rising, axis) if descending else rising


def install(interpreter: Any) -> None:
    """Gives the interpreter's builder the methods that triton-ascend's language calls."""

    def numbers(handles: Sequence[Any]) -> tuple[int, ...]:
        return tuple(each.data.item() for each in handles)

    def libdevice(
        library: str, path: str, symbol: str, operands: Any, kind: Any, pure: bool
    ) -> Any:
        function = libdevice_function(symbol)
        if function is None:
            raise NotImplementedError(f"libdevice.{_untyped(symbol)}")
        data = function(*(operand.data for operand in operands))
        return interpreter.TensorHandle(data.astype(values.numpy_type(kind)), kind)

    def on_handle(function: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a function of an array, whose result has the array's type."""
        return lambda x, *more: interpreter.TensorHandle(function(x.data, *more), x.dtype.scalar)

    operations: dict[str, Callable[..., Any]] = {
        "extract_scalar": lambda x, index: x[numbers(index)].reshape(1),
        "extract_slice": lambda x, at, *shape: extract_slice(x, numbers(at), *shape),
        "flip": np.flip,
        "gather": lambda x, index, axis: np.take_along_axis(x, index.data, axis),
        "insert_slice": lambda x, part, at, *shape: insert_slice(x, part.data, numbers(at), *shape),
        "mod": lambda x, y: np.fmod(x, y.data),
        "sort": sort,
        "tanh": np.tanh,
    }
    builder = interpreter.interpreter_builder
    for name, function in operations.items():
        setattr(builder, f"create_{name}", on_handle(function))
    builder.create_extern_elementwise = libdevice
    _repair_semantic()


def _repair_semantic() -> None:
    """Drops the hints that Ascend's `sort` gives, and lets its slicing take plain integers."""
    if (semantic := sys.modules.get("triton.triton_patch.language.semantic")) is None:
        return

    def accepting(function: Callable[..., Any], position: int) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            offsets = list(map(values.from_number, args[position]))
            return function(*args[:position], offsets, *args[position + 1 :])

        return call

    semantic.compile_hint = lambda *args: None  # type: ignore[attr-defined]
    for name, position in (("extract_slice", 1), ("get_element", 1), ("insert_slice", 2)):
        setattr(semantic, name, accepting(getattr(semantic, name), position))
