"""Watches the few operators that torch takes apart by reading an argument's bytes itself.

That happens before any dispatch mode sees them. `tests/benchmarks/operator_sweep.py` finds them.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from pytest_triton_sim.standin import host_reads, operators

#: The arguments that each reads.
_READ_DIRECTLY = {
    "tensor_split.tensor_indices_or_sections": ("tensor_indices_or_sections",),
    "ctc_loss.Tensor": ("input_lengths", "target_lengths"),
    "_pad_packed_sequence": ("batch_sizes",),
    "_pack_padded_sequence_backward": ("batch_sizes",),
    **dict.fromkeys(("gru.data", "lstm.data", "rnn_relu.data", "rnn_tanh.data"), ("batch_sizes",)),
}
#: A registration lasts as long as its library.
_libraries: list[Any] = []


def install() -> None:
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    for name in _READ_DIRECTLY:
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        library.impl(name, functools.partial(decompose, operator), "AutogradCPU")


def decompose(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a composite operator as the operators that it is made of."""
    if wanted := _READ_DIRECTLY.get(operator.name().removeprefix("aten::")):
        names = (each.name for each in operator._schema.arguments)
        given = dict(zip(names, args, strict=False)) | kwargs
        host_reads.read(operators.tensors_in(given[name] for name in wanted))
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
