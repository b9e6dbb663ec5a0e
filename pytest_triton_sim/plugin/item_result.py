"""What running one item tells the controller. It travels as plain data on the test report."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_triton_sim.backends import Backends
from pytest_triton_sim.model import DriverFailure, GeneratedKernel, KernelResult

REPORT_ATTRIBUTE = "triton_sim"


@dataclass(frozen=True)
class BackendInfo:
    """What measured a kernel. Remote workers may have what the controller lacks."""

    backend: str
    soc: str | None
    toolchain: dict[str, str] = field(default_factory=dict)
    device: bool = False

    @classmethod
    def of(cls, backends: Backends) -> BackendInfo:
        main = backends.main
        return cls(main.name, main.soc, main.toolchain, backends.device_soc is not None)


@dataclass(frozen=True)
class ItemResult:
    """A kernel's row, or the `fatal` fault of the set-up that every kernel would meet.

    `moved` has the new id of each of the baseline's kernels that was followed.
    """

    row: KernelResult | None = None
    info: BackendInfo | None = None
    drivers: tuple[str, ...] = ()
    failed_drivers: tuple[DriverFailure, ...] = ()
    generated: tuple[GeneratedKernel, ...] = ()
    kept_files: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    fatal: str | None = None
    moved: dict[str, str] = field(default_factory=dict)
    budgets_off: tuple[str, ...] = ()
