"""What the recorder and the run for the simulator have in common: steps and their launches."""

from __future__ import annotations

import abc
import random
import sys
import traceback
import unittest
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.functions import place
from pytest_triton_sim.recording.child import lenient, memory
from pytest_triton_sim.recording.job import Job, Step, place_key
from pytest_triton_sim.recording.journal import Ending, Journal, Outcome, Run
from pytest_triton_sim.system.files import relative

#: Makes a launch for real, and returns the compiled kernel.
Execute = Callable[[], Any]
#: The same launch under the other autotune configs.
Alternatives = Callable[[], list[Call]]


class CutShort(SystemExit):
    """Ends a script that has shown all that it can. Its message says so."""


def place_of(jit: Any) -> str:
    return place_key(*place(jit.fn))


class Observer(abc.ABC):
    def __init__(self, job: Job, journal: Journal) -> None:
        self.job = job
        self.journal = journal
        self.launches: Counter[str] = Counter()
        #: How often the running step made each of its recorded launches.
        self.repeats: list[int] = []
        #: Whether the running step's host code has read values that were made up.
        self.guessed = False

    @abc.abstractmethod
    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        """Handle a launch in the driver's stead. Returns the compiled kernel, if there is one."""

    def run(self, step: Step, body: Callable[[], tuple[Outcome, str] | None]) -> Run:
        """Run a step, unless an earlier process did. Imports are needed again if they worked."""
        earlier = self.journal.find(step)
        if earlier is not None and (step.kind != "import" or earlier.broke):
            return earlier
        if earlier is not None:
            body()
            return earlier
        self.launches.clear()
        self.repeats, self.guessed = [], False
        lenient.take_refusal()
        self.journal.write(started=step)
        _seed()
        try:
            outcome, reason = body() or ("passed", "")
        except BaseException as error:
            traceback.print_exc()
            outcome, reason = self.explain(error)
        if (refusal := lenient.take_refusal()) and outcome == "passed":
            outcome, reason = "failed", refusal
        self.journal.write(ended=Ending(outcome, reason, dict(self.launches), tuple(self.repeats)))
        return self.journal.runs[-1]

    def explain(self, error: BaseException) -> tuple[Outcome, str]:
        if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, CutShort):
            return "passed", str(error)
        if isinstance(error, SystemExit) and not error.code and self.job.kind == "script":
            return "passed", ""
        if isinstance(error, SystemExit) and self.job.kind == "script":
            exited = f"it exited{self._where(error)} with {error.code!r:.200}"
            return "failed", f"{exited}; scripts are run without arguments"
        if isinstance(error, pytest.skip.Exception | unittest.SkipTest):
            return "skipped", str(error)
        if isinstance(error, UserError):
            return "failed", str(error)
        if isinstance(error, pytest.FixtureLookupError):
            return "failed", f"fixture {error.argname!r} not found"
        if memory.ran_out(error) and not self.job.setup.host.device:
            return "failed", (
                f"it needs more than the {self.job.setup.memory_bytes / 1024**3:g} GiB of memory "
                f"that a driver may use; {memory.ADVICE}"
            )
        message = " ".join(str(error).split())[:300]
        reason = f"{type(error).__name__}{self._where(error)}: {message}".rstrip(": ")
        is_about_values = isinstance(
            error, ArithmeticError | IndexError | RuntimeError | ValueError
        )
        if is_about_values and self.launches and not self.job.setup.host.device:
            reason += " (after a launch, whose results the stand-in may not have computed)"
        return "failed", reason

    def _where(self, error: BaseException) -> str:
        """The innermost line of the project's own code."""
        root = Path(self.job.setup.root)
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            path = Path(frame.filename)
            ours = {"site-packages", "pytest_triton_sim"} & set(path.parts)
            if path.is_absolute() and path.resolve().is_relative_to(root) and not ours:
                return f" at {relative(path.resolve(), root)}:{frame.lineno}"
        return ""


def _seed() -> None:
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
