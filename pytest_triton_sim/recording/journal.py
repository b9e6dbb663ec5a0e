"""Carries a driver's results to the parent: one line per entry, so that a crash loses nothing."""

from __future__ import annotations

import contextlib
from pathlib import Path

from pytest_triton_sim.recording import steps
from pytest_triton_sim.system import codec


class Journal:
    """What one job has given so far. Either side may `write`; `refresh` sees the other's entries.

    An entry is a step that `started`, a launch that it `recorded`, how it `ended`, a `marker`, a
    test that is `switched_off`, a `problem`, or that the job is `done`.
    """

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.runs: list[steps.StepRun] = []
        self.running: steps.StepRun | None = None
        self.markers: list[steps.FoundMarker] = []
        self.switched_off: list[steps.SwitchedOffTest] = []
        self.problems: list[str] = []
        self.done = False
        self._path = self.folder / "journal.jsonl"
        self._offset = 0
        self.refresh()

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
        elif kind == "marker":
            self.markers.append(codec.decode(steps.FoundMarker, data))
        elif kind == "switched_off":
            self.switched_off.append(codec.decode(steps.SwitchedOffTest, data))
        elif kind == "problem":
            self.problems.append(str(data))
        elif kind == "done":
            self.done = True
