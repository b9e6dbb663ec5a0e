"""Says what may change in a launch without an edit of its kernel, and what grid follows.

The source can only suggest that a change is harmless, so the tuner checks each one that it makes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import constant_sizes, is_dimension, tile_sizes
from pytest_triton_sim.system.arithmetic import cdiv


@dataclass(frozen=True)
class KnobLimits:
    #: Transfers go in blocks of 32 bytes, and Cube takes 16 rows at a time.
    alignment: int = 16
    #: With more programs than this for each core, an uneven last wave costs little.
    most_waves: int = 3
    #: So many ways to pair sizes with lengths are tried. Their number grows exponentially.
    most_pairings: int = 10_000


LIMITS = KnobLimits()


@dataclass(frozen=True)
class Knobs:
    """The constexprs of a launch that the tuner may change, and how they hang together."""

    #: The sizes of tiles, which take room on the chip.
    tiles: tuple[str, ...]
    #: The sizes of a program's share of the work, which it loops over.
    spans: tuple[str, ...]
    #: For a tile, the number of rounds that must shrink as the tile grows.
    trips: dict[str, str]
    #: For a tile, the span that it cuts up.
    within: dict[str, str]
    #: For each axis of the grid, the sizes that divide it, each with the length that it divides.
    shares: tuple[dict[str, int], ...]
    #: The axes of the grid that may have any size, each with the constexpr that must equal it.
    open_axes: dict[int, str | None]

    @property
    def sizes(self) -> tuple[str, ...]:
        return (*self.tiles, *self.spans)


def knobs(launch: Launch, derived: Collection[str] = ()) -> Knobs:
    """A launch's knobs. Its host code computes the `derived` constexprs from others."""
    facts, values = launch.facts, constant_sizes(launch)
    sizes = {name: size for name, size in facts.sizes.items() if name in values}
    lengths = {name for name, size in sizes.items() if size.is_length}
    open_axes = _open_axes(launch, lengths)
    fixed = {*derived, *open_axes.values()}
    # Positions that come from a table would need another table, which only the host can make.
    tiles = [
        tile.name
        for tile in tile_sizes(launch)
        if tile.steps and tile.name not in fixed and (tile.in_loop or sizes[tile.name].grid_axes)
    ]
    trips = _one_of_each({name: sizes[name].round_counts - lengths for name in tiles}, values)
    taken = {*fixed, *lengths, *trips.values()}
    spans = [
        name
        for name, size in sizes.items()
        if name not in taken and not size.changes_results and not is_dimension(launch, name)
    ]
    within = _one_of_each({name: sizes[name].within for name in tiles}, spans)

    def shares(axis: int) -> dict[str, int]:
        if axis in open_axes or facts.grid[axis].is_strided:
            return {}
        names = [name for name in (*tiles, *spans) if axis in sizes[name].grid_axes]
        dividing = {name: values[name] for name in names if name not in trips}
        return _divided_lengths(dividing, launch.grid[axis], launch)

    return Knobs(
        tiles=tuple(tiles),
        spans=tuple(spans),
        trips=trips,
        within=within,
        shares=tuple(map(shares, range(len(launch.grid)))),
        open_axes=open_axes,
    )


def _open_axes(launch: Launch, lengths: Collection[str]) -> dict[int, str | None]:
    found: dict[int, str | None] = {}
    for number, (axis, programs) in enumerate(zip(launch.facts.grid, launch.grid, strict=False)):
        counts = [
            name
            for name, value in constant_sizes(launch).items()
            if name in axis.counts and name not in lengths and value == programs
        ]
        if counts or axis.is_counted:
            found[number] = counts[0] if counts else None
    return found


def _one_of_each(choices: Mapping[str, Collection[str]], among: Collection[str]) -> dict[str, str]:
    """For each key, the last name `among` some that is one of its choices, if there is any."""
    return {key: name for key, names in choices.items() for name in among if name in names}


def extents(launch: Launch) -> list[int]:
    """The lengths that a launch may be tiling: its integer arguments first, then its tensors'."""
    used = launch.facts.used_parameters
    lengths = [
        value for name, value in launch.scalars.items() if name in used and type(value) is int
    ]
    for name, tensor in launch.tensors.items():
        if name in used:
            lengths += lengths_of(tensor.shape)
    return [length for length in dict.fromkeys(lengths) if length > 0]


def lengths_of(shape: Sequence[int]) -> list[int]:
    """The length of each axis, and of each run of axes that may have been flattened."""
    runs = itertools.combinations(range(len(shape) + 1), 2)
    return [math.prod(shape[start:stop]) for start, stop in runs]


def _divided_lengths(sizes: Mapping[str, int], programs: int, launch: Launch) -> dict[str, int]:
    """The length that each size cuts up, such that their pieces make up so many `programs`."""
    known = sorted(extents(launch), key=lambda length: length in sizes.values())
    fitting = []
    for name, size in sizes.items():
        masked_at = {launch.scalars.get(end or "") for end in launch.facts.sizes[name].mask_ends}
        likely_first = sorted(known, key=lambda length: length not in masked_at)
        fitting.append([x for x in likely_first if programs % cdiv(x, size) == 0] or [size])

    def pieces(lengths: tuple[int, ...]) -> int:
        count = math.prod(map(cdiv, lengths, sizes.values()))
        return 0 if programs % count else count

    best = max(itertools.islice(itertools.product(*fitting), LIMITS.most_pairings), key=pieces)
    if len(sizes) == 1 and pieces(best) == 1 < programs:  # No argument has that length.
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


def trips_for(launch: Launch, found: Knobs, sizes: Mapping[str, int]) -> dict[str, int]:
    """The counts of rounds that cover as much with other sizes as the launch's own do."""
    own = launch.scalars
    return {trips: cdiv(own[trips] * own[tile], sizes[tile]) for tile, trips in found.trips.items()}


def resized(launch: Launch, sizes: Mapping[str, int]) -> Launch:
    """The launch with other sizes, and with the counts of rounds and the grid that follow."""
    found, scalars = knobs(launch), launch.scalars | dict(sizes)
    scalars |= trips_for(launch, found, scalars)
    return replace(launch, scalars=scalars, grid=grid_for(launch, found, scalars))


def even_sizes(length: int, programs: int) -> list[int]:
    """Sizes that cut a length into so many pieces, or a few times as many. Aligned ones too."""
    sizes = []
    for waves in range(1, LIMITS.most_waves + 1):
        exact = cdiv(length, max(programs, 1) * waves)
        sizes += [cdiv(exact, LIMITS.alignment) * LIMITS.alignment, exact]
    return list(dict.fromkeys(sizes))
