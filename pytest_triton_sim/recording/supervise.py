"""Runs jobs in forks of a warm process, and carries on in a new one if a step hangs or crashes."""

from __future__ import annotations

import contextlib
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_triton_sim.discovery.testnames import is_test_code
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.recording import missing
from pytest_triton_sim.recording.cache import RecordingCache
from pytest_triton_sim.recording.job import JOB_VARIABLE, NO_SANDBOX_STATUS, Job, added_environment
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.steps import Ending, Step, file_of
from pytest_triton_sim.system import codec, process
from pytest_triton_sim.system.files import relative, write_atomically
from pytest_triton_sim.system.warm import STARTUP_SECONDS, WarmTree

CHILD_ARGUMENTS = ("-m", "pytest_triton_sim.recording.child")
_ERROR_LINE = re.compile(
    r"(?m)^(?:E +|\S+[:>] |.*?: (?=error))?([\w.]*(?:Error|Exception|Skipped|error|ERROR): .*)"
)
_BROKEN_CONFTEST = re.compile(r"while loading conftest '.*?([^/']+/conftest\.py)'")
#: How pytest shows a conftest's exception: its class, and a message that may start on a new line.
_RAISED = re.compile(r"(?m)^E   (?:[\w<>]+\.)*(\w+)(?::(?: |\nE   )(.*))?$")
_NO_SANDBOX = (
    "no driver was run, as this host does not let the plugin keep drivers from changing your files "
    "({why}). It needs ptrace and seccomp, which a debugger, strace or an emulator may take away. "
    "In a throwaway copy of the project and the home folder, pass --triton-sim-no-sandbox"
)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


