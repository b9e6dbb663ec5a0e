"""Streams a `trace.json` for what the tables lack: elapsed time, and each address's lines."""

from __future__ import annotations

import codecs
import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

#: Memory does not grow with a trace, but time does.
MAX_TRACE_BYTES = 32 * 1024**3
CHUNK_BYTES = 1024**2
_MAX_EVENT_CHARACTERS = 16 * 1024**2

_START = re.compile(r'\A\s*\[|"traceEvents"\s*:\s*\[')
_BETWEEN_EVENTS = re.compile(r".*\}(\s*,\s*)(?=\{)", re.DOTALL)
# Lanes that hold no instructions: by name in the merged trace, by number in a core's own.
_NOT_INSTRUCTIONS = frozenset({"CACHEMISS", "USERMARK"})
_NOT_INSTRUCTION_PIDS = frozenset({110, 120})


class DamagedTrace(Exception):
    """The message completes "The trace ..."."""


@dataclass
class Timeline:
    """One core, in microseconds. `stacks` are `path:line` frames, innermost first."""

    start: float = math.inf
    end: float = -math.inf
    stacks: dict[int, str] = field(default_factory=dict)
    calls: Counter[int] = field(default_factory=Counter)


def read(path: Path) -> dict[str | None, Timeline]:
    """The merged trace gives a timeline per core name, and a core's own trace one under None."""
    try:
        if path.stat().st_size > MAX_TRACE_BYTES:
            raise DamagedTrace(f"is over the limit of {MAX_TRACE_BYTES} bytes")
        return _timelines(path)
    except OSError as error:
        raise DamagedTrace(f"cannot be read ({error.strerror})") from None
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise DamagedTrace("has events that are not the simulator's") from None


def _timelines(path: Path) -> dict[str | None, Timeline]:
    timelines: dict[str | None, Timeline] = defaultdict(Timeline)
    for events in _batches(path):
        for event in events:
            if (phase := event.get("ph")) not in ("X", "B", "E"):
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
            if phase != "E" and arguments and (written := arguments.get("pc_addr")):
                address = int(written, 16)
                timeline.calls[address] += 1
                if address not in timeline.stacks and (stack := arguments.get("code")):
                    timeline.stacks[address] = sys.intern(stack)
    if not all(0 <= timeline.end - timeline.start < 1e15 for timeline in timelines.values()):
        raise ValueError
    return dict(timelines)


def _batches(path: Path) -> Iterator[list[Any]]:
    """The events, a chunk at a time: the text up to the last gap between two is a JSON list."""
    pending, started = "", False
    for chunk in _chunks(path):
        pending += chunk
        if not started and (start := _START.search(pending)):
            pending, started = pending[start.end() :], True
        if started and (gap := _BETWEEN_EVENTS.match(pending)):
            try:
                events = json.loads(f"[{pending[: gap.start(1)]}]", strict=False)
            except json.JSONDecodeError:  # The gap was inside a string, or past the list's end.
                pass
            else:
                pending = pending[gap.end() :]
                yield events
        if len(pending) > _MAX_EVENT_CHARACTERS:
            break
    try:
        yield json.JSONDecoder(strict=False).raw_decode(f"[{pending}" if started else "")[0]
    except json.JSONDecodeError:
        raise DamagedTrace("is cut short or damaged") from None


def _chunks(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        yield from codecs.iterdecode(iter(lambda: file.read(CHUNK_BYTES), b""), encoding, "replace")
