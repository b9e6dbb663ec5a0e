"""Says what a `ModelNew` does at its listed size that none of its smaller runs has done.

A kernel's own lines and loops are covered as for any driver. This is about the host code, and about
tensors that only the listed size leaves partly untouched, as a capped grid does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.model import Action, Note
from pytest_triton_sim.recording.driver_runs import launch_files
from pytest_triton_sim.recording.policy.cases import CaseSource
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import Step, Want


class _Deed(NamedTuple):
    """Something that a run does, as the parts of a note."""

    kind: str
    file: str | None
    line: int | None
    #: torch's operator, or the kernel's parameter.
    name: str


@dataclass(frozen=True)
class ModelCoverage:
    recordings: Recordings
    checker: Checker | None
    #: The runs of the listed cases.
    known: Sequence[CaseSource]

    def first_missing(self, source: CaseSource, passed: Sequence[Step]) -> Note | None:
        """A note on the first thing that a run does, and none of the steps that passed."""
        missing = list(self._deeds(source))
        for step in passed:
            if missing:
                done = {deed for each in self._runs_of(step) for deed in self._deeds(each)}
                missing = [deed for deed in missing if deed not in done]
        if not missing:
            return None
        kind, file, line, name = missing[0]
        return Note(kind, {"name": name, "place": f"{Path(file or '').name}:{line}"})

    def _runs_of(self, step: Step) -> list[CaseSource]:
        if listed := [each for each in self.known if each.run.step.id == step.id]:
            return listed
        recording = self.recordings.record(self.known[0].recording.candidate, Want(steps=(step,)))
        return [CaseSource(recording, run, None) for run in recording.runs]

    def _deeds(self, source: CaseSource) -> Iterator[_Deed]:
        actions = [action for call in source.run.trace.calls for action in call.actions]
        sizes: dict[int, int] = {}
        for use in (use for action in actions for use in action.uses):
            sizes[use.storage] = max(sizes.get(use.storage, 0), use.size)
        for action in actions:
            place = action.file, action.line
            if action.kind != "launch":
                yield _Deed("only-listed-runs", *place, action.name)
            if any(use.size < sizes[use.storage] for use in action.uses):
                yield _Deed("only-listed-slices", *place, "")
            for verb, parameter in self._touched_in_part(source, action):
                yield _Deed(f"only-listed-{verb}", *place, parameter)

    def _touched_in_part(self, source: CaseSource, action: Action) -> Sequence[tuple[str, str]]:
        if action.recorded is None or self.checker is None:
            return ()
        launch = source.run.recorded[action.recorded]
        checked = self.checker.check(launch_files(source, launch)[0], launch.empties)
        return checked.touched_in_part if checked else ()
