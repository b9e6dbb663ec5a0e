"""What running one item tells the controller. It travels as plain data on the test report."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

from pytest_triton_sim.backends import Backends
from pytest_triton_sim.model import DriverFailure, GeneratedKernel, KernelResult, Operator
from pytest_triton_sim.system import codec

#: The attribute of a `pytest.TestReport` that carries the `ItemResult`, as the text of its JSON.
REPORT_ATTRIBUTE = "triton_sim"


@dataclass(frozen=True)
class BackendInfo:
    """What measured a kernel. Remote workers may have what the controller lacks."""

    backend: str
    soc: str | None
    #: The version of each tool, by its name.
    toolchain: dict[str, str] = field(default_factory=dict)
    #: Whether drivers run on an NPU, and not on the CPU stand-in.
    device: bool = False

    @classmethod
    def of(cls, backends: Backends) -> BackendInfo:
        main = backends.main
        return cls(main.name, main.soc, main.toolchain, backends.device_soc is not None)


@dataclass(frozen=True)
class Basis:
    """What a result rests on, so that a later run can tell whether it still holds."""

    #: A hash of the run's scope, its selected kernels and its back end.
    situation: str
    #: What its worker has read of the project since its last result.
    inputs: dict[str, str]
    #: The folders of the recordings that it has used, among the session's.
    recordings: tuple[str, ...]
    #: The key of each of its operators, also of those that its worker has sent before.
    operators: tuple[str, ...]
    #: False if something went wrong that need not go wrong again, such as a timeout.
    is_repeatable: bool


@dataclass(frozen=True)
class ItemResult:
    """A kernel's row, and what else the run learnt while it measured that kernel."""

    #: None if the result is `fatal`.
    row: KernelResult | None = None
    info: BackendInfo | None = None
    #: The operators of its cases' runs, but for those that this worker has sent before.
    operators: tuple[Operator, ...] = ()
    #: The ids of the drivers that ran.
    drivers: tuple[str, ...] = ()
    failed_drivers: tuple[DriverFailure, ...] = ()
    #: Kernels that those drivers launched, and that are in no source file of the project.
    generated: tuple[GeneratedKernel, ...] = ()
    #: The files that drivers would have changed, but for the sandbox.
    kept_files: tuple[str, ...] = ()
    #: Faults that fail the gate and belong to no kernel, such as a wrong marker.
    problems: tuple[str, ...] = ()
    #: A fault of the set-up that every kernel would meet. It ends the run.
    fatal: str | None = None
    #: The new id of each of the baseline's kernels that was moved or renamed, by its old id.
    moved: dict[str, str] = field(default_factory=dict)
    #: The tests that have a budget, but that the project switches off.
    budgets_off: tuple[str, ...] = ()
    #: None if it is from the cache, or if the run's results cannot be cached.
    basis: Basis | None = None


def key_of(operator: Operator) -> str:
    """Tells apart the operators that results carry. Most kernels share theirs with others."""
    return ascii(
        (operator.driver, operator.id, operator.number, operator.explained, operator.cycles)
    )


@functools.lru_cache(maxsize=1)  # Without workers, the item and the report both read it.
def parse(text: str) -> ItemResult:
    return codec.loads(ItemResult, text)
