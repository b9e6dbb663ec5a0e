"""Runs a job in a child process, and carries on in a new one when a step hangs or crashes."""

from __future__ import annotations

import contextlib
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_triton_sim.recording.job import JOB_VARIABLE, Job
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.steps import Ending, Step
from pytest_triton_sim.system import codec, process
from pytest_triton_sim.system.files import relative, write_atomically

CHILD_ARGUMENTS = ("-m", "pytest_triton_sim.recording.child")
#: Starting Python, torch and Triton is not the driver's fault, however short its timeout.
_STARTUP_SECONDS = 120.0
_ERROR_LINE = re.compile(
    r"(?m)^(?:E +|\S+[:>] |.*?: (?=error))?([\w.]*(?:Error|Exception|error|ERROR): .*)"
)


def run_once(job: Job, announce: Callable[[str], None], meanwhile: Iterator[Job]) -> Journal:
    """Returns the job's journal. The first worker to ask runs it; others take on `meanwhile`."""
    while True:
        with contextlib.suppress(Timeout):
            return _run_locked(job, announce, wait=0)
        if (other := next(meanwhile, None)) is None:
            return _run_locked(job, announce, wait=-1)
        with contextlib.suppress(Timeout):
            _run_locked(other, announce, wait=0)


def _run_locked(job: Job, announce: Callable[[str], None], wait: float) -> Journal:
    with FileLock(f"{job.folder}.lock", timeout=wait):
        journal = Journal(job.folder)
        if journal.done:
            return journal
        shutil.rmtree(job.folder, ignore_errors=True)  # Left by a worker that was lost.
        return _run(job, announce)


def prepare(job: Job) -> dict[str, str]:
    """Saves the job for a driver's process, and returns what to add to its environment."""
    write_atomically(path := Path(job.folder, "job.json"), codec.dumps(job))
    added = {JOB_VARIABLE: str(path), "PYTHONHASHSEED": "0", "TRITON_INTERPRET": "0"}
    added["PYTEST_TIMEOUT"] = "0"  # The parent keeps the time.
    if not job.setup.device:
        # One thread makes forking safe, and lets workers share the machine.
        added |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        # Reference code makes and drops large tensors; glibc would fault each one in afresh.
        added |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}
    return added


def _run(job: Job, announce: Callable[[str], None]) -> Journal:
    environment = process.inherited_environment() | prepare(job)
    journal = Journal(job.folder)
    startup = max(job.setup.timeout, _STARTUP_SECONDS)

    def limit(step: Step) -> float:
        return (step.marker and step.marker.timeout) or job.setup.timeout

    def extend() -> float | None:
        """The seconds to allow from now, if a step has started or ended."""
        before = len(journal.runs), journal.running is None
        journal.refresh()
        if before == (len(journal.runs), journal.running is None):
            return None
        if journal.running is None:
            return startup
        announce(f"running {journal.running.step.id}")
        return limit(journal.running.step)

    attempt = 0
    while not journal.done:
        attempt += 1
        before = len(journal.runs)
        ended = process.run(
            [sys.executable, *CHILD_ARGUMENTS],
            cwd=Path(job.setup.cwd),
            env=environment,
            timeout=startup,
            log=journal.folder / f"driver-{attempt}.log",
            extend=extend,
        )
        journal.refresh()
        if journal.running is not None:
            journal.write(ended=_ending(ended, limit(journal.running.step)))
        elif not journal.done and len(journal.runs) == before:
            # It broke outside any step, so another process would get no further.
            for file in job.files:
                step = Step(relative(Path(file).resolve(), Path(job.setup.root)), "import")
                journal.write(started=step, ended=_ending(ended, startup, quote=True))
            journal.write(done=True)
    return journal


def _ending(ended: process.Exit, seconds: float, *, quote: bool = False) -> Ending:
    """How a process ended. Within a step, do not `quote`: the last error is an earlier step's."""
    if ended.timed_out:
        return Ending("timeout", f"did not finish in {seconds:g} s")
    errors = _ERROR_LINE.findall(ended.output)[-1:] if quote else []
    return Ending("failed", ": ".join([f"its process {ended.describe()}", *errors])[:400])
