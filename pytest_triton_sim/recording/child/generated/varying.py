"""Gives a `ModelNew` and its `Model` other values, where the listed ones could hide a fault.

Inputs from `torch.rand` never take a ReLU's other branch, and a weight of ones changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from pytest_triton_sim.recording.child.generated.against_model import state_of, tensors_in
from pytest_triton_sim.standin import operators

#: Each element is multiplied by one plus this much noise. So a third change their sign and some
#: become large, while sums keep their size.
_NOISE = 2
#: How far a zero or a one is moved, at most. A variance stays positive.
_MOVED = 0.25
#: On values that nobody has listed, an error below this is an approximation, as of GELU by tanh.
APPROXIMATION = 1e-3


def vary(
    build_model: Callable[[], Any], model_new: Any, arguments: Any
) -> tuple[Callable[[], Any], Any] | None:
    """Changes a `ModelNew`'s parameters. Gives a builder of a `Model` to match, and the arguments.

    It gives None if there is nothing to change.
    """
    draw = torch.Generator().manual_seed(0)
    own, values = state_of(model_new), {}
    for name, theirs in state_of(build_model()).items():
        if name in own and _is_constant(theirs) and torch.equal(own[name].cpu(), theirs.cpu()):
            evenly = 2 * torch.rand(theirs.shape, generator=draw, device="cpu") - 1
            values[name] = theirs.detach().cpu() + _MOVED * evenly

    def with_values(model: Any) -> Any:
        for name, value in values.items():
            state_of(model)[name].detach().copy_(value)
        return model

    def signed(tensor: Any) -> Any:
        if not _has_no_sign(tensor):
            return tensor
        noise = torch.randn(tensor.shape, generator=draw, device="cpu").to(tensor.device)
        return torch.empty_like(tensor).copy_(tensor * (1 + _NOISE * noise))

    with_values(model_new)
    if any(map(_has_no_sign, tensors_in(arguments))):
        changed = operators.replaced(list(arguments), torch.Tensor, signed)
        if _is_defined(with_values(build_model()), changed):
            return lambda: with_values(build_model()), changed
    return (lambda: with_values(build_model()), arguments) if values else None


def _is_defined(model: Any, arguments: Any) -> bool:
    """Whether a `Model` gives finite results. It may need probabilities, or take a logarithm."""
    inputs = operators.replaced(arguments, torch.Tensor, lambda x: x.cpu().clone())
    try:
        with torch.no_grad():
            return all(each.isfinite().all() for each in tensors_in(model(*inputs)))
    except (MemoryError, TimeoutError):
        raise
    except Exception:
        return False


def _is_constant(tensor: Any) -> bool:
    return tensor.is_floating_point() and any(bool((tensor == each).all()) for each in (0, 1))


def _has_no_sign(tensor: Any) -> bool:
    """Whether a tensor has floats, and none is negative. Whole numbers may be a mask or labels."""
    return bool(tensor.is_floating_point() and (tensor >= 0).all() and tensor.frac().any())
