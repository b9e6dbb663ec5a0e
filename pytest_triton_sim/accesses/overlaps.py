"""Finds bytes that two programs, or two lanes of one store, both touch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pytest_triton_sim.accesses.account import Access
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Integers


class Touch(NamedTuple):
    """One row of an access."""

    access: Access
    row: int

    @property
    def program(self) -> int:
        return int(self.access.rows.programs[self.row])


class Overlap(NamedTuple):
    one: Touch
    other: Touch
    shared: Spans


@dataclass(frozen=True)
class Runs:
    """The contiguous runs of some accesses, by their first byte."""

    accesses: Sequence[Access]
    starts: Integers
    ends: Integers
    #: Whose each run is: the number of its program.
    owners: Integers
    #: The index in `accesses` of each run's access, and its row there.
    numbers: Integers
    rows: Integers

    @classmethod
    def of(cls, parts: Sequence[tuple[Access, Boxes]]) -> Runs:
        columns = [
            (
                runs.starts,
                runs.ends,
                access.rows.programs[runs.rows],
                np.full(len(runs), n),
                runs.rows,
            )
            for n, (access, runs) in enumerate(parts)
        ]
        joined = [np.concatenate(column) for column in zip(*columns, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        return cls([access for access, _ in parts], *(column[order] for column in joined))

    def touch(self, index: int) -> Touch:
        return Touch(self.accesses[self.numbers[index]], int(self.rows[index]))

    def overlap(self, index: int, other: Runs, other_index: int) -> Overlap:
        """The bytes that one of these runs shares with one of some `other` runs."""
        start = max(self.starts[index], other.starts[other_index])
        end = min(self.ends[index], other.ends[other_index])
        return Overlap(self.touch(index), other.touch(other_index), Spans.between(start, end))


def telling_runs(many: Sequence[Boxes]) -> list[Boxes]:
    """The runs of each of some boxes that show whether any two of them overlap.

    Boxes with one stride repeat alike. So if two of them meet at all, they do so within two strides
    of where the later one starts, and only the runs in such windows are needed.
    """
    parts = [each.distinct() for each in many]
    while stride := max((each.axes[0][0] for each in parts if each.axes), default=0):
        starts = np.concatenate([each.starts for each in parts])
        windows = Spans.of(starts, starts + 2 * stride)
        parts = [x.split(windows) if x.axes and x.axes[0][0] == stride else x for x in parts]
    return parts


def meetings(one: Runs, other: Runs) -> tuple[Integers, Integers]:
    """The indices of runs that overlap and have different owners. A run has a few at most."""
    own, theirs = _pairs(one, other)
    if one is other:
        return own, theirs
    more_theirs, more_own = _pairs(other, one)
    return np.append(own, more_own), np.append(theirs, more_theirs)


def _pairs(one: Runs, other: Runs) -> tuple[Integers, Integers]:
    """For each run of `other`, tries the first of `one` that meets it, and the furthest."""
    reach = np.maximum.accumulate(one.ends)
    furthest = np.maximum.accumulate(np.where(one.ends == reach, np.arange(len(reach)), 0))
    first = np.searchsorted(reach, other.starts, "right")
    last = np.searchsorted(one.starts, other.ends) - 1
    met = np.flatnonzero(first <= last)
    own, theirs = np.append(first[met], furthest[last[met]]), np.append(met, met)
    differ = one.owners[own] != other.owners[theirs]
    return own[differ], theirs[differ]


def rows_with_repeats(boxes: Boxes) -> Integers:
    """The rows in which two lanes have the same address."""
    if _are_plainly_apart(boxes):
        return boxes.rows[:0]
    axes = tuple((stride, n if stride else np.minimum(n, 2)) for stride, n in boxes.axes)
    runs = replace(boxes, axes=axes).runs()
    order = np.lexsort((runs.starts, runs.rows))
    rows, starts, ends = runs.rows[order], runs.starts[order], runs.ends[order]
    return np.unique(rows[1:][(rows[1:] == rows[:-1]) & (starts[1:] < ends[:-1])])


def _are_plainly_apart(boxes: Boxes) -> bool:
    """Whether each row has one box, and each of its axes steps over all that is inside it."""
    inside = boxes.lengths
    for stride, counts in reversed(boxes.axes):
        if ((counts > 1) & (inside > stride)).any():
            return False
        inside = inside + (counts - 1) * stride
    return bool((boxes.rows[1:] != boxes.rows[:-1]).all())


def spread(count: int, most: int) -> list[int]:
    """Up to `most` of so many indices, from the first to the last."""
    return [int(each) for each in np.linspace(0, count - 1, min(count, most))]
