"""Finds what a streamed capture has lost.

For a 910B or 910_93, msprof parses events as they come. When the kernel ends it drops those that
are still queued, and reports success. Its log is made from the same remainder, so only the grid
and each core's last instruction can show the loss.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_triton_sim.model import CoreKind, Note

#: The last instruction that every core runs.
END = "END"


@dataclass(frozen=True)
class Expected:
    """What a whole capture of a launch has."""

    #: The fewest cores of each kind.
    cores: Mapping[CoreKind, int] = field(default_factory=dict)
    #: Whether its tables have an END for certain. If not, one table's END shows that all should.
    has_ends: bool = False


def find(expected: Expected, ends: Mapping[CoreKind, Sequence[bool]]) -> list[Note]:
    """The losses. `ends` says for each captured core whether its table has an END."""
    notes = []
    for kind, needed in expected.cores.items():
        if (found := len(ends[kind])) < needed:
            notes.append(
                Note("lost-cores", {"found": found, "needed": needed, "core": kind.title()})
            )
    ended = [has_end for own in ends.values() for has_end in own]
    if not all(ended) and (expected.has_ends or any(ended)):
        notes.append(Note("lost-ends", {"cut": ended.count(False), "cores": len(ended)}))
    return notes
