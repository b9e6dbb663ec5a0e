"""Runs a driver with every launch interpreted, and judges its assertions."""

from __future__ import annotations

import dis
from collections.abc import Callable
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any

import pytest

from pytest_triton_sim.interpreter.run import Uninterpretable
from pytest_triton_sim.interpreter.values import TooCostly, meter
from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.model import Config, Note
from pytest_triton_sim.recording.child.assertions import Assertion
from pytest_triton_sim.recording.child.observer import (
    Alternatives,
    CutShort,
    Execute,
    Observer,
)
from pytest_triton_sim.recording.child.tracing import add_launch, place_of
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.steps import Checks, Ending, Step, StepRun, file_of
from pytest_triton_sim.standin import taint
from pytest_triton_sim.standin.limits import LIMITS

#: Right results differ by a unit in their last place, and long sums of float32 by this much.
_LEAST_ROUNDING = 5e-6


@dataclass
class _Launches:
    """What interpreting a step's launches has shown so far."""

    #: What is left of the interpreter's budget.
    operations_left: int = LIMITS.verifying_operations
    #: Why a launch was not interpreted.
    obstacle: Note | None = None
    #: The operations for which the interpreter may differ from a device.
    inexact_operations: set[str] = field(default_factory=set)
    #: These become the fields of the same names in the step's `Checks`.
    strays: dict[str, str] = field(default_factory=dict)
    configs: dict[str, Config | None] = field(default_factory=dict)


class Verifier(Observer):
    """Interprets each launch, and ends each step with the `Checks` that its assertions give."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._seen = _Launches()

    def run(self, step: Step, body: Callable[[], Ending | None]) -> StepRun:
        from pytest_triton_sim.recording.child import results  # These import torch.
        from pytest_triton_sim.standin import watch

        self._seen = _Launches()
        self._reads = results.begin(set(map(file_of, self.job.goals)) - set(self.job.files))
        taint.step.reset()
        with watch.budget(LIMITS.verifying_work):
            return super().run(step, body)

    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        from pytest_triton_sim.recording.child import results
        from pytest_triton_sim.standin import execution

        if 0 in call.grid:
            return None
        place, tensors = place_of(call.jit), call.tensors
        add_launch(self.trace, call)
        self._seen.configs[place] = call.config
        run = self.journal.running
        try:
            buffers, spent = execution.interpret(call, self._seen.operations_left)
        except (TooCostly, Uninterpretable) as error:
            kind = "too-costly" if isinstance(error, TooCostly) else "uninterpretable"
            self._seen.obstacle = Note(kind, {"kernel": call.jit.fn.__name__, "what": str(error)})
            if run is None or run.step.kind == "import":  # The tests may not need its results.
                execution.taint_outputs(call)
                return None
            raise CutShort(f"{call.jit.fn.__name__} was not interpreted") from error
        self._seen.operations_left -= spent
        self._seen.inexact_operations |= meter.doubts
        if strays := [name for name in tensors if "store" in buffers[name].strays]:
            self._seen.strays[place] = strays[0]
        # What it should have written counts too: a kernel that stores nothing is wrong.
        outputs = effects(call.jit).writes | {name for name in tensors if buffers[name].is_written}
        read = [tensor for name, tensor in tensors.items() if buffers[name].is_read]
        results.note_launch(place, read, [tensors[name] for name in tensors if name in outputs])
        if any(map(taint.is_tainted, read)):
            execution.taint_outputs(call)
        return None

    def _checks(self, step: Step, ending: Ending) -> Checks:
        reads, obstacle = self._reads, self._seen.obstacle
        checked = reads.checked
        if reads.has_read_tainted:
            names = ", ".join(taint.step.native_operators)
            return Checks(
                unjudged=Note("native-reference" if names else "not-computed", {"names": names})
            )
        if obstacle:
            # A script's first check is its cheapest variant, and a benchmark follows.
            is_past_checks = step.kind == "script" and obstacle.kind == "too-costly"
            passed = checked if is_past_checks else ()
            return Checks(passed, unjudged=obstacle, strays=self._seen.strays)
        if ending.outcome == "passed":
            return Checks(checked, strays=self._seen.strays, configs=self._seen.configs)
        if isinstance(self.error, TimeoutError) or ending.out_of_memory:
            return Checks(unjudged=Note("too-costly", {"kernel": "the driver's own code"}))
        if ending.outcome != "failed" or not (assertion := self._failed_by(self.error)):
            return Checks()
        error = reads.errors.get(assertion, 0)
        if 0 < error <= max(reads.epsilon, _LEAST_ROUNDING):
            return Checks(
                unjudged=Note("only-rounding", {"error": error, "failure": ending.reason})
            )
        if self._seen.inexact_operations:
            figures = {"what": min(self._seen.inexact_operations), "failure": ending.reason}
            return Checks(unjudged=Note("doubtful-operation", {**figures}))
        return Checks(is_mismatch=True)

    def _failed_by(self, error: BaseException | None) -> Assertion | None:
        """The assertion on results behind an error. One that torch raised on the way has none."""
        if error is None or error.__traceback__ is None:
            return None
        is_meant = isinstance(error, AssertionError | SystemExit | pytest.fail.Exception)
        may_be_meant = isinstance(error, ValueError | RuntimeError)
        if not is_meant and not (may_be_meant and _is_at_raise(error.__traceback__)):
            return None
        return self._reads.failed_by(error) or self._failed_by(error.__context__)


def _is_at_raise(entry: TracebackType) -> bool:
    """Whether a traceback ends at a `raise` statement, and not in a call of native code."""
    while entry.tb_next:
        entry = entry.tb_next
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]
