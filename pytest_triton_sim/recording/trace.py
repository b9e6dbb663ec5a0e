"""A driver's launches in order, with the storages that link them.

A loop repeats a few *actions* many times, so a trace stores each action once. An entry then says
which action came next, and on which storages. Only the first `MAX_ENTRIES` entries are kept. Later
launches are still counted exactly, but their order and their storages are lost.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

#: An entry takes about 100 bytes in the journal, so no trace takes much more than a megabyte.
MAX_ENTRIES = 10_000


class Access(NamedTuple):
    """What a kernel may do with one tensor, judged from its source."""

    #: The kernel's parameter. A tuple of tensors has one access for each of them.
    parameter: str
    may_read: bool
    may_write: bool


class LaunchAction(NamedTuple):
    """A launch of a kernel, without the storages that it was given."""

    #: The kernel's file and line; see `steps.place_key`.
    place: str
    #: The index in `StepRun.recorded` of the stored launch that stands for it, if there is one.
    recorded: int | None = None
    accesses: tuple[Access, ...] = ()
    #: Whether it makes pointers from numbers, and so may reach storages that are no argument.
    makes_pointers: bool = False


class Entry(NamedTuple):
    """One action, done one or more times in a row on the same storages."""

    #: An index in `Trace.actions`.
    action: int
    #: The storage of each of the action's accesses.
    storages: tuple[int, ...]
    times: int


class TracedLaunch(NamedTuple):
    """One launch, as `Trace.in_order` gives it."""

    action: LaunchAction
    #: The storage of each of the action's accesses.
    storages: tuple[int, ...]

    @property
    def reads(self) -> set[int]:
        """The storages that it may read."""
        return {storage for access, storage in self._pairs() if access.may_read}

    @property
    def writes(self) -> set[int]:
        """The storages that it may write."""
        return {storage for access, storage in self._pairs() if access.may_write}

    def _pairs(self) -> Iterator[tuple[Access, int]]:
        return zip(self.action.accesses, self.storages, strict=True)


@dataclass(frozen=True)
class Trace:
    """All the launches of one run of a driver.

    Storages are numbered from 0 as they first appear. Views of one storage share its number, and
    a new storage gets a new number even if it has the address of one that was freed.
    """

    #: The distinct actions, in the order of their first use.
    actions: tuple[LaunchAction, ...] = ()
    entries: tuple[Entry, ...] = ()
    #: How often each action was done after the last entry, as pairs of its index and that count.
    overflow: tuple[tuple[int, int], ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether `in_order` gives every launch. The counts are complete in any case."""
        return not self.overflow

    def in_order(self) -> Iterator[TracedLaunch]:
        """Yields each launch that has an entry, repeats included."""
        for entry in self.entries:
            launch = TracedLaunch(self.actions[entry.action], entry.storages)
            yield from itertools.repeat(launch, entry.times)

    @functools.cached_property
    def launches(self) -> dict[str, int]:
        """How often the kernel at each place was launched."""
        counts: Counter[str] = Counter()
        for action, times in self._counted():
            counts[action.place] += times
        return dict(counts)

    @functools.cached_property
    def repeats(self) -> tuple[int, ...]:
        """How many launches each one in `StepRun.recorded` stands for."""
        counts: Counter[int] = Counter()
        for action, times in self._counted():
            if action.recorded is not None:
                counts[action.recorded] += times
        return tuple(counts[index] for index in range(max(counts, default=-1) + 1))

    def _counted(self) -> Iterator[tuple[LaunchAction, int]]:
        for entry in self.entries:
            yield self.actions[entry.action], entry.times
        for action, times in self.overflow:
            yield self.actions[action], times


@dataclass(slots=True)
class _OpenEntry:
    action: LaunchAction
    identities: tuple[Hashable, ...]
    times: int = 1


class TraceBuilder:
    """Collects a running driver's launches. Its memory is bounded, as a trace's size is."""

    def __init__(self, max_entries: int = MAX_ENTRIES) -> None:
        #: How often the kernel at each place has been launched so far.
        self.launches: Counter[str] = Counter()
        self._max_entries = max_entries
        self._entries: list[_OpenEntry] = []
        self._overflow: Counter[LaunchAction] = Counter()

    def add(self, action: LaunchAction, identities: tuple[Hashable, ...] = ()) -> None:
        """Adds a launch. `identities` tell the storages of its accesses from all others."""
        self.launches[action.place] += 1
        last = self._entries[-1] if self._entries and not self._overflow else None
        if last and (last.identities, last.action) == (identities, action):
            last.times += 1
        elif len(self._entries) < self._max_entries:
            self._entries.append(_OpenEntry(action, identities))
        else:
            self._overflow[action] += 1

    def build(self) -> Trace:
        """Numbers the actions and storages, so that the trace does not depend on earlier ones."""
        actions: dict[LaunchAction, int] = {}
        storages: dict[Hashable, int] = {}
        entries = []
        # Copies, since a thread that the driver has left behind may still launch.
        for entry in list(self._entries):
            action = actions.setdefault(entry.action, len(actions))
            numbers = tuple(storages.setdefault(each, len(storages)) for each in entry.identities)
            entries.append(Entry(action, numbers, entry.times))
        overflow = [
            (actions.setdefault(late, len(actions)), times)
            for late, times in list(self._overflow.items())
        ]
        return Trace(tuple(actions), tuple(entries), tuple(overflow))
