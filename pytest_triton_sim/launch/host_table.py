"""Records what a driver's grid function and heuristics give for other sizes, as a table.

The tuner needs those answers after the driver's process has ended, and the functions with it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.launch import knobs
from pytest_triton_sim.launch.describe import Call, resolve_grid
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically


@dataclass(frozen=True)
class TableLimits:
    #: Each entry costs a call of the host code, and is stored with the recording.
    most_entries: int = 20_000
    #: An axis of the grid is tried below this size, which is several times the number of cores.
    most_programs: int = 256
    #: A size is doubled and halved up to so many times, which is as far as the tuner leaps.
    most_doublings: int = 7


LIMITS = TableLimits()


@dataclass(frozen=True)
class Answer:
    """What the host code gives for one choice of sizes."""

    #: The grid, or None if it does not depend on the sizes.
    grid: tuple[int, ...] | None
    #: The constexprs that heuristics compute from the sizes.
    derived: dict[str, int | float | bool | str | None]


@dataclass(frozen=True)
class HostTable:
    #: The constexprs on which the answers depend.
    names: tuple[str, ...]
    #: The answers, by the values of those constexprs joined by commas.
    answers: dict[str, Answer]
    #: The constexprs that heuristics set, whether from those or not.
    heuristic: tuple[str, ...] = ()

    def answer(self, values: Mapping[str, Any]) -> Answer | None:
        return self.answers.get(_key(values[name] for name in self.names))


#: The table of host code that derives nothing from the knobs.
SILENT = HostTable((), {"": Answer(None, {})})


def tabulate(call: Call, configs: Sequence[Launch], chip: Chip) -> HostTable:
    """Asks the host code of a call about each choice of sizes that the tuner may try."""
    launch, found = configs[0], knobs.knobs(configs[0])
    powers = [2**n for n in range(max(knobs.extents(launch), default=1).bit_length() + 1)]
    changing = (*found.sizes, *found.trips.values(), *filter(None, found.open_axes.values()))

    # Each knob is first changed alone, to see what depends on it.
    moves_grid: set[str] = set()
    changes: dict[str, set[str]] = {name: set() for name in changing}
    for name, size in itertools.product(changing, powers):
        if asked := _ask(call, {name: size}):
            if asked.grid != call.grid:
                moves_grid.add(name)
            changes[name].update(
                k for k, v in asked.derived.items() if v != call.arguments.get(k, v)
            )
    derived = sorted(set().union(*changes.values()))
    names = [x for x in changing if (x in moves_grid or changes[x]) and x not in derived]

    ladders = [_ladder(name, configs, found, powers, chip) for name in names]
    while math.prod(map(len, ladders)) > LIMITS.most_entries:
        max(ladders, key=len).pop()
    answers = {}
    for values in itertools.product(*ladders):
        if asked := _ask(call, dict(zip(names, values, strict=True))):
            kept = {name: asked.derived[name] for name in derived}
            if all(isinstance(value, int | float | str | None) for value in kept.values()):
                answers[_key(values)] = Answer(asked.grid if moves_grid else None, kept)
    return HostTable(tuple(names), answers, tuple(call.heuristics))


def _ask(call: Call, values: Mapping[str, int]) -> Answer | None:
    """The grid and the other heuristics' results for these values, or None if the host refuses."""
    arguments = call.arguments | dict(values)
    derived = {}
    try:
        for name, heuristic in call.heuristics.items():
            if name not in values:
                arguments[name] = derived[name] = heuristic(call.options | arguments)
        return Answer(resolve_grid(call.grid_function or call.grid, arguments), derived)
    except Exception:
        return None


def _key(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def _ladder(
    name: str, configs: Sequence[Launch], found: knobs.Knobs, powers: list[int], chip: Chip
) -> list[int]:
    """The values of a knob that a search may ask for, the likeliest first."""
    values = [each.scalars[name] for each in configs]
    own = values[0]
    values += sorted(powers, key=lambda power: abs(math.log2(power / own)))
    for doublings in range(1, LIMITS.most_doublings + 1):
        values += filter(None, [own << doublings, own >> doublings])
    cores = chip.cores_for(configs[0].multiplies)
    lengths = [shares[name] for shares in found.shares if name in shares]
    for others, length in itertools.product(range(1, cores + 1), lengths):
        values += knobs.even_sizes(length, cores // others)
    if name in found.open_axes.values():
        values += range(1, LIMITS.most_programs)
    return list(dict.fromkeys(values))


def save(table: HostTable, launch_path: Path) -> None:
    write_atomically(_path(launch_path), codec.dumps(table))


def is_stored(launch_path: Path) -> bool:
    return _path(launch_path).exists()


def load(launch_path: Path) -> HostTable:
    path = _path(launch_path)
    return codec.loads(HostTable, path.read_bytes()) if path.exists() else SILENT


def _path(launch_path: Path) -> Path:
    """A launch's files differ only in their last number, which is their autotune config's."""
    return launch_path.with_name(f"{launch_path.stem.rpartition('-')[0]}-host.json")
