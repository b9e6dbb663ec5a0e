"""The data that flows through a run: Kernel, Profile, Finding, Report.

A `Report`'s fields are the keys of the JSON report. They are public: add keys with defaults, and
never rename or remove one.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

SCHEMA = 1

Status = Literal[
    "missing",
    "failed",
    "timeout",
    "not-triggered",
    "estimated",
    "profiled",
    "inlined",
    "excluded",
    "deselected",
]
WORST_FIRST: tuple[Status, ...] = get_args(Status)
MEASURED: tuple[Status, ...] = ("estimated", "profiled")
OUTSIDE_TOTAL: tuple[Status, ...] = ("inlined", "excluded", "deselected")

Evidence = Literal["simulator", "estimate"]
CoreKind = Literal["cube", "vector"]
Inputs = Literal["device", "cpu", "unreliable"]


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index)


@dataclass(frozen=True)
class Kernel:
    """A jit function in the source. `line` is that of its `def`."""

    id: str
    name: str
    file: str
    line: int
    inlined: bool = False


# What a back end gives.


@dataclass(frozen=True)
class Row:
    """All runs of one instruction. `file` and `line` are its innermost frame in the user's code."""

    instr: str
    pipe: str
    calls: int
    cycles: int
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class LineCycles:
    file: str
    line: int
    cycles: int


@dataclass(frozen=True)
class Core:
    """`inclusive_lines` stand in when rows have no lines: a call is charged for its callee too."""

    name: str
    rows: tuple[Row, ...]
    elapsed: int | None = None
    inclusive_lines: tuple[LineCycles, ...] = ()


@dataclass(frozen=True)
class Work:
    """What a whole launch does, counted from the IR. Bytes are to and from global memory."""

    bytes_read: int
    bytes_written: int
    macs: int
    vector_elements: int
    scalar_accesses: int
    waits: int
    ub_bytes: int | None
    ub_capacity: int
    blocks: int
    blocks_walked: int
    unknown_ops: tuple[str, ...] = ()


@dataclass(frozen=True)
class Overflow:
    """The compiler's refusal of tiles that do not fit an on-chip buffer."""

    needed_bytes: int
    available_bytes: int
    buffer: str = "UB"
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Profile:
    """One launch, by the slowest core of each kind.

    It is not `reliable` when its figures rest on values that nobody computed; `notes` say why.
    """

    evidence: Evidence
    cube: Core | None
    vector: Core | None
    work: Work | None = None
    reliable: bool = True
    notes: tuple[str, ...] = ()
    capture: str | None = None
    log: str | None = None

    @property
    def cores(self) -> dict[CoreKind, Core]:
        both: dict[CoreKind, Core | None] = {"cube": self.cube, "vector": self.vector}
        return {kind: core for kind, core in both.items() if core is not None}


# What a report holds. Paths are relative to the rootdir, and shares run from 0 to 1.


@dataclass(frozen=True)
class Point:
    """An optimization point, with its number in the 25-point and the 33-point index."""

    id: str
    title: str
    numbers: dict[str, int]


@dataclass(frozen=True)
class Finding:
    """`message` says what was seen, `advice` what to try first, and `text` is the source line."""

    rule: str
    value: float | None = None
    threshold: float | None = None
    file: str | None = None
    line: int | None = None
    points: tuple[Point, ...] = ()
    core: CoreKind | None = None
    message: str = ""
    advice: str = ""
    text: str = ""


@dataclass(frozen=True)
class PipeShare:
    summed_cycles: int
    share: float
    work_share: float


@dataclass(frozen=True)
class CoreSummary:
    top_pipe: str | None
    pipes: dict[str, PipeShare]
    name: str = ""
    cycles: int | None = None
    summed_cycles: int = 0
    wait_share: float = 0.0
    unattributed_share: float = 0.0


@dataclass(frozen=True)
class HotLine:
    core: CoreKind
    file: str
    line: int
    summed_cycles: int
    share: float
    inclusive: bool = False
    text: str = ""


