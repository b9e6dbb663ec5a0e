"""The data that flows through a run: Kernel, Profile, Finding, Report.

A `Report`'s fields are the keys of the JSON report. They are public: add keys with defaults, and
never rename or remove one.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

SCHEMA = 1

# The ranges are checked when a report is read, and stand in its schema.
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Share = Annotated[float, Meta(ge=0, le=1)]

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

Figures = dict[str, str | int | float]
#: An autotune config: the text of each value that it sets, by name.
Config = dict[str, str]
Evidence = Literal["simulator", "estimate", "board"]
CoreKind = Literal["cube", "vector"]
Inputs = Literal["device", "cpu", "unreliable"]
DriverKind = Literal["test", "script", "generated"]
Shapes = Literal["small", "large", "all"]
Limit = Literal["memory", "cube", "vector", "launch"]
SameJob = Literal["unchanged", "whole", "sample", "traffic"]
CauseKind = Literal[
    "no-driver",
    "not-launched",
    "skipped",
    "switched-off",
    "other-copy",
    "missing-module",
    "native-code",
    "old-triton",
    "driver-failed",
    "driver-timeout",
    "tool-limit",
]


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
    """The instructions of one core, and its elapsed cycles.

    `inclusive_lines` stand in when rows have no lines: a call is charged for its callee too.
    `busy` has the elapsed cycles in which each pipe works, where they are known. `activity` and
    `peers` are as in a `PipeShare` and a `CoreSummary`.
    """

    name: str
    rows: tuple[Row, ...]
    elapsed: int | None = None
    inclusive_lines: tuple[LineCycles, ...] = ()
    busy: dict[str, int] | None = None
    activity: dict[str, str] = field(default_factory=dict)
    peers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Bound:
    """The least `cycles` that a launch could take, and that as a `fraction` of what it takes.

    `limits` has the cycles that each resource needs for it alone, and `by` names the largest.
    """

    cycles: Count
    by: Limit
    fraction: Share
    limits: dict[str, Count] = field(default_factory=dict)


@dataclass(frozen=True)
class Footprint:
    """The bytes that a launch reads and writes of a tensor of that `size`. None counts twice.

    They are its traffic, up to the size: the addresses of all programs are not known.
    """

    size: Count
    read: Count
    written: Count


@dataclass(frozen=True)
class Work:
    """What a whole launch does, counted from the IR. Bytes are to and from global memory.

    `footprints` are by parameter. Those that share a storage share a footprint. `lowering`
    names another toolchain's, if the tiles fit UB only in that.
    """

    bytes_read: Count
    bytes_written: Count
    macs: Count
    vector_elements: Count
    scalar_accesses: Count
    waits: Count
    ub_bytes: Count | None
    ub_capacity: Count
    blocks: Count
    blocks_walked: Count
    unknown_ops: tuple[str, ...] = ()
    footprints: dict[str, Footprint] = field(default_factory=dict)
    lowering: str | None = None


@dataclass(frozen=True)
class Note:
    """A caveat on a measurement. `diagnosis/notes.py` has the sentence for each `kind`."""

    kind: str
    figures: Figures = field(default_factory=dict)
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Resize:
    """Another value for a constexpr that sizes a tile, which is known to compile or only likely to.

    Unless a loop or the grid `steps` by it, the tile spans a row, and a loop has to be added.
    """

    name: str
    now: int
    then: int
    steps: bool
    compiles: bool = False


@dataclass(frozen=True)
class Overflow:
    """The compiler's refusal of tiles that do not fit an on-chip buffer.

    `tile` is the shape of the largest, of `element`s. A `cure` makes them fit.
    """

    needed_bytes: int
    available_bytes: int
    buffer: str = "UB"
    tile: tuple[int, ...] = ()
    element: str = ""
    cure: Resize | None = None


@dataclass(frozen=True)
class Reason:
    """Why a launch gave no profile: the `stage` that stopped, and its `detail` or `overflow`.

    A `tool-limit` is no fault of the kernel. `in_replay` is why replay failed, if this is from
    the driver mode that followed. `compiler` names the one that refused, if it is not the user's.
    `cores` are the simulator's, if the launch's `programs` outnumber them. `logged` is the first
    error in its log.
    """

    stage: str
    detail: str = ""
    kind: Literal["error", "timeout", "tool-limit"] = "error"
    file: str | None = None
    line: int | None = None
    overflow: Overflow | None = None
    in_replay: Reason | None = None
    compiler: str | None = None
    programs: int | None = None
    cores: int | None = None
    logged: str | None = None

    @property
    def is_compile_error(self) -> bool:
        return self.kind != "timeout" and (self.stage == "compiling" or self.overflow is not None)


#: The dtype of a tensor for which a device's table gives none.
UNKNOWN_DTYPE = "unknown"


@dataclass(frozen=True)
class Spread:
    """How the times of `runs` launches on a device vary, without the tenth at either end.

    `low` and `high` are in microseconds, and `percent` is their distance as a part of the median.
    The `mean` is of all the launches.
    """

    runs: Count
    low: Annotated[float, Meta(ge=0)]
    high: Annotated[float, Meta(ge=0)]
    percent: Annotated[float, Meta(ge=0)]
    mean: Annotated[float, Meta(ge=0)] | None = None


@dataclass(frozen=True)
class Counters:
    """What a device counted on one kind of core: its time, and each pipe's `busy` part of it.

    `peers` has every core's cycles, where each ran one program.
    """

    microseconds: float
    busy: dict[str, float]
    cycles: int | None = None
    name: str = ""
    peers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Timing:
    """Like launches on a device, by their medians. Each program takes a core of the `lead` kind.

    `cores` has what their number may be: one figure where the chip is known. A kernel that
    `is_native` is one of CANN's own.
    """

    microseconds: float
    spread: Spread
    cycles: int | None
    counters: dict[CoreKind, Counters]
    lead: CoreKind
    programs: int | None
    cores: tuple[int, ...]
    is_native: bool = False


@dataclass(frozen=True)
class Profile:
    """What a back end gives for one launch: the slowest core of each kind.

    It is not `reliable` when its figures rest on values that nobody computed; `notes` say why.
    `loops_over_grid` is whether the compiler made a loop of the grid, where that is known.
    `causes` are what an estimate's replays found, not yet ranked or worded. A device gives its
    `timing` in place of cores.
    """

    evidence: Evidence
    cube: Core | None
    vector: Core | None
    work: Work | None = None
    reliable: bool = True
    notes: tuple[Note, ...] = ()
    capture: str | None = None
    log: str | None = None
    microseconds: float | None = None
    loops_over_grid: bool | None = None
    bound: Bound | None = None
    causes: tuple[Finding, ...] = ()
    timeline: str | None = None
    timing: Timing | None = None

    @property
    def cores(self) -> dict[CoreKind, Core]:
        both: dict[CoreKind, Core | None] = {"cube": self.cube, "vector": self.vector}
        return {kind: core for kind, core in both.items() if core is not None}


# What a report holds. Paths are relative to the rootdir.


@dataclass(frozen=True)
class Point:
    """An optimization point, with its number in the 25-point and the 33-point index."""

    id: str
    title: str
    numbers: dict[str, Count]


@dataclass(frozen=True)
class Finding:
    """What a rule saw. `message` words its `value` and any further `figures`.

    `advice` says what to try first, and `text` is the source line. `gain` is the speed-up without
    its cause, where that is known.
    """

    rule: str
    value: float | None = None
    threshold: float | None = None
    file: str | None = None
    line: Count | None = None
    points: tuple[Point, ...] = ()
    core: CoreKind | None = None
    message: str = ""
    advice: str = ""
    text: str = ""
    figures: Figures = field(default_factory=dict)
    gain: Annotated[float, Meta(ge=0)] | None = None


@dataclass(frozen=True)
class PipeShare:
    """A pipe's part of a core's summed cycles and work. It is `busy` for a part of its time.

    `activity` has a digit for each slice of the timeline, from 0 for idle to 9 for busy throughout,
    and a `-` where rounds of a loop are left out.
    """

    summed_cycles: Count
    share: Share
    work_share: Share
    busy: Share | None = None
    activity: Annotated[str, Meta(pattern="^[0-9-]*$")] = ""


@dataclass(frozen=True)
class CoreSummary:
    """A core's pipes. `peers` has the working cycles of every core of its kind, itself too."""

    top_pipe: str | None
    pipes: dict[str, PipeShare]
    name: str = ""
    cycles: Count | None = None
    summed_cycles: Count = 0
    wait_share: Share = 0.0
    unattributed_share: Share = 0.0
    peers: tuple[Count, ...] = ()


