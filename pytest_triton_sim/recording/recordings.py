"""A session's recordings: made on demand, once per host, and searched for a kernel's launches."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.backends.protocol import Rerun
from pytest_triton_sim.discovery.drivers import MAX_CANDIDATES, Candidate, Plan
from pytest_triton_sim.files import folder_name, relative
from pytest_triton_sim.marker import names
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.recording import supervise
from pytest_triton_sim.recording.job import Job, Setup, Target, Wanted, place_key
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.origins import (
    Origin,
    Recording,
    Search,
    claims,
    fitness,
    largest,
    launches,
    size,
)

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
        only: Mapping[str, tuple[str, ...]],
        announce: Callable[[str], None],
    ) -> None:
        self._setup = setup
        self._folder = folder
        self._kernels = kernels
        self._plan = plan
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

    def search(self, kernel: Kernel, has_namesake: Callable[[Kernel], bool]) -> Search:
        """Each marker that claims the kernel gives a case. With none, the best launch does."""
        place = self.place(kernel)
        marked = [self._record(candidate) for candidate in self._marked_files(kernel)]
        if claimed := [
            origin for each in marked for origin in claims(each, kernel, place, has_namesake)
        ]:
            return Search(tuple(claimed), tuple(marked))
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
        unique = {recording.job.folder: recording for recording in (*recordings, *marked)}
        best = (min(found, key=fitness),) if found else ()
        return Search(best, tuple(unique.values()), len(candidates) > MAX_CANDIDATES)

    def may_reach(self, file: Path, kernel: Kernel) -> bool:
        return any(Path(each.file).resolve() == file for each in self._candidates(kernel))

    def smaller(self, origin: Origin, kernel: Kernel, search: Search) -> Origin | None:
        """What to try after a timeout: a smaller launch, else the marker's shape halved."""
        place, step = self.place(kernel), origin.run.step
        if origin.launch is not None:
            if step.marker is None:
                others = [o for each in search.recordings for o in launches(each, place)]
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

    def _marked_files(self, kernel: Kernel) -> list[Candidate]:
        near = {Path(c.file).resolve(): c for c in self._candidates(kernel) if c.kind == "test"}
        files = {}
        for marked in self.survey.marked:
            file = Path(marked.file)
            if names(marked.kernels, kernel.id, kernel.name) or (
                not marked.kernels and file in near
            ):
                files[file] = near.get(file) or Candidate(self._spelling[file], "test", None)
        return [files[file] for file in sorted(files)]

    @functools.cached_property
    def _spelling(self) -> dict[Path, str]:
        return {Path(file).resolve(): file for file in self._plan.marked}

    @functools.cached_property
    def _wanted(self) -> dict[tuple[str, str], dict[str, Wanted]]:
        """By driver. It covers unselected kernels too, so that selection changes no case."""
        wanted: dict[tuple[str, str], dict[str, Wanted]] = {}
        for kernel in (kernel for kernel in self._kernels if not kernel.inlined):
            for rank, each in enumerate(self._plan.candidates[kernel.id][:MAX_CANDIDATES]):
                entry = Wanted(each.owners, rank < _EAGER_FILES and each.distance is not None)
                wanted.setdefault((each.file, each.kind), {})[self.place(kernel)] = entry
        return wanted

    def _certain_jobs(self, kernels: Sequence[Kernel]) -> Iterator[Job]:
        """Those that some worker will need. From the last, as workers start from the first."""
        for kernel in reversed(kernels):
            yield from map(self._job, self._marked_files(kernel) or self._candidates(kernel)[:1])

    def _job(self, candidate: Candidate) -> Job:
        name = f"{relative(candidate.file, Path(self._setup.root))}-{candidate.kind}"
        return Job(
            self._setup,
            candidate.kind,
            (candidate.file,),
            str(self._folder / folder_name(name)),
            wanted=self._wanted.get((candidate.file, candidate.kind), {}),
            only=self._only.get(candidate.file, ()),
            task_file=candidate.task_file,
        )

    def _record(self, candidate: Candidate) -> Recording:
        job = self._job(candidate)
        return Recording(candidate, job, self._run(job, self._upcoming))

    def _run(self, job: Job, meanwhile: Iterable[Job] = ()) -> Journal:
        if job.folder not in self._journals:
            self._announce(f"recording {relative(job.files[0], Path(self._setup.root))}")
            self._journals[job.folder] = supervise.run_once(job, self._announce, iter(meanwhile))
        return self._journals[job.folder]


def _is_generic(symbol: str) -> bool:
    """Whether the name may start one of CANN's own kernels, such as `Add_...` or `aclnn...`."""
    return symbol[0].isupper() or "aclnn".startswith(symbol)
