"""Measures a kernel's later cases on spare cores, so that the row finds their profiles ready."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.recording.driver_runs import DriverRun
from pytest_triton_sim.runner.choose import choose

#: With fewer, starting another compiler's process takes longer than it saves.
_FEWEST_RUNS = 3


@contextlib.contextmanager
def measuring_ahead(runs: Sequence[DriverRun], measurer: Measurer, cores: int) -> Iterator[None]:
    """Estimates the runs from the last one back, in threads, while the caller starts at the first.

    The results reach the caller through the cache, so they cannot change what it chooses.
    """
    backend = measurer.backend
    if not isinstance(backend, OfflineBackend) or len(runs) < _FEWEST_RUNS:
        yield
        return
    waiting = [run for run in runs if run.launches]
    quiet = replace(measurer, explains=False, announce=lambda activity: None)
    threads = [threading.Thread(target=_work, args=(waiting, quiet)) for _ in range(cores)]
    try:
        for thread in threads:
            thread.start()
        yield
        waiting.clear()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
        for thread in threads:
            while thread.is_alive():  # After an interrupt, nobody waits for a compile.
                backend.interrupt()
                thread.join(0.1)


def _work(waiting: list[DriverRun], measurer: Measurer) -> None:
    # Any error comes again where the caller measures that run.
    with contextlib.suppress(Exception):
        while waiting:
            run = waiting.pop()
            # What becomes of a slow compile depends on those before it, so their order must stay.
            if measurer.checker and measurer.checker.is_long(run.launches[0].files[0]):
                return
            best = choose([run], measurer).shown.best
            if best is None or best.profile is None or best.profile.cached:
                return