@dataclass(frozen=True)
class HotLine:
    """A source line's share of a core's summed cycles, and the `calls` of its instructions."""

    core: CoreKind
    file: str
    line: Count
    summed_cycles: Count
    share: Share
    inclusive: bool = False
    text: str = ""
    calls: Count | None = None


@dataclass(frozen=True)
class TensorInfo:
    shape: tuple[Count, ...]
    dtype: str


@dataclass(frozen=True)
class Attempt:
    """One try that gave no profile: a timeout, or an autotune config that did not compile."""

    status: Status
    reason: str
    shape: dict[str, Any] = field(default_factory=dict)
    config: str | None = None


@dataclass(frozen=True)
class Flag:
    """A doubt about a change. One that moves less of a `tensor` has the `part` that is left."""

    kind: str
    message: str
    tensor: str | None = None
    part: Share | None = None


@dataclass(frozen=True)
class Change:
    """A case beside its baseline. When `percent` is None, `note` says why they do not compare.

    `cycles` are the baseline's for one launch. `percent` is from `before` to `now`, which are what
    the driver spends in the kernel, where that is known. On a device, a change within `spread`
    percent may be noise.
    """

    cycles: Count | None
    percent: Annotated[float, Meta(ge=-100)] | None
    note: str = ""
    before: Count | None = None
    now: Count | None = None
    spread: Annotated[float, Meta(ge=0)] | None = None
    flags: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class Driver:
    """What made a case's launches: a test function with its `parameters`, a script or a model.

    `digest` is a hash of a test's code. `stopped` says why the driver did not run to its end.
    `kernels` counts its launches of each of the run's kernels.
    """

    id: str
    kind: DriverKind
    parameters: dict[str, str] = field(default_factory=dict)
    digest: str | None = None
    marked: bool = False
    stopped: str | None = None
    kernels: dict[str, Count] = field(default_factory=dict)


