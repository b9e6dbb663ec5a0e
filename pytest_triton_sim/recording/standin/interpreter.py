"""Runs one launch in Triton's interpreter: the one place that reaches into it.

It patches `triton.language` for good, so it is for a process that is about to end. The repairs
are for triton-ascend 3.2.0; where another version refuses them, the launch is simply skipped.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
from typing import Any

from pytest_triton_sim.launch.describe import Call

#: A budget in operations, not seconds, so that a busy machine records the same launches.
MAX_OPERATIONS = 400_000
_ELEMENTS_PER_OPERATION = 2048


class TooCostly(BaseException):
    """Not an `Exception`, which the interpreter would wrap."""


def interpret(call: Call) -> None:
    import torch
    from torch.utils._python_dispatch import _disable_current_modes
    from triton.runtime import interpreter

    spent = _meter(interpreter)
    _patch_language(interpreter)
    with _disable_current_modes(), torch.no_grad():
        widened = _widen_bfloat16(call)
        given = call.arguments | {name: wide for name, (wide, _) in widened.items()}
        arguments = {
            p.name: _constant(given[p.name])
            if p.is_constexpr
            else interpreter._implicit_cvt(given[p.name])
            for p in call.jit.params
        }
        interpreter.interpreter_builder.set_grid_dim(*call.grid)
        for done, block in enumerate(itertools.product(*map(range, call.grid)), 1):
            interpreter.interpreter_builder.set_grid_idx(*block)
            call.jit(**arguments)
            if spent[0] / done * math.prod(call.grid) > 8 * MAX_OPERATIONS:
                raise TooCostly
        for wide, whole in widened.values():
            whole.copy_(wide._base)


def _meter(interpreter: Any) -> list[int]:
    spent = [0]
    real_init = interpreter.TensorHandle.__init__

    def init(handle: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        spent[0] += 1 + getattr(data, "size", 1) // _ELEMENTS_PER_OPERATION
        if spent[0] > MAX_OPERATIONS:
            raise TooCostly
        real_init(handle, data, *args, **kwargs)

    interpreter.TensorHandle.__init__ = init
    return spent


def _widen_bfloat16(call: Call) -> dict[str, tuple[Any, Any]]:
    """The interpreter's bfloat16 is silently wrong, so such tensors run as float32 copies."""
    import torch

    widened = {}
    copies: dict[int, Any] = {}
    for name, tensor in call.tensors.items():
        if tensor.dtype is torch.bfloat16:
            memory = tensor.untyped_storage()
            whole = torch.empty(0, dtype=torch.bfloat16).set_(memory)
            copy = copies.setdefault(memory.data_ptr(), whole.float())
            view = copy.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
            widened[name] = (view, whole)
    return widened


def _constant(value: Any) -> Any:
    import triton.language as tl

    value = getattr(value, "value", value) if isinstance(value, tl.constexpr) else value
    return tl.float32 if isinstance(value, tl.dtype) and value.is_bf16() else value


def _patch_language(interpreter: Any) -> None:
    import numpy as np
    import triton.language as tl
    from triton.runtime import JITFunction

    builder = interpreter.interpreter_builder
    for name, module in list(sys.modules.items()):
        if name.startswith(("triton.language", "triton.triton_patch.language")):
            interpreter._patch_builtin(module, builder)
    interpreter._patch_builtin(tl.tensor, builder)
    interpreter._patch_lang_tensor(tl.tensor)
    for language in (tl, tl.core):
        interpreter._patch_lang_core(language)
    tl.bfloat16 = tl.float32
    tl.parallel = tl.range
    tl.compile_hint = tl.multibuffer = tl.debug_barrier = lambda *args, **kwargs: None

    @functools.cache
    def rewritten(function: Any) -> Any:
        names = function.__globals__
        for name, value in list(names.items()):  # As after `from triton.language import exp`.
            if callable(value) and tl.core.is_builtin(value) is True:
                names[name] = functools.partial(value, _builder=builder)
        return interpreter.FunctionRewriter(function).rewrite_ast()

    JITFunction.__call__ = lambda jit, /, *args, **kwargs: rewritten(jit.fn)(*args, **kwargs)

    # Ascend's `max` and `min` bring combiners of their own, which would run element by element.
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
