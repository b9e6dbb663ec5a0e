"""A session's recordings: made on demand, once per host, and searched for a kernel's launches."""

from __future__ import annotations

import functools
import math
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.backends.protocol import Rerun
from pytest_triton_sim.diagnosis.cases import without_number
from pytest_triton_sim.discovery.drivers import MAX_CANDIDATES, Candidate, Plan
from pytest_triton_sim.discovery.marker import names
from pytest_triton_sim.gate.comparison import total
from pytest_triton_sim.model import Case, Kernel
from pytest_triton_sim.recording import supervise
from pytest_triton_sim.recording.job import Job, Pin, Setup, Target, Wanted, place_key
from pytest_triton_sim.recording.journal import Journal, Marked
from pytest_triton_sim.recording.origins import (
    Origin,
    Recording,
    Search,
    claims,
    fitness,
    largest,
    launches,
    pinned,
    size,
)
from pytest_triton_sim.system.files import folder_name, relative

#: Up to this many files that lead to a kernel are all searched for the best size. Where there are
#: more, the first that launches it will do.
_FEW_FILES = 3
#: The first few files of a kernel try several variants of each test to reach it.
_EAGER_FILES = 2


class Recordings:
    def __init__(
        self,
        setup: Setup,
        folder: Path,
        kernels: Sequence[Kernel],
        selected: Sequence[Kernel],
        plan: Plan,
        pins: Mapping[Candidate, tuple[Pin, ...]],
        only: Mapping[str, tuple[str, ...]],
        announce: Callable[[str], None],
    ) -> None:
        self._setup = setup
        self._folder = folder
        self._kernels = kernels
        self._plan = plan
        self._pins = pins
        self._only = only
        self._announce = announce
        self._journals: dict[str, Journal] = {}
        self._upcoming = self._certain_jobs(selected)

    def place(self, kernel: Kernel) -> str:
        return place_key(Path(self._setup.root, kernel.file).resolve(), kernel.line)

    @functools.cached_property
    def survey(self) -> Journal:
        """The markers of every file that may have some."""
        job = Job(self._setup, "survey", self._plan.marked, str(self._folder / "survey"))
        return self._run(job) if job.files else Journal(Path(job.folder))

    def search(
        self,
        kernel: Kernel,
        earlier: Sequence[Case],
        namesakes: Callable[[Kernel], Collection[str]],
    ) -> Search:
        """Each marker and each of the baseline's cases gives a case. Else the best launch does."""
        place = self.place(kernel)
        obliged, origins, lost = [], [], []
        for marked in self.markers_for(kernel):
            obliged.append(self.of_marker(marked))
            origins += claims(obliged[-1], marked, kernel, place, namesakes)
        is_marked = bool(origins)
        for case in earlier:
            pin = pin_of(case)
            if any(pin.matches(origin.run.step) for origin in origins):
                continue
            recording = self.of_pin(pin)
            obliged += [recording] if recording else []
            if recording and (origin := pinned(recording, pin, place)):
                origins.append(origin)
            else:
                lost.append(case)
        if is_marked or (origins and not lost):
            return Search(tuple(origins), (), tuple(obliged))
        recordings, found = self._explore(kernel)
        found = [each for each in found if all(each.run is not other.run for other in origins)]
        origins += sorted(found, key=lambda each: (_unlikeness(each, lost), fitness(each)))[:1]
        cut_short = len(self._candidates(kernel)) > MAX_CANDIDATES
        return Search(tuple(origins), tuple(recordings), tuple(obliged), cut_short)

    def markers_for(self, kernel: Kernel) -> list[Marked]:
        """Those that name the kernel or none. Only running a test shows what it launches."""
        unique = dict.fromkeys(self.survey.marked)
        return [m for m in unique if not m.kernels or names(m.kernels, kernel.id, kernel.name)]

    def of_marker(self, marked: Marked) -> Recording:
        return self._record(Candidate(self._spelling[Path(marked.file)], "test", None))

    def of_pin(self, pin: Pin) -> Recording | None:
        """The recording of a baseline's driver, unless its file is gone or not to be run."""
        candidate = self._pinned.get(repr(pin))
        return self._record(candidate) if candidate else None

    def _explore(self, kernel: Kernel) -> tuple[list[Recording], list[Origin]]:
        """The candidates that were worth recording, and their launches of the kernel."""
        place = self.place(kernel)
        candidates = self._candidates(kernel)
        recordings = []
        found: list[Origin] = []
        few = sum(candidate.distance is not None for candidate in candidates) <= _FEW_FILES
        for candidate in candidates[:MAX_CANDIDATES]:
            own = [origin for origin in found if not origin.run.step.widened]
            is_ideal = any(not any(fitness(origin)) for origin in own)
            if is_ideal or (own and not (few and candidate.distance is not None)):
                break
            if any(origin.recording.candidate.file == candidate.file for origin in own):
                continue  # Its tests launched the kernel, so it need not run as a script too.
            recordings.append(self._record(candidate))
            found += launches(recordings[-1], place)
        return recordings, found

    def smaller(self, origin: Origin, kernel: Kernel, search: Search) -> Origin | None:
        """What to try after a timeout: a smaller launch, else the marker's shape halved."""
        place, step = self.place(kernel), origin.run.step
        if origin.launch is not None:
            if step.marker is None:
                recordings = search.recordings or (origin.recording,)
                others = [o for each in recordings for o in launches(each, place)]
            else:
                others = [o for o in launches(origin.recording, place) if o.run is origin.run]
            if below := [other for other in others if size(other) < size(origin)]:
                return max(below, key=size)
        if (
            step.marker is None
            or not step.marker.shape
            or step.marker.halved(step.shape) == step.shape
        ):
            return None
        name = f"{step.test}-{step.marker_index}-{step.shrunk + 1}"
        job = replace(
            origin.recording.job,
            step=replace(step, shrunk=step.shrunk + 1),
            folder=str(self._folder / folder_name(name)),
        )
        recording = Recording(origin.recording.candidate, job, self._run(job))
        return largest(recording, recording.journal.runs[-1], place)

    def rerun(self, origin: Origin, symbol: str, config: str | None) -> Rerun:
        """The command that makes this launch again, for the simulator."""
        launch = origin.launch
        assert launch is not None
        folder = self._folder / f"rerun-{uuid.uuid4().hex[:8]}"
        pins = {other.place: other.config for other in reversed(origin.run.recorded)}
        target = Target(
            place=launch.place,
            ordinal=launch.ordinal,
            symbol=f"{symbol}__simulated" if launch.shadowed or _is_generic(symbol) else symbol,
            configs={key: label for key, label in (pins | {launch.place: config}).items() if label},
            receipt=str(folder / "returned"),
        )
        setup = replace(self._setup, host=replace(self._setup.host, device=True))
        job = replace(
            origin.recording.job,
            setup=setup,
            folder=str(folder),
            step=origin.run.step,
            target=target,
        )

        def failure() -> str | None:
            return next((run.reason for run in Journal(folder).runs if run.broke), None)

        environment = supervise.child_environment(job)
        return Rerun(
            supervise.CHILD_ARGUMENTS,
            environment,
            Path(setup.cwd),
            target.symbol,
            Path(target.receipt),
            failure,
        )

    def _candidates(self, kernel: Kernel) -> tuple[Candidate, ...]:
        if not kernel.inlined:
            return self._plan.candidates[kernel.id]
        # Host code never names it, so only a neighbour's driver could show a launch of it.
        neighbours = (k for k in self._kernels if k.file == kernel.file and not k.inlined)
        return next((self._plan.candidates[k.id][:1] for k in neighbours), ())

    @functools.cached_property
    def _pinned(self) -> dict[str, Candidate]:
        """The file to run for each pin, by its text."""
        return {repr(pin): each for each, pins in self._pins.items() for pin in pins}

    @functools.cached_property
    def _spelling(self) -> dict[Path, str]:
        return {Path(file).resolve(): file for file in self._plan.marked}

    @functools.cached_property
    def _wanted(self) -> dict[tuple[str, str], dict[str, Wanted]]:
        """By driver. It covers unselected kernels too, so that selection changes no case."""
        wanted: dict[tuple[str, str], dict[str, Wanted]] = {}
        for kernel in (kernel for kernel in self._kernels if not kernel.inlined):
            for rank, each in enumerate(self._plan.candidates[kernel.id][:MAX_CANDIDATES]):
                eagerly = rank < _EAGER_FILES and each.distance is not None
                entry = Wanted(each.owners, each.leading, eagerly)
                wanted.setdefault((each.file, each.kind), {})[self.place(kernel)] = entry
        return wanted

    @functools.cached_property
    def _task_files(self) -> dict[str, str]:
        candidates = (each for found in self._plan.candidates.values() for each in found)
        return {each.file: each.task_file for each in candidates if each.task_file}

    def _certain_jobs(self, kernels: Sequence[Kernel]) -> Iterator[Job]:
        """Those that some worker will need. From the last, as workers start from the first."""
        for kernel in reversed(kernels):
            files = [self._spelling[Path(marked.file)] for marked in self.markers_for(kernel)]
            marked = [Candidate(file, "test", None) for file in files]
            yield from map(self._job, marked or self._candidates(kernel)[:1])

    def _job(self, candidate: Candidate) -> Job:
        name = f"{relative(candidate.file, Path(self._setup.root))}-{candidate.kind}"
        return Job(
            self._setup,
            candidate.kind,
            (candidate.file,),
            str(self._folder / folder_name(name)),
            wanted=self._wanted.get((candidate.file, candidate.kind), {}),
            pins=self._pins.get(Candidate(candidate.file, candidate.kind, None), ()),
            only=self._only.get(candidate.file, ()),
            task_file=self._task_files.get(candidate.file),
        )

    def _record(self, candidate: Candidate) -> Recording:
        job = self._job(candidate)
        return Recording(candidate, job, self._run(job, self._upcoming))

    def _run(self, job: Job, meanwhile: Iterable[Job] = ()) -> Journal:
        if job.folder not in self._journals:
            self._announce(f"recording {relative(job.files[0], Path(self._setup.root))}")
            self._journals[job.folder] = supervise.run_once(job, self._announce, iter(meanwhile))
        return self._journals[job.folder]


def pin_of(case: Case) -> Pin:
    return Pin(without_number(case.id), case.driver, whole=total(case) is not None)


def _unlikeness(origin: Origin, lost: Sequence[Case]) -> int:
    """0 for a baseline's test under a new name, 1 for a launch of such a case's size, else 2."""
    step = origin.run.step
    code = [(case.driver.digest, case.driver.parameters) for case in lost if case.driver]
    if step.digest and (step.digest, step.parameters) in code:
        return 0
    sizes = (max((math.prod(t.shape) for t in case.tensors.values()), default=0) for case in lost)
    return 1 if size(origin) in sizes else 2


def _is_generic(symbol: str) -> bool:
    """Whether the name may start one of CANN's own kernels, such as `Add_...` or `aclnn...`."""
    return symbol[0].isupper() or "aclnn".startswith(symbol)
