"""What is wrong with the markers that the survey found, or could not read."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.marker import names, suggest
from pytest_triton_sim.model import Kernel, KernelResult
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.recording.recordings import Recordings


@dataclass(frozen=True)
class MarkerChecks:
    scope: Scope
    recordings: Recordings

    @functools.cached_property
    def problems(self) -> list[str]:
        survey = self.recordings.survey
        unknown = (
            f"{marked.where}: wrong triton_sim marker: {complaint}"
            for marked in survey.marked
            for name in marked.kernels
            if (complaint := self._unknown(name))
        )
        return [*survey.problems, *unknown]

    def unread_budgets(self, kernel: Kernel, row: KernelResult) -> Iterator[str]:
        """A file that is not imported shows no markers, so its text has to tell."""
        if kernel.inlined:
            return
        root = self.scope.project.root.resolve()
        has_budget = any(case.max_cycles is not None for case in row.cases)
        for run in self.recordings.survey.runs:
            if run.outcome == "passed":
                continue
            file = root / run.step.id
            own, *conftests = map(_words, (file, *(f / "conftest.py" for f in file.parents)))
            reaches = self.recordings.may_reach(file, kernel)
            sets_one = "max_cycles" in own and (reaches or kernel.name in own)
            is_given_one = any(
                "max_cycles" in w and w & {kernel.name, file.stem} for w in conftests
            )
            if sets_one or (reaches and is_given_one and not has_budget):
                how = "does not import" if run.broke else "is skipped"
                yield f"the budgets in {run.step.id} were not checked, as it {how}: {run.reason}"

    def has_namesake(self, kernel: Kernel) -> bool:
        return sum(each.name == kernel.name for each in self._every_kernel) > 1

    def _unknown(self, name: str) -> str | None:
        def is_among(kernels: tuple[Kernel, ...]) -> bool:
            return any(names([name], kernel.id, kernel.name) for kernel in kernels)

        # A marker may name a kernel outside this run's operator modules.
        if is_among(self.scope.kernels) or is_among(self._every_kernel):
            return None
        known = (kernel.id if "::" in name else kernel.name for kernel in self._every_kernel)
        return f"no kernel is called {name!r}{suggest(name, known)}"

    @functools.cached_property
    def _every_kernel(self) -> tuple[Kernel, ...]:
        return find_kernels(self.scope.files, self.scope.project).kernels


@functools.cache
def _words(file: Path) -> set[str]:
    try:
        return set(re.findall(r"\w+", file.read_text("utf-8", "replace")))
    except OSError:
        return set()
