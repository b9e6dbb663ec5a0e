"""Finds the constexprs that size a launch's tiles, and says which of them may change.

The advice and the tuner both ask here. It joins the facts of the source with the launch's values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Overflow, Resize


@dataclass(frozen=True)
class TileSize:
    """A constexpr that is the length of an axis of a tile."""

    name: str
    value: int
    #: Whether the kernel goes from tile to tile by it, and gives the same results for any value.
    #: If not, the tile spans a row, or its size is a part of the algorithm.
    steps: bool
    #: Whether it is a loop that advances by it.
    in_loop: bool
    #: Whether one tile already holds all that there is along its axis.
    covers_all: bool
    #: Whether the data is cut into several tiles, and other cuts would give other results.
    changes_results: bool
    #: The value of the constexpr that it subdivides, if there is one. It can be no larger.
    most: int | None

    @property
    def can_grow(self) -> bool:
        """Whether a larger value does the same work in fewer tiles."""
        return self.steps and not self.covers_all and self.value != self.most

    def grown(self, factor: int) -> int:
        """Its value times a factor, or as near to that as it can be."""
        return min(self.value * factor, self.most or self.value * factor)


def constant_sizes(launch: Launch) -> dict[str, int]:
    """The constexprs that are positive integers, with their values."""
    values = {name: launch.scalars[name] for name in launch.constexprs}
    return {name: value for name, value in values.items() if type(value) is int and value > 0}


def tile_sizes(launch: Launch) -> list[TileSize]:
    sizes, found = launch.facts.sizes, []
    for name, value in constant_sizes(launch).items():
        if name in sizes and sizes[name].is_length:
            size, covers_all = sizes[name], _covers_all(launch, name)
            # An index from a table may as well be that of a row or a page, unless a mask follows.
            moves = size.steps_in_loop or size.grid_axes or (size.steps_by_table and size.mask_ends)
            is_tile = bool(moves) and not is_dimension(launch, name)
            found.append(
                TileSize(
                    name,
                    value,
                    steps=is_tile and not size.changes_results,
                    in_loop=size.steps_in_loop,
                    covers_all=covers_all,
                    changes_results=is_tile and size.changes_results and not covers_all,
                    most=_most(launch, name),
                )
            )
    return found


def _most(launch: Launch, name: str) -> int | None:
    """The value of the smallest constexpr that a size subdivides."""
    sizes, values = launch.facts.sizes, constant_sizes(launch)
    parts = {other for other, size in sizes.items() if name in size.within}
    enclosing = [values[each] for each in (sizes[name].enclosing - parts) & values.keys()]
    return min((each for each in enclosing if each >= values[name]), default=None)


def is_dimension(launch: Launch, name: str) -> bool:
    """Whether a size is a dimension of the data, and not a choice of how to cut the data up.

    In `X + pid * N + tl.arange(0, N)`, only the shape of `X` can tell.
    """
    size = launch.facts.sizes[name]
    if size.is_stride:
        return True
    if size.mask_ends or size.sets_step_count:
        return False
    if size.is_bound:
        return True
    return _has_several_steps(launch, name) and launch.scalars[name] in _matching_axes(launch, name)


def _has_several_steps(launch: Launch, name: str) -> bool:
    size = launch.facts.sizes[name]
    counts = [launch.scalars.get(each) for each in size.round_counts]
    if size.steps_in_loop and counts != [1]:
        return True
    return any(launch.grid[axis] > 1 for axis in size.grid_axes)


def _matching_axes(launch: Launch, name: str) -> set[int]:
    """The lengths of inner axes along which a size may lie, in the tensors that it steps in."""
    size, lengths = launch.facts.sizes[name], set[int]()
    for pointer in size.tensors & launch.tensors.keys():
        inner = launch.tensors[pointer].shape[1:]
        if not size.is_length:
            lengths.update(inner)
        else:
            lengths.update(inner[-1:] if pointer in size.innermost else inner[:-1])
    return lengths


def _covers_all(launch: Launch, name: str) -> bool:
    size, value = launch.facts.sizes[name], launch.scalars[name]
    if ends := size.loop_ends or size.mask_ends:
        lengths = [launch.scalars.get(end) if end else None for end in ends]
        return all(isinstance(length, int) and length <= value for length in lengths)
    return value in _matching_axes(launch, name)


def axis_lengths(launch: Launch) -> set[int]:
    """The lengths of all axes of the tensors that the kernel uses."""
    used = launch.facts.used_parameters & launch.tensors.keys()
    return {length for name in used for length in launch.tensors[name].shape}


def cures(launch: Launch, overflow: Overflow) -> list[Resize]:
    """Each size that may cure an overflow, at the value that should. The likeliest comes first."""
    factor = 2 ** max(1, math.ceil(math.log2(overflow.needed_bytes / overflow.available_bytes)))
    sizes = [size for size in tile_sizes(launch) if size.value > 1 and _may_size(size, overflow)]
    axes = axis_lengths(launch)
    sizes.sort(key=lambda size: (not size.steps, size.value in axes, -size.value))
    return [
        Resize(size.name, size.value, max(1, size.value // factor), size.steps) for size in sizes
    ]


def _may_size(size: TileSize, overflow: Overflow) -> bool:
    """Whether a size may be an axis of the tile that overflows.

    The compiler may have merged the tile's axes, or halved one between two Vector cores.
    """
    return not overflow.tile or any(2 * axis % size.value == 0 for axis in overflow.tile)
