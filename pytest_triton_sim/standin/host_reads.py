"""Gives host code the true values of a tensor, or else notes that it has got a guess."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from pytest_triton_sim.standin import deferred, guesses, taint
from pytest_triton_sim.standin.flow import stack
from pytest_triton_sim.standin.limits import LIMITS

#: Each says whether an assertion that fails in the running code would be ignored.
forgivers: list[Callable[[], bool]] = []


def read(tensors: Iterable[Any]) -> bool:
    """Prepares tensors for host code to read, and says whether their bytes were filled in."""
    tensors = list(tensors)
    stale = list(filter(deferred.is_stale, tensors))
    budget = LIMITS.checking_work if stale and _is_only_checked() else LIMITS.steering_work
    is_filled = all(deferred.fill(tensor, budget) for tensor in stale)
    if why := taint.first_of(tensors):
        guesses.note(why)
    elif not is_filled:
        guesses.note("costly")
    return is_filled


def check(tensors: list[Any]) -> bool:
    """Prepares tensors for an operator that may refuse them, and says whether they are true."""
    why = taint.first_of(tensors)
    if not why and any(map(deferred.is_stale, tensors)):
        may_steer = stack.follow(use="raises").escapes
        budget = LIMITS.steering_work if may_steer else LIMITS.checking_work
        why = None if all(deferred.fill(tensor, budget) for tensor in tensors) else "costly"
    if why:
        guesses.note(why, "raises")
    return not why


def _is_only_checked() -> bool:
    """Whether the value can lead to no launch, and a wrong one would not stop the driver."""
    if not taint.step.has_launched or not any(forgives() for forgives in forgivers):
        return False
    trail = stack.follow()
    return not trail.escapes and not trail.may_stop
