"""Runs a step and journals how it ended. Subclasses say what becomes of its launches."""

from __future__ import annotations

import abc
import errno
import os
import sys
import traceback
import unittest
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch import names
from pytest_triton_sim.launch.compat import AbsentCalled, lacking_feature
from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.model import CauseKind, Note
from pytest_triton_sim.recording.child import (
    failed_imports,
    helpers,
    suppress_asserts,
    unregistered,
)
from pytest_triton_sim.recording.child.seeds import reseed
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.steps import (
    Checks,
    Ending,
    Step,
    StepRun,
    Want,
    earlier_run,
)
from pytest_triton_sim.recording.trace import LaunchCounter, Trace
from pytest_triton_sim.sandbox import client as sandbox
from pytest_triton_sim.standin.imports import MissingOperator, UnregisteredOperator
from pytest_triton_sim.system.files import DISK_FAULTS, relative

#: Makes a launch for real, and returns the compiled kernel.
Execute = Callable[[], Any]
#: The same launch under the other autotune configs.
Alternatives = Callable[[], list[Call]]
#: Wrong values from a skipped launch may cause these.
_VALUE_ERRORS = (ArithmeticError, IndexError, RuntimeError, ValueError)


class CutShort(SystemExit):
    """Ends a driver that has shown all that it can. Its message says so."""


class NeedsNewProcess(BaseException):
    """Ends a job early. The parent starts it again, and it skips the steps that are done."""


class ModelVerdict(NamedTuple):
    """What comparing a `ModelNew` with its `Model` has shown."""

    #: The tensors that were compared. With a mismatch, it is the one that differs.
    outputs: list[Any]
    mismatch: Note | None = None
    #: Why the mismatch, or the lack of one, shows nothing.
    doubt: Note | None = None


