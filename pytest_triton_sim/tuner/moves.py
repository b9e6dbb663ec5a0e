"""Says which schedules to try next to a given one. Its first finding decides their order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pytest_triton_sim.launch.knobs import even_sizes, extents
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.system.arithmetic import cdiv
from pytest_triton_sim.tuner.space import Point, Space

#: The values to try of each launch option. The first is its default.
_OPTIONS: dict[str, tuple[Any, ...]] = {"multibuffer": (True, False)}
#: These change only a kernel that runs on both Cube and Vector.
_MIXED_OPTIONS: dict[str, tuple[Any, ...]] = {
    "enable_auto_bind_sub_block": (True, False),
    "set_workspace_multibuffer": (None, 2),
}

Changes = Iterator[dict[Any, Any]]
Move = Callable[[Space, Point, Measurement, int], Changes]


def neighbours(space: Space, point: Point, estimate: Measurement, cores: int) -> Iterator[Point]:
    """The points to try next to one that has this `estimate`, on a chip with so many `cores`."""
    rule = estimate.findings[0].rule if estimate.findings else ""
    longest = 2 * max(extents(space.launch), default=1)
    for move in dict.fromkeys((*_FIRST.get(rule, ()), *_ALL)):
        for change in move(space, point, estimate, cores):
            if all(0 < change[name] < longest for name in space.knobs.sizes if name in change):
                yield {**point, **change}


def _factor(estimate: Measurement) -> int:
    """The power of two by which the first finding says that a tile is too small, or too large."""
    if not estimate.findings:
        return 2
    found = estimate.findings[0]
    if found.rule in ("ub-overflow", "grid-too-large"):
        return int(2 ** max(1, math.ceil(math.log2((found.value or 1) / (found.threshold or 1)))))
    figures = {name: value for name, value in found.figures.items() if not isinstance(value, str)}
    programs = figures.get("programs", 1) / figures.get("better", 1)
    return int(2 ** max(1, int(math.log2(figures.get("factor", max(programs, 1))))))


def _halvings(factor: int) -> list[int]:
    return [factor >> n for n in range(factor.bit_length() - 1)]


def _scaled(space: Space, point: Point, names: Iterable[str], factor: float) -> dict[str, int]:
    sizes = {name: int(point[name] * factor) for name in names}
    for tile, span in space.knobs.within.items():  # No tile is longer than the span that it cuts.
        if tile in sizes and span not in sizes and point[tile] < point[span]:
            sizes[tile] = min(sizes[tile], point[span])
        elif tile in sizes:
            sizes[span] = max(sizes[tile], sizes.get(span) or int(point[span]))
        elif span in sizes:
            sizes[tile] = min(sizes[span], point[tile])
    return sizes


def _leap(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    """Grows the tiles as far as the finding says: together, and then each alone."""
    tiles, factor = space.knobs.tiles, _factor(estimate)
    for together in _halvings(min(factor, 8)) if tiles[1:] else ():
        yield _scaled(space, point, tiles, together)
    for step, name in itertools.product(_halvings(factor), reversed(space.knobs.sizes)):
        yield _scaled(space, point, [name], step)


def _fit(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    """Shrinks each tile by as much as the overflow needs, and then further."""
    largest_first = sorted(space.knobs.tiles, key=lambda name: -point[name])
    for step in (_factor(estimate) << more for more in range(3)):
        yield from (_scaled(space, point, [name], 1 / step) for name in largest_first)
        yield _scaled(space, point, largest_first, 1 / step)


def _spread(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    """Gives each core the same work, by the grid or by the sizes that divide it."""
    programs = math.prod(estimate.launch.grid)
    better = estimate.findings[0].figures.get("better") if estimate.findings else None
    for wanted in dict.fromkeys([better if isinstance(better, int) else cores, cores]):
        for axis in space.open_axes:
            yield {axis: max(1, wanted * estimate.launch.grid[axis] // programs)}
    for shares in space.knobs.shares:
        for name, length in shares.items():
            others = max(1, programs // cdiv(length, point[name]))
            sizes = even_sizes(length, cores // others) if others <= cores else []
            for size in sorted(sizes, key=lambda size: cdiv(length, size) * others > cores)[:4]:
                yield from _resized(space, point, name, size)


def _resized(space: Space, point: Point, name: str, size: int) -> Changes:
    """A new size, with the tiles that cut it up; and again, with another tile making room."""
    inner = [tile for tile, span in space.knobs.within.items() if span == name]
    change = {name: size} | {tile: cdiv(size, cdiv(size, point[tile])) for tile in inner}
    yield change
    if name in space.knobs.tiles and (ratio := 2 ** math.ceil(math.log2(size / point[name]))) != 1:
        others = (tile for tile in space.knobs.tiles if tile != name)
        yield from (change | {tile: int(point[tile] / ratio)} for tile in others)


def _grow(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    yield from (_scaled(space, point, [name], 2) for name in reversed(space.knobs.sizes))
    yield from ({axis: 2 * point[axis]} for axis in space.open_axes)


def _trade(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    """Doubles one tile and halves another, which takes about the same room."""
    for larger, smaller in itertools.permutations(reversed(space.knobs.tiles), 2):
        yield _scaled(space, point, [larger], 2) | _scaled(space, point, [smaller], 0.5)


def _shrink(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    yield from (_scaled(space, point, [name], 0.5) for name in space.knobs.sizes)
    yield from ({axis: cdiv(point[axis], 2)} for axis in space.open_axes)


def _switch(space: Space, point: Point, estimate: Measurement, cores: int) -> Changes:
    """Gives one launch option another value."""
    is_mixed = estimate.diagnosis.cube and estimate.diagnosis.vector
    for name, values in (_OPTIONS | (_MIXED_OPTIONS if is_mixed else {})).items():
        now = point.get(name, space.launch.options.get(name, values[0]))
        is_free = name not in space.launch.parameters
        yield from ({name: value} for value in values if is_free and value not in (now, None))


_ALL: tuple[Move, ...] = (_grow, _spread, _trade, _shrink, _switch)
_FIRST: dict[str, tuple[Move, ...]] = {
    **dict.fromkeys(("idle-cores", "imbalance"), (_spread, _shrink)),
    **dict.fromkeys(("small-transfers", "program-overhead", "grid-too-large"), (_leap,)),
    "masked-work": (_shrink,),
    "ub-overflow": (_fit, _switch),
}
