"""Sees some operators that torch takes apart before any dispatch mode sees them.

A library may override one. And a few read an argument's bytes themselves, which
`tests/benchmarks/operator_sweep.py` finds.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from pytest_triton_sim.standin import host_reads, operators, overrides

#: The arguments that each reads.
_READ_DIRECTLY = {
    "tensor_split.tensor_indices_or_sections": ("tensor_indices_or_sections",),
    "ctc_loss.Tensor": ("input_lengths", "target_lengths"),
    "_pad_packed_sequence": ("batch_sizes",),
    "_pack_padded_sequence_backward": ("batch_sizes",),
    **dict.fromkeys(("gru.data", "lstm.data", "rnn_relu.data", "rnn_tanh.data"), ("batch_sizes",)),
}
#: The library of each intercepted operator. A registration lasts as long as its library.
_libraries: dict[str, Any] = {}


def install() -> None:
    for name in _READ_DIRECTLY:
        intercept(f"aten::{name}")


def intercept(name: str) -> None:
    """Takes the calls of an operator, if it is one of torch's that has no kernel of its own."""
    packet, _, overload = name.removeprefix("aten::").partition(".")
    if name in _libraries or not name.startswith("aten::") or not _is_composite(name):
        return
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
    _libraries[name] = library = torch.library.Library("aten", "IMPL")
    library.impl(operator, functools.partial(_call, operator), "AutogradCPU")


def _is_composite(name: str) -> bool:
    def has(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, key))

    is_known = torch._C._dispatch_has_kernel(name)
    return is_known and has("CompositeImplicitAutograd") and not (has("CPU") or has("Autograd"))


def _call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    if override := overrides.find(operator):
        return override(*args, **kwargs)
    return decompose(operator, *args, **kwargs)


def decompose(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a composite operator as the operators that it is made of."""
    if wanted := _READ_DIRECTLY.get(operator.name().removeprefix("aten::")):
        names = (each.name for each in operator._schema.arguments)
        given = dict(zip(names, args, strict=False)) | kwargs
        host_reads.read(operators.tensors_in(given[name] for name in wanted))
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
