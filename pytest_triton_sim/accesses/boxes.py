"""Describes the bytes that an access touches as strided boxes, usually one for each row."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_triton_sim.accesses import tiles
from pytest_triton_sim.accesses.limits import LIMITS, check_size
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array, Integers, Tile


@dataclass(frozen=True, eq=False)
class Boxes:
    """Runs of contiguous bytes, each repeated along some axes. Every array has one entry a box."""

    #: The row of the walk that each box belongs to.
    rows: Integers
    #: Its lowest byte.
    starts: Integers
    #: The bytes in each of its runs.
    lengths: Integers
    #: For each axis, the outermost first: its stride in bytes, and each box's number of steps.
    #: A stride of 0 means that lanes share an address.
    axes: tuple[tuple[int, Integers], ...] = ()

    def __len__(self) -> int:
        return len(self.starts)

    @functools.cached_property
    def ends(self) -> Integers:
        reaches = ((counts - 1) * stride for stride, counts in self.axes)
        return functools.reduce(np.add, reaches, self.starts + self.lengths)

    @property
    def volumes(self) -> Integers:
        """The bytes of each box's lanes."""
        return functools.reduce(np.multiply, (counts for _, counts in self.axes), self.lengths)

    def take(self, chosen: Array) -> Boxes:
        axes = tuple((stride, counts[chosen]) for stride, counts in self.axes)
        return Boxes(self.rows[chosen], self.starts[chosen], self.lengths[chosen], axes)

    def distinct(self) -> Boxes:
        """The same bytes, without the lanes that repeat an address."""
        return replace(self, axes=tuple(axis for axis in self.axes if axis[0]))

    def split(self, windows: Spans | None = None) -> Boxes:
        """Cuts each box along its outermost axis, and keeps the parts that reach into `windows`.

        If there are too many parts, each box keeps only its first.
        """
        (stride, counts), inner = self.axes[0], replace(self, axes=self.axes[1:])
        boxes, first = np.arange(len(self)), np.zeros(len(self), np.int64)
        if windows is not None:
            boxes, met = _meetings(self.starts, self.ends, windows)
            first = np.maximum((windows.starts[met] - inner.ends[boxes]) // stride + 1, 0)
            past = np.minimum(-((self.starts[boxes] - windows.ends[met]) // stride), counts[boxes])
            # A part that reaches into two windows is kept once.
            follows = np.flatnonzero(boxes[1:] == boxes[:-1])
            first[follows + 1] = np.maximum(first[follows + 1], past[follows])
            counts = np.maximum(past - first, 0)
        owners, steps = tiles.counting(_capped(counts))
        parts = inner.take(boxes[owners])
        return replace(parts, starts=parts.starts + (first[owners] + steps) * stride)

    def runs(self) -> Boxes:
        """Cuts each box along all its axes, so that each part is one run."""
        runs = self
        while runs.axes:
            runs = runs.split()
        return runs

    def within(self, windows: Spans) -> Boxes:
        """The runs of these boxes, trimmed to some windows."""
        runs = self.distinct()
        while runs.axes:
            runs = runs.split(windows)
        owners, met = _meetings(runs.starts, runs.ends, windows)
        starts = np.maximum(runs.starts[owners], windows.starts[met])
        ends = np.minimum(runs.ends[owners], windows.ends[met])
        return Boxes(runs.rows[owners], starts, ends - starts)

    def spans(self) -> tuple[Spans, bool]:
        """Their bytes, and whether that is exact. With too many runs it takes in their gaps too."""
        runs = self.distinct()
        while runs.axes and runs.axes[0][1].sum() <= LIMITS.elements:
            runs = runs.split()
        return Spans.of(runs.starts, runs.ends), not runs.axes


def _capped(counts: Integers) -> Integers:
    if counts.sum() <= LIMITS.elements:
        return counts
    return np.minimum(counts, max(LIMITS.elements // len(counts), 1))


def _meetings(starts: Integers, ends: Integers, windows: Spans) -> tuple[Integers, Integers]:
    """Pairs the index of each range with that of each window that it reaches into."""
    first = np.searchsorted(windows.ends, starts, "right")
    owners, steps = tiles.counting(_capped(np.searchsorted(windows.starts, ends) - first))
    return owners, first[owners] + steps


def strided(
    rows: Integers, starts: Integers, width: int, axes: Sequence[tuple[int, Integers]]
) -> Boxes:
    """Boxes of elements of `width` bytes, in their plainest form. Strides may be negative."""
    lengths, kept = np.full(len(starts), width), list[tuple[int, Integers]]()
    for stride, counts in sorted(axes, key=lambda axis: abs(axis[0])):
        starts = starts + min(stride, 0) * (counts - 1)
        if ((counts == 1) | (lengths == abs(stride))).all():
            lengths = lengths * counts
        else:
            kept.insert(0, (abs(stride), counts))
    return Boxes(rows, starts, lengths, tuple(kept))


def from_tile(
    address: Tile, conditions: Sequence[Tile], shape: Sequence[int], count: int, width: int
) -> Boxes:
    """The boxes of a masked tile of addresses, in `count` rows.

    An axis stays an axis if the address moves evenly along it and the mask keeps one range of it.
    Along any other, each lane gets a box of its own.
    """
    full, lanes = (count, *shape), range(1, len(shape) + 1)
    address = tiles.total(part for term in address.terms for part in _separated(term))
    strides = {axis: _stride(address, axis) for axis in lanes if full[axis] > 1}
    even = {axis: stride for axis, stride in strides.items() if stride is not None}
    for condition in conditions:
        for axis in sorted(_varying(condition) & even.keys(), key=lambda each: full[each])[:-1]:
            del even[axis]
    while isinstance(ranges := _ranges(conditions, full, list(even)), int):
        del even[ranges]

    outer = tuple(1 if axis in even else size for axis, size in enumerate(full))
    is_active, firsts, pasts = ranges
    index = tuple(slice(0, 1) if axis in even else slice(None) for axis in range(len(full)))
    start = sum((term[index] for term in address.terms), np.zeros(outer, np.int64))
    for axis, stride in even.items():
        is_active = is_active & (firsts[axis] < pasts[axis])
        start += firsts[axis] * stride
    is_active = np.broadcast_to(is_active, outer)

    def active(array: Array) -> Array:
        return np.broadcast_to(array, outer)[is_active]

    rows = np.arange(count).reshape(-1, *[1] * len(shape))
    axes = [(stride, active(pasts[axis] - firsts[axis])) for axis, stride in even.items()]
    return strided(active(rows), start[is_active], width, axes)


def _varying(tile: Tile) -> set[int]:
    return {axis for term in tile.terms for axis, size in enumerate(term.shape) if size > 1}


def _separated(term: Array) -> list[Array]:
    """Splits off each axis along which a term changes alike everywhere."""
    parts = []
    for axis in range(1, term.ndim):
        if term.shape[axis] in (1, term.size):
            continue
        first = term.take([0], axis)
        line = (term - first)[tuple(slice(None if n == axis else 1) for n in range(term.ndim))]
        if (term == first + line).all():
            parts.append(line)
            term = first
    return [*parts, term]


def _stride(address: Tile, axis: int) -> int | None:
    """The step of an address along an axis, if that is the same everywhere."""
    stride = 0
    for term in address.terms:
        if term.shape[axis] > 1:
            steps = np.diff(term, axis=axis)
            if (steps != steps.flat[0]).any():
                return None
            stride += int(steps.flat[0])
    return stride


def _ranges(
    conditions: Sequence[Tile], full: Sequence[int], axes: Sequence[int]
) -> tuple[Array, dict[int, Array], dict[int, Array]] | int:
    """Where the conditions hold, and from which lane to which along each of the `axes`.

    If they do not keep a single range of an axis, it returns that axis instead.
    """
    check_size(math.prod(size for axis, size in enumerate(full) if axis not in axes))
    is_active = np.array(True)
    firsts = {axis: np.array(0) for axis in axes}
    pasts = {axis: np.array(full[axis]) for axis in axes}
    for condition in conditions:
        axis = next(iter(_varying(condition).intersection(axes)), None)
        if axis is None:
            is_active = is_active & (condition.dense() < 0)
        elif kept := _range(condition, axis):
            firsts[axis] = np.maximum(firsts[axis], kept[0])
            pasts[axis] = np.minimum(pasts[axis], kept[1])
        else:
            return axis
    return is_active, firsts, pasts


def _range(condition: Tile, axis: int) -> tuple[Array, Array] | None:
    """The lanes of an axis for which a condition is negative, unless they have gaps."""
    along = [term for term in condition.terms if term.shape[axis] > 1]
    size = along[0].shape[axis]
    if all(term.size == size for term in along):
        line = functools.reduce(np.add, along).ravel()
        rest = sum((term for term in condition.terms if term.shape[axis] == 1), np.array(0))
        if (line[1:] >= line[:-1]).all():
            return np.array(0), np.asarray(np.searchsorted(line, -rest))
        if (line[1:] <= line[:-1]).all():
            return size - np.asarray(np.searchsorted(line[::-1], -rest)), np.array(size)
    holds = condition.dense() < 0
    first, count = holds.argmax(axis, keepdims=True), holds.sum(axis, keepdims=True)
    past = size - np.flip(holds, axis).argmax(axis, keepdims=True)
    return (first, first + count) if ((past - first == count) | (count == 0)).all() else None
