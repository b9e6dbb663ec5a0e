"""Runs a job in a child process, and carries on in a new one when a step hangs or crashes."""

from __future__ import annotations

import contextlib
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_triton_sim.recording.job import JOB_VARIABLE, Job, Step
from pytest_triton_sim.recording.journal import Ending, Journal
from pytest_triton_sim.system import process
from pytest_triton_sim.system.files import relative

CHILD_ARGUMENTS = ("-m", "pytest_triton_sim.recording.child")
#: Starting Python, torch and Triton is not the driver's fault, however short its timeout.
_STARTUP_SECONDS = 120.0
_ERROR_LINE = re.compile(
    r"(?m)^(?:E +|\S+[:>] |.*?: (?=error))?([\w.]*(?:Error|Exception|error|ERROR): .*)"
)


def run_once(job: Job, announce: Callable[[str], None], meanwhile: Iterator[Job]) -> Journal:
    """The job's journal. Whichever worker asks first runs it; the others take on `meanwhile`."""
    while True:
        with contextlib.suppress(Timeout):
            return _run_locked(job, announce, wait=0)
        if (other := next(meanwhile, None)) is None:
            return _run_locked(job, announce, wait=-1)
        with contextlib.suppress(Timeout):
            _run_locked(other, announce, wait=0)


def _run_locked(job: Job, announce: Callable[[str], None], wait: float) -> Journal:
    folder = Path(job.folder)
    with FileLock(f"{folder}.lock", timeout=wait):
        journal = Journal(folder)
        if journal.done:
            return journal
        shutil.rmtree(folder, ignore_errors=True)  # Left by a worker that was lost.
        return _run(job, announce)


def child_environment(job: Job) -> dict[str, str]:
    """What to add to the environment of a driver's process."""
    added = {JOB_VARIABLE: str(job.save()), "PYTHONHASHSEED": "0", "TRITON_INTERPRET": "0"}
    added["PYTEST_TIMEOUT"] = "0"  # The parent keeps the time.
    if not job.setup.host.device:
        # One thread makes forking safe, and lets workers share the machine.
        added |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        # Reference code makes and drops large tensors; glibc would fault each one in afresh.
        added |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}
    return added


def _run(job: Job, announce: Callable[[str], None]) -> Journal:
    folder = Path(job.folder)
    environment = process.inherited_environment() | child_environment(job)
    journal = Journal(folder)
    startup = max(job.setup.timeout, _STARTUP_SECONDS)

    def limit(step: Step) -> float:
        return (step.marker and step.marker.timeout) or job.setup.timeout

    def extend() -> float | None:
        if not any(event.started or event.ended for event in journal.refresh()):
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
            log=folder / f"driver-{attempt}.log",
            extend=extend,
        )
        journal.refresh()
        if journal.running is not None:
            journal.write(ended=_ending(ended, limit(journal.running.step)))
        elif not journal.done and len(journal.runs) == before:
            # It broke outside any step, so another process would get no further.
            for file in job.files:
                journal.write(
                    started=Step(relative(Path(file).resolve(), Path(job.setup.root)), "import")
                )
                journal.write(ended=_ending(ended, startup, quote=True))
            journal.write(done=True)
    return journal


def _ending(ended: process.Exit, seconds: float, *, quote: bool = False) -> Ending:
    """Within a step, the last error in the output would be an earlier step's: do not `quote` it."""
    if ended.timed_out:
        return Ending("timeout", f"did not finish in {seconds:g} s")
    errors = _ERROR_LINE.findall(ended.output)[-1:] if quote else []
    return Ending("failed", ": ".join([f"its process {ended.describe()}", *errors])[:400])
