"""Tells launches of one kernel apart, without storing them."""

from __future__ import annotations

import hashlib
from typing import Any

from pytest_triton_sim.launch.describe import MAX_INTEGER_BYTES, Call, is_integral, raw_bytes
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.standin.taint import is_tainted

#: The compiler and the transfers care about alignment up to this many bytes.
_ALIGNMENT = 32


def signature(call: Call) -> object:
    """All of a launch but its values: code, grid, options, layouts, integers and constants."""
    floats = _floats(call)
    arguments = tuple(
        _layout(call.tensors[name], value) if name in call.tensors else repr(value)
        for name, value in call.arguments.items()
        if name not in floats
    )
    return call.jit.src, call.grid, repr(call.options), arguments


def values(call: Call) -> object:
    """The values that may steer a launch: its float arguments and the integers that it reads."""
    outputs = effects(call.jit).writes - effects(call.jit).reads
    digest = hashlib.sha256(repr(_floats(call)).encode())
    for name, tensor in call.tensors.items():
        memory = tensor.untyped_storage()
        if is_integral(tensor) and name not in outputs and memory.nbytes() <= MAX_INTEGER_BYTES:
            on_host = memory.cpu()
            digest.update(raw_bytes(on_host))
            digest.update(repr(tensor.storage_offset()).encode())
    return digest.digest()


def tainted_inputs(call: Call) -> tuple[str, ...]:
    """The integer tensors that it reads, and whose values nobody computed."""
    reads = effects(call.jit).reads
    integers = (name for name, tensor in call.tensors.items() if is_integral(tensor))
    return tuple(name for name in integers if name in reads and is_tainted(call.tensors[name]))


def _floats(call: Call) -> dict[str, float]:
    variables = (each.name for each in call.jit.params if not each.is_constexpr)
    return {name: value for name in variables if type(value := call.arguments[name]) is float}


def _layout(tensor: Any, argument: Any) -> object:
    alignment = tensor.storage_offset() * tensor.element_size() % _ALIGNMENT
    return tuple(tensor.shape), tensor.stride(), str(argument.dtype), alignment
