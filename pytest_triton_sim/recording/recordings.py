"""Records the files that the policy asks for: on demand, and once per session and host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.discovery.drivers import Candidate, Plan
from pytest_triton_sim.discovery.marker import covers
from pytest_triton_sim.model import Case, DriverKind, Kernel, Shapes
from pytest_triton_sim.recording.job import DriverSetup, Job
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.policy import carry_out, cases, files
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.policy.unchecked import count_unchecked
from pytest_triton_sim.recording.steps import (
    Experiment,
    FoundMarker,
    KernelGoal,
    RequiredCase,
    Step,
    Want,
    place_key,
)
from pytest_triton_sim.recording.supervise import Supervisor
from pytest_triton_sim.system.files import folder_name, relative


@dataclass(frozen=True)
class Recordings:
    """A session's recordings."""

    #: What all its drivers share.
    setup: DriverSetup
    #: Runs the drivers whose launches are recorded.
    supervisor: Supervisor
    #: Runs the drivers whose launches are interpreted.
    verifier: Supervisor
    #: All kernels of the operator modules, selected or not.
    kernels: Sequence[Kernel]
    #: The kernels that the session measures, each with its cases in the baseline.
    selected: Mapping[Kernel, Sequence[Case]]
    #: The files that may launch each kernel.
    plan: Plan
    #: The size of launch that is wanted for a kernel without a marker.
    shapes: Shapes
    #: The baseline's cases, by the file of their driver.
    required: Mapping[Candidate, tuple[RequiredCase, ...]]
    #: The test ids to which the user restricted each file.
    only: Mapping[str, tuple[str, ...]]
    #: True for the simulator, which may crash on more programs than the chip has cores.
    prefers_small_grids: bool
    #: Whether launches are estimated, and not run.
    estimates: bool = True

    @property
    def folder(self) -> Path:
        return Path(self.setup.scratch)

    @property
    def measures_every_run(self) -> bool:
        """Whether each run that launches a kernel is one of its cases."""
        return self.estimates and self.shapes != "small"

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
            self.shapes,
            self.prefers_small_grids,
            self.estimates,
        )
        found = carry_out(cases.search(query), lambda order: self.record(*order))
        unchecked = count_unchecked(query, found) if found.choices else 0
        return replace(found, unchecked=unchecked, left_out=self.plan.left_out.get(kernel.id))

    def record(self, candidate: Candidate, want: Want) -> Recording:
        """What a file gives for a want.

        The same process serves what other kernels will want of the file, to import it only once.
        """
        job, want = self.job(candidate), self._with_goal(candidate, want)
        expected = self._expected_wants.get((candidate.file, candidate.kind), {})
        job = replace(job, wants=tuple({want.key: want, **expected}.values()))
        return _recording(candidate, job, self.supervisor.run(job, self._upcoming_jobs))

    def record_step(self, candidate: Candidate, step: Step) -> Recording:
        """The recording of one shrunk step."""
        name = folder_name(f"{step.test}-{step.marker_index}-{step.shrunk}")
        job = replace(self.job(candidate), step=step, folder=str(self.folder / name))
        return _recording(candidate, job, self.supervisor.run(job))

    def verify(self, candidate: Candidate, want: Want, experiment: Experiment) -> Recording:
        """What a file gives for a want, with its launches interpreted and its assertions judged."""
        job = self.job(candidate)
        setup = replace(job.setup, verifies=True, tunes=False, keep_tensor_data=False)
        # A step that follows earlier tests needs a process of its own, in which they run.
        identity = repr((experiment, want.key if experiment.follows_earlier_tests else None))
        folder = f"{job.folder}-{folder_name('verify', identity)}"
        job = replace(
            job, setup=setup, folder=folder, required=(), wants=(want,), experiment=experiment
        )
        return _recording(candidate, job, self.verifier.run(job))

    def kept_files(self) -> set[str]:
        """The files that this worker's drivers would have changed so far."""
        return self.supervisor.kept_files() | self.verifier.kept_files()

    def job(self, candidate: Candidate) -> Job:
        """The job for a file, as yet without any wants."""
        name = f"{relative(candidate.file, Path(self.setup.root))}-{candidate.kind}"
        with_task = self._generated.get(candidate.file, candidate)
        return Job(
            self.setup,
            candidate.kind,
            (candidate.file,),
            str(self.folder / folder_name(name)),
            goals=self._goals.get((candidate.file, candidate.kind), {}),
            required=self.required.get(Candidate(candidate.file, candidate.kind, None), ()),
            only=self.only.get(candidate.file, ()),
            task_file=with_task.task_file,
            model_file=with_task.model_file,
            helpers=self.plan.helpers.get(candidate.file, {}),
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
        found = (self.plan.helpers.get(file, {}) for file in job.files)
        job = replace(job, helpers={name: file for each in found for name, file in each.items()})
        return self.supervisor.run(job) if job.files else Journal(job.folder)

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
    def _generated(self) -> dict[str, Candidate]:
        candidates = (each for found in self.plan.candidates.values() for each in found)
        return {each.file: each for each in candidates if each.kind == "generated"}

    @functools.cached_property
    def _expected_wants(self) -> dict[tuple[str, DriverKind], dict[str, Want]]:
        """What the selected kernels will want of each file and kind of driver."""
        found: dict[tuple[str, DriverKind], dict[str, Want]] = {}
        for kernel, earlier in self.selected.items():
            for file, want in self._first_wants(kernel, earlier):
                found.setdefault((file.file, file.kind), {})[want.key] = want
        return found

    def _first_wants(
        self, kernel: Kernel, earlier: Sequence[Case]
    ) -> Iterator[tuple[Candidate, Want]]:
        """What the search for a kernel's cases will nearly always ask for, and of which files."""
        markers = self.markers_for(kernel)
        yield from ((file, Want(marker=(m.function, m.index))) for m, file in markers.items())
        for case in map(cases.as_required, earlier):
            if file := self.file_for(case):
                yield file, Want(case=case)
        only_budgets = not any(marker.chooses_cases for marker in markers)
        if not markers or (only_budgets and self.shapes != "small"):
            want = Want(place=self.place(kernel), shapes=self.shapes)
            candidates = files.candidates_of(kernel, self.kernels, self.plan)
            likely = files.likely_files(candidates) if len(self.selected) > 1 else candidates[:1]
            yield from ((file, self._with_goal(file, want)) for file in likely)

    def _with_goal(self, candidate: Candidate, want: Want) -> Want:
        goals = self._goals.get((candidate.file, candidate.kind), {})
        return replace(want, goal=goals.get(want.place)) if want.place else want

    @functools.cached_property
    def _upcoming_jobs(self) -> Iterator[Job]:
        """The jobs that some worker will need, for this one to take on while it waits.

        They come in reverse order, since the other workers start from the first.
        """
        for (file, kind), wants in reversed(self._expected_wants.items()):
            yield replace(self.job(Candidate(file, kind, None)), wants=tuple(wants.values()))


def _recording(candidate: Candidate, job: Job, journal: Journal) -> Recording:
    return Recording(
        candidate,
        journal.runs_for(job.wants[0]),
        job.folder,
        job.goals,
        journal.switched_off,
        journal.problems,
        journal.listed,
    )
