"""Runs a driver with every launch interpreted, and judges its assertions."""

from __future__ import annotations

import dis
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_triton_sim.interpreter.accesses import GARBAGE
from pytest_triton_sim.interpreter.memory import Buffer, WatchedBuffer
from pytest_triton_sim.interpreter.observations import Covered, seen
from pytest_triton_sim.interpreter.run import Uninterpretable
from pytest_triton_sim.interpreter.values import TooCostly
from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.model import Config, Note
from pytest_triton_sim.recording.child import expected_errors, reads
from pytest_triton_sim.recording.child.assertions import Assertion
from pytest_triton_sim.recording.child.observer import (
    Alternatives,
    CutShort,
    Execute,
    ModelVerdict,
    Observer,
    with_causes,
)
from pytest_triton_sim.recording.child.origins import place_of
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.steps import Checks, Ending, Step, StepRun, file_of
from pytest_triton_sim.standin import taint
from pytest_triton_sim.standin.limits import LIMITS
from pytest_triton_sim.standin.storages import state_of

if TYPE_CHECKING:
    from pytest_triton_sim.recording.child.results import Interpreted


@dataclass
class _Launches:
    """What interpreting a step's launches has shown so far."""

    interpreted: list[Interpreted] = field(default_factory=list)
    #: Why a launch was not interpreted.
    obstacle: Note | None = None
    #: These become the fields of the same names in the step's `Checks`.
    operations: int = 0
    may_depend_on_order: bool = False
    doubts: dict[str, Note] = field(default_factory=dict)
    strays: dict[str, str] = field(default_factory=dict)
    configs: dict[str, Config | None] = field(default_factory=dict)
    #: Signs that the kernels do not fit their inputs' sizes: an access outside a tensor or an empty
    #: grid, and the storages from `torch.empty` that are still written only in part.
    has_misfit: bool = False
    unfinished: set[int] = field(default_factory=set)


