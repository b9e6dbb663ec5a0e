"""Starts the drivers' warm process: prepares the host, imports torch, and lets pytest run jobs.

A fork of it starts pytest and loads the conftests, and a fork of that runs a job. Under msprof
nothing forks: the process runs the job that it was started with.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable

from pytest_triton_sim import standin
from pytest_triton_sim.backends.msprof import pipeline
from pytest_triton_sim.recording.child import (
    expected_errors,
    failed_imports,
    hooks,
    protection,
    reads,
    seeds,
    sources,
    suppress_asserts,
)
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.recorder import Recorder
from pytest_triton_sim.recording.child.session import leave, run_session
from pytest_triton_sim.recording.child.simulated import SimulatedRun
from pytest_triton_sim.recording.child.verifier import Verifier
from pytest_triton_sim.recording.job import (
    JOB_VARIABLE,
    NO_SANDBOX_STATUS,
    DriverSetup,
    Job,
    Mode,
    load_job,
)
from pytest_triton_sim.sandbox import client as sandbox
from pytest_triton_sim.standin import memory
from pytest_triton_sim.standin.imports import when_imported
from pytest_triton_sim.system import forks

_OBSERVERS: dict[Mode, Callable[[Job], Observer]] = {
    Mode.RECORD: Recorder,
    Mode.VERIFY: Verifier,
    Mode.RERUN: SimulatedRun,
}


def main() -> None:
    job = load_job(os.environ.pop(JOB_VARIABLE))
    setup, is_warm = job.setup, forks.is_warm()
    os.environ.pop("PYTEST_ADDOPTS", None)
    # Importing torch is much of this process's time, and makes no garbage.
    gc.set_threshold(50_000)
    sys.path += setup.package_roots  # Last, so that whatever imported before still does.
    sources.install(setup)
    seeds.install()
    if not setup.device:
        reads.install(setup)
        standin.install(setup.soc, setup.stubs)
    if job.mode is Mode.RERUN:
        pipeline.follow_simulated_chip()
    observer = _OBSERVERS[job.mode](job)
    when_imported("triton", lambda _: hooks.install(observer))
    import torch  # Before the first step, whose time is limited.
    import torch_npu  # noqa: F401 - torch before 2.5 does not load it by itself
    import triton  # noqa: F401

    failed_imports.install(setup)
    on_the_stand_in: expected_errors.Forgiven = "launching" if setup.verifies else "all"
    expected_errors.install("none" if setup.device else on_the_stand_in)
    if is_warm and setup.verifies:
        # Its first call imports much more of torch, which takes seconds in each sandboxed fork.
        torch.testing.assert_close(torch.ones(1), torch.ones(1))
    if not setup.device:
        _protect_files(setup)
        _watch_torch(setup)
    if is_warm:
        sources.save()
        # A fork cannot use a device that its parent has opened.
        order = forks.serve(may_fork=not (setup.device and torch.npu.is_initialized()))
        if order is None:
            leave(0)
        sandbox.branch()
        job = load_job(order)
        observer.take(job)
    if _ignores_failed_checks(job):
        suppress_asserts.install(job)
    seeds.reseed()  # For the conftests.
    status = run_session(observer)
    # A 950 model can spin in its teardown. Under msprof the test fails at its launch, by design.
    leave(0 if job.mode is Mode.RERUN else status)


def _ignores_failed_checks(job: Job) -> bool:
    """Whether a driver's checks of results cannot hold, as launches are skipped or simulated."""
    if job.kind == "generated":  # It has no checks of results, so each of its assertions counts.
        return False
    return job.mode is Mode.RERUN or (job.mode is Mode.RECORD and not job.setup.device)


def _protect_files(setup: DriverSetup) -> None:
    """Starts the sandbox. No code of the user's has run yet, and torch's import goes untraced."""
    try:
        if setup.has_sandbox:
            protection.start(setup)
    except sandbox.Unavailable as error:
        print(error)
        leave(NO_SANDBOX_STATUS)


def _watch_torch(setup: DriverSetup) -> None:
    from pytest_triton_sim.recording.child import empties, results
    from pytest_triton_sim.standin import clock, composites, raw_access, transfers, watch

    memory.cap(setup.memory_bytes)
    watch.install(defers=not (setup.keep_tensor_data or setup.verifies))
    transfers.install()
    if setup.verifies:
        results.install()
        raw_access.note_addresses()
        watch.listeners.append(results.note_operator)
    else:
        raw_access.install()
        composites.install()
        clock.install(setup.owns)
        watch.listeners.append(empties.note_operator)
    watch.listeners.append(transfers.note_operator)


if __name__ == "__main__":  # `multiprocessing` imports the main module again.
    main()
