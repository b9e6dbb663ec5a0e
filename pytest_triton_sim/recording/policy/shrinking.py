"""Chooses smaller sizes for a generated operator's inputs, so that it can be interpreted."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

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
    batch, and the last shrinks all axes alike, which keeps room for whole tiles along each.
    """
    largest_first = sorted(shapes, key=math.prod, reverse=True)
    sizes = list(dict.fromkeys(size for shape in largest_first for size in shape if size > _SHORT))
    ways = [
        _in_turn(sizes[n:] + sizes[:n], shapes, excess) for n in range(len(sizes[:_FIRST_AXES]))
    ]
    long_axes = max((sum(size > _SHORT for size in shape) for shape in shapes), default=0)
    factor = excess ** (1 / max(long_axes, 1))
    ways.append(tuple((size, _at_most(size, size / factor)) for size in sizes))
    changed = (tuple(sorted(pair for pair in way if pair[1] < pair[0])) for way in ways)
    yield from filter(None, dict.fromkeys(changed))


def _in_turn(sizes: Sequence[int], shapes: Sequence[Shape], excess: float) -> Sizes:
    """Shrinks one size as far as it goes before the next."""
    found = []
    for size in sizes:
        if excess > 1:
            axes = max(shape.count(size) for shape in shapes)
            found.append((size, _at_most(size, size / excess ** (1 / axes))))
            excess /= (size / found[-1][1]) ** axes
    return tuple(found)


def _at_most(size: int, most: float) -> int:
    """A size that leaves the same remainder as this one, for as large a power of two as fits.

    So a tile that divides the old size divides the new one too, and a ragged tail stays ragged.
    """
    power = 1 << size.bit_length()
    while power > _LEAST and power + size % power > most:
        power //= 2
    return min(size, power + size % power)
