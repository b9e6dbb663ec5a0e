"""The schedules that a launch may take: values for its knobs, each with its launch."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_triton_sim.launch import host_table, spec
from pytest_triton_sim.launch.host_table import Answer, HostTable
from pytest_triton_sim.launch.knobs import Knobs, grid_for, knobs, trips_for
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.values import display
from pytest_triton_sim.measure.measurement import LaunchFile

#: Sizes and options by name, and the sizes of open grid axes by number.
Point = Mapping[str | int, Any]


@dataclass(frozen=True)
class Space:
    """The schedules of one launch."""

    file: LaunchFile
    knobs: Knobs
    #: What the driver's grid function and heuristics make of the knobs.
    table: HostTable

    @property
    def launch(self) -> Launch:
        return self.file.launch

    @property
    def origin(self) -> Point:
        sizes: dict[str | int, Any] = {name: self.launch.scalars[name] for name in self.knobs.sizes}
        return sizes | {axis: self.launch.grid[axis] for axis in self.open_axes}

    @functools.cached_property
    def open_axes(self) -> list[int]:
        """Those that may be resized. A grid function gives way only through a constexpr."""
        named = self.knobs.open_axes.items()
        return [
            axis for axis, name in named if not self.has_grid_function or name in self.table.names
        ]

    @functools.cached_property
    def has_grid_function(self) -> bool:
        """Whether the driver computes the grid from the knobs."""
        return any(each.grid for each in self.table.answers.values())

    def settings(self, point: Point) -> dict[str, Any]:
        """What a call must pass."""
        # A pasted config replaces the launch's own, so it must have all that that one sets.
        given = self.launch.compiler_options | self.launch.scalars
        names = self.launch.config or {}
        kept = {name: display(given[name]) for name in names if name in given}
        return kept | self.changed(point)

    def changed(self, point: Point) -> dict[str, Any]:
        """The sizes, the constexprs that follow from them, and the options."""
        found = {name: value for name, value in point.items() if isinstance(name, str)}
        found |= trips_for(self.launch, self.knobs, found)
        counts = ((self.knobs.open_axes[axis], point[axis]) for axis in self.open_axes)
        return found | {name: size for name, size in counts if name}

    def launch_at(self, point: Point) -> Launch | None:
        """The launch with these values, unless the driver's host code has no answer for them."""
        axes = {axis: size for axis, size in point.items() if isinstance(axis, int)}
        return self.launch_with(self.changed(point), axes)

    def with_known_grids(self) -> Space:
        """The same space, without its table if the knobs alone give every answer in that."""
        if not self.has_grid_function:
            return self
        for key, answer in self.table.answers.items():
            sizes = dict(zip(self.table.names, map(int, filter(None, key.split(","))), strict=True))
            if answer != Answer(grid_for(self.launch, self.knobs, self.launch.scalars | sizes), {}):
                return self
        return replace(self, table=host_table.SILENT)

    def launch_with(self, settings: Mapping[str, Any], axes: Mapping[int, int]) -> Launch | None:
        """The launch with some settings, and with these sizes for some axes of its grid."""
        launch = self.launch
        scalars = launch.scalars | {k: v for k, v in settings.items() if k in launch.scalars}
        options = launch.options | {k: v for k, v in settings.items() if k not in launch.scalars}
        if (answer := self.table.answer(scalars)) is None:
            return None
        scaled = enumerate(grid_for(launch, self.knobs, scalars))
        grid = answer.grid or tuple(axes.get(axis, size) for axis, size in scaled)
        found = replace(launch, scalars=scalars | answer.derived, options=options, grid=grid)
        return found if min(grid) > 0 else None

    def save(self, launch: Launch) -> LaunchFile:
        """Saves a trial's launch below the original's folder, whose tensors it shares."""
        storages = tuple(
            replace(each, blob=each.blob and f"../{each.blob}") for each in launch.storages
        )
        launch = replace(launch, storages=storages, config=None)
        path = self.file.path.parent / "tuning" / f"{launch.digest()}.json"
        spec.save(launch, path)
        return LaunchFile(path)


def space_of(file: LaunchFile) -> Space:
    launch, table = file.launch, host_table.load(file.path)
    own = table.answer(launch.scalars)
    if own is None or own.grid not in (None, launch.grid):
        # The table was made under another autotune config.
        return Space(file, knobs(launch), host_table.SILENT)
    return Space(file, knobs(launch, own.derived), table)
