"""Chooses smaller sizes for a generated operator's inputs, so that it can be interpreted."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

#: Pairs of a size and the size that takes its place.
Sizes = tuple[tuple[int, int], ...]
Shape = tuple[int, ...]
#: An axis keeps two elements at least, since one would hide a wrong stride.
_LEAST = 2
#: An axis of up to so many elements is not shrunk. It saves little, and often has a meaning.
_SHORT = 4
#: The axes that are each tried first.
_FIRST_AXES = 3


def smaller_sizes(shapes: Sequence[Shape], excess: float) -> Iterator[Sizes]:
    """Yields ways to make some inputs `excess` times smaller, the likeliest to be accepted first.

    Axes of one size stay of one size. The first way shrinks the leading axis, which is usually a
    batch, and the last cuts all axes to one length, which keeps room for whole tiles along each.
    """
    largest_first = sorted(shapes, key=math.prod, reverse=True)
    sizes = list(dict.fromkeys(size for shape in largest_first for size in shape if size > _SHORT))
    ways = [
        _in_turn(sizes[n:] + sizes[:n], shapes, excess) for n in range(len(sizes[:_FIRST_AXES]))
    ]
    ways.append(_levelled(sizes, largest_first[0], excess) if sizes else ())
    changed = (tuple(sorted(pair for pair in way if pair[1] < pair[0])) for way in ways)
    yield from filter(None, dict.fromkeys(changed))


def kept_size(numbers: Collection[float], shapes: Sequence[Shape], sizes: Sizes) -> int | None:
    """A count of elements that shrinking has changed, if it or its inverse is among `numbers`."""
    cut = dict(sizes)
    parts = [x[start:end] for x in shapes for end in range(len(x) + 1) for start in range(end)]
    shrunk = {math.prod(cut.get(size, size) for size in part) for part in parts}
    for count in sorted(set(map(math.prod, parts)) - shrunk):
        if any(each == count or math.isclose(each * count, 1, rel_tol=1e-6) for each in numbers):
            return count
    return None


def _in_turn(sizes: Sequence[int], shapes: Sequence[Shape], excess: float) -> Sizes:
    """Shrinks one size as far as it goes before the next."""
    found = []
    for size in sizes:
        if excess > 1:
            axes = max(shape.count(size) for shape in shapes)
            found.append((size, _at_most(size, size / excess ** (1 / axes))))
            excess /= (size / found[-1][1]) ** axes
    return tuple(found)


def _levelled(sizes: Sequence[int], largest: Shape, excess: float) -> Sizes:
    """Cuts the longest axes first, until the largest input is small enough."""
    most = 1 << max(sizes).bit_length()
    while True:
        cut = {size: _at_most(size, most) for size in sizes}
        elements = math.prod(cut.get(size, size) for size in largest)
        if elements * excess <= math.prod(largest) or most <= _LEAST:
            return tuple(cut.items())
        most //= 2


def _at_most(size: int, most: float) -> int:
    """A size that leaves the same remainder as this one, for as large a power of two as fits.

    So a tile that divides the old size divides the new one too, and a ragged tail stays ragged.
    """
    power = 1 << size.bit_length()
    while power > _LEAST and power + size % power > most:
        power //= 2
    return min(size, power + size % power)
