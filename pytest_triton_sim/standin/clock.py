"""Watches the clocks, as the project's own files read them. Libraries read them only to log.

After a launch the time is a guess, as it may be timing that launch. A time that seeds a random
generator, and decides nothing else, is always the same.
"""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.standin import callers, guesses, taint
from pytest_triton_sim.standin.flow import stack
from pytest_triton_sim.standin.flow.special import SeedFlow

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
_SEED = 1_000_000_000


class _Clock:
    """An object, since a function would become a method where a class holds it."""

    def __init__(self, real: Callable[[], float], is_own: Callable[[str], bool]) -> None:
        self._real, self._is_own = real, is_own

    def __call__(self) -> float:
        now, caller = self._real(), callers.direct()
        if not self._is_own(caller.f_code.co_filename):
            return now
        trail = stack.follow(SeedFlow, "returns")
        if trail.is_seed and not trail.may_decide_launch:  # A loop may be waiting for it to move.
            return type(now)(_SEED)
        if taint.step.has_launched:
            guesses.note("time", "returns")
        return now


def install(is_own: Callable[[str], bool]) -> None:
    for name in (*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS)):
        setattr(time, name, _Clock(getattr(time, name), is_own))
    timeit.default_timer = time.perf_counter
    real_timeit = timeit.Timer.timeit

    def timed(*args: Any, **kwargs: Any) -> float:
        seconds = real_timeit(*args, **kwargs)
        if taint.step.has_launched:
            guesses.note("time", "returns")
        return seconds

    timeit.Timer.timeit = timed  # type: ignore[method-assign]
