"""Carries a driver's results to the parent: one line per entry, so that a crash loses nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pytest_triton_sim.recording import steps
from pytest_triton_sim.system import codec

FILE = "journal.jsonl"
T = TypeVar("T")


class Journal:
    """What a file's jobs have given so far.

    The parent and the driver's process each have one on the same file. Either may `write` entries,
    whose kinds are the keywords, and `refresh` reads those of the other.
    """

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        #: From the entries `started`, `recorded` and `ended`. `abandoned` takes the last one back.
        self.runs: list[steps.StepRun] = []
        #: The run that has started and not ended.
        self.running: steps.StepRun | None = None
        #: From the entries `listed`, `marker`, `switched_off` and `problem`.
        self.listed: list[steps.ListedTest] = []
        self.markers: list[steps.FoundMarker] = []
        self.switched_off: list[steps.SwitchedOffTest] = []
        self.problems: list[str] = []
        #: The files that the drivers would have changed, but for the sandbox.
        self.kept_files: set[str] = set()
        #: Whether the file failed outside any step, so that no other process would get further.
        self.cannot_start = False
        #: Whether a run might end otherwise next time, as after a crash. It is not cached then.
        self.is_unrepeatable = False
        #: From the entries `served`: the indices of the runs for each want.
        self._served: dict[str, list[int]] = {}
        self._path = self.folder / FILE
        self._offset = 0
        self.refresh()

    def lacks(self, want: steps.Want) -> bool:
        """Whether a want has yet to be served."""
        return want.key not in self._served and not self.cannot_start

    def runs_for(self, want: steps.Want) -> list[steps.StepRun]:
        """The file's import, and the runs that a want asked for."""
        imports = [run for run in self.runs if run.step.kind == "import"]
        own = [self.runs[index] for index in self._served.get(want.key, ())]
        return imports[:1] + own if own else imports

    def serve(self, want: steps.Want, runs: Iterable[steps.StepRun]) -> None:
        """Notes that these runs are all that a want asked for."""
        indices = {id(run): index for index, run in enumerate(self.runs)}
        self.write(served=(want.key, list({indices[id(run)]: None for run in runs})))

    def write(self, **entries: object) -> None:
        with self._path.open("ab") as stream:
            for entry in entries.items():
                # The leading newline keeps this entry apart from a line that a crash cut short.
                stream.write(f"\n{codec.dumps(entry)}\n".encode())
        self.refresh()

    def refresh(self) -> None:
        try:
            with self._path.open("rb") as stream:
                stream.seek(self._offset)
                whole, newline, _ = stream.read().rpartition(b"\n")
        except FileNotFoundError:
            return
        self._offset += len(whole) + len(newline)
        for line in filter(None, whole.split(b"\n")):
            with contextlib.suppress(ValueError):
                self._add(*codec.loads(tuple[str, object], line))

    def _add(self, kind: str, data: object) -> None:
        if kind == "started":
            self.running = steps.StepRun(codec.decode(steps.Step, data))
            self.runs.append(self.running)
        elif kind == "recorded" and self.runs:
            self.runs[-1].recorded.append(codec.decode(steps.RecordedLaunch, data))
        elif kind == "ended" and self.runs:
            self.runs[-1].ending, self.running = codec.decode(steps.Ending, data), None
        elif kind == "abandoned" and self.running:
            self.runs, self.running = self.runs[:-1], None
        elif kind == "served":
            key, indices = codec.decode(tuple[str, list[int]], data)
            self._served[key] = indices
        elif kind == "listed":
            _add_once(self.listed, codec.decode(steps.ListedTest, data))
        elif kind == "marker":
            _add_once(self.markers, codec.decode(steps.FoundMarker, data))
        elif kind == "switched_off":
            _add_once(self.switched_off, codec.decode(steps.SwitchedOffTest, data))
        elif kind == "problem":
            _add_once(self.problems, str(data))
        elif kind == "kept_files":
            self.kept_files.update(codec.decode(list[str], data))
        self.cannot_start |= kind == "cannot_start"
        self.is_unrepeatable |= kind == "is_unrepeatable"


def _add_once(entries: list[T], entry: T) -> None:
    """Adds an entry that each of a file's jobs writes again."""
    if entry not in entries:
        entries.append(entry)
