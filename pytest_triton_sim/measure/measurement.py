"""A launch in a file, and what measuring it gave."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.diagnosis.diagnose import Diagnosis
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import (
    Checked,
    Finding,
    HazardSearch,
    Profile,
    Reason,
    Status,
    TensorInfo,
    Work,
)


@dataclass(frozen=True)
class LaunchFile:
    """A stored launch. It is read when it is first needed, as most autotune configs never are."""

    path: Path

    @functools.cached_property
    def launch(self) -> Launch:
        return spec.load(self.path)

    @property
    def tensors(self) -> dict[str, TensorInfo]:
        return {name: TensorInfo(t.shape, t.dtype) for name, t in self.launch.tensors.items()}


@dataclass(frozen=True)
class Measurement:
    """One launch under one autotune config, measured by one back end."""

    file: LaunchFile
    outcome: Profile | Reason
    #: Without a profile, it has at most the finding that says why the launch cannot run.
    diagnosis: Diagnosis
    #: Whether recording doubts that a device would see this launch.
    is_doubtful: bool = False
    #: Whether its causes were looked for. If not, its findings are only its faults.
    is_explained: bool = True
    #: What looking for hazards gave, if that was done.
    checked: Checked | None = None
    #: How much of the launch its findings' hazards stand for.
    hazard_search: HazardSearch | None = None

    @property
    def launch(self) -> Launch:
        return self.file.launch

    @property
    def profile(self) -> Profile | None:
        return self.outcome if isinstance(self.outcome, Profile) else None

    @property
    def failure(self) -> Reason | None:
        return self.outcome if isinstance(self.outcome, Reason) else None

    @property
    def is_rejected(self) -> bool:
        """Whether the compiler or a device would refuse it, through the kernel's own fault."""
        failure = self.failure
        if failure is None or failure.kind == "tool-limit":
            return False
        return failure.is_compile_error or failure.refused_grid is not None

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def reliable(self) -> bool:
        """Whether its figures can be trusted. A failure has none to doubt."""
        return self.profile is None or (self.profile.reliable and not self.is_doubtful)

    @property
    def cycles(self) -> int | None:
        return self.diagnosis.cycles

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.diagnosis.findings

    @property
    def work(self) -> Work | None:
        return self.profile.work if self.profile else None
