"""Finds wrong markers, and budgets that would otherwise lapse without a word."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.marker import covers, suggest
from pytest_triton_sim.discovery.testnames import tests_among
from pytest_triton_sim.model import Kernel, KernelResult
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import FoundMarker, Want, file_of
from pytest_triton_sim.system.files import relative

#: A budget, or a marker whose arguments come from a mapping.
_BUDGET = re.compile(r"\bmax_cycles\b|\btriton_sim\((?:[^()]*,)?\s*\*\*")
_NOT_IMPORTED = "which the chosen tests are not seen to import. Pass it to --triton-sim-modules"


@dataclass(frozen=True)
class MarkerChecks:
    """Checks the surveyed markers against the project's kernels and what the tests launched."""

    scope: Scope
    recordings: Recordings

    @functools.cached_property
    def problems(self) -> list[str]:
        survey = self.recordings.survey
        unknown = (
            f"{marked.where}: wrong triton_sim marker: {complaint}"
            for marked in survey.markers
            for name in marked.kernels
            if (complaint := self._why_unknown(name))
        )
        outside = (problem for marked in survey.markers for problem in self._out_of_scope(marked))
        return [*survey.problems, *unknown, *outside]

    def unchecked_budgets(self, kernel: Kernel, row: KernelResult) -> Iterator[str]:
        """Yields a problem for each budget that may be this kernel's, but that no case checks."""
        for marked, file in self.recordings.markers_for(kernel).items():
            if marked.max_cycles is None:
                continue
            recording = self.recordings.record(file, Want(marker=(marked.function, marked.index)))
            if why := self._why_unchecked(marked, recording):
                yield f"{marked.where}: max_cycles={marked.max_cycles} was not checked, as {why}"
        for run in self.recordings.survey.runs:
            if run.outcome != "passed" and self._may_have_budget(run.step.id, kernel, row):
                how = "does not import" if run.broke else "is skipped"
                why = f"it {how}: {run.ending.reason}"
                yield f"the budgets in {run.step.id} were not checked, as {why}"

    def same_named(self, kernel: Kernel) -> list[str]:
        """The places of the project's other kernels of that name."""
        others = (k for k in self._every_kernel if k.name == kernel.name and k.id != kernel.id)
        return list(map(self.recordings.place, others))

    def _why_unchecked(self, marked: FoundMarker, recording: Recording) -> str | None:
        if not (runs := recording.runs_of(marked)):
            failed = [run.ending.reason for run in recording.runs if run.step.kind == "import"]
            return ": ".join(["its test did not run", *filter(None, failed[:1])])
        launched = {each.place: each.name for run in runs for each in run.recorded}
        for place, name in launched.items():
            # A kernel outside this run has no id but its name.
            if place not in self._places and covers(marked.kernels, name, name):
                file = relative(file_of(place), self.scope.project.root.resolve())
                if place not in map(self.recordings.place, self._every_kernel):
                    return (
                        f"its test launches {name} in {file}, where no kernel was looked for or "
                        "found. Pass that file to --triton-sim-modules, or name the kernels meant"
                    )
                if self.scope.follows_drivers:
                    return f"its test launches {name} in {file}, {_NOT_IMPORTED}"
        if not marked.kernels and not launched and not recording.interrupted_goals(marked):
            reason = runs[-1].ending.reason
            return "its test launches no kernel" + (reason and f" ({runs[-1].outcome}: {reason})")
        return None

    def _may_have_budget(self, name: str, kernel: Kernel, row: KernelResult) -> bool:
        """Whether a file that did not import may budget a kernel, by its text and its imports'."""
        project = self.scope.project
        file = project.spell(project.root / name)
        loaded = {file, *project.closure(file)}
        reached = [k for k in self._every_kernel if project.spell(project.root / k.file) in loaded]
        if holders := list(filter(_has_budget, loaded)):
            # Only a budget that is plainly for other kernels lets this one off.
            concerned = {k.id for k in (*reached, *self._named_in(holders))}
            return not concerned or kernel.id in concerned
        if kernel.id not in {each.id for each in reached}:
            return False
        for conftest in (folder / "conftest.py" for folder in file.parents):
            given = {conftest, *project.closure(conftest)} if conftest.is_file() else ()
            for holder in filter(_has_budget, given):
                tests = tests_among(_words(holder))
                if tests & {file.stem, *_words(file)}:
                    return True
                named = [each.id for each in self._named_in([holder])]
                is_unchecked = all(case.max_cycles is None for case in row.cases)
                if (kernel.id in named and is_unchecked) or not (named or tests):
                    return True
        return False

    def _named_in(self, files: Sequence[Path]) -> list[Kernel]:
        return [k for k in self._every_kernel if any(k.name in _words(file) for file in files)]

    def _out_of_scope(self, marked: FoundMarker) -> Iterator[str]:
        """Yields a problem for a chosen driver's budget on a kernel that it does not import."""
        for name in marked.kernels if marked.max_cycles and self.scope.follows_drivers else ():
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


def _has_budget(file: Path) -> bool:
    return _BUDGET.search(_text(file)) is not None


@functools.cache
def _words(file: Path) -> set[str]:
    return set(re.findall(r"\w+", _text(file)))


@functools.cache
def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""
