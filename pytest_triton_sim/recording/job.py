"""Describes what the parent asks of a driver's process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pytest_triton_sim.model import Config
from pytest_triton_sim.recording.steps import KernelGoal, RequiredCase, Step, Want
from pytest_triton_sim.sandbox.ownership import belongs_to_project
from pytest_triton_sim.system import codec

#: The job's path travels in the environment, since msprof splits a command line at spaces.
JOB_VARIABLE = "TRITON_SIM_JOB"
#: A driver's process exits with this if it cannot be put in the sandbox. Its last line says why.
NO_SANDBOX_STATUS = 77


@dataclass(frozen=True)
class DriverSetup:
    """What all drivers of a session share.

    They run on a real `device`, else on the CPU stand-in for the chip `soc`. `package_roots` hold
    the kernels' packages, for a checkout that is not installed. `memos` is a folder for what saves
    time and changes no result, and `scratch` holds the session's files.
    """

    root: str
    cwd: str
    soc: str
    device: bool
    stubs: tuple[str, ...]
    pytest_arguments: tuple[str, ...]
    keep_tensor_data: bool
    all_configs: bool
    timeout: float
    memory_bytes: int
    package_roots: tuple[str, ...]
    memos: str
    scratch: str
    #: The folders of the project's tests that lie outside the `root`.
    outer_tests: tuple[str, ...] = ()
    #: Whether launches are interpreted and assertions judged. Then nothing is recorded.
    verifies: bool = False
    #: Whether a grid function is recorded too, by its answers for other tile sizes.
    tunes: bool = False
    #: Whether drivers on the stand-in are kept from changing files.
    has_sandbox: bool = True

    @property
    def project_folders(self) -> tuple[str, ...]:
        return self.root, *self.package_roots, *self.outer_tests

    def owns(self, path: str) -> bool:
        """Whether a file is the project's own, and not an installed library's."""
        return belongs_to_project(path, self.project_folders)


@dataclass(frozen=True)
class RerunTarget:
    """The `ordinal`th launch of a kernel in a step, to be made under the name `symbol`.

    `configs` pins each autotuned kernel of the step, by its place.
    """

    place: str
    ordinal: int
    symbol: str
    configs: dict[str, Config]
    receipt: str


@dataclass(frozen=True)
class Job:
    """An order to list the markers of `files`, or to run one file's steps for some `wants`.

    `goals` has each kernel that the file may reach, by its place, and `only` the node ids to which
    the user restricted the file. `task_file` has a generated operator's inputs. A `step` runs in
    place of any other. With a `target` nothing is recorded: the step runs for the simulator.
    `helpers` has the files of modules that may not be on the path. `pins` has the autotune
    config for the kernel at a place.
    """

    setup: DriverSetup
    kind: Literal["survey", "test", "script", "generated"]
    files: tuple[str, ...]
    folder: str
    goals: dict[str, KernelGoal] = field(default_factory=dict)
    required: tuple[RequiredCase, ...] = ()
    only: tuple[str, ...] = ()
    task_file: str | None = None
    step: Step | None = None
    target: RerunTarget | None = None
    helpers: dict[str, str] = field(default_factory=dict)
    wants: tuple[Want, ...] = (Want(),)
    pins: dict[str, Config] = field(default_factory=dict)


def load_job(path: str) -> Job:
    return codec.loads(Job, Path(path).read_bytes())


def is_chosen(test: str, only: Sequence[str]) -> bool:
    """Whether a node id is among those that the user named in its file. Naming none means all."""
    inside = test.partition("::")[2]
    return not only or any(inside == id or inside.startswith((f"{id}[", f"{id}::")) for id in only)
