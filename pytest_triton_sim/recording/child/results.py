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
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from pytest_triton_sim.interpreter.accesses import GARBAGE
from pytest_triton_sim.interpreter.observations import Covered
from pytest_triton_sim.recording.child import assertions, rounding
from pytest_triton_sim.recording.child.assertions import Assertion
from pytest_triton_sim.recording.child.rounding import Difference
from pytest_triton_sim.standin import callers, operators, taint
from pytest_triton_sim.standin.storages import state_of

#: The operators that hand values to Python, and the methods that do so past the dispatcher.
_READING_OPERATORS = ("_local_scalar_dense", "equal", "allclose", "is_nonzero")
_READING_METHODS = ("tolist", "numpy")
_COMPARING_OPERATORS = ("sub", "allclose", "isclose", "equal", "eq", "ne")
_NOT_THE_DRIVER = (callers.PLUGIN, "_pytest", "pluggy", "torch", "unittest")


@dataclass(frozen=True, eq=False)
class Interpreted:
    """A launch that was interpreted."""

    place: str
    coverage: frozenset[Covered]


class Output(NamedTuple):
    """One storage that a launch wrote."""

    launch: Interpreted
    storage: int


Outputs = frozenset[Output]


@dataclass
class Reads:
    """What host code has read in one step."""

    #: The files of the kernels, whose assertions are an operator's and not a test's.
    own_files: Collection[str] = ()
    #: The outputs that each assertion has read, over all the times that it ran.
    outputs: dict[Assertion, Outputs] = field(default_factory=dict)
    #: The outputs that each comparison of two tensors for an assertion has read, in order.
    compared: list[tuple[Assertion, Outputs]] = field(default_factory=list)
    #: The assertions that compared in their own statement, and not in an earlier one.
    direct: set[Assertion] = field(default_factory=set)
    #: For an assertion that compared two tensors: the kernels that both were computed from.
    both_sides: dict[Assertion, frozenset[str]] = field(default_factory=dict)
    #: The kernels that only one of the two was computed from.
    one_side: dict[Assertion, frozenset[str]] = field(default_factory=dict)
    #: The comparison of each assertion that rounding explains least.
    differences: dict[Assertion, Difference] = field(default_factory=dict)
    #: Whether it has read values that nobody computed, so that no assertion can be judged.
    has_read_tainted: bool = False

    def failed_by(self, error: BaseException) -> Assertion | None:
        """The outermost assertion on results that an error came through."""
        for frame, line in traceback.walk_tb(error.__traceback__):
            for assertion in self.outputs:
                if assertion.code is frame.f_code and line in assertion.lines:
                    return assertion
        return None

    def checked(self) -> set[Output]:
        """The outputs that an assertion has held to something other than their own kernel."""
        none = frozenset[str]()
        found: set[Output] = set()
        for assertion, outputs in self.outputs.items():
            # `if error > limit` lets a NaN through.
            has_missed_nan = math.isinf(self.differences.get(assertion, Difference(0, 1)).error)
            if not assertion.is_weak and not has_missed_nan:
                on_one_side = self.one_side.get(assertion, none)
                only_with_itself = self.both_sides.get(assertion, none) - on_one_side
                found |= {each for each in outputs if each.launch.place not in only_with_itself}
        return found

    def suspects(self, failed: Assertion) -> tuple[str, ...]:
        """The kernels behind a failed assertion, but for those whose part had passed before."""
        own = [outputs for assertion, outputs in self.compared if assertion == failed]
        # A statement that only compares has passed each time but the last. One that collects
        # differences for a later assertion has not, so then they all count.
        read = own[-1] if own and failed in self.direct else self.outputs[failed]
        earlier = (x for each, x in self.compared if each in self.direct and not read <= x)
        return tuple(sorted(_places(read.difference(*earlier) or read)))


_reads = [Reads()]


def begin(own_files: Collection[str]) -> Reads:
    _reads[0] = Reads(own_files)
    return _reads[0]


def install() -> None:
    for name in _READING_METHODS:
        setattr(torch.Tensor, name, _noting_reads(getattr(torch.Tensor, name)))
    for home, name in ((np, "allclose"), (np, "isclose"), (np.testing, "assert_allclose")):
        setattr(home, name, _noting_comparison(getattr(home, name)))


def note_launch(launch: Interpreted, read: list[Any], written: list[Any], epsilon: float) -> None:
    """Notes a launch that has rounded values to a type of this `epsilon`, if that is not zero."""
    _spread(read, written, epsilon)
    for state in map(state_of, written):
        state.origins |= {Output(launch, state.identity)}


def note_operator(traits: operators.Traits, given: list[Any], made: list[Any]) -> None:
    name, read = traits.name, given if traits.reads_values else []
    _spread(read, made, rounding.epsilon_of(name, read, made))
    if name in operators.UNINITIALIZED:  # Zeros would pass for the output that a kernel left out.
        with _disable_current_modes():
            for tensor in made:
                tensor.fill_(GARBAGE)
    if name in _READING_OPERATORS:
        _note_read(read)
    if name in _COMPARING_OPERATORS and len(read) == 2 and _origins(read):
        _note_comparison(*read)


def _noting_comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compare)
    def noted(*args: Any, **kwargs: Any) -> Any:
        if [x.dtype.kind for x in args[:2] if isinstance(x, np.ndarray)] == ["f", "f"]:
            with _disable_current_modes():
                one, other = (torch.from_numpy(each.copy()) for each in args[:2])
                rounding.assume_all(one)
                _note_comparison(one, other)
        return compare(*args, **kwargs)

    return noted


def _note_comparison(one: Any, other: Any) -> None:
    is_pair = one is not other and one.shape == other.shape and one.numel()
    if not is_pair or not (fed := _assertions_fed()):
        return
    reads, left, right = _reads[0], _places(_origins([one])), _places(_origins([other]))
    difference = rounding.difference(one, other)
    running = [(frame.f_code, frame.f_lineno) for frame in callers.stack()]
    for each in fed:
        known = reads.differences.get(each, difference)
        reads.differences[each] = max(difference, known, key=lambda x: x.error / x.rounding)
        reads.both_sides[each] = (left & right).union(reads.both_sides.get(each, ()))
        reads.one_side[each] = (left ^ right).union(reads.one_side.get(each, ()))
        # What both sides were computed from is not why they differ.
        if outputs := _origins([one]) ^ _origins([other]) or _origins([one]):
            reads.compared.append((each, outputs))
        if any(code is each.code and line in each.lines for code, line in running):
            reads.direct.add(each)


def _origins(tensors: Iterable[Any]) -> Outputs:
    """The kernels' outputs that these tensors were computed from."""
    return frozenset().union(*(state_of(each).origins for each in tensors))


def _places(outputs: Iterable[Output]) -> frozenset[str]:
    return frozenset(each.launch.place for each in outputs)


def _spread(read: list[Any], made: list[Any], epsilon: float) -> None:
    rounding.spread(read, made, epsilon)
    if origins := _origins(read):
        for tensor in made:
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
            reads.outputs[each] = origins | reads.outputs.get(each, origins)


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
