"""Hands the runs that the policy chose to the runner, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery.marker import covers
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.model import Case, Config, Driver, Kernel, Note, Status, TensorInfo
from pytest_triton_sim.recording import reasons
from pytest_triton_sim.recording.policy import cases
from pytest_triton_sim.recording.policy.cases import CaseSource, SearchResult
from pytest_triton_sim.recording.policy.launches import can_be_summed, kind_of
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


@dataclass(frozen=True)
class BaselineConfig:
    """The autotune config that the baseline used for a launch on such tensors."""

    config: Config | None
    tensors: dict[str, TensorInfo]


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
    #: Configs to try first, so that the run is compared like with like.
    baseline_configs: Sequence[BaselineConfig] = ()
    #: Whether the baseline's figure was timed on a device.
    baseline_is_from_board: bool = False
    #: Whether a smaller launch may take its place if our tools cannot handle it.
    allow_smaller: bool = False


def largest_first(
    recordings: Recordings,
    kernel: Kernel,
    search: SearchResult,
    choice: CaseSource,
    baseline: Sequence[Case],
) -> Iterator[DriverRun]:
    """Yields the run of a `choice`, and then ever smaller ones to try if that fails.

    A marker's shape is halved and recorded only when the next run is asked for.
    `baseline` has the kernel's cases in the baseline.
    """
    own = [old for old in baseline if cases.as_required(old).matches(choice.run.step)]
    while True:
        yield _describe(recordings, kernel, choice, own, baseline)
        smaller = cases.after_timeout(choice, search.explored)
        if smaller is None:
            return
        if isinstance(smaller, Step):
            recording = recordings.record_step(choice.recording.candidate, smaller)
            smaller = cases.largest(recording, recording.runs[-1], recordings.place(kernel))
        choice = smaller


def _describe(
    recordings: Recordings,
    kernel: Kernel,
    choice: CaseSource,
    own_baseline: Sequence[Case],
    baseline: Sequence[Case],
) -> DriverRun:
    run, step, place = choice.run, choice.run.step, recordings.place(kernel)
    # A test's launch serves also for the kernels that its marker does not name.
    is_budgeted = step.marker and covers(step.marker.kernels, kernel.id, kernel.name)
    budget = step.budget if is_budgeted else None
    has_total = any(cases.as_required(old).has_total for old in own_baseline)
    needs_total = has_total or budget is not None
    launches = _distinct_launches(recordings, choice, place)
    total = max(run.ending.launches.get(place, 0), len(launches))
    gap = _why_launches_may_be_missing(run)
    if not can_be_summed([launch.count for launch in launches], total, needs_total):
        launches, gap = launches[:1], Note("too-many-launches")
    earlier = own_baseline or baseline
    return DriverRun(
        step.id,
        launches,
        _driver(recordings, choice),
        no_launch=reasons.explain_run(run),
        shape=step.shape,
        max_cycles=budget,
        timeout=step.marker.timeout if step.marker else None,
        total=total,
        gap=gap,
        needs_total=needs_total,
        notes=[step.note] if step.note else [],
        baseline_configs=_configs_of(earlier),
        baseline_is_from_board={old.evidence for old in earlier} == {"board"},
        allow_smaller=recordings.shapes == "large" and not own_baseline and not step.marker,
    )


def _why_launches_may_be_missing(run: StepRun) -> Note | None:
    if run.outcome == "passed" and run.ending.reason:
        return Note("cut-short", {"why": run.ending.reason})
    return run.ending.deciding_guess


def _configs_of(baseline: Sequence[Case]) -> list[BaselineConfig]:
    """The configs of the launches that the cases show, and then of those that they sum."""
    found = [BaselineConfig(old.config_settings, old.tensors) for old in baseline]
    for old in baseline:
        summed = old.spent.distinct if old.spent else ()
        found += [BaselineConfig(each.config_settings, each.tensors) for each in summed]
    return found


def _driver(recordings: Recordings, choice: CaseSource) -> Driver:
    step, ending, ids = choice.run.step, choice.run.ending, recordings.kernel_ids
    stopped = None
    if ending.outcome != "passed":
        stopped = f"{_STOPPED.get(ending.outcome, ending.outcome)}: {ending.reason}".rstrip(": ")
    return Driver(
        step.function or step.id,
        choice.recording.candidate.kind,
        step.parameters,
        step.digest,
        marked=step.marker is not None,
        stopped=stopped,
        kernels={ids[place]: count for place, count in ending.launches.items() if place in ids},
    )


def _distinct_launches(
    recordings: Recordings, choice: CaseSource, place: str
) -> list[DistinctLaunch]:
    """The run's launches of the kernel: the chosen one, and then the others, smallest first."""
    run, chosen = choice.run, choice.launch
    counts = dict.fromkeys(run.recorded, 1)  # A crash leaves no counts.
    counts.update(zip(run.recorded, run.ending.repeats, strict=False))
    by_signature: Counter[int] = Counter()
    for launch, count in counts.items():
        by_signature[launch.signature] += count
    shows_each_kind = recordings.shapes == "all" and not run.step.marker
    job = recordings.job(choice.recording.candidate)
    return [
        DistinctLaunch(
            launch,
            [LaunchFile(Path(choice.recording.folder, name)) for name in launch.files],
            counts[launch],
            by_signature[launch.signature],
            has_own_case=bool(shows_each_kind and chosen and kind_of(launch) != kind_of(chosen)),
            rerun=Rerun(job, run, launch, recordings.folder),
        )
        for launch in sorted(run.launches_of(place), key=lambda x: (x != chosen, x.elements))
    ]
