"""Follows roundings to narrow floats through a test, to say whether they explain a mismatch.

Each rounding gets one bit, which every tensor that is computed from its result carries. A rounding
that both sides of a comparison have been through, such as that of their inputs, explains nothing.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

from pytest_triton_sim.standin.storages import state_of

#: Right results differ by a unit in their last place, and long sums of float32 by this much.
_LEAST_ROUNDING = 5e-6
#: An element may be so many times further off than the tensor is as a whole.
_OUTLIER = 4
#: These make a narrow float from one of the same type without rounding it.
_COPYING_OPERATORS = (
    *("clone", "_to_copy", "copy_", "cat", "stack", "repeat", "flip", "roll", "where"),
    *("index", "index_select", "gather", "embedding"),
)
#: For the epsilon of each narrow float type: the bits of the roundings to it.
_bits: dict[float, int] = {}


class Difference(NamedTuple):
    """How far apart two compared tensors were, as a part of their size."""

    error: float
    #: As much as rounding on the way to only one of them could explain.
    rounding: float


def epsilon_of(operator: str, read: list[Any], made: list[Any]) -> float:
    """The epsilon of the narrow float type that an operator rounds to, or zero."""
    types = {each.dtype for each in made if each.is_floating_point() and each.element_size() < 4}
    floats = [each for each in read if each.is_floating_point()]
    is_copy = operator in _COPYING_OPERATORS and all(each.dtype in types for each in floats)
    return max((torch.finfo(each).eps for each in types), default=0) if read and not is_copy else 0


def spread(read: list[Any], made: list[Any], epsilon: float) -> None:
    """Passes on the roundings of some inputs, and a new one unless `epsilon` is zero."""
    bits = 0
    if epsilon:
        bits = 1 << max((each.bit_length() for each in _bits.values()), default=0)
        _bits[epsilon] = _bits.get(epsilon, 0) | bits
    for tensor in read:
        bits |= state_of(tensor).roundings
    for tensor in made if bits else ():
        state_of(tensor).roundings |= bits


def assume_all(tensor: Any) -> None:
    """Gives every rounding so far to a tensor whose past is unknown."""
    state_of(tensor).roundings = sum(_bits.values())


def difference(one: Any, other: Any) -> Difference:
    apart = state_of(one).roundings ^ state_of(other).roundings
    rounding = max([_LEAST_ROUNDING, *(size for size, bits in _bits.items() if bits & apart)])
    return Difference(_error(one, other) if one.is_floating_point() else 0, rounding)


def _error(one: Any, other: Any) -> float:
    """How far two tensors are apart, as a part of their size: in all, or at an outlier."""
    with _disable_current_modes(), torch.no_grad():
        one, other = one.detach().double(), other.detach().double()
        is_same = (one == other) | (one.isnan() & other.isnan())
        apart = (one - other).abs().nan_to_num(math.inf, math.inf).masked_fill(is_same, 0)
        size = torch.maximum(one.abs(), other.abs()).nan_to_num(0, 0, 0)
        typical = size.square().mean().sqrt().item() or 1
        outlier = (apart / size.clamp(min=typical)).max().item() / _OUTLIER
        return float(max(apart.square().mean().sqrt().item() / typical, outlier))
