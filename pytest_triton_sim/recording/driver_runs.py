"""Hands the runs that the policy chose to the runner, as plain data."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.discovery.marker import covers
from pytest_triton_sim.gate.comparison import total
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.model import (
    Case,
    Config,
    Driver,
    Kernel,
    LaunchCost,
    Note,
    Status,
    TensorInfo,
)
from pytest_triton_sim.recording import reasons
from pytest_triton_sim.recording.operator_code import operator_id, split_code
from pytest_triton_sim.recording.policy import cases
from pytest_triton_sim.recording.policy.cases import CaseSource, SearchResult
from pytest_triton_sim.recording.policy.launches import are_too_many_to_profile
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.rerun import Rerun
from pytest_triton_sim.recording.steps import RecordedLaunch, Step, StepRun

_STOPPED = {"failed": "broke", "skipped": "was skipped", "timeout": "timed out"}


@dataclass(frozen=True)
class DistinctLaunch:
    """A launch that a driver made once or more."""

    recorded: RecordedLaunch
    #: The launch under each autotune config, the preferred one first.
    files: Sequence[LaunchFile]
    #: How often the driver made it.
    count: int = 1
    #: The same, counting also the launches that differ from it only in their tensors' values.
    same_signature: int = 1
    #: Whether another case shows it. Then it only adds to this case's sum.
    has_own_case: bool = False
    #: How to make it again under msprof.
    rerun: Rerun | None = None
    #: Whether the plugin gave its test a width that the test never asks for.
    is_widened: bool = False


@dataclass(frozen=True)
class BaselineConfig:
    """The autotune config that the baseline used for a launch on such tensors."""

    config: Config | None
    tensors: dict[str, TensorInfo]
    #: What the launch took with it.
    cycles: int | None = None


@dataclass(frozen=True)
class DriverRun:
    """One run of a driver, with its launches of one kernel."""

    id: str
    #: The launch that is to show the case, and then the others, the smallest first.
    launches: Sequence[DistinctLaunch]
    driver: Driver | None = None
    #: The status and the reason of a run that did not launch the kernel.
    no_launch: tuple[Status, str] = ("missing", "")
    #: The marker's sizes, budget and timeout.
    shape: dict[str, Any] = field(default_factory=dict)
    max_cycles: int | None = None
    timeout: float | None = None
    #: How often the driver launched the kernel.
    total: int = 1
    #: Why `launches` do not add up to that.
    gap: Note | None = None
    #: Whether a budget or a baseline holds for the sum of all its launches.
    needs_total: bool = False
    #: How the plugin set the run up, such as with a widened shape.
    notes: Sequence[Note] = ()
    #: The baseline's configs, which are tried too if the best one that is found is slower.
    baseline_configs: Sequence[BaselineConfig] = ()
    #: Whether the baseline's figure was timed on a device.
    baseline_is_from_board: bool = False
    #: What the baseline's run of this driver spent in the kernel.
    baseline_total: int | None = None
    #: Whether it is one of a test's queue, so that others may stand in if our tools fail on it.
    is_queued: bool = False
    #: Whether its test is marked as one that fails.
    expects_failure: bool = False


@dataclass(frozen=True)
class KernelRuns:
    """Describes the runs that a search has chosen for one kernel."""

    recordings: Recordings
    kernel: Kernel
    search: SearchResult
    #: The kernel's cases in the baseline.
    baseline: Sequence[Case]
    digests: CodeDigests

    def largest_first(self, choice: CaseSource) -> Iterator[DriverRun]:
        """Yields the run of a `choice`, and then ever smaller ones to try if that fails.

        A marker's shape is halved and recorded only when the next run is asked for.
        """
        recordings = self.recordings
        own = [old for old in self.baseline if cases.as_required(old).matches(choice.run.step)]
        # Where every run is a case, the other runs are tried in any event.
        others = () if recordings.measures_every_run else self.search.explored or [choice.recording]
        while True:
            yield self._describe(choice, own)
            smaller = cases.after_timeout(choice, others)
            if smaller is None:
                return
            if isinstance(smaller, Step):
                recording = recordings.record_step(choice.recording.candidate, smaller)
                smaller = cases.largest(recording, recording.runs[-1], self._place)
            choice = smaller

    def recorded(self) -> list[DistinctLaunch]:
        """Every recorded launch that a device would see too, whether or not it is a case."""
        return [
            DistinctLaunch(each.launch, launch_files(each, each.launch))
            for each in self.search.real_launches(self._place)
            if each.launch
        ]

    @functools.cached_property
    def _place(self) -> str:
        return self.recordings.place(self.kernel)

    @functools.cached_property
    def _chosen(self) -> set[object]:
        return {choice.launch_key for choice in self.search.choices}

    def _describe(self, choice: CaseSource, own_baseline: Sequence[Case]) -> DriverRun:
        run, step, kernel = choice.run, choice.run.step, self.kernel
        # A test's launch serves also for the kernels that its marker does not name.
        is_budgeted = step.marker and covers(step.marker.kernels, kernel.id, kernel.name)
        budget = step.budget if is_budgeted else None
        old_total = next((n for n in map(total, own_baseline) if n is not None), None)
        needs_total = old_total is not None or budget is not None
        launches = self._distinct_launches(choice)
        count = max(run.ending.launches.get(self._place, 0), len(launches))
        if not self.recordings.estimates and are_too_many_to_profile(len(launches), needs_total):
            launches = launches[:1]
        gap = _why_launches_may_be_missing(run)
        if sum(launch.count for launch in launches) < count:
            gap = Note("too-many-launches")
        earlier = own_baseline or self.baseline
        return DriverRun(
            step.id,
            launches,
            self._driver(choice),
            no_launch=reasons.explain_run(run),
            shape=step.shape,
            max_cycles=budget,
            timeout=step.marker.timeout if step.marker else None,
            total=count,
            gap=gap,
            needs_total=needs_total,
            notes=[step.note] if step.note else [],
            # A budget must not come to hold because there is a baseline.
            baseline_configs=configs_of(earlier) if budget is None else (),
            baseline_is_from_board={old.evidence for old in earlier} == {"board"},
            baseline_total=old_total,
            is_queued=self.recordings.shapes != "small" and not step.marker,
            expects_failure=step.expects_failure,
        )

    def _driver(self, choice: CaseSource) -> Driver:
        step, ending, ids = choice.run.step, choice.run.ending, self.recordings.kernel_ids
        stopped = None
        if ending.outcome != "passed":
            how = _STOPPED.get(ending.outcome, ending.outcome)
            stopped = f"{how}: {ending.reason}".rstrip(": ")
        code = split_code(choice.run, choice.recording.candidate, self.digests)
        return Driver(
            step.function or step.id,
            choice.recording.candidate.kind,
            step.parameters,
            step.digest,
            marked=step.marker is not None,
            stopped=stopped,
            kernels={ids[place]: n for place, n in ending.launches.items() if place in ids},
            operator=code.operator,
            operator_digest=code.operator_digest,
            setup_digest=code.setup_digest,
            helpers=tuple(operator_id(*each, self.digests) for each in choice.run.trace.helpers),
        )

    def _distinct_launches(self, choice: CaseSource) -> list[DistinctLaunch]:
        """The run's launches of the kernel: the chosen one, and then the others, smallest first."""
        run, chosen = choice.run, choice.launch
        counts = dict.fromkeys(run.recorded, 1)  # A crash leaves no counts.
        counts.update(zip(run.recorded, run.ending.repeats, strict=False))
        by_signature: Counter[int] = Counter()
        for launch, count in counts.items():
            by_signature[launch.signature] += count
        job = self.recordings.job(choice.recording.candidate)
        launches = sorted(run.launches_of(self._place), key=lambda x: (x != chosen, x.elements))
        return [
            DistinctLaunch(
                launch,
                launch_files(choice, launch),
                counts[launch],
                by_signature[launch.signature],
                has_own_case=launch != chosen and (choice.run_key, launch.files) in self._chosen,
                rerun=Rerun(job, run, launch, self.recordings.folder),
                is_widened=bool(run.step.widened),
            )
            for launch in launches
        ]


def launch_files(choice: CaseSource, launch: RecordedLaunch) -> list[LaunchFile]:
    """A recorded launch under each of its autotune configs."""
    return [LaunchFile(Path(choice.recording.folder, name)) for name in launch.files]


def _why_launches_may_be_missing(run: StepRun) -> Note | None:
    if run.outcome == "passed" and run.ending.reason:
        return Note("cut-short", {"why": run.ending.reason})
    return run.ending.deciding_guess


def configs_of(baseline: Sequence[Case]) -> list[BaselineConfig]:
    """The configs of the launches that the cases show, and then of those that they sum."""
    summed = [each for old in baseline if old.spent for each in old.spent.distinct]
    launches: list[Case | LaunchCost] = [*baseline, *summed]
    return [
        BaselineConfig(each.config_settings, each.tensors, each.cycles)
        for each in launches
        if each.config_settings is not None
    ]
