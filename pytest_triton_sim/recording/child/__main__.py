"""Starts a driver's process: reads the job, prepares the host, and lets pytest run the steps."""

from __future__ import annotations

import contextlib
import gc
import os
import re
import resource
import sys
from pathlib import Path

from pytest_triton_sim import standin
from pytest_triton_sim.recording.child import hooks, suppress_asserts
from pytest_triton_sim.recording.child.recorder import Recorder
from pytest_triton_sim.recording.child.session import run_session
from pytest_triton_sim.recording.child.simulated import SimulatedRun
from pytest_triton_sim.recording.job import JOB_VARIABLE, Job
from pytest_triton_sim.standin import taint
from pytest_triton_sim.standin.imports import when_imported
from pytest_triton_sim.system import codec


def main() -> None:
    job = codec.loads(Job, Path(os.environ.pop(JOB_VARIABLE)).read_bytes())
    os.environ.pop("PYTEST_ADDOPTS", None)
    # Importing torch is much of this process's time, and makes no garbage.
    gc.set_threshold(50_000)
    sys.path += job.setup.package_roots  # Last, so that whatever imported before still does.
    if not job.setup.device:
        standin.install(job.setup.soc, job.setup.stubs)
    # A generated operator has no checks of results, so each of its assertions counts.
    if (job.target or not job.setup.device) and job.kind != "generated":
        suppress_asserts.install(job)
    observer = SimulatedRun(job) if job.target else Recorder(job)
    when_imported("triton", lambda _: hooks.install(observer))
    if job.kind != "survey":
        import torch  # noqa: F401 - before the first step, whose time is limited
        import torch_npu  # noqa: F401 - torch before 2.5 does not load it by itself
        import triton  # noqa: F401

    with contextlib.ExitStack() as stack:
        if job.kind != "survey" and not job.setup.device:
            _cap_memory(job.setup.memory_bytes)
            stack.enter_context(taint.watch())
        status = run_session(observer)
    if not job.target:
        # Threads and exit handlers that a driver left behind must not hold the run up.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _cap_memory(allowance: int) -> None:
    """Makes allocations fail after this many more bytes, as the stand-in's tensors take RAM."""
    in_use = re.search(rb"VmData:\s+(\d+) kB", Path("/proc/self/status").read_bytes())
    limit = allowance + (int(in_use[1]) * 1024 if in_use else 0)
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if hard == resource.RLIM_INFINITY or limit < hard:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


if __name__ == "__main__":  # `multiprocessing` imports the main module again.
    main()
