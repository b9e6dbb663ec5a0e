"""Follows kernels' results through torch's operators, to the assertions that read them.

So a test that asserts nothing on a kernel's values does not verify it, and a failed assertion on
something else, such as a time, does not fail it.
"""

from __future__ import annotations

import functools
import math
import traceback
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from pytest_triton_sim.interpreter.accesses import GARBAGE
from pytest_triton_sim.recording.child import assertions
from pytest_triton_sim.recording.child.assertions import Assertion
from pytest_triton_sim.standin import callers, operators, taint
from pytest_triton_sim.standin.storages import state_of

#: The operators that hand values to Python, and the methods that do so past the dispatcher.
_READING_OPERATORS = ("_local_scalar_dense", "equal", "allclose", "is_nonzero")
_READING_METHODS = ("tolist", "numpy")
_COMPARING_OPERATORS = ("sub", "allclose", "isclose", "equal", "eq", "ne")
_NOT_THE_DRIVER = (callers.PLUGIN, "_pytest", "pluggy", "torch", "unittest")
#: An element may be so many times further off than the tensor is as a whole.
_OUTLIER = 4


@dataclass
class Reads:
    """What host code has read in one step. Kernels are known by their places."""

    #: The files of the kernels, whose assertions are an operator's and not a test's.
    own_files: Collection[str] = ()
    #: The kernels whose results each assertion has read.
    kernels: dict[Assertion, frozenset[str]] = field(default_factory=dict)
    #: For an assertion that compared two tensors: the kernels that both were computed from.
    both_sides: dict[Assertion, frozenset[str]] = field(default_factory=dict)
    #: The kernels that only one of the two was computed from.
    one_side: dict[Assertion, frozenset[str]] = field(default_factory=dict)
    #: How far apart the two were; see `_error`.
    errors: dict[Assertion, float] = field(default_factory=dict)
    #: The epsilon of the coarsest float type in any launch.
    epsilon: float = 0
    #: Whether it has read values that nobody computed, so that no assertion can be judged.
    has_read_tainted: bool = False

    def failed_by(self, error: BaseException) -> Assertion | None:
        """The outermost assertion on results that an error came through."""
        for frame, line in traceback.walk_tb(error.__traceback__):
            for assertion in self.kernels:
                if assertion.code is frame.f_code and line in assertion.lines:
                    return assertion
        return None

    @property
    def checked(self) -> tuple[str, ...]:
        """The kernels that an assertion has held to something other than their own results."""
        none = frozenset[str]()
        found: set[str] = set()
        for assertion, places in self.kernels.items():
            if not assertion.is_weak:
                on_one_side = self.one_side.get(assertion, none)
                only_with_itself = self.both_sides.get(assertion, none) - on_one_side
                found |= places - only_with_itself
        return tuple(sorted(found))


_reads = [Reads()]


def begin(own_files: Collection[str]) -> Reads:
    _reads[0] = Reads(own_files)
    return _reads[0]


def install() -> None:
    for name in _READING_METHODS:
        setattr(torch.Tensor, name, _noting_reads(getattr(torch.Tensor, name)))
    for home, name in ((np, "allclose"), (np, "isclose"), (np.testing, "assert_allclose")):
        setattr(home, name, _noting_comparison(getattr(home, name)))


def note_launch(place: str, read: list[Any], written: list[Any]) -> None:
    floats = [torch.finfo(each.dtype).eps for each in (*read, *written) if each.is_floating_point()]
    _reads[0].epsilon = max([_reads[0].epsilon, *floats])
    _spread(_origins(read) | {place}, written)


def note_operator(traits: operators.Traits, given: list[Any], made: list[Any]) -> None:
    name, read = traits.name, given if traits.reads_values else []
    origins = _origins(read)
    _spread(origins, made)
    if name in operators.UNINITIALIZED:  # Zeros would pass for the output that a kernel left out.
        with _disable_current_modes():
            for tensor in made:
                tensor.fill_(GARBAGE)
    if name in _READING_OPERATORS:
        _note_read(read)
    if origins and name in _COMPARING_OPERATORS and len(read) == 2:
        _note_comparison(*read)


def _noting_comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compare)
    def noted(*args: Any, **kwargs: Any) -> Any:
        if [x.dtype.kind for x in args[:2] if isinstance(x, np.ndarray)] == ["f", "f"]:
            with _disable_current_modes():
                _note_comparison(*(torch.from_numpy(each.copy()) for each in args[:2]))
        return compare(*args, **kwargs)

    return noted


def _note_comparison(one: Any, other: Any) -> None:
    is_pair = one is not other and one.shape == other.shape and one.numel()
    if not is_pair or not (fed := _assertions_fed()):
        return
    reads, left, right = _reads[0], _origins([one]), _origins([other])
    error = _error(one, other) if one.is_floating_point() else 0
    for each in fed:
        reads.errors[each] = max(error, reads.errors.get(each, 0))
        reads.both_sides[each] = (left & right).union(reads.both_sides.get(each, ()))
        reads.one_side[each] = (left ^ right).union(reads.one_side.get(each, ()))


def _origins(tensors: Iterable[Any]) -> frozenset[str]:
    """The places of the kernels whose results these tensors were computed from."""
    return frozenset().union(*(state_of(each).origins for each in tensors))


def _spread(origins: frozenset[str], tensors: list[Any]) -> None:
    if origins:
        for tensor in tensors:
            state_of(tensor).origins |= origins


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


def _assertions_fed() -> list[Assertion]:
    """The assertions that the running statements lead to. None, inside an operator's host code."""
    frames = []
    for frame in callers.stack():
        if frame.f_code.co_filename in _reads[0].own_files:
            return []
        is_torchs_check = callers.module_of(frame.f_globals).startswith("torch.testing")
        if is_torchs_check or callers.package_of(frame.f_globals) not in _NOT_THE_DRIVER:
            frames.append((frame, frame.f_lineno))
    return assertions.fed_by(frames)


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
