"""Follows kernels' results through torch's operators, to the assertions that read them.

So a test that asserts nothing on a kernel's values does not verify it, and a failed assertion on
something else, such as a time, does not fail it.
"""

from __future__ import annotations

import functools
import math
import sys
import traceback
import types
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from pytest_triton_sim.recording.child import assertions
from pytest_triton_sim.standin import operators, taint

_ORIGINS = "_triton_sim_origins"
#: The operators that hand values to Python, and the methods that do so past the dispatcher.
_READING_OPERATORS = ("_local_scalar_dense", "equal", "allclose", "is_nonzero")
_READING_METHODS = ("tolist", "numpy")
_COMPARING_OPERATORS = ("sub", "allclose", "isclose", "equal", "eq", "ne")
_NOT_THE_DRIVER = ("pytest_triton_sim", "_pytest", "pluggy")

#: An assertion: its function, and its lines.
_Assertion = tuple[types.CodeType, range]


@dataclass
class Reads:
    """What host code has read in one step.

    `kernels` has the places of those whose results each assertion read. `errors` has the largest
    difference that it saw between two tensors, and `epsilon` is that of the coarsest float in a
    launch. The kernels' `own_files` hold no test.
    """

    own_files: Collection[str] = ()
    kernels: dict[_Assertion, frozenset[str]] = field(default_factory=dict)
    errors: dict[_Assertion, float] = field(default_factory=dict)
    epsilon: float = 0
    has_read_tainted: bool = False

    def failed_by(self, error: BaseException) -> _Assertion | None:
        """The outermost assertion on results that an error came through."""
        frames = traceback.walk_tb(error.__traceback__)
        found = (a for f, at in frames for a in self.kernels if a[0] is f.f_code and at in a[1])
        return next(found, None)


_reads = [Reads()]


def begin(own_files: Collection[str]) -> Reads:
    _reads[0] = Reads(own_files)
    return _reads[0]


def install() -> None:
    for name in _READING_METHODS:
        setattr(torch.Tensor, name, _noting_reads(getattr(torch.Tensor, name)))


def note_launch(place: str, read: list[Any], written: list[Any]) -> None:
    floats = [torch.finfo(each.dtype).eps for each in (*read, *written) if each.is_floating_point()]
    _reads[0].epsilon = max([_reads[0].epsilon, *floats])
    _spread(_origins(read) | {place}, written)


def note_operator(name: str, read: list[Any], made: list[Any]) -> None:
    origins = _origins(read)
    _spread(origins, made)
    if name in _READING_OPERATORS:
        _note_read(read)
    is_pair = len(read) == 2 and read[0] is not read[1] and read[0].shape == read[1].shape
    if origins and is_pair and name in _COMPARING_OPERATORS and (fed := _assertions_fed()):
        errors, error = _reads[0].errors, _error(*read)
        errors.update({each: max(error, errors.get(each, 0)) for each in fed})


def _origins(tensors: Iterable[Any]) -> frozenset[str]:
    """The places of the kernels whose results these tensors were computed from."""
    return frozenset().union(*(getattr(each.untyped_storage(), _ORIGINS, ()) for each in tensors))


def _spread(origins: frozenset[str], tensors: list[Any]) -> None:
    for tensor in tensors if origins else ():
        setattr(tensor.untyped_storage(), _ORIGINS, origins | _origins([tensor]))


def _noting_reads(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def noted(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        _note_read(list(operators.tensors_in([tensor])))
        return method(tensor, *args, **kwargs)

    return noted


def _note_read(tensors: list[Any]) -> None:
    reads = _reads[0]
    reads.has_read_tainted |= any(map(taint.is_tainted, tensors))
    if origins := _origins(tensors):
        for each in _assertions_fed():
            reads.kernels[each] = origins | reads.kernels.get(each, origins)


def _assertions_fed() -> list[_Assertion]:
    """The assertions that the running statements lead to. None, inside an operator's host code."""
    found = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if code.co_filename in _reads[0].own_files:
            return []
        is_torch = module.startswith("torch.") and not module.startswith("torch.testing")
        if not is_torch and module.partition(".")[0] not in _NOT_THE_DRIVER:
            found += [(code, lines) for lines in assertions.fed_by(code, line)]
    return found


def _error(one: Any, other: Any) -> float:
    """Their largest difference, as a part of that element or of a typical one, if that is more."""
    if not (one.is_floating_point() and other.is_floating_point() and one.numel()):
        return 0
    with _disable_current_modes(), torch.no_grad():
        one, other = one.detach().double(), other.detach().double()
        size = torch.maximum(one.abs(), other.abs()).nan_to_num(0, 0, 0)
        parts = (one - other).abs() / size.clamp(min=size.square().mean().sqrt().item())
        is_same = (one == other) | (one.isnan() & other.isnan())
        return float(parts.nan_to_num(math.inf).masked_fill(is_same, 0).max())
