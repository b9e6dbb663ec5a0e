"""Says what a `ModelNew` does at its listed size that none of its smaller runs has done.

A kernel's own lines and loops are covered as for any driver. This is about the host code, and about
tensors that only the listed size leaves partly untouched, as a capped grid does.
"""

from __future__ import annotations

import functools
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

#: The kinds of note which say that a launch may leave a part of a tensor untouched.
UNCOUNTED = ("uncounted-reads", "uncounted-writes", "uncounted-launch")
#: The kind for each that is known to.
_IF_UNCOUNTED = {"only-listed-reads": "uncounted-reads", "only-listed-writes": "uncounted-writes"}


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

        @functools.cache
        def done_in(number: int) -> set[_Deed]:
            runs = self._runs_of(passed[number])
            return {x for run in runs for deed in self._deeds(run) for x in _shown_by(deed)}

        for deed in self._deeds(source):
            if not any(deed in done_in(number) for number in range(len(passed))):
                place = f"{Path(deed.file or '').name}:{deed.line}"
                return Note(deed.kind, {"name": deed.name, "place": place})
        return None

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
            if action.kind == "launch":
                yield from self._untouched(source, action)

    def _untouched(self, source: CaseSource, action: Action) -> Iterator[_Deed]:
        place, found = (action.file, action.line), None
        if action.recorded is not None and self.checker:
            launch = source.run.recorded[action.recorded]
            found = self.checker.find_untouched(launch_files(source, launch)[0])
        if found is None:
            yield _Deed("uncounted-launch", *place, "")
        for each in found or ():
            kind = "only-listed" if each.is_counted else "uncounted"
            yield _Deed(f"{kind}-{each.verb}", *place, each.parameter)


def _shown_by(deed: _Deed) -> Iterator[_Deed]:
    """What a listed run may do, now that a smaller one has done this and passed."""
    if deed.kind not in UNCOUNTED:
        yield deed
    if deed.kind in _IF_UNCOUNTED:
        yield deed._replace(kind=_IF_UNCOUNTED[deed.kind])
        yield deed._replace(kind="uncounted-launch", name="")
