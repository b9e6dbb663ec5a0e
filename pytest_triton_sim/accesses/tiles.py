"""The values of a walk. Each stands for a scalar or a tile in every row, and None for unknown.

An array's first axis is the row, and the others are the tile's. An axis along which nothing varies
has length 1.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.accesses.limits import check_size

Array = NDArray[Any]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Tile:
    """Numbers, as a sum of terms that vary along different axes.

    `pid * BLOCK + tl.arange(0, BLOCK)` has one term for the rows and one for the lanes, so its size
    is their sum and not their product. Floats have a single term.
    """

    terms: tuple[Array, ...]

    @functools.cached_property
    def bounds(self) -> tuple[int, int]:
        """Integers that no element is below, or above."""
        low = sum(int(term.min()) for term in self.terms)
        return low, sum(int(term.max()) for term in self.terms)

    def dense(self) -> Array:
        if len(self.terms) == 1:
            return self.terms[0]
        check_broadcast(self.terms)
        return functools.reduce(np.add, self.terms)

    def __add__(self, other: Tile | int) -> Tile:
        if isinstance(other, int):
            smallest, *rest = sorted(self.terms, key=np.size)
            return Tile((smallest + other, *rest))
        return total([*self.terms, *other.terms])

    def __sub__(self, other: Tile) -> Tile:
        return self + other * -1

    def __mul__(self, other: Tile | int) -> Tile:
        if isinstance(other, int):
            return Tile(tuple(term * other for term in self.terms))
        pairs = [(left, right) for left in self.terms for right in other.terms]
        for pair in pairs:
            check_broadcast(pair)
        return total(left * right for left, right in pairs)


@dataclass(frozen=True, eq=False)
class Mask:
    """Booleans, which are true where all the `conditions` are negative."""

    conditions: tuple[Tile, ...] = ()
    #: False if it has further conditions that are unknown, so that it may be true in fewer places.
    is_known: bool = True

    def dense(self) -> Array:
        truths = [condition.dense() < 0 for condition in self.conditions]
        check_broadcast(truths)
        return functools.reduce(np.logical_and, truths, np.array(True))


#: A block pointer is a tuple: its base, and then its shape, strides and offsets for each axis.
Value: TypeAlias = Tile | Mask | tuple[Tile, ...] | None


def check_broadcast(arrays: Sequence[Array]) -> None:
    """Raises `TooLarge` if an operation on these arrays would give too large a result."""
    if math.prod(each.size for each in arrays) > 1024:
        check_size(math.prod(np.broadcast_shapes(*(each.shape for each in arrays))))


def total(terms: Iterable[Array]) -> Tile:
    """Sums terms. Each is added into another if that does not make the other larger."""
    kept: list[Array] = []
    for term in sorted(terms, key=np.size, reverse=True):
        for index, other in enumerate(kept):
            if all(own <= size for own, size in zip(term.shape, other.shape, strict=True)):
                kept[index] = other + term
                break
        else:
            kept.append(term)
    return Tile(tuple(kept))


def constant(number: float, rank: int = 0) -> Tile:
    kind = np.float64 if isinstance(number, float) else np.int64
    return Tile((np.full((1,) * (rank + 1), number, kind),))


def below_zero(*conditions: Tile) -> Mask:
    """The mask of some conditions, without those that always hold."""
    return Mask(tuple(each for each in conditions if each.bounds[1] >= 0))


def from_array(array: Array) -> Tile | Mask:
    if array.dtype == bool:
        return below_zero(Tile((-array.astype(np.int64),)))
    return Tile((array,))


def to_array(value: Value, rank: int) -> Array | None:
    """All the elements of a tile of this rank, unless they are unknown."""
    if isinstance(value, Tile):
        return value.dense()
    if isinstance(value, Mask) and value.is_known:
        return value.dense() if value.conditions else np.ones((1,) * (rank + 1), bool)
    return None


def rearranged(value: Value, change: Callable[[Array], Array]) -> Value:
    """Applies a change of layout to each term of a value."""

    def of_tile(tile: Tile) -> Tile:
        return Tile(tuple(map(change, tile.terms)))

    if isinstance(value, Tile):
        return of_tile(value)
    if isinstance(value, Mask):
        return Mask(tuple(map(of_tile, value.conditions)), value.is_known)
    return value and tuple(map(of_tile, value))


def in_rows(value: Value, rows: Integers) -> Value:
    """A value in some of its rows, which may be repeated."""

    def take(term: Array) -> Array:
        if len(term) == 1:
            return term
        check_size(len(rows) * term[0].size)
        return term[rows]

    return rearranged(value, take)


def merged(parts: Sequence[tuple[Integers, Value]], count: int, rank: int) -> Value:
    """The value in all of `count` rows, given its value in each part of them."""
    values = [value for _, value in parts]
    if len(parts) == 1:
        return values[0]
    if all(isinstance(value, Tile) for value in values):
        return _merged_tiles(parts, count)
    if pointers := [value for value in values if isinstance(value, tuple)]:
        if len(pointers) < len(values):
            return None
        rows = [own for own, _ in parts]
        fields = zip(*pointers, strict=True)
        return tuple(_merged_tiles(list(zip(rows, each, strict=True)), count) for each in fields)
    arrays = [(rows, to_array(value, rank)) for rows, value in parts]
    known = [(rows, array) for rows, array in arrays if array is not None]
    return from_array(_scattered(known, count)) if len(known) == len(parts) else None


def _merged_tiles(parts: Sequence[tuple[Integers, Any]], count: int) -> Tile:
    """Merges term by term, so that what is affine in every part stays so."""
    by_lanes: dict[tuple[int, ...], dict[int, Array]] = {}
    for number, (_, tile) in enumerate(parts):
        for term in tile.terms:
            alike = by_lanes.setdefault(term.shape[1:], {})
            alike[number] = alike[number] + term if number in alike else term
    terms = []
    for alike in by_lanes.values():
        first = next(iter(alike.values()))
        is_everywhere = len(alike) == len(parts) and len(first) == 1
        if is_everywhere and all(np.array_equal(first, each) for each in alike.values()):
            terms.append(first)
        else:
            terms.append(_scattered([(parts[n][0], term) for n, term in alike.items()], count))
    tile = total(terms)
    return Tile((tile.dense(),)) if terms[0].dtype.kind == "f" else tile


def _scattered(parts: Sequence[tuple[Integers, Array]], count: int) -> Array:
    lanes = np.broadcast_shapes(*(array.shape[1:] for _, array in parts))
    check_size(count * math.prod(lanes))
    whole = np.zeros((count, *lanes), parts[0][1].dtype)
    for rows, array in parts:
        whole[rows] = array
    return whole


def counting(counts: Integers) -> tuple[Integers, Integers]:
    """Counts from 0 up to each of `counts`. Returns whose count each number is, and the numbers."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
