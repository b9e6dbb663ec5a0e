"""What Triton's interpreter lacks or gets wrong."""

from __future__ import annotations

import functools
import importlib
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_triton_sim.launch.compat import Absent
from pytest_triton_sim.launch.names import EXTENSION
from pytest_triton_sim.standin import interpreter_upstream

#: libdevice functions by their name in `__hmf_<name><type suffix>`.
_LIBDEVICE: dict[str, Callable[..., Any]] = {
    "atan": np.arctan,
    "expm1": np.expm1,
    "fmod": np.fmod,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "log1p": np.log1p,
    "pow": np.power,
    "recip": np.reciprocal,
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "rint": np.rint,
    "tan": np.tan,
    "tanh": np.tanh,
    "trunc": np.trunc,
}


def apply(interpreter: Any) -> None:
    is_upstream = isinstance(importlib.import_module(EXTENSION).insert_slice, Absent)
    _route_language(interpreter)
    _carry_bfloat16_as_float32(interpreter)
    _add_ascend_operations(interpreter)
    _accept_literal_offsets(interpreter)
    _speed_up_extrema(interpreter)
    if is_upstream:
        interpreter_upstream.apply(interpreter, _LIBDEVICE)


def _route_language(interpreter: Any) -> None:
    """Send every builtin and jit function to the interpreter, Ascend's replacements included."""
    import triton.language as tl
    from triton.runtime import JITFunction

    builder = interpreter.interpreter_builder
    # From Triton 3.6 each patch is noted in a scope, so that it can be undone.
    scope = [interpreter._LangPatchScope()] if hasattr(interpreter, "_LangPatchScope") else []
    for name, module in list(sys.modules.items()):
        if name.startswith(("triton.language", "triton.triton_patch.language")):
            interpreter._patch_builtin(module, builder, *scope)
    interpreter._patch_builtin(tl.tensor, builder, *scope)
    interpreter._patch_lang_tensor(tl.tensor, *scope)
    for language in (tl, tl.core):
        interpreter._patch_lang_core(language, *scope)
    tl.parallel = tl.range
    tl.compile_hint = tl.multibuffer = tl.debug_barrier = lambda *args, **kwargs: None

    @functools.cache
    def rewritten(function: Any) -> Any:
        names = function.__globals__
        # As after `from triton.language import exp`.
        builtins = {k: v for k, v in names.items() if callable(v) and tl.core.is_builtin(v) is True}
        interpreter._patch_builtin(imported := types.SimpleNamespace(**builtins), builder, *scope)
        names.update(vars(imported))
        return interpreter.FunctionRewriter(function).rewrite_ast()

    JITFunction.__call__ = lambda jit, /, *args, **kwargs: rewritten(jit.fn)(*args, **kwargs)


def _carry_bfloat16_as_float32(interpreter: Any) -> None:
    """Makes bfloat16 values float32, or the interpreter would do integer arithmetic on them."""
    import triton.language as tl

    real_dtype, builder = interpreter._get_np_dtype, interpreter.interpreter_builder

    def numpy_dtype(kind: Any) -> Any:
        return real_dtype(tl.float32 if kind.scalar.is_bf16() else kind)

    def cast(value: Any, kind: Any, *rounding: Any) -> Any:
        if kind.scalar.is_fp8() or value.dtype.scalar.is_fp8():
            raise NotImplementedError("fp8")
        return interpreter.TensorHandle(value.data.astype(numpy_dtype(kind)), kind.scalar)

    interpreter._get_np_dtype = numpy_dtype
    interpreter.TensorHandle.__post_init__ = lambda handle: None  # It refuses the wider values.
    builder.cast_impl = builder.create_fp_to_fp = cast
    builder.get_bf16 = lambda value: cast(builder.get_fp32(value), tl.bfloat16)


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
        function = _LIBDEVICE.get(symbol.removeprefix("__hmf_")) or _LIBDEVICE[name]
        data = function(*(operand.data for operand in operands))
        return interpreter.TensorHandle(data.astype(interpreter._get_np_dtype(kind)), kind.scalar)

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


def _accept_literal_offsets(interpreter: Any) -> None:
    """Lets Ascend's slicing take the interpreter's plain integers, where it expects constexprs."""
    if (semantic := sys.modules.get("triton.triton_patch.language.semantic")) is None:
        return

    def accepting(function: Callable[..., Any], position: int) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            offsets = [interpreter._implicit_cvt(offset) for offset in args[position]]
            return function(*args[:position], offsets, *args[position + 1 :])

        return call

    for name, position in (("extract_slice", 1), ("get_element", 1), ("insert_slice", 2)):
        setattr(semantic, name, accepting(getattr(semantic, name), position))


def _speed_up_extrema(interpreter: Any) -> None:
    """Runs Ascend's `max` and `min` in numpy, where their combiners would go element by element."""
    real_reduce = interpreter.ReduceOps.apply_impl

    def reduce(operation: Any, operands: Any) -> Any:
        name = getattr(operation.combine_fn, "__name__", "")
        for kind, value, index in (("max", np.max, np.argmax), ("min", np.min, np.argmin)):
            if name.startswith(f"_elementwise_{kind}"):
                return operation.min_max(operands[0], value)
            if name.startswith(f"_arg{kind}_combine"):
                return operation.min_max(operands[0], value, index)
        return real_reduce(operation, operands)

    interpreter.ReduceOps.apply_impl = reduce
