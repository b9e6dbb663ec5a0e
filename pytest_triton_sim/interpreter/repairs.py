"""Patches Triton so that kernels run in its interpreter, and mends what that gets wrong."""

from __future__ import annotations

import dataclasses
import importlib
import sys
import types
from typing import Any

import numpy as np

from pytest_triton_sim.interpreter import (
    accesses,
    ascend,
    block_pointers,
    reductions,
    source,
    upstream,
    values,
)
from pytest_triton_sim.launch.compat import Absent
from pytest_triton_sim.launch.names import EXTENSION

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
    ascend.install(interpreter)
    if is_upstream:
        upstream.install()


def _route_language(interpreter: Any) -> None:
    """Sends every builtin and jit function to the interpreter, Ascend's replacements included."""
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
        **block_pointers.language_functions(tl.load, tl.store),
        **dict.fromkeys(("range", "parallel"), source.counters),
        **dict.fromkeys(_HINTS, lambda value=None, *args, **kwargs: value),
        "reduce": reductions.reduce,
        "associative_scan": reductions.associative_scan,
    }
    for name, function in ours.items():
        homes = [each for each in (*modules, tl.tensor) if name in vars(each)]
        for home in (tl, *homes):
            if not home.__name__.endswith("semantic"):
                setattr(home, name, function)

    def interpreted(value: Any) -> Any:
        """Returns the patched form of a builtin that a kernel's file imported by name."""
        if not (callable(value) and tl.core.is_builtin(value) is True):
            return value
        held = types.SimpleNamespace(value=value)
        interpreter._patch_builtin(held, builder, *scope)
        return ours.get(getattr(value, "__name__", ""), held.value)

    JITFunction.__call__ = lambda jit, /, *args, **named: source.call(jit, interpreted, args, named)


def _repair_arithmetic(interpreter: Any) -> None:
    import triton.language as tl

    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(
        builder.options, sanitize_overflow=False, supported_fp8_dtypes=tuple(values.FP8)
    )
    builder.create_dot = lambda left, right, added, *_: interpreter.TensorHandle(
        np.matmul(left.data, right.data, dtype=added.data.dtype) + added.data, added.dtype.scalar
    )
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