class Supervisor:
    """Runs the jobs of one worker. All workers of a session share the journals.

    Each job runs inside `hold()`, which reserves the device if launches are being timed on it.
    """

    def __init__(
        self,
        cache: RecordingCache | None,
        announce: Callable[[str], None],
        hold: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self._hold = hold
        self._cache = cache
        self._announce = announce
        self._environment = process.inherited_environment()
        self._journals: dict[str, Journal] = {}
        self._asked_for: dict[str, Journal] = {}
        self._tree: WarmTree | None = None

    def run(self, job: Job, meanwhile: Iterator[Job] | None = None) -> Journal:
        """The job's journal, with its first want served.

        While another worker has the file, this one takes on the jobs `meanwhile`.
        """
        journal = self._asked_for[job.folder] = self._journal(job)
        while journal.lacks(job.wants[0]):
            try:
                self._run_locked(job, wait=0)
            except Timeout:
                other = next(meanwhile, None) if meanwhile else None
                with contextlib.suppress(Timeout):
                    self._run_locked(other or job, wait=0 if other else -1)
        return journal

    def take_asked_for(self) -> list[Journal]:
        """The journals that `run` has given since the last call."""
        taken, self._asked_for = self._asked_for, {}
        return list(taken.values())

    def kept_files(self) -> set[str]:
        """The files that the jobs so far would have changed."""
        return {path for journal in self._journals.values() for path in journal.kept_files}

    def close(self) -> None:
        if self._tree is not None:
            self._tree.close()

    def _journal(self, job: Job) -> Journal:
        if job.folder not in self._journals:
            self._journals[job.folder] = Journal(job.folder)
        return self._journals[job.folder]

    def _run_locked(self, job: Job, wait: float) -> None:
        with FileLock(f"{job.folder}.lock", timeout=wait):
            journal = self._journal(job)
            if self._cache and not journal.folder.exists():
                self._cache.restore(job)
            journal.folder.mkdir(exist_ok=True)
            journal.refresh()
            if journal.running is not None:  # By a worker that was lost.
                journal.write(abandoned=True, is_unrepeatable=True)
            if not journal.lacks(job.wants[0]):
                return
            verb = "verifying" if job.setup.verifies else "recording"
            self._announce(f"{verb} {relative(job.files[0], Path(job.setup.root))}")
            if not journal.runs and (
                failed_import := missing.predict_failure(job, _conftests(job))
            ):
                _give_up(job, journal, failed_import)
            while wants := tuple(filter(journal.lacks, job.wants)):
                with self._hold():
                    self._attempt(replace(job, wants=wants), journal)
            missing.remember_failure(job, _conftests(job), journal.runs)
            if self._cache and not journal.is_unrepeatable:
                self._cache.save(job)

    def _attempt(self, job: Job, journal: Journal) -> None:
        """Runs a job in one process, and journals the step that it crashed or hung in, if any."""
        startup, before = max(job.setup.timeout, STARTUP_SECONDS), len(journal.runs)

        def limit(step: Step) -> float:
            return (step.marker and step.marker.timeout) or job.setup.timeout

        def extend() -> float | None:
            """The seconds to allow from now, if a step has started or ended."""
            seen = len(journal.runs), journal.running is None
            journal.refresh()
            if seen == (len(journal.runs), journal.running is None):
                return None
            if journal.running is None:
                return startup
            self._announce(f"running {journal.running.step.id}")
            return limit(journal.running.step)

        added = prepare(job)
        if self._tree is None:
            # A copy that stays, for when the warm process has to start again.
            first = prepare(replace(job, folder=f"{job.setup.scratch}/warm-{uuid.uuid4().hex[:8]}"))
            command = [sys.executable, *CHILD_ARGUMENTS]
            self._tree = WarmTree(command, Path(job.setup.cwd), self._environment | first)
        order, attempt = added[JOB_VARIABLE], len(list(journal.folder.glob("driver-*.log"))) + 1
        ended = self._tree.run(
            order,
            [(_session_key(job), order)],
            timeout=startup,
            log=journal.folder / f"driver-{attempt}.log",
            extend=extend,
        )
        journal.refresh()
        if journal.running is not None:
            journal.write(ended=_ending(ended, limit(journal.running.step)), is_unrepeatable=True)
        elif len(journal.runs) == before and all(map(journal.lacks, job.wants)):
            if ended.code == NO_SANDBOX_STATUS:
                raise UserError(_NO_SANDBOX.format(why=ended.last_line))
            # It broke outside any step, so another process would get no further.
            _give_up(job, journal, _ending(ended, startup, quote=True))
        elif ended.code or ended.timed_out:
            journal.write(is_unrepeatable=True)


def prepare(job: Job) -> dict[str, str]:
    """Saves the job for a driver's process, and returns what to add to its environment."""
    path = Path(job.folder, "job.json")
    write_atomically(path, codec.dumps(job))
    return {JOB_VARIABLE: str(path), **added_environment(job.setup.device)}


def _conftests(job: Job) -> tuple[str, ...]:
    folders = {folder: None for file in job.files for folder in Path(file).parents}
    return tuple(str(folder) for folder in folders if (folder / "conftest.py").is_file())


def _session_key(job: Job) -> object:
    """All of a job that decides what its pytest has done by the time that it collects.

    That is the conftests, and whose assertions are suppressed in the modules that they import.
    """
    root = Path(job.setup.root)
    operators = set(map(file_of, job.goals)).difference(job.files)
    unusual = {file for file in operators if is_test_code(Path(relative(file, root)))}
    if job.kind != "script":
        unusual |= {file for file in job.files if not is_test_code(Path(relative(file, root)))}
    return _conftests(job), job.kind == "generated" or frozenset(unusual)


def _give_up(job: Job, journal: Journal, ending: Ending) -> None:
    for file in job.files:
        step = Step(relative(Path(file).resolve(), Path(job.setup.root)), "import")
        journal.write(started=step, ended=ending)
    journal.write(cannot_start=True, is_unrepeatable=True)


def _ending(ended: process.Exit, seconds: float, *, quote: bool = False) -> Ending:
    """How a process ended, with the last error that it printed if `quote` is set.

    Only its output is left of such a process. Within a step, that error is an earlier step's.
    """
    if ended.timed_out:
        return Ending("timeout", f"did not finish in {seconds:g} s")
    conftest = _BROKEN_CONFTEST.search(ended.output) if quote else None
    if conftest:
        raised = _RAISED.search(ended.output, conftest.end())
        errors = [": ".join(filter(None, raised.groups()))] if raised else []
    else:
        errors = _ERROR_LINE.findall(ended.output)[-1:] if quote else []
    how = f"{conftest[1]} does not load" if conftest else f"its process {ended.describe()}"
    reason = ": ".join([how, *errors])[:400]
    return Ending("failed", reason, missing=tuple(_NO_MODULE.findall("".join(errors))[:1]))
