"""Hands a run's calls of operators to the runner, with every launch that they make."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.model import Case, Kernel, Note, OperatorCall
from pytest_triton_sim.recording.driver_runs import (
    BaselineConfig,
    DistinctLaunch,
    configs_of,
    launch_files,
)
from pytest_triton_sim.recording.operator_code import operator_id
from pytest_triton_sim.recording.policy.cases import CaseSource
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.rerun import Rerun
from pytest_triton_sim.recording.steps import RecordedLaunch, Want, file_of
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class TracedLaunch:
    """A stored launch, of any kernel."""

    kernel: Kernel
    launch: DistinctLaunch
    #: The configs that the baseline used for its kernel.
    baseline_configs: Sequence[BaselineConfig]


@dataclass(frozen=True)
class OperatorRun:
    """One run of a driver, with its calls of operators."""

    id: str
    #: Each distinct call, after the id of its operator.
    calls: Sequence[tuple[str, OperatorCall]]
    #: The launches, by the index that the calls' actions have.
    launches: Sequence[TracedLaunch]
    #: The name of the kernel at each place.
    names: dict[str, str]
    #: The marker's timeout.
    timeout: float | None
    #: Why the driver may make other launches on a device.
    doubt: Note | None
    notes: Sequence[Note]
    #: The call of a generated operator's `Model`, if it has one that runs.
    reference: OperatorCall | None


@dataclass(frozen=True)
class OperatorRuns:
    """Describes runs by their operators, where `KernelRuns` describes them by one kernel."""

    recordings: Recordings
    digests: CodeDigests
    #: Gives a kernel's cases in the baseline, by its id.
    baseline: Callable[[str], Sequence[Case]]

    def describe(self, source: CaseSource) -> OperatorRun:
        run, step = source.run, source.run.step
        is_generated = source.recording.candidate.kind == "generated"
        launches = [self._traced(source, each) for each in run.recorded]
        return OperatorRun(
            step.id,
            [((step.function or "") if is_generated else self._id(x), x) for x in run.trace.calls],
            launches,
            {each.launch.recorded.place: each.kernel.name for each in launches},
            step.marker.timeout if step.marker else None,
            run.ending.deciding_guess,
            [step.note] if step.note else [],
            reference_of(self.recordings, source) if is_generated else None,
        )

    def _traced(self, source: CaseSource, recorded: RecordedLaunch) -> TracedLaunch:
        recordings, kernel = self.recordings, self._kernel(recorded)
        job = recordings.job(source.recording.candidate)
        rerun = Rerun(job, source.run, recorded, recordings.folder)
        launch = DistinctLaunch(recorded, launch_files(source, recorded), rerun=rerun)
        cases = self.baseline(kernel.id)
        own = [case for case in cases if case.run_id == source.run.step.id]
        return TracedLaunch(kernel, launch, configs_of(own or cases))

    def _kernel(self, launch: RecordedLaunch) -> Kernel:
        """A launch's kernel, which may lie outside the modules that this run is about."""
        setup, path = self.recordings.setup, file_of(launch.place)
        is_own = setup.owns(path) and not Path(path).is_relative_to(Path(setup.scratch).resolve())
        file = relative(path, Path(setup.root)) if is_own else Path(path).name
        id = self.recordings.kernel_ids.get(launch.place, f"{file}::{launch.name}")
        return Kernel(id, id.rpartition("::")[2], file, int(launch.place.rpartition(":")[2]))

    def _id(self, call: OperatorCall) -> str:
        return operator_id(call.function, call.file, call.line, self.digests)


def reference_of(recordings: Recordings, source: CaseSource) -> OperatorCall | None:
    """The call of a generated operator's `Model` on a run's inputs, if it has one that runs."""
    recording = recordings.record(source.recording.candidate, Want(reference=source.run.step))
    return next((call for run in recording.runs for call in run.trace.calls), None)
