"""Records the files that the policy asks for: on demand, and once per session and host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.discovery.drivers import Candidate, Plan
from pytest_triton_sim.discovery.marker import covers
from pytest_triton_sim.model import Case, Kernel
from pytest_triton_sim.recording import supervise
from pytest_triton_sim.recording.job import DriverSetup, Job
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.policy import carry_out, cases, files
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.steps import FoundMarker, KernelGoal, RequiredCase, Step, place_key
from pytest_triton_sim.system.files import folder_name, relative


@dataclass(frozen=True)
class Recordings:
    """A session's recordings. `required` and `only` are as in a `Job`, by driver file."""

    setup: DriverSetup
    folder: Path
    kernels: Sequence[Kernel]
    selected: Sequence[Kernel]
    plan: Plan
    required: Mapping[Candidate, tuple[RequiredCase, ...]]
    only: Mapping[str, tuple[str, ...]]
    announce: Callable[[str], None]
    _journals: dict[str, Journal] = field(default_factory=dict)

    def search(
        self, kernel: Kernel, earlier: Sequence[Case], same_named: Callable[[], Collection[str]]
    ) -> cases.SearchResult:
        """Finds a kernel's cases. `earlier` are its cases in the baseline."""
        query = cases.KernelQuery(
            kernel,
            self.place(kernel),
            files.candidates_of(kernel, self.kernels, self.plan),
            self.markers_for(kernel),
            [(case, self.file_for(cases.as_required(case))) for case in earlier],
            same_named,
        )
        return carry_out(cases.search(query), self.record)

    def record(self, candidate: Candidate, step: Step | None = None) -> Recording:
        """The recording of a file, or of one shrunk `step` of it."""
        job = self.job(candidate)
        if step is not None:
            name = folder_name(f"{step.test}-{step.marker_index}-{step.shrunk}")
            job = replace(job, step=step, folder=str(self.folder / name))
        ran = self._run(job, () if step else self._upcoming)
        return Recording(candidate, ran.runs, job.folder, job.goals, ran.switched_off, ran.problems)

    def job(self, candidate: Candidate) -> Job:
        name = f"{relative(candidate.file, Path(self.setup.root))}-{candidate.kind}"
        return Job(
            self.setup,
            candidate.kind,
            (candidate.file,),
            str(self.folder / folder_name(name)),
            goals=self._goals.get((candidate.file, candidate.kind), {}),
            required=self.required.get(Candidate(candidate.file, candidate.kind, None), ()),
            only=self.only.get(candidate.file, ()),
            task_file=self._task_files.get(candidate.file),
        )

    def place(self, kernel: Kernel) -> str:
        return place_key(Path(self.setup.root, kernel.file).resolve(), kernel.line)

    @functools.cached_property
    def kernel_ids(self) -> dict[str, str]:
        """The id of the kernel at each place."""
        return {self.place(kernel): kernel.id for kernel in self.kernels}

    @functools.cached_property
    def survey(self) -> Journal:
        """The markers of every file that may have some."""
        job = Job(self.setup, "survey", self.plan.marked, str(self.folder / "survey"))
        return self._run(job) if job.files else Journal(job.folder)

    def markers_for(self, kernel: Kernel) -> dict[FoundMarker, Candidate]:
        """The markers that name the kernel or none, each with its file.

        Only running a test shows what it launches.
        """
        found = (m for m in self.survey.markers if covers(m.kernels, kernel.id, kernel.name))
        return {marker: self._marked_files[marker.file] for marker in found}

    def file_for(self, case: RequiredCase) -> Candidate | None:
        """The file of a baseline's driver, unless it is gone or not to be run."""
        return self._required_files.get(repr(case))

    @functools.cached_property
    def _required_files(self) -> dict[str, Candidate]:
        return {repr(case): file for file, each in self.required.items() for case in each}

    @functools.cached_property
    def _marked_files(self) -> dict[str, Candidate]:
        return {str(Path(f).resolve()): Candidate(f, "test", None) for f in self.plan.marked}

    @functools.cached_property
    def _goals(self) -> dict[tuple[str, str], dict[str, KernelGoal]]:
        return files.goals_by_driver(self.plan, {k.id: self.place(k) for k in self.kernels})

    @functools.cached_property
    def _task_files(self) -> dict[str, str]:
        candidates = (each for found in self.plan.candidates.values() for each in found)
        return {each.file: each.task_file for each in candidates if each.task_file}

    @functools.cached_property
    def _upcoming(self) -> Iterator[Job]:
        """The jobs that some worker will need. From the last, as workers start from the first."""
        for kernel in reversed(self.selected):
            likeliest = files.candidates_of(kernel, self.kernels, self.plan)[:1]
            yield from map(self.job, self.markers_for(kernel).values() or likeliest)

    def _run(self, job: Job, meanwhile: Iterable[Job] = ()) -> Journal:
        if job.folder not in self._journals:
            self.announce(f"recording {relative(job.files[0], Path(self.setup.root))}")
            self._journals[job.folder] = supervise.run_once(job, self.announce, iter(meanwhile))
        return self._journals[job.folder]
