"""Says what may change in a launch without an edit of its kernel, and what grid follows.

The source only suggests that a change is harmless. `tuner/same_job.py` checks each.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pytest_triton_sim.launch.roles import Roles, roles
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import has_one_axis

#: In the source, a row's length can look just like a tile's. Then its name has to tell.
_TILE_NAME = re.compile(r"(?i:^(?!n_|num_).*(block|blk|tile|chunk|sub|per_))|^B[A-Z_]{0,2}$")
#: Transfers go in blocks of 32 bytes, and Cube takes 16 rows at a time.
_ALIGNMENT = 16
_MOST_WAVES = 3


@dataclass(frozen=True)
class Knobs:
    """A launch's `tiles`, which take room on the chip, and its `spans`, which are looped over.

    `trips` names the loop count that shrinks as a tile grows, and `within` the span that it cuts
    up. `shares` has those that divide an
    axis of the grid, each with the length that it divides. The `open_axes` may have any size, and
    have the constexpr that must equal it, if any. The `cuts` may decide which lanes are combined.
    """

    tiles: tuple[str, ...]
    spans: tuple[str, ...]
    trips: dict[str, str]
    within: dict[str, str]
    shares: tuple[dict[str, int], ...]
    open_axes: dict[int, str | None]
    cuts: frozenset[str]

    @property
    def sizes(self) -> tuple[str, ...]:
        return (*self.tiles, *self.spans)


def knobs(launch: Launch, derived: Collection[str] = ()) -> Knobs:
    """A launch's knobs. Its host code computes the `derived` constexprs from others."""
    used = roles(launch)
    given = {n: v for n in launch.constexprs if type(v := launch.scalars[n]) is int and v > 0}
    open_axes: dict[int, str | None] = dict.fromkeys(sorted(used.open_axes))
    for axis, size in enumerate(launch.grid):
        if counts := [
            n for n in given if n in used.splits[axis] - used.lengths and given[n] == size
        ]:
            open_axes[axis] = counts[0]
    shared = set().union(*used.shares)
    fixed = {*derived, *open_axes.values()}
    if used.combines and has_one_axis(launch) and not used.accumulates:
        fixed |= (shared & used.lengths) - used.steps - used.counted  # Each program's own sum.
    free = [n for n in given if n not in fixed and not _is_dimension(n, launch, used)]
    tiles = [n for n in free if n in used.lengths and n in used.steps | used.counted | shared]
    trips = {n: used.trips[n] for n in tiles if used.trips.get(n) in given.keys() - used.lengths}
    spans = [n for n in free if n in (shared & used.stops) - used.lengths - set(trips.values())]
    shares = tuple(
        {}
        if axis in open_axes or axis in used.strided_axes
        else _lengths(
            {n: given[n] for n in (*tiles, *spans) if n in used.shares[axis] and n not in trips},
            size,
            launch,
        )
        for axis, size in enumerate(launch.grid)
    )
    cuts = frozenset(n for n in (*tiles, *spans) if used.combines and n not in used.steps)
    within = {n: used.within[n] for n in tiles if used.within.get(n) in spans}
    return Knobs(tuple(tiles), tuple(spans), trips, within, shares, open_axes, cuts)


def _is_dimension(name: str, launch: Launch, used: Roles) -> bool:
    if name in used.strides:
        return True
    if name in used.steps - used.bounds or _TILE_NAME.search(name):
        return False
    axes = {size for tensor in launch.tensors.values() for size in tensor.shape}
    return name in used.bounds or launch.scalars[name] in axes


def extents(launch: Launch) -> list[int]:
    """The lengths that a launch may be tiling: its integer arguments first, then its tensors'."""
    shapes = [tensor.shape for tensor in launch.tensors.values()]
    runs = (s[i:j] for s in shapes for i, j in itertools.combinations(range(len(s) + 1), 2))
    found = (*(v for v in launch.scalars.values() if type(v) is int), *map(math.prod, runs))
    return [length for length in dict.fromkeys(found) if length > 0]


def _lengths(sizes: Mapping[str, int], programs: int, launch: Launch) -> dict[str, int]:
    """The length that each size cuts up, such that their pieces make up so many `programs`."""
    known = sorted(extents(launch), key=lambda length: length in sizes.values())
    fitting = (
        [length for length in known if programs % cdiv(length, size) == 0] or [size]
        for size in sizes.values()
    )

    def pieces(lengths: tuple[int, ...]) -> int:
        count = math.prod(map(cdiv, lengths, sizes.values()))
        return 0 if programs % count else count

    best = max(itertools.islice(itertools.product(*fitting), 10_000), key=pieces)
    if len(sizes) == 1 and pieces(best) == 1 < programs:  # No argument has it.
        return {name: size * programs for name, size in sizes.items()}
    return dict(zip(sizes, best, strict=True))


def grid_for(launch: Launch, found: Knobs, sizes: Mapping[str, int]) -> tuple[int, ...]:
    """The grid that covers with these sizes what the launch's own does."""

    def pieces(shares: Mapping[str, int], values: Mapping[str, int]) -> int:
        return math.prod(cdiv(length, values[name]) for name, length in shares.items())

    return tuple(
        cdiv(size * pieces(shares, sizes), pieces(shares, launch.scalars))
        for size, shares in zip(launch.grid, found.shares, strict=True)
    )


def even_sizes(length: int, programs: int) -> list[int]:
    """Sizes that cut a length into so many pieces, or a few times as many. Aligned ones too."""
    exact = [cdiv(length, max(programs, 1) * waves) for waves in range(1, _MOST_WAVES + 1)]
    both = ((cdiv(size, _ALIGNMENT) * _ALIGNMENT, size) for size in exact)
    return list(dict.fromkeys(itertools.chain.from_iterable(both)))


def cdiv(length: int, size: int) -> int:
    return -(-length // size)
