"""A `Report`: the result of a run. Its paths are relative to the rootdir."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from pytest_triton_sim.model.basics import Count, Evidence, Kernel, NonNegative, Share, Status
from pytest_triton_sim.model.case import Case
from pytest_triton_sim.model.findings import Point
from pytest_triton_sim.model.operator import Operator

SCHEMA = 1

CauseKind = Literal[
    "no-driver",
    "search-limit",
    "not-launched",
    "unused",
    "skipped",
    "switched-off",
    "other-copy",
    "missing-module",
    "caught-import",
    "native-code",
    "unregistered-operator",
    "old-triton",
    "driver-failed",
    "driver-timeout",
    "tool-limit",
]


@dataclass(frozen=True)
class Source:
    """The text of a jit function, from its `def` at `line`."""

    file: str
    line: Count
    text: str


@dataclass(frozen=True)
class Cause:
    """Why a kernel was not measured. Kernels with one kind of cause are listed together."""

    kind: CauseKind
    #: What the kind leaves unsaid.
    detail: str = ""


@dataclass(frozen=True)
class KernelResult:
    """A kernel's row in the report."""

    id: str
    name: str
    file: str
    line: Count
    #: The status and the reason of its worst case that is not set aside.
    status: Status
    reason: str = ""
    cases: tuple[Case, ...] = ()
    #: Why its item fails: a budget, the baseline or `--triton-sim-fail-on`.
    failures: tuple[str, ...] = ()
    #: The kernel and the jit functions that it calls.
    sources: tuple[Source, ...] = ()
    #: A reason for each of the baseline's cases that was not compared.
    uncompared: tuple[str, ...] = ()
    #: How many variants of its drivers no case stands for.
    unchecked: Count = 0
    cause: Cause | None = None

    @classmethod
    def of(
        cls, kernel: Kernel, status: Status, reason: str, cause: Cause | None = None
    ) -> KernelResult:
        return cls(kernel.id, kernel.name, kernel.file, kernel.line, status, reason, cause=cause)


@dataclass(frozen=True)
class Conclusion:
    """What to do next in one operator module."""

    #: The module's path.
    operator: str
    #: The reason for concluding nothing.
    withheld: str | None = None
    evidence: Evidence | None = None
    #: The ids of its kernels that were not wholly measured.
    unmeasured: tuple[str, ...] = ()
    #: The kernel to work on, with its first finding and the case that shows it.
    kernel: str | None = None
    rule: str | None = None
    point: Point | None = None
    case: str | None = None
    summary: str = ""
    next_step: str = ""
    #: The shape at which each kernel was measured, by the kernel's id.
    shapes: dict[str, str] = field(default_factory=dict)
    gain: NonNegative | None = None
    #: The id of the operator that it is about, and what the next step would win that operator.
    operator_id: str | None = None
    operator_gain: NonNegative | None = None


@dataclass(frozen=True)
class Part:
    """One kernel's part of a driver's total."""

    kernel: str
    launches: Count
    #: None if not all of the launches were measured.
    cycles: Count | None = None
    share: Share | None = None


@dataclass(frozen=True)
class Total:
    """What one driver spends in kernels."""

    driver: str
    #: The sum of the parts that have cycles.
    cycles: Count
    evidence: Evidence | None = None
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class BaselineKernel:
    """What the baseline holds a kernel to."""

    #: The kernel's id now, and its id in the baseline. They differ if it was renamed or moved.
    id: str
    was: str
    status: Status
    cases: tuple[Case, ...] = ()
    #: The ids of the cases that this run's choice of drivers left out.
    elsewhere: tuple[str, ...] = ()
    #: The ids of the cases whose operator has the same code now as it had then.
    unchanged: tuple[str, ...] = ()


@dataclass(frozen=True)
class Baseline:
    """What a run had to meet. With it, `triton-sim merge` can judge the whole again."""

    path: str
    max_regression: NonNegative
    kernels: tuple[BaselineKernel, ...] = ()
    #: The baseline's version of the offline model, if that is not the run's.
    other_model: str | None = None
    #: The kernels that vanished. New kernels that take their place are held to their cycles.
    gone: tuple[BaselineKernel, ...] = ()
    #: The baseline's operators, without their diagnosis.
    operators: tuple[Operator, ...] = ()

    @functools.cached_property
    def by_id(self) -> dict[str, BaselineKernel]:
        return {kernel.id: kernel for kernel in self.kernels}


@dataclass(frozen=True)
class Gate:
    """The verdict on a run."""

    passed: bool = False
    reasons: tuple[str, ...] = ()
    #: Counts of kernels.
    profiled: Count = 0
    estimated: Count = 0
    total: Count = 0
    fail_under: Annotated[float, Meta(ge=0, le=100)] | None = None
    fail_on: tuple[str, ...] = ()
    #: Counts of the baseline's measured cases.
    compared: Count = 0
    uncompared: Count = 0
    unselected: Count = 0
    #: How many of this run's cases the baseline has no measurement for.
    new: Count = 0
    #: The values of `--triton-sim-allow`.
    allow: tuple[str, ...] = ()


@dataclass(frozen=True)
class DriverFailure:
    """A driver that broke."""

    id: str
    reason: str
    #: The module that it could not import, if that is why.
    missing_module: str | None = None


@dataclass(frozen=True)
class Drivers:
    """The drivers that ran."""

    #: Whether they ran on an NPU. If not, they ran on the CPU stand-in, without their assertions.
    device: bool = False
    ran: tuple[str, ...] = ()
    failed: tuple[DriverFailure, ...] = ()
    #: The files that they would have made, changed or deleted, but for the sandbox.
    kept_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class GeneratedKernel:
    """A kernel that was launched but is in no source file of the project."""

    name: str
    file: str
    driver: str


@dataclass(frozen=True)
class Report:
    """The result of a run."""

    schema: int
    backend: str
    soc: str | None
    toolchain: dict[str, str] = field(default_factory=dict)
    gate: Gate = field(default_factory=Gate)
    kernels: tuple[KernelResult, ...] = ()
    conclusions: tuple[Conclusion, ...] = ()
    drivers: Drivers = field(default_factory=Drivers)
    generated: tuple[GeneratedKernel, ...] = ()
    #: Faults that fail the gate, such as a wrong marker or a module that does not parse.
    problems: tuple[str, ...] = ()
    interrupted: bool = False
    baseline: Baseline | None = None
    #: The baseline's kernels that are gone.
    vanished: tuple[str, ...] = ()
    #: The budgets of tests that the project deselects.
    budgets_off: tuple[str, ...] = ()
    totals: tuple[Total, ...] = ()
    #: Caveats on the whole report.
    notes: tuple[str, ...] = ()
    #: Each driver's calls of operators. The first with each id is the one that reports show.
    operators: tuple[Operator, ...] = ()

    @functools.cached_property
    def rows(self) -> dict[str, KernelResult]:
        return {row.id: row for row in self.kernels}
