"""Takes the time of day for a guess once a launch was skipped, as it may be timing that launch."""

from __future__ import annotations

import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

from pytest_triton_sim.standin import guesses, taint

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


class _Clock:
    """An object, since a function would become a method where a class holds it."""

    def __init__(self, real: Callable[[], float], is_own: Callable[[str], bool]) -> None:
        self._real, self._is_own = real, is_own

    def __call__(self) -> float:
        if taint.step.has_launched:
            caller = sys._getframe(1)
            is_plugin = str(caller.f_globals.get("__name__")).startswith("pytest_triton_sim.")
            if not is_plugin and self._is_own(caller.f_code.co_filename):
                guesses.note("time", "returns")
        return self._real()


def install(is_own: Callable[[str], bool]) -> None:
    """Watches the clocks as the project's own files read them. Libraries read them to log."""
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
