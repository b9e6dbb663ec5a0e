"""Makes a move between the host and the NPU a copy, as it is on a device.

Otherwise a kernel that works in place would also change the tensor that its test compares with.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from pytest_triton_sim.standin import device, operators, witness
from pytest_triton_sim.standin.storages import state_of


def install() -> None:
    for name in device.factories(torch):
        wrap = {"set_default_device": _setting_default}.get(name, _making)
        setattr(torch, name, wrap(getattr(torch, name)))
    real_to = torch.Tensor.to

    def to(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        given, moved = (*args, *kwargs.values()), real_to(tensor, *args, **kwargs)
        if any(map(device.names_npu, given)):
            return _moved(tensor, moved, to_device=True)
        names_host = any(isinstance(x, str | torch.device) and str(x) == "cpu" for x in given)
        if names_host and not device.caller_is_torch():
            return _moved(tensor, moved, to_device=False)
        return moved

    torch.Tensor.to = to
    torch.Tensor.npu = lambda tensor, *args, **kwargs: _moved(tensor, tensor, to_device=True)
    torch.Tensor.cpu = lambda tensor, *args, **kwargs: _moved(tensor, tensor, to_device=False)
    torch.nn.Module.to = _moving_module(torch.nn.Module.to)
    torch.nn.Module.npu = lambda module, device=None: module.to("npu")


def note_operator(traits: operators.Traits, given: list[Any], made: list[Any]) -> None:
    if any(map(is_on_device, given)):
        _place(made, True)


def _making(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a factory, so that it puts its result where it is asked to, or on the default."""
    # These give their argument's own memory back, unless they have to move it.
    may_share = function.__name__ in ("as_tensor", "asarray")
    follows_input = function.__name__.endswith("_like") or function.__name__ == "frombuffer"

    @functools.wraps(function)
    def made(*args: Any, **kwargs: Any) -> Any:
        result, asked = function(*args, **kwargs), kwargs.get("device")
        to_device = type(asked) is int or any(map(device.names_npu, (*args, asked)))
        to_device |= asked is None and device.defaults[-1] and not follows_input
        if may_share and (to_device or (asked is not None and not device.caller_is_torch())):
            return _moved(result, result, to_device)
        if to_device:
            _place([result], True)
        return result

    return made


def _setting_default(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def set_default(*args: Any, **kwargs: Any) -> None:
        function(*args, **kwargs)
        device.defaults[0] = any(map(device.names_npu, (*args, *kwargs.values())))

    return set_default


def _moving_module(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def moved(*args: Any, **kwargs: Any) -> Any:
        module = function(*args, **kwargs)
        if any(map(device.names_npu, (*args, *kwargs.values()))):
            _place([*module.parameters(), *module.buffers()], True)
        return module

    return moved


def _moved(tensor: Any, moved: Any, to_device: bool) -> Any:
    if operators.is_plain(tensor) and moved is tensor and is_on_device(tensor) != to_device:
        with witness.away():
            moved = tensor.clone()
        witness.tell_native("transfer", tensor, moved)
        if tensor.is_leaf and moved.requires_grad:
            moved.retain_grad()  # A test that has not met a device may take it for the leaf.
    _place([moved], to_device)
    return moved


def is_on_device(tensor: Any) -> bool:
    return state_of(tensor).is_on_device


def _place(tensors: Iterable[Any], on_device: bool) -> None:
    for tensor in operators.tensors_in(tensors):
        state_of(tensor).is_on_device = on_device
