"""Which recorded launches a kernel's cases come from."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.marker import names
from pytest_triton_sim.model import Driver, Kernel
from pytest_triton_sim.recording.job import Job, Pin, distance
from pytest_triton_sim.recording.journal import Journal, Marked, Recorded, Run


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

    @property
    def driver(self) -> Driver:
        run, step = self.run, self.run.step
        how = {"failed": "broke", "skipped": "was skipped", "timeout": "timed out"}
        stopped = f"{how.get(run.outcome, run.outcome)}: {run.reason}".rstrip(": ")
        return Driver(
            step.function or step.id,
            self.recording.candidate.kind,
            step.parameters,
            step.digest,
            marked=step.marker is not None,
            stopped=None if run.outcome == "passed" else stopped,
        )

    @property
    def others(self) -> list[Origin]:
        """The run's other distinct launches of the kernel, smallest first."""
        place = self.launch.place if self.launch else None
        rest = (each for each in self.run.recorded if each.place == place and each != self.launch)
        return sorted((replace(self, launch=each) for each in rest), key=size)


@dataclass(frozen=True)
class Search:
    """What looking for one kernel gave. It is `cut_short` if more files might have been tried.

    `recordings` are those of its candidates, and `obliged` those with markers or a baseline's case.
    """

    origins: tuple[Origin, ...]
    recordings: tuple[Recording, ...]
    obliged: tuple[Recording, ...] = ()
    cut_short: bool = False


def launches(recording: Recording, place: str) -> list[Origin]:
    return [
        Origin(recording, run, launch)
        for run in recording.journal.runs
        for launch in run.recorded
        if launch.place == place
    ]


def claims(
    recording: Recording,
    marked: Marked,
    kernel: Kernel,
    place: str,
    namesakes: Callable[[Kernel], Collection[str]],
) -> list[Origin]:
    """A marker's origins for this kernel, whether or not they made the launch.

    `namesakes` gives the places of the project's other kernels of that name.
    """
    origins = [largest(recording, run, place) for run in recording.journal.runs_of(marked)]
    launched = any(origin.launch for origin in origins)
    if not marked.kernels:
        is_about = launched or place in on_the_way(recording, marked)
    elif launched or kernel.name not in marked.kernels:
        is_about = names(marked.kernels, kernel.id, kernel.name)
    else:
        # A bare name that several kernels bear means those that the test launches, or reaches.
        others, wanted = set(namesakes(kernel)), recording.job.wanted
        is_taken = any(each.place in others for o in origins for each in o.run.recorded)
        is_about = not is_taken and (place in wanted or others.isdisjoint(wanted))
    if not is_about:
        return []
    return [o for o in origins if o.launch or o.run.outcome != "passed"] or origins[-1:]


def on_the_way(recording: Recording, marked: Marked) -> set[str]:
    """The places of the kernels that a marker's test leads to, if it stopped before its end."""
    # A budget must not lapse because its test was skipped.
    stopped = {
        run.step.owner
        for run in recording.journal.runs_of(marked)
        if run.broke or (run.outcome != "passed" and marked.max_cycles is not None)
    }
    wanted = recording.job.wanted.items()
    return {place for place, each in wanted if not stopped.isdisjoint(each.leading)}


def pinned(recording: Recording, pin: Pin, place: str) -> Origin | None:
    """The origin of a baseline's case, or None if its driver is gone."""
    runs = recording.journal.runs
    own = sorted((run for run in runs if pin.matches(run.step)), key=lambda r: r.step.id != pin.id)
    if own and pin.driver and pin.driver.marked:
        return largest(recording, own[0], place)
    if own:
        made = (origin for origin in launches(recording, place) if origin.run is own[0])
        return min(made, key=fitness, default=Origin(recording, own[0], None))
    # Its file does not import, or is skipped: that is how the driver itself has ended.
    for run in (run for run in runs if run.step.kind == "import" and run.outcome != "passed"):
        step = replace(run.step, id=pin.id)
        if driver := pin.driver:
            step = replace(step, function=driver.id, parameters=driver.parameters)
        return Origin(recording, Run(step, ending=run.ending), None)
    return None


def largest(recording: Recording, run: Run, place: str) -> Origin:
    own = [Origin(recording, run, launch) for launch in run.recorded if launch.place == place]
    return max(own, key=size, default=Origin(recording, run, None))


def size(origin: Origin) -> int:
    return origin.launch.elements if origin.launch else 0


def fitness(origin: Origin) -> tuple[bool, bool, float]:
    """Lower is better: the tests' own shapes, then computed inputs, then a size near the ideal."""
    unreliable = not (origin.launch and origin.launch.reliable)
    return bool(origin.run.step.widened), unreliable, distance(size(origin))
