"""What Triton's interpreter lacks or gets wrong."""

from __future__ import annotations

import dataclasses
import importlib
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_triton_sim.interpreter import accesses, reductions, source, upstream, values
from pytest_triton_sim.launch.compat import Absent
from pytest_triton_sim.launch.names import EXTENSION


def _round(x: Any) -> Any:
    if np.any(np.abs(x) % 1 == 0.5):
        values.meter.doubts.add("rounding a tie")
    return np.copysign(np.floor(np.abs(x.astype(np.float64)) + 0.5), x)


#: libdevice functions by their name in `__hmf_<name><type suffix>`.
_LIBDEVICE: dict[str, Callable[..., Any]] = {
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
#: These guide the compiler, and change no value.
_HINTS = (
    *("compile_hint", "multibuffer", "debug_barrier", "assume", "device_assert", "device_print"),
    *("multiple_of", "max_contiguous", "max_constancy", "static_print"),
)


def apply(interpreter: Any) -> None:
    is_upstream = isinstance(importlib.import_module(EXTENSION).insert_slice, Absent)
    _route_language(interpreter)
    values.install(interpreter)
    accesses.install(interpreter.interpreter_builder)
    _repair_arithmetic(interpreter)
    _add_ascend_operations(interpreter)
    _accept_literal_offsets()
    if is_upstream:
        upstream.apply(_LIBDEVICE)


def _route_language(interpreter: Any) -> None:
    """Send every builtin and jit function to the interpreter, Ascend's replacements included."""
    import triton.language as tl
    from triton.runtime import JITFunction

    builder = interpreter.interpreter_builder
    # From Triton 3.6 each patch is noted in a scope, so that it can be undone.
    scope = [interpreter._LangPatchScope()] if hasattr(interpreter, "_LangPatchScope") else []
    prefixes = ("triton.language", "triton.triton_patch.language")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(prefixes)]
    for module in modules:
        interpreter._patch_builtin(module, builder, *scope)
    interpreter._patch_builtin(tl.tensor, builder, *scope)
    interpreter._patch_lang_tensor(tl.tensor, *scope)
    for language in (tl, tl.core):
        interpreter._patch_lang_core(language, *scope)
    ours = {
        **accesses.with_block_pointers(tl.load, tl.store),
        **dict.fromkeys(("range", "parallel"), source.counters),
        **dict.fromkeys(_HINTS, lambda value=None, *args, **kwargs: value),
        "reduce": reductions.reduce,
        "associative_scan": reductions.associative_scan,
    }
    for name, function in ours.items():
        for home in (tl, *(each for each in (*modules, tl.tensor) if name in vars(each))):
            if not home.__name__.endswith("semantic"):
                setattr(home, name, function)

    def interpreted(value: Any) -> Any:
        """For a global such as `exp`, after `from triton.language import exp`."""
        if not (callable(value) and tl.core.is_builtin(value) is True):
            return value
        interpreter._patch_builtin(held := types.SimpleNamespace(value=value), builder, *scope)
        return ours.get(getattr(value, "__name__", ""), held.value)

    JITFunction.__call__ = lambda jit, /, *args, **named: source.call(jit, interpreted, args, named)


def _repair_arithmetic(interpreter: Any) -> None:
    import triton.language as tl

    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    builder.codegen_fns["min_dot_size"] = lambda left, right: (1, 1, 1)
    for name, ufunc in (("minnumf", np.fmin), ("maxnumf", np.fmax), ("frem", np.fmod)):
        setattr(builder, f"create_{name}", lambda x, y, op=ufunc: builder.binary_op(x, y, op))
    builder.get_int1_ty = lambda: tl.int1
    builder.get_all_ones_value = lambda kind: interpreter.TensorHandle(
        ~np.zeros(1, values.numpy_type(kind)), kind
    )
    builder.create_fabs = lambda x: builder.unary_op(x, np.abs)
    tl.tensor.__bool__ = lambda value: True  # Triton asks `if mask`, and means "if given".
    tl.tensor.__index__ = lambda value: int(value.handle.data.item())
    tl.tensor.T = property(lambda value: values.tensor(value.handle.data.T, value.dtype))


def _add_ascend_operations(interpreter: Any) -> None:
    def window(offsets: list[Any], sizes: list[int], strides: list[int]) -> tuple[slice, ...]:
        starts = [offset.data.item() for offset in offsets]
        steps = zip(starts, sizes, strides, strict=True)
        return tuple(slice(start, start + size * step, step) for start, size, step in steps)

    def insert(whole: Any, part: Any, *where: Any) -> Any:
        result = whole.copy()
        result[window(*where)] = part.data
        return result

    def libdevice(
        library: str, path: str, symbol: str, operands: Any, kind: Any, pure: bool
    ) -> Any:
        name = re.sub(r"^__hmf_|(f|Dh|Db)$", "", symbol)
        if not (function := _LIBDEVICE.get(symbol.removeprefix("__hmf_")) or _LIBDEVICE.get(name)):
            raise NotImplementedError(f"libdevice.{name}")
        data = function(*(operand.data for operand in operands))
        return interpreter.TensorHandle(data.astype(values.numpy_type(kind)), kind)

    def on_first(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, *more: interpreter.TensorHandle(function(x.data, *more), x.dtype.scalar)

    operations: dict[str, Callable[..., Any]] = {
        "extract_scalar": lambda x, index: x[tuple(each.data.item() for each in index)].reshape(1),
        "extract_slice": lambda x, *where: x[window(*where)],
        "flip": np.flip,
        "gather": lambda x, index, axis: np.take_along_axis(x, index.data, axis),
        "insert_slice": insert,
        "mod": lambda x, y: np.fmod(x, y.data),
        "sort": lambda x, axis, down: np.flip(np.sort(x, axis), axis) if down else np.sort(x, axis),
        "tanh": np.tanh,
    }
    builder = interpreter.interpreter_builder
    for name, function in operations.items():
        setattr(builder, f"create_{name}", on_first(function))
    builder.create_extern_elementwise = libdevice


def _accept_literal_offsets() -> None:
    """Lets Ascend's slicing take the interpreter's plain integers, where it expects constexprs."""
    if (semantic := sys.modules.get("triton.triton_patch.language.semantic")) is None:
        return

    def accepting(function: Callable[..., Any], position: int) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            offsets = list(map(values.from_number, args[position]))
            return function(*args[:position], offsets, *args[position + 1 :])

        return call

    for name, position in (("extract_slice", 1), ("get_element", 1), ("insert_slice", 2)):
        setattr(semantic, name, accepting(getattr(semantic, name), position))
