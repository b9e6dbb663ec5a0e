"""Sets of bytes in a storage."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pytest_triton_sim.accesses.tiles import Array, Integers


@dataclass(frozen=True, eq=False)
class Spans:
    """Ranges of bytes, in order and with gaps between them. Each end is past its last byte."""

    starts: Integers
    ends: Integers

    @classmethod
    def of(cls, starts: Integers, ends: Integers) -> Spans:
        """The union of any ranges."""
        is_filled = starts < ends
        starts, ends = np.sort(starts[is_filled]), np.sort(ends[is_filled])
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return cls(np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:]))

    @classmethod
    def between(cls, start: int, end: int) -> Spans:
        return cls.of(np.array([start]), np.array([end]))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())

    def same_as(self, other: Spans) -> bool:
        return np.array_equal(self.starts, other.starts) and np.array_equal(self.ends, other.ends)

    def holds(self, places: Integers) -> Array:
        started = np.searchsorted(self.starts, places, "right")
        return np.asarray(started > np.searchsorted(self.ends, places, "right"))

    def without(self, other: Spans) -> Spans:
        edges = np.unique(np.concatenate([self.starts, self.ends, other.starts, other.ends]))
        is_kept = self.holds(edges[:-1]) & ~other.holds(edges[:-1])
        return Spans.of(edges[:-1][is_kept], edges[1:][is_kept])


def union(many: Iterable[Spans]) -> Spans:
    every = [Spans.between(0, 0), *many]
    starts, ends = ([each.starts for each in every], [each.ends for each in every])
    return Spans.of(np.concatenate(starts), np.concatenate(ends))
