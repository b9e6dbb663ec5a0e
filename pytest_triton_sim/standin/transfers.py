"""Makes a move between the host and the NPU a copy, as it is on a device.

Otherwise a kernel that works in place would also change the tensor that its test compares with.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from pytest_triton_sim.standin import device, operators
from pytest_triton_sim.standin.storages import state_of


def install() -> None:
    for name in device.factories(torch):
        setattr(torch, name, _placing(getattr(torch, name), lambda made: [made]))
    real_to = torch.Tensor.to

    def to(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        given, moved = (*args, *kwargs.values()), real_to(tensor, *args, **kwargs)
        if any(map(device.names_npu, given)):
            return _moved(tensor, moved, to_device=True)
        names_host = any(isinstance(x, str | torch.device) and str(x) == "cpu" for x in given)
        if names_host and not device.caller_is_torch():
            return _moved(tensor, moved, to_device=False)
        return moved

    def contents(module: Any) -> list[Any]:
        return [*module.parameters(), *module.buffers()]

    torch.Tensor.to = to
    torch.Tensor.npu = lambda tensor, *args, **kwargs: _moved(tensor, tensor, to_device=True)
    torch.Tensor.cpu = lambda tensor, *args, **kwargs: _moved(tensor, tensor, to_device=False)
    torch.nn.Module.to = _placing(torch.nn.Module.to, contents)
    torch.nn.Module.npu = lambda module, device=None: module.to("npu")


def note_operator(traits: operators.Traits, given: list[Any], made: list[Any]) -> None:
    if any(map(is_on_device, given)):
        _place(made, True)


def _placing(function: Callable[..., Any], tensors: Callable[[Any], list[Any]]) -> Any:
    @functools.wraps(function)
    def placed(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if any(map(device.names_npu, (*args, *kwargs.values()))):
            _place(tensors(result), True)
        return result

    return placed


def _moved(tensor: Any, moved: Any, to_device: bool) -> Any:
    if operators.is_plain(tensor) and moved is tensor and is_on_device(tensor) != to_device:
        moved = tensor.clone()
        if tensor.is_leaf and moved.requires_grad:
            moved.retain_grad()  # A test that has not met a device may take it for the leaf.
    _place([moved], to_device)
    return moved


def is_on_device(tensor: Any) -> bool:
    return state_of(tensor).is_on_device


def _place(tensors: Iterable[Any], on_device: bool) -> None:
    for tensor in operators.tensors_in(tensors):
        state_of(tensor).is_on_device = on_device
