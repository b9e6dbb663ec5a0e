"""Sees each of torch's operators: spreads taint, defers large work, and calls NPU overrides."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pytest_triton_sim.launch.describe import MAX_INTEGER_BYTES, is_integral
from pytest_triton_sim.standin import (
    backward,
    composites,
    deferred,
    host_reads,
    layouts,
    operators,
    overrides,
    storages,
    taint,
    witness,
)
from pytest_triton_sim.standin.limits import LIMITS

_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
#: What host code gets in place of an answer that was not computed.
_GUESSES = {"equal": True, "allclose": True}
#: For a guess of 0.0. Drivers can divide by it, and it is below any tolerance that they loop on.
_NEARLY_ZERO = 2.0**-60
#: The meta device gives these other shapes than the CPU does.
_MISPREDICTED = ("_embedding_bag", "_embedding_bag_forward_only")
#: The work that torch may still do; see `budget`.
_allowance = [math.inf]
#: Whether large work is put off.
_defers = [False]
#: torch 2.10 frees a mode that only its stack refers to, and crashes when that is next used.
_entered: list[Any] = []
#: Each is told of an operator, the tensors that it was given, and those that it has made.
listeners: list[Callable[[operators.Traits, list[Any], list[Any]], None]] = []


@contextlib.contextmanager
def budget(elements: float) -> Iterator[None]:
    """Stops torch after this much work. Unlike a clock, it stops at the same place every time."""
    _allowance[0] = elements
    try:
        yield
    finally:
        _allowance[0] = math.inf


@contextlib.contextmanager
def deferring() -> Iterator[None]:
    """Puts off large work meanwhile, even in a process that otherwise computes everything."""
    outer, _defers[0] = _defers[0], True
    try:
        yield
    finally:
        _defers[0] = outer


def install(defers: bool) -> None:
    """Watches this thread from now on, and each that starts."""
    real_start = threading.Thread.start

    @functools.wraps(real_start)
    def start(thread: Any) -> None:
        def run(real: Any = thread.run) -> None:
            with Watch():
                real()

        thread.run = run
        real_start(thread)

    threading.Thread.start = start  # type: ignore[assignment,method-assign]
    overrides.listeners.append(composites.intercept)
    if defers:
        backward.install()
    _defers[0] = defers
    _entered.append(Watch().__enter__())


class Watch(TorchDispatchMode):  # type: ignore[misc]
    """While it is entered, each of torch's operators in this thread goes through the stand-in."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Else torch imports dynamo, which takes seconds.

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, traits = kwargs or {}, operators.traits(operator)
        if override := overrides.find(operator):
            with self:
                return override(*args, **kwargs)
        if _allowance[0] < math.inf:
            elements = sum(each.numel() for each in operators.tensors_in(args))
            _allowance[0] -= max(elements, LIMITS.least_budgeted_call)
            if _allowance[0] < 0:
                raise TimeoutError("over the budget of work")
        if any(map(operators.wraps, types)):
            return NotImplemented  # The subclass goes first, and its own calls are watched.
        if traits.is_composite:  # Autograd has taken it apart, unless in inference mode.
            with self:
                return composites.decompose(operator, *args, **kwargs)
        if traits.is_python:
            with self:  # Its own calls of torch are watched in turn.
                return operator.redispatch(_CPU, *args, **kwargs)
        if traits.is_layout_only:
            result = operator(*args, **kwargs)
        else:
            result = _call(operator, args, kwargs, _defers[0])
        witness.tell_operator(operator, args, kwargs, result)
        return result


def _call(operator: Any, args: Any, kwargs: dict[str, Any], may_defer: bool) -> Any:
    traits = operators.traits(operator)
    given = list(operators.tensors_in((*args, *kwargs.values())))
    read = given if traits.reads_values else []
    written = operators.written_by(operator, args, kwargs)
    if traits.is_check:
        return operator(*args, **kwargs) if host_reads.check(read) else None
    why = taint.first_of(read)
    if not why and operators.product_macs(operator, args) > LIMITS.product_macs:
        why = "costly"
    predicted = None
    if (may_defer or traits.is_random) and _can_wait(traits, args, kwargs, given, written):
        predicted = layouts.predict(operator, args, kwargs)
    if predicted and may_defer:
        result = deferred.defer(operator, args, kwargs, predicted, why is not None)
    else:
        is_uncomputed = why or any(map(deferred.is_stale, read))
        if is_uncomputed and _shows_values(operator, args, kwargs):
            is_filled = host_reads.read(read)
        else:
            is_filled = all(deferred.fill(tensor, LIMITS.steering_work) for tensor in read)
        if not is_filled:
            if traits.name in _GUESSES:
                return _GUESSES[traits.name]
            if traits.name == "_local_scalar_dense" and not is_integral(args[0]):
                return 1.0  # Drivers divide by it.
            why = why or "costly"
        for tensor in written:
            deferred.overwritten(tensor)
            if traits.name == "resize_" and not tensor.untyped_storage().resizable():
                _make_resizable(tensor)
        compute = operators.compute_seeded if predicted else operators.compute
        result = compute(operator, args, kwargs)
        if why and isinstance(result, float) and result == 0:
            return _NEARLY_ZERO
    made = list(operators.tensors_in((result, written)))
    if why:
        for tensor in made:
            taint.mark(tensor, why)
    for listener in listeners:
        listener(traits, given, made)
    return result


def _make_resizable(tensor: Any) -> None:
    """Moves a tensor to memory of torch's own. On a device it would stay in the same storage."""
    identity = storages.state_of(tensor).identity
    tensor.set_(tensor.clone())
    storages.state_of(tensor).identity = identity


def _can_wait(
    traits: operators.Traits,
    args: Any,
    kwargs: dict[str, Any],
    given: list[Any],
    written: list[Any],
) -> bool:
    """Whether a call is worth deferring, as it is large or has a deferred input."""
    if not traits.name or traits.name in _MISPREDICTED or any(map(storages.is_shared, written)):
        return False
    # What a random operator draws must not depend on whether its inputs were deferred.
    if not traits.is_random and any(map(deferred.is_stale, given)):
        return True
    return _is_large(args, kwargs, given, written)


def _shows_values(operator: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether host code may learn of the inputs' values: from a number, or from a shape."""
    if (
        torch.Tag.pointwise in operator.tags
        and torch.Tag.data_dependent_output not in operator.tags
    ):
        return False
    if operators.traits(operator).name in ("resize_", "resize_as_"):
        return False
    return layouts.predict(operator, args, kwargs) is None


def _is_large(args: Any, kwargs: dict[str, Any], given: list[Any], written: list[Any]) -> bool:
    """Whether a call is worth deferring for its size. Integers that a launch would keep are not."""
    sizes = (math.prod(each) for each in args if isinstance(each, list) and _are_sizes(each))
    wholes = (each.untyped_storage().nbytes() // each.element_size() for each in written)
    elements = max((*sizes, *wholes, *(each.numel() for each in given)), default=0)
    if elements < LIMITS.large_elements:
        return False
    named = filter(None, [kwargs.get("dtype"), *(each.dtype for each in given)])
    dtypes = list(named) or [torch.get_default_dtype()]
    return any(
        dtype.is_floating_point or dtype.is_complex or elements * dtype.itemsize > MAX_INTEGER_BYTES
        for dtype in dtypes
    )


def _are_sizes(values: list[Any]) -> bool:
    return all(type(each) is int for each in values)
