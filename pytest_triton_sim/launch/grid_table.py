"""Records a driver's grid function, which ends with its process, as a table of its answers."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.launch import knobs
from pytest_triton_sim.launch.describe import Call, resolve_grid
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically

_MOST_ENTRIES = 20_000
_MOST_PROGRAMS = 256


@dataclass(frozen=True)
class GridTable:
    """The grid for values of the constexprs in `names`, which are joined by commas."""

    names: tuple[str, ...]
    grids: dict[str, tuple[int, ...]]

    def grid(self, values: Mapping[str, Any]) -> tuple[int, ...] | None:
        return self.grids.get(",".join(str(values[name]) for name in self.names))


def tabulate(call: Call, configs: Sequence[Launch], chip: Chip) -> GridTable | None:
    """The table of a call's grid function, unless it has none, or one that no size changes."""
    if call.grid_function is None:
        return None

    def answer(values: Mapping[str, int]) -> tuple[int, ...] | None:
        with contextlib.suppress(Exception):  # It refuses these values.
            return resolve_grid(call.grid_function, call.arguments | dict(values))
        return None

    launch, found = configs[0], knobs.knobs(configs[0])
    powers = [2**n for n in range(max(knobs.extents(launch), default=1).bit_length() + 1)]
    changing = (*found.sizes, *found.trips.values(), *filter(None, found.open_axes.values()))
    names = [n for n in changing if any(answer({n: size}) != call.grid for size in powers)]
    if not names:
        return None
    ladders = [_ladder(name, configs, found, powers, chip) for name in names]
    while math.prod(map(len, ladders)) > _MOST_ENTRIES:
        max(ladders, key=len).pop()
    grids = {
        ",".join(map(str, values)): grid
        for values in itertools.product(*ladders)
        if (grid := answer(dict(zip(names, values, strict=True))))
    }
    return GridTable(tuple(names), grids)


def _ladder(
    name: str, configs: Sequence[Launch], found: knobs.Knobs, powers: list[int], chip: Chip
) -> list[int]:
    """The values that a search may ask for, the likeliest first."""
    own = [each.scalars[name] for each in configs]
    near = sorted(powers, key=lambda power: abs(math.log2(power / own[0])))
    multiples = [size for n in range(1, 8) for size in (own[0] << n, own[0] >> n) if size]
    cores = chip.cores_for(configs[0].multiplies)
    even = [
        size
        for others in range(1, cores + 1)
        for shares in found.shares
        if name in shares
        for size in knobs.even_sizes(shares[name], cores // others)
    ]
    counts = range(1, _MOST_PROGRAMS) if name in found.open_axes.values() else ()
    return list(dict.fromkeys([*own, *near, *multiples, *even, *counts]))


def save(table: GridTable, launch_path: Path) -> None:
    write_atomically(_path(launch_path), codec.dumps(table))


def load(launch_path: Path) -> GridTable | None:
    path = _path(launch_path)
    return codec.loads(GridTable, path.read_bytes()) if path.exists() else None


def _path(launch_path: Path) -> Path:
    """A launch's files differ only in their last number, which is their autotune config's."""
    return launch_path.with_name(f"{launch_path.stem.rpartition('-')[0]}-grids.json")
