"""Runs one launch in Triton's interpreter.

It patches `triton.language` for good, so it is for a process that is about to end. Where a
version refuses the repairs, the launch is simply skipped.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

from pytest_triton_sim.launch.describe import Call

#: A budget in operations, not seconds, so that a busy machine records the same launches.
MAX_OPERATIONS = 400_000
_ELEMENTS_PER_OPERATION = 2048


class TooCostly(BaseException):
    """The launch is over its budget. Not an `Exception`, which the interpreter would wrap."""


def interpret(call: Call) -> None:
    import torch
    from torch.utils._python_dispatch import _disable_current_modes
    from triton.runtime import interpreter

    from pytest_triton_sim.standin import interpreter_repairs

    spent = _meter(interpreter)
    interpreter_repairs.apply(interpreter)
    with _disable_current_modes(), torch.no_grad():
        widened = _widen_bfloat16(call)
        given = call.arguments | {name: wide for name, (wide, _) in widened.items()}
        arguments = {
            p.name: given[p.name] if p.is_constexpr else interpreter._implicit_cvt(given[p.name])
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
    """float32 copies of the bfloat16 tensors, which the interpreter silently gets wrong."""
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
