"""Says what a `ModelNew` does at its listed size that none of its smaller runs has done.

A kernel's own lines and loops are covered as for any driver. This is about the host code, and about
tensors that only the listed size touches in part, as a capped grid does, or twice.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.model import Action, Note, Touched
from pytest_triton_sim.recording.driver_runs import launch_files
from pytest_triton_sim.recording.policy.cases import CaseSource
from pytest_triton_sim.recording.policy.deeds import Deed, deeds_of, shown_by
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import Step, Want


@dataclass(frozen=True)
class ModelCoverage:
    recordings: Recordings
    checker: Checker | None
    #: The runs of the listed cases.
    known: Sequence[CaseSource]

    def first_missing(self, source: CaseSource, passed: Sequence[Step]) -> Note | None:
        """A note on the first thing that a run does, and none of the steps that passed."""

        @functools.cache
        def done_in(number: int) -> set[Deed]:
            runs = self.runs_of(passed[number])
            return {x for run in runs for deed in self._deeds(run) for x in shown_by(deed)}

        for deed in self._deeds(source):
            if not any(deed in done_in(number) for number in range(len(passed))):
                place = f"{Path(deed.file or '').name}:{deed.line}"
                return Note(deed.kind, {"name": deed.name, "verb": deed.verb, "place": place})
        return None

    def runs_of(self, step: Step) -> list[CaseSource]:
        """The recorded runs of a step, whether it is listed or shrunk."""
        if listed := [each for each in self.known if each.run.step.id == step.id]:
            return listed
        recording = self.recordings.record(self.known[0].recording.candidate, Want(steps=(step,)))
        return [CaseSource(recording, run, None) for run in recording.runs]

    def _deeds(self, source: CaseSource) -> Iterator[Deed]:
        def counts(action: Action) -> Sequence[Touched] | None:
            if action.recorded is None or self.checker is None:
                return None
            launch = source.run.recorded[action.recorded]
            return self.checker.count_touched(launch_files(source, launch)[0])

        return deeds_of([x for call in source.run.trace.calls for x in call.actions], counts)
