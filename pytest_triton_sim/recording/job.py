"""Describes what the parent asks of a driver's process."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pytest_triton_sim.model import Config
from pytest_triton_sim.recording.steps import Experiment, KernelGoal, RequiredCase, Step, Want
from pytest_triton_sim.sandbox.ownership import belongs_to_project
from pytest_triton_sim.system import codec

#: The job's path travels in the environment, since msprof splits a command line at spaces.
JOB_VARIABLE = "TRITON_SIM_JOB"
#: A driver's process exits with this if it cannot be put in the sandbox. Its last line says why.
NO_SANDBOX_STATUS = 77


@dataclass(frozen=True)
class DriverSetup:
    """What all drivers of a session share."""

    #: pytest's rootdir, and the folder in which it was started.
    root: str
    cwd: str
    #: The chip, which the stand-in plays if there is no device.
    soc: str
    #: Whether drivers run on a real or simulated NPU, and not on the CPU stand-in.
    device: bool
    #: The packages that the stand-in supplies as empty ones.
    stubs: tuple[str, ...]
    #: The user's own options, for the pytest that runs the drivers.
    pytest_arguments: tuple[str, ...]
    #: Whether a launch is stored with all its tensors' bytes, so that it can be replayed.
    keep_tensor_data: bool
    #: Whether a device's launch is stored under every autotune config, and not only the winner.
    all_configs: bool
    #: The seconds and the memory that one step may take.
    timeout: float
    memory_bytes: int
    #: The folders that hold the kernels' packages, for a checkout that is not installed.
    package_roots: tuple[str, ...]
    #: A folder for what saves time and changes no result, such as bytecode.
    memos: str
    #: The folder for the session's files.
    scratch: str
    #: The folders of the project's tests that lie outside the `root`.
    outer_tests: tuple[str, ...] = ()
    #: Whether launches are interpreted and assertions judged. Then nothing is recorded.
    verifies: bool = False
    #: Whether a `ModelNew` is compared with its `Model` while it is recorded, as on a device.
    checks_models: bool = False
    #: Whether a grid function is recorded too, by its answers for other tile sizes.
    tunes: bool = False
    #: Whether drivers on the stand-in are kept from changing files.
    has_sandbox: bool = True
    #: More of the user's options, each for the drivers below the conftest that defines it.
    conftest_arguments: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def project_folders(self) -> tuple[str, ...]:
        return self.root, *self.package_roots, *self.outer_tests

    def owns(self, path: str) -> bool:
        """Whether a file is the project's own, and not an installed library's."""
        return belongs_to_project(path, self.project_folders)


@dataclass(frozen=True)
class RerunTarget:
    """The launch that a driver's process is to make under the simulator."""

    #: The kernel's place, and which of the step's launches of it is meant, counting from 1.
    place: str
    ordinal: int
    #: The name to launch it under, by which msprof picks it out.
    symbol: str
    #: The config for each autotuned kernel of the step, by its place.
    configs: dict[str, Config]
    #: The file to write once the launch has returned.
    receipt: str


class Mode(enum.Enum):
    """What a driver's process does with launches."""

    RECORD = "stores them"
    VERIFY = "interprets them, and judges the driver's assertions"
    RERUN = "makes them under the simulator, up to the job's target"


@dataclass(frozen=True)
class Job:
    """An order for a driver's process."""

    setup: DriverSetup
    #: A `survey` lists the markers of its files. Any other job runs the drivers in one file.
    kind: Literal["survey", "test", "script", "generated"]
    files: tuple[str, ...]
    #: Where the journal and the launches go.
    folder: str
    #: Each kernel that the file may reach, by its place.
    goals: dict[str, KernelGoal] = field(default_factory=dict)
    #: The baseline's cases that came from the file.
    required: tuple[RequiredCase, ...] = ()
    #: The tests that the user named in the file, if any; see `is_chosen`.
    only: tuple[str, ...] = ()
    #: The file that has a generated operator's inputs, if that is another one.
    task_file: str | None = None
    #: The file that has its `Model`.
    model_file: str | None = None
    #: The only step to run, in place of those that the policy would choose.
    step: Step | None = None
    #: The launch of that step to make under the simulator.
    target: RerunTarget | None = None
    #: The file of each helper module that may not be on the path.
    helpers: dict[str, str] = field(default_factory=dict)
    #: What to run steps for. The parent is waiting for the first, and expects to need the others.
    wants: tuple[Want, ...] = (Want(),)
    #: How launches are interpreted, if the job verifies.
    experiment: Experiment = field(default_factory=Experiment)

    @property
    def mode(self) -> Mode:
        if self.target:
            return Mode.RERUN
        return Mode.VERIFY if self.setup.verifies else Mode.RECORD


def added_environment(is_on_device: bool) -> dict[str, str]:
    """The variables that a driver's process gets on top of the user's."""
    added = {"PYTHONHASHSEED": "0", "TRITON_INTERPRET": "0"}
    added["PYTEST_TIMEOUT"] = "0"  # The parent keeps the time.
    added |= {"COLUMNS": "80", "LINES": "24"}  # Its output goes to a log, whatever the terminal.
    if not is_on_device:
        # One thread makes forking safe, and lets workers share the machine.
        added |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        # Reference code makes and drops large tensors; glibc would fault each one in afresh.
        added |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}
    return added


def load_job(path: str) -> Job:
    return codec.loads(Job, Path(path).read_bytes())


def is_chosen(test: str, only: Sequence[str]) -> bool:
    """Whether a node id is among those that the user named in its file. Naming none means all."""
    inside = test.partition("::")[2]
    return not only or any(inside == id or inside.startswith((f"{id}[", f"{id}::")) for id in only)