class Observer(abc.ABC):
    def __init__(self, job: Job) -> None:
        self.take(job)
        #: The running step's launches.
        self.counter = LaunchCounter()
        #: What ended the running step.
        self.error: BaseException | None = None
        self.model_verdict: ModelVerdict | None = None

    def take(self, job: Job) -> None:
        """Makes this the job at hand, and this the process whose launches count."""
        self.job = job
        self.journal = Journal(job.folder)
        self.process = os.getpid()

    def serve(self, runs_for: Callable[[Want], Iterable[StepRun]]) -> None:
        """Journals the runs for each of the job's wants that has none yet."""
        for want in filter(self.journal.lacks, self.job.wants):
            self.journal.serve(want, list(runs_for(want)))

    @abc.abstractmethod
    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        """Handles a launch in the driver's stead. Returns the compiled kernel, if there is one."""

    def call_operator(self, model: Any, *inputs: Any) -> Any:
        """Calls a `ModelNew` or a `Model`."""
        return model(*inputs)

    def run(self, step: Step, body: Callable[[], Ending | None]) -> StepRun:
        """Runs a step, unless an earlier process did. Imports are needed again if they worked."""
        if earlier := earlier_run(self.journal.runs, step):
            if step.kind == "import" and not earlier.broke:
                reseed()
                self._begin_step(step)
                body()
                failed_imports.take()
                self._end_step(step, earlier.ending)
            return earlier
        self._begin_step(step)
        self.counter, self.error, self.model_verdict = LaunchCounter(), None, None
        suppress_asserts.take_input_error()
        self.journal.write(started=step)
        reseed()
        try:
            ending = body() or Ending("passed")
        except BaseException as error:
            traceback.print_exc()
            ending = self.explain(error)
        if (refusal := suppress_asserts.take_input_error()) and ending.outcome == "passed":
            ending = Ending("failed", refusal)
        ending = replace(ending, failed_imports=failed_imports.take())
        ending = self._end_step(step, replace(ending, checks=self._checks(step, ending)))
        self.error = self.model_verdict = None
        self.note_kept_files()
        self.journal.write(ended=replace(ending, trace=self._trace(ending)))
        return self.journal.runs[-1]

    def _begin_step(self, step: Step) -> None:  # noqa: B027
        """Prepares for a step, or for an import that is repeated in a new process."""

    def _end_step(self, step: Step, ending: Ending) -> Ending:
        """Adds the guesses that the step may have acted on."""
        return ending

    def _trace(self, ending: Ending) -> Trace:
        return self.counter.trace()

    def note_kept_files(self) -> None:
        if new := [path for path in sandbox.changes() if path not in self.journal.kept_files]:
            self.journal.write(kept_files=new)

    def _checks(self, step: Step, ending: Ending) -> Checks:
        return Checks()

    def explain(self, error: BaseException) -> Ending:
        """The ending of a step that raised this error."""
        if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
            error = error.__cause__
        self.error = error
        if isinstance(error, CutShort):
            return Ending("passed", str(error))
        if isinstance(error, SystemExit) and self.job.kind == "script":
            if not error.code:
                return Ending("passed")
            reason = f"it exited{self._where(error)} with {error.code!r:.200}"
            if not self.job.setup.verifies:
                reason += "; scripts are run without arguments"
            return Ending("failed", reason)
        if isinstance(error, pytest.skip.Exception | unittest.SkipTest):
            return Ending("skipped", str(error))
        if getattr(error, "errno", None) in (*DISK_FAULTS, errno.EMFILE, errno.EAGAIN):
            self.journal.write(is_unrepeatable=True)  # The machine may recover.
        if isinstance(error, UserError):
            return Ending("failed", str(error))
        if isinstance(error, pytest.FixtureLookupError):
            return Ending("failed", f"fixture {error.argname!r} not found")
        # torch's allocator raises a plain RuntimeError, so only its text tells.
        is_out_of_memory = any(
            isinstance(each, MemoryError) or "can't allocate memory" in str(each)
            for each in with_causes(error)
        )
        if is_out_of_memory and not self.job.setup.device:
            reason = (
                f"it needs more than the {self.job.setup.memory_bytes / 1024**3:g} GiB of memory "
                "that a driver may use; use smaller inputs, or raise --triton-sim-driver-memory"
            )
            return Ending("failed", reason, out_of_memory=True)
        if feature := lacking_feature(error):
            return self._explain_lack(feature, error)
        if isinstance(error, UnregisteredOperator):
            return self._explain_unregistered(error)
        message = " ".join(str(error).split())[:300]
        if isinstance(error, AssertionError) and not message:
            message = traceback.extract_tb(error.__traceback__)[-1].line or ""
        reason = f"{type(error).__name__}{self._where(error)}: {message}".rstrip(": ")
        reason += helpers.word_suspects()
        is_computed = self.job.setup.device or self.job.setup.verifies
        if isinstance(error, _VALUE_ERRORS) and self.counter.launches and not is_computed:
            reason += " (after a launch, whose results the stand-in may not have computed)"
        cause: CauseKind = "native-code" if isinstance(error, MissingOperator) else "driver-failed"
        return Ending("failed", reason, missing=_missing(error), cause=cause)

    def _explain_lack(self, feature: str, error: BaseException) -> Ending:
        version, where = sys.modules["triton"].__version__, self._where(error)
        lack = f"the Triton {version} that is installed lacks {feature}"
        if feature.startswith(names.OF_3_2_1) or isinstance(error, AbsentCalled):
            return Ending("failed", f"tool limit{where}: {lack}", cause="old-triton")
        reason = (
            f"{type(error).__name__}{where}: no triton-ascend 3.2 has {feature}; do without it, "
            f"or install the Triton that you deploy with in place of {version}"
        )
        return Ending("failed", reason, cause="old-triton")

    def _explain_unregistered(self, error: UnregisteredOperator) -> Ending:
        name, where = error.operator, self._where(error)
        if found := unregistered.find_registration(name, self.job.setup.root):
            reason = f"{name}{where} is not registered: {found}"
            return Ending("failed", reason, cause="unregistered-operator")
        if error.may_be_native:
            return self.explain(MissingOperator.of(name).with_traceback(error.__traceback__))
        reason = (
            f"{name}{where} is not registered, and none of the project's Python is seen to do so. "
            "If it is native code, the CPU stand-in lacks it"
        )
        return Ending("failed", reason, cause="native-code")

    def _where(self, error: BaseException) -> str:
        """Names the error's innermost line in the project's own code, as ` at file:line`."""
        root = Path(self.job.setup.root)
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            path = Path(frame.filename)
            if path.is_absolute() and self.job.setup.owns(str(path.resolve())):
                return f" at {relative(path.resolve(), root)}:{frame.lineno}"
        return ""


def with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that it wraps. torch's comparisons wrap any that they meet."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__


def _missing(error: BaseException) -> tuple[str, ...]:
    """The module that was not found, and then those that were importing it, the innermost first."""
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return ()
    importing = [
        frame.f_globals.get("__name__")
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name == "<module>"
    ]
    return error.name, *filter(None, reversed(importing))
