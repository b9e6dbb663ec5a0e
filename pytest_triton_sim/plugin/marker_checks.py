"""Finds wrong markers, and budgets that would otherwise lapse without a word."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.marker import covers, suggest
from pytest_triton_sim.model import Kernel, KernelResult
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.unread_budgets import may_have_budget
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import FoundMarker, Want, file_of
from pytest_triton_sim.system.files import relative

_NOT_IMPORTED = "which the chosen tests are not seen to import. Pass it to --triton-sim-modules"


@dataclass(frozen=True)
class MarkerChecks:
    """Checks the surveyed markers against the project's kernels and what the tests launched."""

    scope: Scope
    recordings: Recordings

    @functools.cached_property
    def problems(self) -> list[str]:
        """What is wrong with the markers, whichever kernel is being measured."""
        survey = self.recordings.survey
        problems = list(survey.problems)
        for marked in survey.markers:
            for complaint in filter(None, map(self._why_unknown, marked.kernels)):
                problems.append(f"{marked.where}: wrong triton_sim marker: {complaint}")
        for marked in survey.markers:
            problems += self._check_in_scope(marked)
        return problems

    def unchecked_budgets(self, kernel: Kernel, row: KernelResult) -> Iterator[str]:
        """Yield a problem for each budget that may be this kernel's, but that no case checks."""
        for marked, file in self.recordings.markers_for(kernel).items():
            if marked.max_cycles is None:
                continue
            recording = self.recordings.record(file, Want(marker=(marked.function, marked.index)))
            if why := self._why_unchecked(marked, recording):
                yield f"{marked.where}: max_cycles={marked.max_cycles} was not checked, as {why}"
        project = self.scope.project
        for run in self.recordings.survey.runs:
            if run.outcome == "passed":
                continue
            unread = project.spell(project.root / run.step.id)
            if may_have_budget(unread, row, self._every_kernel, project):
                how = "does not import" if run.broke else "is skipped"
                why = f"it {how}: {run.ending.reason}"
                yield f"the budgets in {run.step.id} were not checked, as {why}"

    def same_named(self, kernel: Kernel) -> list[str]:
        """The places of the project's other kernels of that name."""
        others = (k for k in self._every_kernel if k.name == kernel.name and k.id != kernel.id)
        return list(map(self.recordings.place, others))

    def _why_unchecked(self, marked: FoundMarker, recording: Recording) -> str | None:
        """Say why no kernel of this run answers for a marker's budget, if none does."""
        runs = recording.runs_of(marked)
        if not runs:
            imports = [run for run in recording.runs if run.step.kind == "import"]
            if imports and imports[0].ending.reason:
                return f"its test did not run: {imports[0].ending.reason}"
            return "its test did not run"
        launched = {each.place: each.name for run in runs for each in run.recorded}
        for place, name in launched.items():
            # A kernel outside this run has no id but its name.
            if place in self._places or not covers(marked.kernels, name, name):
                continue
            file = relative(file_of(place), self.scope.project.root.resolve())
            if place not in map(self.recordings.place, self._every_kernel):
                return (
                    f"its test launches {name} in {file}, where no kernel was looked for or "
                    "found. Pass that file to --triton-sim-modules, or name the kernels meant"
                )
            if self.scope.follows_drivers:
                return f"its test launches {name} in {file}, {_NOT_IMPORTED}"
        if marked.kernels or launched or recording.interrupted_goals(marked):
            return None
        if runs[-1].ending.reason:
            return f"its test launches no kernel ({runs[-1].outcome}: {runs[-1].ending.reason})"
        return "its test launches no kernel"

    def _check_in_scope(self, marked: FoundMarker) -> Iterator[str]:
        """Yield a problem for a chosen driver's budget on a kernel that it does not import."""
        if not (marked.max_cycles and self.scope.follows_drivers):
            return
        for name in marked.kernels:
            if not _is_among(name, self.scope.kernels) and _is_among(name, self._every_kernel):
                budget = f"{marked.where}: max_cycles={marked.max_cycles}"
                yield f"{budget} was not checked, as {name} is in a module {_NOT_IMPORTED}"

    @functools.cached_property
    def _places(self) -> set[str]:
        return set(map(self.recordings.place, self.scope.kernels))

    def _why_unknown(self, name: str) -> str | None:
        # A marker may name a kernel outside this run's operator modules.
        if _is_among(name, self.scope.kernels) or _is_among(name, self._every_kernel):
            return None
        known = (kernel.id if "::" in name else kernel.name for kernel in self._every_kernel)
        return f"no kernel is called {name!r}{suggest(name, known)}"

    @functools.cached_property
    def _every_kernel(self) -> tuple[Kernel, ...]:
        return find_kernels(self.scope.files, self.scope.project).kernels


def _is_among(name: str, kernels: Sequence[Kernel]) -> bool:
    return any(covers([name], kernel.id, kernel.name) for kernel in kernels)
