"""Records a driver's grid function and heuristics, which end with its process, as a table."""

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
class Answer:
    """What host code makes of some settings. It has no `grid` unless that depends on them."""

    grid: tuple[int, ...] | None
    derived: dict[str, int | float | bool | str | None]


@dataclass(frozen=True)
class HostTable:
    """The answer for values of the constexprs in `names`, which are joined by commas.

    `heuristic` has the constexprs that heuristics set, from those or not.
    """

    names: tuple[str, ...]
    answers: dict[str, Answer]
    heuristic: tuple[str, ...] = ()

    def answer(self, values: Mapping[str, Any]) -> Answer | None:
        return self.answers.get(",".join(str(values[name]) for name in self.names))


#: Of host code that derives nothing from the knobs.
SILENT = HostTable((), {"": Answer(None, {})})


def tabulate(call: Call, configs: Sequence[Launch], chip: Chip) -> HostTable:
    launch, found = configs[0], knobs.knobs(configs[0])

    def ask(values: Mapping[str, int]) -> tuple[tuple[int, ...], dict[str, Any]] | None:
        arguments = call.arguments | dict(values)
        with contextlib.suppress(Exception):  # It refuses these values.
            for name, heuristic in call.heuristics.items():
                arguments[name] = (
                    values[name] if name in values else heuristic(call.options | arguments)
                )
            others = {name: arguments[name] for name in call.heuristics if name not in values}
            return resolve_grid(call.grid_function or call.grid, arguments), others
        return None

    powers = [2**n for n in range(max(knobs.extents(launch), default=1).bit_length() + 1)]
    changing = (*found.sizes, *found.trips.values(), *filter(None, found.open_axes.values()))
    probes = {name: [*filter(None, (ask({name: size}) for size in powers))] for name in changing}
    changes = {
        name: {k for _, others in asked for k, v in others.items() if v != call.arguments.get(k, v)}
        for name, asked in probes.items()
    }
    derived = sorted(set().union(*changes.values()))
    moving = {name for name, asked in probes.items() if any(grid != call.grid for grid, _ in asked)}
    names = [name for name in changing if (name in moving or changes[name]) and name not in derived]
    ladders = [_ladder(name, configs, found, powers, chip) for name in names]
    while math.prod(map(len, ladders)) > _MOST_ENTRIES:
        max(ladders, key=len).pop()
    answers = {
        ",".join(map(str, values)): Answer(
            asked[0] if moving else None, {name: asked[1][name] for name in derived}
        )
        for values in itertools.product(*ladders)
        if (asked := ask(dict(zip(names, values, strict=True))))
        and all(isinstance(asked[1][name], int | float | str | None) for name in derived)
    }
    return HostTable(tuple(names), answers, tuple(call.heuristics))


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


def save(table: HostTable, launch_path: Path) -> None:
    write_atomically(_path(launch_path), codec.dumps(table))


def load(launch_path: Path) -> HostTable:
    path = _path(launch_path)
    return codec.loads(HostTable, path.read_bytes()) if path.exists() else SILENT


def _path(launch_path: Path) -> Path:
    """A launch's files differ only in their last number, which is their autotune config's."""
    return launch_path.with_name(f"{launch_path.stem.rpartition('-')[0]}-host.json")
