"""A driver's process: read the job, prepare the host, and let pytest run the steps."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from pathlib import Path

from pytest_triton_sim import standin
from pytest_triton_sim.recording import job as jobs
from pytest_triton_sim.recording.child import hooks, lenient, memory
from pytest_triton_sim.recording.child.recorder import Recorder
from pytest_triton_sim.recording.child.session import run_session
from pytest_triton_sim.recording.child.simulated import SimulatedRun
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.standin import owed
from pytest_triton_sim.standin.imports import when_imported


def main() -> None:
    job = jobs.load(Path(os.environ.pop(jobs.JOB_VARIABLE)))
    os.environ.pop("PYTEST_ADDOPTS", None)
    # Importing torch is much of this process's time, and makes no garbage.
    gc.set_threshold(50_000)
    sys.path += job.setup.package_roots  # Last, so that whatever imported before still does.
    journal = Journal(Path(job.folder))
    host = job.setup.host
    if not host.device:
        standin.install(host.soc, host.stubs)
    # A generated operator has no checks of results, so each of its assertions counts.
    if (job.target or not host.device) and job.kind != "generated":
        lenient.install(job)
    observer = SimulatedRun(job, journal) if job.target else Recorder(job, journal)
    when_imported("triton", lambda _: hooks.install(observer))
    if job.kind != "survey":
        import torch  # noqa: F401 - before the first step, whose time is limited
        import torch_npu  # noqa: F401 - torch before 2.5 does not load it by itself
        import triton  # noqa: F401

    with contextlib.ExitStack() as stack:
        if job.kind != "survey" and not host.device:
            memory.cap(job.setup.memory_bytes)
            stack.enter_context(owed.watch())
        status = run_session(job, observer)
    if not job.target:
        # Threads and exit handlers that a driver left behind must not hold the run up.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":  # `multiprocessing` imports the main module again.
    main()
