"""Stores the launches that a driver makes."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_triton_sim import chips
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.launch import host_table, spec
from pytest_triton_sim.launch.describe import Call, describe, is_integral, symbol
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.child import (
    assertions,
    expected_errors,
    helpers,
    reads,
    signatures,
    suppress_asserts,
)
from pytest_triton_sim.recording.child.observer import (
    Alternatives,
    CutShort,
    Execute,
    NeedsNewProcess,
    Observer,
)
from pytest_triton_sim.recording.child.origins import is_generated, parts_of, place_of
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.policy import launches as policy
from pytest_triton_sim.recording.steps import (
    MADE_UP_INPUTS,
    UNCOMPUTED_INPUTS,
    Checks,
    Ending,
    RecordedLaunch,
    Step,
    StepRun,
    place_key,
)
from pytest_triton_sim.recording.trace import Trace
from pytest_triton_sim.standin import callers, guesses, lacks, taint
from pytest_triton_sim.system.files import DISK_FAULTS, unwritable

if TYPE_CHECKING:
    from pytest_triton_sim.recording.child.calls.log import CallLog


class Recorder(Observer):
    """Stores each new launch, then makes it on a device or hands it to the stand-in."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        #: How many of the names in `lacks.asked` come from imports, once a driver has run.
        self._asked_by_imports: int | None = None
        #: A guess that a conftest or an import may have acted on. It holds for every step.
        self._lasting_guess: Note | None = None
        #: Whether an earlier step may have left a guess behind, as in a cache or a fixture.
        self._may_hold_guess = False
        #: The names of all kernels that this process has launched.
        self._symbols: set[str] = set()
        #: The places of the kernels that the step launched from a test that has assertions.
        self._asserted: set[str] = set()
        #: Those that it launched where it expected an error. Such launches are not stored.
        self._misused: set[str] = set()
        #: The index of each of the step's recorded launches, by place and signature, then values.
        self._seen: dict[tuple[str, object], dict[object, int]] = {}
        #: The file that holds the running launch exactly, if one does.
        self._file: str | None = None
        #: What the running step's operators have done.
        self.log: CallLog | None = None
        #: The real path of each file of code that has been seen, if it is the project's.
        self._project_files: dict[str, str | None] = {}

    def run(self, step: Step, body: Callable[[], Ending | None]) -> StepRun:
        from pytest_triton_sim.recording.child.calls import log  # It imports torch.

        def logged() -> Ending | None:
            with log.logging(self.job) as self.log:
                return body()

        self.log = None
        return super().run(step, body if step.kind == "import" else logged)

    def call_operator(self, model: Any, *inputs: Any) -> Any:
        assert self.log is not None
        return self.log.whole_call(model, *inputs)

    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        from pytest_triton_sim.recording.child.calls import log

        self._file = None
        if expected_errors.is_expected():
            self._misused.add(place_of(call.jit))
        elif 0 not in call.grid and self.job.kind != "survey" and os.getpid() == self.process:
            recorded = None
            try:
                with log.paused():
                    recorded = self._prepare_and_record(call, alternatives)
            finally:
                self.counter.add(place_of(call.jit), recorded)
            if self.log:
                self.log.note_launch(call, recorded)
        with log.paused():
            return self._make(call, execute)

    def _prepare_and_record(self, call: Call, alternatives: Alternatives) -> int | None:
        from pytest_triton_sim.recording.child import empties  # These import torch.
        from pytest_triton_sim.standin import execution

        suppress_asserts.note_launch()
        if not self.job.setup.device:
            execution.fill_steering_inputs(call)
            if empties.reads_any(call) and not self._is_under_assertions():
                empties.forget_placeholders(call)
        try:
            return self._record(call, alternatives)
        except OSError as error:
            if error.errno not in DISK_FAULTS:
                raise
            self.journal.write(is_unrepeatable=True)
            raise unwritable(self.journal.folder.parents[2], error) from None

    def _make(self, call: Call, execute: Execute) -> Any:
        from pytest_triton_sim.recording.child import empties
        from pytest_triton_sim.standin import execution

        if self._has_shown_enough():
            limit = LIMITS.long_loop_launches
            raise CutShort(f"the {self.job.kind} was stopped after {limit:,} launches")
        if self.job.setup.device:
            if place_of(call.jit) not in self._asserted and self._is_under_assertions():
                self._asserted.add(place_of(call.jit))
            return execute()
        if 0 not in call.grid:
            empties.note_launch(call, self._file)
        execution.stand_in_for(call)
        return None

    def _has_shown_enough(self) -> bool:
        job, run = self.job, self.journal.running
        if self.counter.launches.total() <= LIMITS.long_loop_launches:
            return False
        if job.kind == "script":
            return policy.should_stop_script(self.counter.launches, reads.all_goals(job))
        if run is None:
            return False
        launches, is_likeliest = (
            self.counter.launches.total(),
            reads.is_likeliest(job, run.step.owner),
        )
        return policy.should_stop_test(run.step, launches, is_likeliest, job.required)

    def _begin_step(self, step: Step) -> None:
        if self._may_hold_guess:
            raise NeedsNewProcess
        self._lasting_guess = self._lasting_guess or guesses.escaped()
        guesses.start(self._lasting_guess)
        taint.step.reset()
        self._asserted.clear()
        self._misused.clear()
        # What imports asked for holds for every test after them.
        if self._asked_by_imports is not None:
            del lacks.asked[self._asked_by_imports :]
        self._asked_by_imports = None if step.kind == "import" else len(lacks.asked)

    def _end_step(self, step: Step, ending: Ending) -> Ending:
        from pytest_triton_sim.standin.flow import stack  # It imports torch.

        stack.forget()
        taint.step.has_launched = False
        guess, deciding = guesses.escaped(), guesses.deciding()
        guesses.start()
        if step.kind == "import":
            self._lasting_guess = guess
        else:
            self._may_hold_guess = guess is not None and self._lasting_guess is None
        misused = tuple(sorted(self._misused))
        return replace(ending, guess=guess, deciding_guess=deciding, misused=misused)

    def _trace(self, ending: Ending) -> Trace:
        log, self.log = self.log, None
        trace = super()._trace(ending)
        return log.finish(trace, has_failed=ending.outcome != "passed") if log else trace

    def _is_under_assertions(self) -> bool:
        """Whether a function of the driver's file that leads to this launch asserts on values."""
        files = set(map(callers.real_path, self.job.files))
        return any(
            callers.real_path(frame.f_code.co_filename) in files and assertions.has_any(frame)
            for frame in callers.stack()
        )

    def _checks(self, step: Step, ending: Ending) -> Checks:
        """On a device, the driver's own result. The stand-in has skipped its launches."""
        if not self.job.setup.device:
            return Checks()
        if verdict := self.model_verdict:
            launched = () if verdict.doubt else tuple(sorted(self.counter.launches))
            if verdict.mismatch:
                return Checks(wrong=launched, unjudged=verdict.doubt)
            return Checks(launched, unjudged=verdict.doubt)
        if ending.outcome == "passed":
            return Checks(tuple(sorted(self._asserted)))
        is_assertion = isinstance(self.error, AssertionError | pytest.fail.Exception)
        is_mismatch = is_assertion and ending.outcome == "failed"
        return Checks(wrong=tuple(sorted(self.counter.launches)) if is_mismatch else ())

    def _record(self, call: Call, alternatives: Alternatives) -> int | None:
        """Stores a launch if it is new and the policy wants it.

        Returns the index of the stored launch that stands for it, if there is one.
        """
        from pytest_triton_sim.recording.child import empties

        place, name = place_of(call.jit), symbol(call.jit)
        shadowed = any(earlier.startswith(name) for earlier in self._symbols)
        self._symbols.add(name)
        run = self.journal.running
        if run is None:
            return None
        if not run.recorded:
            self._seen.clear()
        # A doubtful launch must not pass for another run of a true one.
        guess, tainted = guesses.doubt(), signatures.tainted_inputs(call)
        key = place, (signatures.signature(call), guess is None, tainted)
        known, with_data = self._seen.get(key, {}), self.job.setup.keep_tensor_data
        first_alike = min(known.values(), default=None)
        if not policy.tells_values_apart(run.step, len(known), with_data):
            return first_alike
        values = signatures.values(call)
        if values in known:
            self._file = run.recorded[known[values]].files[0]
            return known[values]

        index, launch = len(run.recorded), describe(call, None, keep_all=False)
        recorded = RecordedLaunch(
            place=place,
            name=call.jit.fn.__name__,
            files=(),
            elements=max((tensor.numel() for tensor in call.tensors.values()), default=0),
            ordinal=self.counter.launches[place] + 1,
            shadowed=shadowed,
            config=call.config,
            signature=index if first_alike is None else first_alike,
            programs=math.prod(call.grid),
            cores=chips.nearest_chip(self.job.setup.soc).cores_for(launch.multiplies),
            specialization=launch.specialization(),
            notes=(*_notes_on_generation(call, launch), *helpers.notes(), *_notes_on_lacks()),
            parts=parts_of(launch),
        )
        stored = run.launches_of(place)
        if not policy.should_store(run.step, recorded, stored, self.job.required, with_data):
            return first_alike
        files = self._save(run, call, alternatives)
        doubts = _doubts(run.step, call, files.values(), guess)
        recorded = replace(recorded, files=tuple(files), doubts=doubts, callers=self._callers())
        self.journal.write(recorded=replace(recorded, empties=empties.read_by(call, launch)))
        self._file = recorded.files[0]
        self._seen.setdefault(key, known)[values] = index
        return index

    def _callers(self) -> tuple[str, ...]:
        """The places of the project's functions that are running, the innermost first."""
        # pytest itself may lie in the project, as on a remote worker.
        frames = itertools.takewhile(
            lambda frame: callers.package_of(frame.f_globals) != "_pytest", callers.stack()
        )
        codes = (frame.f_code for frame in frames if not callers.is_plugin(frame.f_globals))
        places = (
            place_key(file, 0 if code.co_name == "<module>" else code.co_firstlineno)
            for code in codes
            if (file := self._project_file(code.co_filename))
        )
        return tuple(dict.fromkeys(places))

    def _project_file(self, name: str) -> str | None:
        if name not in self._project_files:
            real = callers.real_path(name)
            is_own = name.endswith(".py") and self.job.setup.owns(real)
            self._project_files[name] = real if is_own else None
        return self._project_files[name]

    def _save(self, run: StepRun, call: Call, alternatives: Alternatives) -> dict[str, spec.Launch]:
        """Saves the launch under each autotune config that may be measured; returns the files."""
        setup, stem = self.job.setup, f"{len(self.journal.runs)}-{len(run.recorded)}"
        # A device has tried every config already, so only a baseline's may replace its winner.
        is_required = any(case.matches(run.step) for case in self.job.required)
        others = alternatives() if setup.all_configs or is_required or not setup.device else []
        files = {f"{stem}-{i}.json": self._describe(each) for i, each in enumerate([call, *others])}
        for name, launch in files.items():
            spec.save(launch, self.journal.folder / name)
        if setup.tunes and (call.grid_function or call.heuristics):
            table = host_table.tabulate(call, [*files.values()], chips.nearest_chip(setup.soc))
            host_table.save(table, self.journal.folder / next(iter(files)))
        return files

    def _describe(self, call: Call) -> spec.Launch:
        setup, tensors = self.job.setup, call.tensors
        return describe(
            call,
            self.journal.folder,
            keep_all=setup.keep_tensor_data,
            on_device=setup.device,
            is_reliable=lambda parameter: not taint.is_tainted(tensors[parameter]),
        )


def _doubts(
    step: Step, call: Call, saved: Iterable[spec.Launch], guess: Note | None
) -> tuple[Note, ...]:
    """Every reason to doubt a call, which was `saved` once for each autotune config."""
    doubts = []
    if step.made_up:
        doubts.append(Note(MADE_UP_INPUTS, {"names": ", ".join(step.made_up)}))
    if guess:
        doubts.append(guess)
    if any(launch.inputs == "unreliable" for launch in saved):
        only_written = effects(call.jit).writes - effects(call.jit).reads
        names = [
            name
            for name, tensor in call.tensors.items()
            if is_integral(tensor) and taint.is_tainted(tensor) and name not in only_written
        ]
        doubts.append(Note(UNCOMPUTED_INPUTS, {"names": ", ".join(names)}, *guesses.host_line()))
    return tuple(doubts)


def _notes_on_generation(call: Call, launch: spec.Launch) -> list[Note]:
    if not is_generated(call.jit):
        return []
    return [Note("generated", {"name": launch.kernel.name, "file": Path(launch.kernel.file).name})]


def _notes_on_lacks() -> list[Note]:
    return [Note("stand-in-lacks", {"names": ", ".join(lacks.asked)})] if lacks.asked else []
