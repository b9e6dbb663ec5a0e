"""A trace is what one core issues for one block, in order. Equal work gives equal traces."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

Measure = Literal["", "bytes_read", "bytes_written", "macs", "vector_elements", "scalar_accesses"]


class Kind(enum.Enum):
    RUN = enum.auto()
    GLOBAL_LOAD = enum.auto()
    SET = enum.auto()
    WAIT = enum.auto()
    BARRIER = enum.auto()
    SIGNAL_PARTNER = enum.auto()
    SIGNAL_SELF = enum.auto()
    AWAIT_SIGNAL = enum.auto()

    __hash__ = object.__hash__  # Enum's own is slow, and traces are hashed whole.


class Event(NamedTuple):
    """An instruction, from the op numbered `site`. It counts as `amount` of a `measure` of work.

    It holds its pipe for `busy` cycles, and its result is there `latency` later. `calls` is over
    one where a library call loops.
    """

    kind: Kind
    site: int
    instr: str
    pipe: str
    busy: int = 0
    latency: int = 0
    measure: Measure = ""
    amount: int = 0
    calls: int = 1
    flag: object = None


class Repeat(NamedTuple):
    times: int
    body: Trace


Trace = tuple["Event | Repeat", ...]

#: The flag by which MMAD hands one of the two halves of L0A and L0B back to MTE1.
L0_FREE = "L0"


def count(trace: Sequence[Event | Repeat]) -> Counter[Event]:
    events: Counter[Event] = Counter()
    for item, occurrences in Counter(trace).items():
        if isinstance(item, Event):
            events[item] += occurrences
        else:
            for event, inner in count(item.body).items():
                events[event] += inner * item.times * occurrences
    return events
