"""What the parent asks of a driver's process."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.model import Driver
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically

#: The job's path travels in the environment, since msprof splits a command line at spaces.
JOB_VARIABLE = "TRITON_SIM_JOB"

#: Without a marker, a kernel's case is the launch whose largest tensor is nearest this size.
IDEAL_ELEMENTS = 128 * 128
#: Without an obligation, no more distinct launches of one kernel by one driver are summed.
LAUNCHES_KEPT = 32


def distance(elements: int) -> float:
    """How far a tensor is from the ideal size, as a ratio."""
    return abs(math.log2(elements / IDEAL_ELEMENTS)) if elements else math.inf


def is_chosen(test: str, only: Sequence[str]) -> bool:
    """Whether a node id is among those that the user named in its file. None means all."""
    inside = test.partition("::")[2]
    return not only or any(inside == id or inside.startswith((f"{id}[", f"{id}::")) for id in only)


def place_key(file: str | Path, line: int) -> str:
    """Kernels are known by the real path of their file and the line of their `def`."""
    return f"{file}:{line}"


@dataclass(frozen=True)
class Host:
    """Where drivers run: on a real `device`, else on the CPU stand-in for the chip `soc`."""

    soc: str
    device: bool
    stubs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setup:
    """What all drivers of a session share.

    `package_roots` hold the kernels' packages, for a checkout that is not installed.
    """

    root: str
    cwd: str
    host: Host
    pytest_arguments: tuple[str, ...]
    keep_all: bool
    all_configs: bool
    timeout: float
    memory_bytes: int
    package_roots: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """One run of one driver, or the import of its file.

    `test` is the variant's node id, and `owner` the top-level function or class that it is part
    of. `marker_index` says which of the test's markers it serves; `shrunk` how often that
    marker's shape was halved; `widened` is the width that an unmarked test was given.
    `function`, `parameters` and `digest` identify the driver from one run to the next.
    `made_up` names the integer inputs whose values the plugin invented.
    """

    id: str
    kind: Literal["import", "test", "script", "generated"]
    test: str | None = None
    owner: str | None = None
    shape: dict[str, Any] = field(default_factory=dict)
    marker: Marker | None = None
    marker_index: int | None = None
    shrunk: int = 0
    widened: int = 0
    note: str | None = None
    function: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    digest: str | None = None
    made_up: tuple[str, ...] = ()

    @property
    def budget(self) -> int | None:
        return self.marker.max_cycles if self.marker else None


@dataclass(frozen=True)
class Pin:
    """A baseline's case, whose driver must run again. Reports of the first release lack `driver`.

    If it is `whole`, the baseline has the sum of the driver's launches, so all must be recorded.
    """

    id: str
    driver: Driver | None = None
    whole: bool = False

    @property
    def file(self) -> str:
        return self.id.partition("::")[0]

    def matches(self, step: Step) -> bool:
        if self.driver is None:
            return step.id == self.id
        is_same = (step.function or step.id) == self.driver.id
        return is_same and step.parameters == self.driver.parameters


@dataclass(frozen=True)
class Target:
    """The `ordinal`th launch of a kernel in a step, to be made under the name `symbol`.

    `configs` pins each autotuned kernel of the step, by its place.
    """

    place: str
    ordinal: int
    symbol: str
    configs: dict[str, str]
    receipt: str


@dataclass(frozen=True)
class Wanted:
    """`owners` and `leading` are as in a `Candidate`. `eagerly` varies the owners' flags."""

    owners: tuple[str, ...]
    leading: tuple[str, ...]
    eagerly: bool


@dataclass(frozen=True)
class Job:
    """Survey the markers of `files`, or record one file; with `step`, only that step.

    `wanted` has each kernel that the file may reach, by its place, and `pins` the baseline's cases.
    `only` holds the node ids to which the user restricted the file. `task_file` has a generated
    operator's inputs. With a `target` nothing is recorded: the step runs for the simulator.
    """

    setup: Setup
    kind: Literal["survey", "test", "script", "generated"]
    files: tuple[str, ...]
    folder: str = ""
    wanted: dict[str, Wanted] = field(default_factory=dict)
    pins: tuple[Pin, ...] = ()
    only: tuple[str, ...] = ()
    task_file: str | None = None
    step: Step | None = None
    target: Target | None = None

    def save(self) -> Path:
        path = Path(self.folder, "job.json")
        write_atomically(path, codec.dumps(self))
        return path


def load(path: Path) -> Job:
    return codec.loads(Job, path.read_bytes())
