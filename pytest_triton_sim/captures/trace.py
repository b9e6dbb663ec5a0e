"""Streams a `trace.json` for what the tables lack: elapsed time, and when each address ran."""

from __future__ import annotations

import codecs
import json
import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson
import numpy as np

from pytest_triton_sim.captures.limits import LIMITS

#: Enough of a file to tell its encoding and its first character.
_HEAD_BYTES = 1024

# Lanes that hold no instructions: by name in the merged trace, by number in a core's own.
_NOT_INSTRUCTIONS = frozenset({"CACHEMISS", "USERMARK"})
_NOT_INSTRUCTION_PIDS = frozenset({110, 120})


class DamagedTrace(Exception):
    """A trace that cannot be used. The message completes "The trace ..."."""


@dataclass
class Timeline:
    """What one core did. All times are in microseconds."""

    start: float = math.inf
    end: float = -math.inf
    #: Each address's call stack: lines of `path:line`, innermost first.
    stacks: dict[int, str] = field(default_factory=dict)
    #: How often each address ran.
    calls: Counter[int] = field(default_factory=Counter)
    #: For each address, the start and the end of each of its runs, in turn.
    runs: defaultdict[int, array[float]] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )
    #: In a long trace, runs are rounded to this step, and those that become empty are dropped.
    step: float = 0
    #: The number of runs in `runs`.
    kept: int = 0

    def add_run(self, address: int, start: float, end: float) -> None:
        self.runs[address].extend((start, end))
        self.kept += 1
        if self.kept > LIMITS.trace_runs:
            self.thin()

    def thin(self) -> None:
        """Rounds the runs to a step that is long enough to leave few."""
        self.step = self.step or math.pi / 4096  # No loop's period divides it.
        while True:
            for address, runs in self.runs.items():
                pairs = np.ceil(np.array(runs).reshape(-1, 2) / self.step - 1e-6) * self.step
                self.runs[address] = array("d", pairs[pairs[:, 0] < pairs[:, 1]].tobytes())
            self.kept = sum(map(len, self.runs.values())) // 2
            if self.kept <= LIMITS.trace_runs // 2:
                return
            self.step *= 2


def read(path: Path) -> dict[str | None, Timeline]:
    """Reads a timeline for each core, by name. A core's own trace has one, under the key None."""
    try:
        if path.stat().st_size > LIMITS.trace_bytes:
            raise DamagedTrace(f"is over the limit of {LIMITS.trace_bytes} bytes")
        return _read_timelines(path)
    except OSError as error:
        raise DamagedTrace(f"cannot be read ({error.strerror})") from None
    except ijson.JSONError:
        raise DamagedTrace("is cut short or damaged") from None
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise DamagedTrace("has events that are not the simulator's") from None


def _read_timelines(path: Path) -> dict[str | None, Timeline]:
    timelines: dict[str | None, Timeline] = defaultdict(Timeline)
    begun: dict[object, tuple[int, float]] = {}
    for event in _events(path):
        phase = event.get("ph")
        if phase not in ("X", "B", "E"):
            continue
        pid = event.get("pid")
        if pid in _NOT_INSTRUCTION_PIDS or event.get("tid") in _NOT_INSTRUCTIONS:
            continue
        timeline = timelines[pid if isinstance(pid, str) else None]
        start = float(event["ts"])
        end = start + event.get("dur", 0)
        if start < timeline.start:
            timeline.start = start
        if end > timeline.end:
            timeline.end = end
        arguments = event.get("args")
        if phase == "E":
            if opened := begun.pop((pid, event.get("id")), None):
                timeline.add_run(*opened, end)
        elif arguments and arguments.get("pc_addr"):
            address = int(arguments["pc_addr"], 16)
            if phase == "B":
                begun[pid, event.get("id")] = address, start
            else:
                timeline.add_run(address, start, end)
            timeline.calls[address] += 1
            if address not in timeline.stacks and arguments.get("code"):
                timeline.stacks[address] = sys.intern(arguments["code"])
    if not all(0 <= timeline.end - timeline.start < 1e15 for timeline in timelines.values()):
        raise ValueError
    return dict(timelines)


def _events(path: Path) -> Iterator[Any]:
    """Yields the events, which the format lets stand in a bare list or under `traceEvents`."""
    with path.open("rb") as file:
        head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        encoding = json.detect_encoding(head)
        is_list = head.decode(encoding, "ignore").lstrip().startswith("[")
        # Only `read` is passed on: ijson would prefer `readinto`, which does not recode.
        utf8 = SimpleNamespace(read=codecs.EncodedFile(file, "utf-8", encoding, "replace").read)
        yield from ijson.items(utf8, "item" if is_list else "traceEvents.item", use_float=True)
