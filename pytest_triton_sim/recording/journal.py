"""What a driver's process tells the parent: one line per event, so that a crash loses nothing."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pytest_triton_sim.recording.job import Step
from pytest_triton_sim.system import codec

Outcome = Literal["passed", "skipped", "xfailed", "failed", "timeout"]


@dataclass(frozen=True)
class Recorded:
    """A launch. `files` hold it under each candidate autotune config, the preferred one first.

    It is `shadowed` if the name of an earlier launch starts with its own. Launches of one run
    that differ only in their values share a `signature`. It is `guessed` if host code had read
    made-up values by then.
    """

    place: str
    name: str
    files: tuple[str, ...]
    elements: int
    ordinal: int
    shadowed: bool
    reliable: bool
    config: str | None = None
    signature: int = 0
    guessed: bool = False


@dataclass(frozen=True)
class Ending:
    """`launches` counts every launch by place, kept or not, and `repeats` each recorded one.

    A script that `passed` with a `reason` was cut short.
    """

    outcome: Outcome
    reason: str = ""
    launches: dict[str, int] = field(default_factory=dict)
    repeats: tuple[int, ...] = ()


@dataclass(frozen=True)
class Marked:
    """A marker that a survey found in `file`. `where` is the place to name in a message.

    It is the `index`th marker of the test `function`.
    """

    file: str
    where: str
    kernels: tuple[str, ...]
    function: str
    index: int
    max_cycles: int | None


@dataclass(frozen=True)
class SwitchedOff:
    """A test that the project deselects. `budgets` are the ids of those that go with it."""

    owner: str
    budgets: tuple[str, ...]


@dataclass(frozen=True)
class Event:
    """Exactly one field is set."""

    started: Step | None = None
    recorded: Recorded | None = None
    ended: Ending | None = None
    marked: Marked | None = None
    switched_off: SwitchedOff | None = None
    problem: str | None = None
    done: bool | None = None


@dataclass
class Run:
    """A step and all that it gave. It has no `ending` while it runs."""

    step: Step
    recorded: list[Recorded] = field(default_factory=list)
    ending: Ending | None = None

    @property
    def outcome(self) -> Outcome:
        return self.ending.outcome if self.ending else "failed"

    @property
    def reason(self) -> str:
        return self.ending.reason if self.ending else "did not finish"

    @property
    def broke(self) -> bool:
        """A test owes nobody a pass at a width that it does not list."""
        return self.outcome in ("failed", "timeout") and not self.step.widened

    def repeats(self, launch: Recorded) -> int:
        counts = self.ending.repeats if self.ending else ()
        return counts[self.recorded.index(launch)] if counts else 1

    def launches(self, place: str) -> int:
        counted = self.ending.launches.get(place, 0) if self.ending else 0
        return max(counted, Counter(launch.place for launch in self.recorded)[place])


class Journal:
    """The events of one job, folded. Either side may `write`; `refresh` sees the other's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs: list[Run] = []
        self.marked: list[Marked] = []
        self.switched_off: list[SwitchedOff] = []
        self.problems: list[str] = []
        self.done = False
        self._path = folder / "journal.jsonl"
        self._offset = 0
        self.refresh()

    @property
    def running(self) -> Run | None:
        return self.runs[-1] if self.runs and self.runs[-1].ending is None else None

    def find(self, step: Step) -> Run | None:
        """A run of this step by an earlier process, which a crash or a timeout ended."""
        key = (step.id, step.test, step.marker_index)
        return next(
            (r for r in self.runs if (r.step.id, r.step.test, r.step.marker_index) == key), None
        )

    def runs_of(self, marked: Marked) -> list[Run]:
        """A marker's runs. Skipped variants count only if no other ran."""
        key = marked.function, marked.index
        runs = [run for run in self.runs if (run.step.function, run.step.marker_index) == key]
        return [run for run in runs if run.outcome != "skipped" or run.recorded] or runs[-1:]

    def write(self, **event: Any) -> None:
        with self._path.open("ab") as stream:
            # The leading newline keeps this event apart from a line that a crash cut short.
            stream.write(f"\n{codec.dumps(event)}\n".encode())
        self.refresh()

    def refresh(self) -> list[Event]:
        try:
            with self._path.open("rb") as stream:
                stream.seek(self._offset)
                whole, newline, _ = stream.read().rpartition(b"\n")
        except FileNotFoundError:
            return []
        self._offset += len(whole) + len(newline)
        events = []
        for line in filter(None, whole.split(b"\n")):
            try:
                events.append(codec.loads(Event, line))
            except ValueError:
                continue
            self._fold(events[-1])
        return events

    def _fold(self, event: Event) -> None:
        if event.started:
            self.runs.append(Run(event.started))
        elif event.recorded and self.runs:
            self.runs[-1].recorded.append(event.recorded)
        elif event.ended and self.runs:
            self.runs[-1].ending = event.ended
        elif event.marked:
            self.marked.append(event.marked)
        elif event.switched_off:
            self.switched_off.append(event.switched_off)
        elif event.problem:
            self.problems.append(event.problem)
        elif event.done:
            self.done = True