@dataclass(frozen=True)
class TensorInfo:
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Attempt:
    """One try that gave no profile: a timeout, or an autotune config that did not compile."""

    status: Status
    reason: str
    shape: dict[str, Any] = field(default_factory=dict)
    config: str | None = None


@dataclass(frozen=True)
class Change:
    """A case beside its baseline. When `percent` is None, `note` says why they do not compare."""

    cycles: int | None
    percent: float | None
    note: str = ""


@dataclass(frozen=True)
class Case:
    """One launch of a kernel, and what became of it.

    `id` names the driver. `config` is the autotune config. When every config is a case, those of
    one launch share an `id`, and `rank` orders the measured ones, from 1 for the fastest.
    `hot_lines` has every line that has cycles, hottest first.
    """

    id: str
    status: Status
    reason: str = ""
    evidence: Evidence | None = None
    shape: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    constexprs: dict[str, Any] = field(default_factory=dict)
    config: str | None = None
    rank: int | None = None
    inputs: Inputs | None = None
    reliable: bool = True
    shrunk: bool = False
    launches: int = 1
    attempts: tuple[Attempt, ...] = ()
    cached: bool = False
    cycles: int | None = None
    max_cycles: int | None = None
    baseline: Change | None = None
    cube: CoreSummary | None = None
    vector: CoreSummary | None = None
    work: Work | None = None
    hot_lines: tuple[HotLine, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    capture: str | None = None
    log: str | None = None


@dataclass(frozen=True)
class Source:
    """The text of a jit function, from its `def` at `line`."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class KernelResult:
    """A kernel's row. `failures` say why its item fails: a budget or the baseline."""

    id: str
    name: str
    file: str
    line: int
    status: Status
    reason: str = ""
    cases: tuple[Case, ...] = ()
    failures: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()

    @classmethod
    def of(cls, kernel: Kernel, status: Status, reason: str) -> KernelResult:
        return cls(kernel.id, kernel.name, kernel.file, kernel.line, status, reason)


@dataclass(frozen=True)
class Conclusion:
    """What to do next for one operator module. `withheld` is the reason for saying nothing."""

    operator: str
    withheld: str | None = None
    evidence: Evidence | None = None
    unmeasured: tuple[str, ...] = ()
    kernel: str | None = None
    rule: str | None = None
    point: Point | None = None
    case: str | None = None
    summary: str = ""
    next_step: str = ""
    shapes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Gate:
    passed: bool = False
    reasons: tuple[str, ...] = ()
    profiled: int = 0
    estimated: int = 0
    total: int = 0
    fail_under: float | None = None


@dataclass(frozen=True)
class DriverFailure:
    id: str
    reason: str


@dataclass(frozen=True)
class Drivers:
    """The drivers that ran. Without a `device` they ran on the CPU stand-in, unjudged."""

    device: bool = False
    ran: tuple[str, ...] = ()
    failed: tuple[DriverFailure, ...] = ()


@dataclass(frozen=True)
class GeneratedKernel:
    """A kernel that was launched but is in no source file of the project."""

    name: str
    file: str
    driver: str


@dataclass(frozen=True)
class Report:
    """`problems` fail the gate: modules that do not parse, wrong markers, a broken toolchain."""

    schema: int
    backend: str
    soc: str | None
    toolchain: dict[str, str] = field(default_factory=dict)
    gate: Gate = field(default_factory=Gate)
    kernels: tuple[KernelResult, ...] = ()
    conclusions: tuple[Conclusion, ...] = ()
    drivers: Drivers = field(default_factory=Drivers)
    generated: tuple[GeneratedKernel, ...] = ()
    problems: tuple[str, ...] = ()
    interrupted: bool = False

    @functools.cached_property
    def rows(self) -> dict[str, KernelResult]:
        return {row.id: row for row in self.kernels}