@dataclass(frozen=True)
class LaunchCost:
    """A launch that a driver made `count` times. Without `cycles`, `reason` says why."""

    count: Count
    cycles: Count | None
    reason: str = ""
    evidence: Evidence | None = None
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    constexprs: dict[str, Any] = field(default_factory=dict)
    config: str | None = None
    spread: Spread | None = None
    config_settings: Config | None = None


@dataclass(frozen=True)
class Spent:
    """All of one driver's launches of a kernel. `cycles` is their sum, or `reason` says why not."""

    launches: Count
    cycles: Count | None
    reason: str = ""
    distinct: tuple[LaunchCost, ...] = ()


@dataclass(frozen=True)
class Verification:
    """The `driver` whose assertions were judged. `reason` is a mismatch, or why none can tell."""

    driver: str
    reason: str = ""


@dataclass(frozen=True)
class Schedule:
    """`settings` for a launch's constexprs and options, with their grid and their time.

    `same_job` is how much of the launch was interpreted to see that they change no result.
    """

    settings: dict[str, Any]
    grid: tuple[int, ...]
    cycles: Count
    evidence: Evidence = "estimate"
    same_job: SameJob = "unchanged"


@dataclass(frozen=True)
class Tuned(Schedule):
    """The best schedule that a search found in so many `compiles`, and the next best `others`.

    `gain` is over the case's own, unless that does not run. `fraction` is of its bound. `notes`
    say what limited the search.
    """

    gain: Annotated[float, Meta(ge=0)] | None = None
    fraction: Share | None = None
    compiles: Count = 0
    max_compiles: Count = 0
    others: tuple[Schedule, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Case:
    """One driver's use of a kernel, shown by one launch. `launches` counts those of its signature.

    `id` names the driver, and `hot_lines` has every line that has cycles, hottest first.

    `config` is the autotune config. When all are profiled, the case is the best one and holds the
    `other_configs`, of which `position` were tried before it. `rank` is 1 for the fastest. The
    JSON report has neither field: it lists the configs side by side, under one `id`.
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
    rank: Count | None = None
    inputs: Inputs | None = None
    reliable: bool = True
    shrunk: bool = False
    launches: Count = 1
    attempts: tuple[Attempt, ...] = ()
    cached: bool = False
    cycles: Count | None = None
    max_cycles: Annotated[int, Meta(ge=0)] | None = None
    baseline: Change | None = None
    cube: CoreSummary | None = None
    vector: CoreSummary | None = None
    work: Work | None = None
    hot_lines: tuple[HotLine, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    capture: str | None = None
    log: str | None = None
    driver: Driver | None = None
    spent: Spent | None = None
    microseconds: Annotated[float, Meta(ge=0)] | None = None
    bound: Bound | None = None
    timeline: str | None = None
    spread: Spread | None = None
    verified: bool | None = None
    verification: Verification | None = None
    tuned: Tuned | None = None
    config_settings: Config | None = None
    other_configs: tuple[Case, ...] = ()
    position: int = 0

    @property
    def launches_in_all(self) -> int:
        """How often its driver launches the kernel, with any signature."""
        return self.spent.launches if self.spent else self.launches


@dataclass(frozen=True)
class Source:
    """The text of a jit function, from its `def` at `line`."""

    file: str
    line: Count
    text: str


@dataclass(frozen=True)
class Cause:
    """Why a kernel was not measured, for grouping. `detail` is what its `kind` leaves unsaid."""

    kind: CauseKind
    detail: str = ""


@dataclass(frozen=True)
class KernelResult:
    """A kernel's row. `failures` say why its item fails: a budget, the baseline or `fail_on`.

    `uncompared` has the reason for each of the baseline's cases that was not compared. `unchecked`
    counts the variants of its drivers that no case stands for.
    """

    id: str
    name: str
    file: str
    line: Count
    status: Status
    reason: str = ""
    cases: tuple[Case, ...] = ()
    failures: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    uncompared: tuple[str, ...] = ()
    unchecked: Count = 0
    cause: Cause | None = None

    @classmethod
    def of(
        cls, kernel: Kernel, status: Status, reason: str, cause: Cause | None = None
    ) -> KernelResult:
        return cls(kernel.id, kernel.name, kernel.file, kernel.line, status, reason, cause=cause)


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
    gain: Annotated[float, Meta(ge=0)] | None = None


@dataclass(frozen=True)
class Part:
    """One kernel's `launches` by a driver. It has no `cycles` if they were not all measured."""

    kernel: str
    launches: Count
    cycles: Count | None = None
    share: Share | None = None


@dataclass(frozen=True)
class Total:
    """What one driver spends in kernels. `cycles` is the sum of the `parts` that have any."""

    driver: str
    cycles: Count
    evidence: Evidence | None = None
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class BaselineKernel:
    """What the baseline holds a kernel to. It `was` there under that id, and has `id` now.

    `elsewhere` has the ids of the cases that this run's choice of drivers left out.
    """

    id: str
    was: str
    status: Status
    cases: tuple[Case, ...] = ()
    elsewhere: tuple[str, ...] = ()


@dataclass(frozen=True)
class Baseline:
    """The obligations of a run, from which `merge` can judge the whole again.

    `other_model` is the baseline's version of the offline model, if that is not the run's.
    """

    path: str
    max_regression: Annotated[float, Meta(ge=0)]
    kernels: tuple[BaselineKernel, ...] = ()
    other_model: str | None = None

    @functools.cached_property
    def by_id(self) -> dict[str, BaselineKernel]:
        return {kernel.id: kernel for kernel in self.kernels}


@dataclass(frozen=True)
class Gate:
    """The verdict. `compared`, `uncompared` and `unselected` count the baseline's measured cases.

    `new` counts the cases that it has no measurement for.
    """

    passed: bool = False
    reasons: tuple[str, ...] = ()
    profiled: Count = 0
    estimated: Count = 0
    total: Count = 0
    fail_under: Annotated[float, Meta(ge=0, le=100)] | None = None
    fail_on: tuple[str, ...] = ()
    compared: Count = 0
    uncompared: Count = 0
    unselected: Count = 0
    new: Count = 0


@dataclass(frozen=True)
class DriverFailure:
    """A driver that broke. `missing_module` is the one that it could not import, if that is why."""

    id: str
    reason: str
    missing_module: str | None = None


@dataclass(frozen=True)
class Drivers:
    """The drivers that ran. Without a `device` they ran on the CPU stand-in, unjudged.

    There, `kept_files` are those that they would have made, changed or deleted.
    """

    device: bool = False
    ran: tuple[str, ...] = ()
    failed: tuple[DriverFailure, ...] = ()
    kept_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class GeneratedKernel:
    """A kernel that was launched but is in no source file of the project."""

    name: str
    file: str
    driver: str


@dataclass(frozen=True)
class Report:
    """The result of a run.

    `problems` fail the gate: a wrong marker, a module that does not parse. `notes` are about the
    whole report.
    """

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
    baseline: Baseline | None = None
    vanished: tuple[str, ...] = ()
    budgets_off: tuple[str, ...] = ()
    totals: tuple[Total, ...] = ()
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def rows(self) -> dict[str, KernelResult]:
        return {row.id: row for row in self.kernels}
