"""Which recorded launches a kernel's cases come from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.marker import Marker, names
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.recording.job import Job, distance
from pytest_triton_sim.recording.journal import Journal, Recorded, Run


@dataclass(frozen=True)
class Recording:
    """One driver file's job, and what came of it."""

    candidate: Candidate
    job: Job
    journal: Journal


@dataclass(frozen=True)
class Origin:
    """Where a case comes from. A marker's step may have failed to make its `launch`."""

    recording: Recording
    run: Run
    launch: Recorded | None

    @property
    def paths(self) -> list[Path]:
        files = self.launch.files if self.launch else ()
        return [self.recording.journal.folder / name for name in files]


@dataclass(frozen=True)
class Search:
    """What looking for one kernel gave. It is `cut_short` if more files might have been tried."""

    origins: tuple[Origin, ...]
    recordings: tuple[Recording, ...]
    cut_short: bool = False


def launches(recording: Recording, place: str) -> list[Origin]:
    return [
        Origin(recording, run, launch)
        for run in recording.journal.runs
        for launch in run.recorded
        if launch.place == place
    ]


def claims(
    recording: Recording, kernel: Kernel, place: str, has_namesake: Callable[[Kernel], bool]
) -> list[Origin]:
    """One origin for each marker that is about this kernel, whether or not it made the launch."""
    # Skipped variants come before the one that ran, so the last run of each marker counts.
    runs = {
        ((run.step.test or "").partition("[")[0], run.step.marker_index): run
        for run in recording.journal.runs
        if run.step.marker is not None
    }
    origins = (largest(recording, run, place) for run in runs.values())
    return [origin for origin in origins if _is_about(origin, kernel, place, has_namesake)]


def _is_about(
    origin: Origin, kernel: Kernel, place: str, has_namesake: Callable[[Kernel], bool]
) -> bool:
    run = origin.run
    marker = run.step.marker or Marker()
    if not (named := marker.kernels):
        # A budget must not lapse because its test was skipped.
        stopped = run.broke or (run.outcome != "passed" and marker.max_cycles is not None)
        was_on_its_way = stopped and run.step.owner in origin.recording.candidate.owners
        return origin.launch is not None or was_on_its_way
    if origin.launch is not None or kernel.name not in named:
        return names(named, kernel.id, kernel.name)
    # A bare name that several kernels bear means the one that the test reaches.
    if any(other.name == kernel.name for other in run.recorded):
        return False
    return place in origin.recording.job.wanted or not has_namesake(kernel)


def largest(recording: Recording, run: Run, place: str) -> Origin:
    own = [Origin(recording, run, launch) for launch in run.recorded if launch.place == place]
    return max(own, key=size, default=Origin(recording, run, None))


def size(origin: Origin) -> int:
    return origin.launch.elements if origin.launch else 0


def fitness(origin: Origin) -> tuple[bool, bool, float]:
    """Lower is better: the tests' own shapes, then computed inputs, then a size near the ideal."""
    unreliable = not (origin.launch and origin.launch.reliable)
    return bool(origin.run.step.widened), unreliable, distance(size(origin))