class Verifier(Observer):
    """Interprets each launch, and ends each step with the `Checks` that its assertions give."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._seen = _Launches()

    def run(self, step: Step, body: Callable[[], Ending | None]) -> StepRun:
        from pytest_triton_sim.recording.child import results  # These import torch.
        from pytest_triton_sim.standin import operators, watch

        self._seen = _Launches()
        self._reads = results.begin(
            set(map(file_of, reads.all_goals(self.job))) - set(self.job.files)
        )
        seen.takes_other_way = self.job.experiment.takes_other_way
        operators.sums_in_float32[0] = self.job.experiment.sums_in_float32
        taint.step.reset()
        with watch.budget(LIMITS.verifying_work):
            return super().run(step, body)

    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        from pytest_triton_sim.standin import execution

        if 0 in call.grid:
            self._seen.has_misfit = True
            return None
        expected_errors.note_launch()
        self.counter.add(place_of(call.jit))
        self._seen.configs[place_of(call.jit)] = call.config
        run = self.journal.running
        try:
            self._interpret(call)
        except (TooCostly, Uninterpretable) as error:
            kind = "too-costly" if isinstance(error, TooCostly) else "uninterpretable"
            self._seen.obstacle = Note(kind, {"kernel": call.jit.fn.__name__, "what": str(error)})
            if run is not None and run.step.kind != "import":
                raise CutShort(f"{call.jit.fn.__name__} was not interpreted") from error
            execution.taint_outputs(call)  # The tests may not need its results.
        return None

    def _interpret(self, call: Call) -> None:
        from pytest_triton_sim.recording.child import results, spoiling
        from pytest_triton_sim.standin import execution, raw_access

        so_far, place, does = self._seen, place_of(call.jit), effects(call.jit)
        others = raw_access.addressed() if does.makes_pointers else []
        budget = LIMITS.verifying_operations - so_far.operations
        buffers, spent = execution.interpret(call, budget, self.job.experiment.order, others)
        so_far.operations += spent
        so_far.may_depend_on_order |= any(
            isinstance(each, WatchedBuffer) and each.is_shared for each in buffers
        )
        for kind, (file, line) in seen.doubts.items():
            so_far.doubts.setdefault(kind, Note(f"doubt-{kind}", {}, file, line))
        for name, buffer in zip(call.tensors, buffers, strict=False):
            if "store" in buffer.strays:
                so_far.strays.setdefault(place, name)

        pairs = list(zip([*call.tensors.values(), *others], buffers, strict=True))
        # What it should have written counts too: a kernel that stores nothing is wrong.
        meant = [tensor for name, tensor in call.tensors.items() if name in does.writes]
        if (run := self.journal.running) and run.step.resized:
            self._note_misfits(pairs, meant)
        if place == self.job.experiment.spoils:
            for tensor, buffer in {id(buffer): (x, buffer) for x, buffer in pairs}.values():
                if isinstance(buffer, WatchedBuffer):
                    spoiling.spoil(tensor, buffer)
        read = [tensor for tensor, buffer in pairs if buffer.is_read]
        written = [tensor for tensor, buffer in pairs if buffer.is_written] + meant
        coverage = frozenset([*seen.coverage, *_constants(call)])
        so_far.interpreted.append(results.Interpreted(place, coverage))
        results.note_launch(so_far.interpreted[-1], read, written, seen.epsilon)
        if any(map(taint.is_tainted, read)):
            execution.taint_outputs(call)

    def _note_misfits(self, pairs: list[tuple[Any, Buffer]], meant: list[Any]) -> None:
        for tensor, buffer in pairs:
            self._seen.has_misfit |= bool(buffer.strays)
            is_output = buffer.is_written or any(tensor is each for each in meant)
            if isinstance(buffer, WatchedBuffer) and is_output:
                is_whole = len(buffer.written(tensor.element_size())) >= tensor.numel()
                self._seen.unfinished.discard(state_of(tensor).identity)
                if not is_whole and bool((tensor == GARBAGE).any()):
                    self._seen.unfinished.add(state_of(tensor).identity)

    def _checks(self, step: Step, ending: Ending) -> Checks:
        so_far = self._seen
        blank = Checks(
            doubts=tuple(so_far.doubts.values()),
            may_depend_on_order=so_far.may_depend_on_order,
            operations=so_far.operations,
            strays=so_far.strays,
            configs=so_far.configs,
        )
        if self.model_verdict:
            return self._by_model(blank, self.model_verdict, step, ending)
        if self._reads.has_read_tainted:
            names = ", ".join(taint.step.native_operators)
            why = Note("native-reference" if names else "not-computed", {"names": names})
            return replace(blank, unjudged=why)
        if obstacle := so_far.obstacle:
            # A script's first check is its cheapest variant, and a benchmark follows.
            is_past_checks = step.kind == "script" and obstacle.kind == "too-costly"
            return replace(self._asserted(blank) if is_past_checks else blank, unjudged=obstacle)
        if ending.outcome == "passed":
            return self._asserted(blank)
        if ending.out_of_memory or any(type(x) is TimeoutError for x in with_causes(self.error)):
            return replace(blank, unjudged=Note("too-costly", {"kernel": "the driver's own code"}))
        if ending.outcome != "failed" or not (assertion := self._failed_by(self.error)):
            return blank
        error, rounding = self._reads.differences.get(assertion, (0, 0))
        if 0 < error <= rounding:
            why = Note("only-rounding", {"error": error, "failure": ending.reason})
            return replace(blank, unjudged=why)
        return replace(blank, wrong=self._reads.suspects(assertion))

    def _by_model(self, blank: Checks, verdict: ModelVerdict, step: Step, ending: Ending) -> Checks:
        behind = {each.launch for x in verdict.outputs for each in state_of(x).origins}
        doubt, so_far = verdict.doubt, self._seen
        if verdict.mismatch and step.made_up:
            doubt = doubt or Note("model-made-up")
        if verdict.mismatch and step.resized and (so_far.has_misfit or so_far.unfinished):
            doubt = Note("model-misfit")
        if doubt:
            return replace(
                blank, unjudged=replace(doubt, figures=doubt.figures | {"failure": ending.reason})
            )
        if verdict.mismatch:
            suspects = {each.place for each in behind} or self.counter.launches
            return replace(blank, wrong=tuple(sorted(suspects)))
        return self._passed(blank, behind)

    def _asserted(self, blank: Checks) -> Checks:
        return self._passed(blank, {output.launch for output in self._reads.checked()})

    def _passed(self, blank: Checks, launches: set[Interpreted]) -> Checks:
        coverage: dict[str, set[Covered]] = {}
        for launch in launches:
            coverage.setdefault(launch.place, set()).update(launch.coverage)
        unread = {each.place for each in self._seen.interpreted if each not in launches}
        if self._seen.obstacle:
            unread.update(coverage)
        return replace(
            blank,
            checked=tuple(sorted(coverage)),
            coverage={place: tuple(sorted(coverage[place])) for place in sorted(coverage)},
            partly_checked=tuple(sorted(unread & coverage.keys())),
        )

    def _failed_by(self, error: BaseException | None) -> Assertion | None:
        """The assertion on results behind an error. One that torch raised on the way has none."""
        if error is None or error.__traceback__ is None:
            return None
        is_meant = isinstance(error, AssertionError | SystemExit | pytest.fail.Exception)
        is_raised = isinstance(error, ValueError | RuntimeError) and _is_at_raise(
            error.__traceback__
        )
        # A result that is no index of what it should index fails its assertion in this way.
        if is_meant or isinstance(error, IndexError) or (is_raised and error.__cause__ is None):
            return self._reads.failed_by(error) or self._failed_by(error.__context__)
        return self._failed_by(error.__cause__)


def _constants(call: Call) -> Iterator[Covered]:
    """The plain values of a launch's constexprs, each as `NAME=value`."""
    for name in (each.name for each in call.jit.params if each.is_constexpr):
        value = getattr(call.arguments[name], "value", call.arguments[name])
        if value is None or type(value) in (bool, int, str):
            yield Covered("flag", f"{name}={value!r}", 0)


def _is_at_raise(entry: TracebackType) -> bool:
    """Whether a traceback ends at a `raise` statement, and not in a call of native code."""
    while entry.tb_next:
        entry = entry.tb_next
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]
