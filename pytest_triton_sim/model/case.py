"""A `Case`: what a report says of one driver's use of one kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from pytest_triton_sim.model.basics import (
    Config,
    Count,
    Evidence,
    Inputs,
    NonNegative,
    Share,
    Status,
    TensorInfo,
)
from pytest_triton_sim.model.findings import Bound, CoreSummary, Finding, HotLine
from pytest_triton_sim.model.profile import Spread, Work
from pytest_triton_sim.model.resources import HandOff, Throughput, UbMap

DriverKind = Literal["test", "script", "generated"]
#: How much of a launch was compared, to see that another schedule gives the same results.
#: Only reports of earlier releases have `traffic`.
SameJob = Literal["unchanged", "whole", "sample", "traffic"]
#: Whether every address and mask of every program was known, or only some.
HazardSearch = Literal["whole", "partial"]
#: The kinds of note which say that not every cure was tried.
CutShort = Literal["cures-out-of-time", "what-if-too-long"]


@dataclass(frozen=True)
class Driver:
    """What made a case's launches: a test function, a script or a model."""

    id: str
    kind: DriverKind
    #: The values of a test's parameters.
    parameters: dict[str, str] = field(default_factory=dict)
    #: A hash of a test's code, by which a renamed test is recognised.
    digest: str | None = None
    #: Whether it has the `triton_sim` marker.
    marked: bool = False
    #: Why it did not run to its end.
    stopped: str | None = None
    #: How often it launched each kernel, by the kernel's id.
    kernels: dict[str, Count] = field(default_factory=dict)
    #: The operator: the kernels, and the library's code that it calls or names, as `file::name`.
    operator: tuple[str, ...] = ()
    #: A hash of those, and of all the project's code that they use.
    operator_digest: str | None = None
    #: A hash of the rest of the code that the driver uses: its own, its fixtures and its constants.
    setup_digest: str | None = None
    #: The project's functions that launch kernels for it, but act as a test's helpers.
    helpers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attempt:
    """One try that gave no profile: a timeout, or an autotune config that did not compile."""

    status: Status
    reason: str
    shape: dict[str, Any] = field(default_factory=dict)
    config: str | None = None


@dataclass(frozen=True)
class LaunchCost:
    """One distinct launch of a driver, and what it costs each time."""

    #: How often the driver made it.
    count: Count
    cycles: Count | None
    #: Why it has no cycles.
    reason: str = ""
    evidence: Evidence | None = None
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    constexprs: dict[str, Any] = field(default_factory=dict)
    config: str | None = None
    spread: Spread | None = None
    config_settings: Config | None = None
    #: Whether the compiler or a device would refuse it, through the kernel's own fault.
    rejected: bool = False


@dataclass(frozen=True)
class Spent:
    """All of one driver's launches of a kernel."""

    launches: Count
    #: Their sum, or None and the `reason` why it is not known.
    cycles: Count | None
    reason: str = ""
    distinct: tuple[LaunchCost, ...] = ()


@dataclass(frozen=True)
class Flag:
    """A sign that a change made the kernel do another job, and not the same job faster."""

    kind: str
    message: str
    #: If it moves less of a tensor: which one, and the part that it still moves.
    tensor: str | None = None
    part: Share | None = None


@dataclass(frozen=True)
class Change:
    """A case beside its baseline."""

    #: The baseline's cycles for one launch.
    cycles: Count | None
    #: The change from `before` to `now`, or None and a `note` on why they cannot be compared.
    percent: Annotated[float, Meta(ge=-100)] | None
    note: str = ""
    #: What the driver spends in the kernel, where that is known; else one launch's cycles.
    before: Count | None = None
    now: Count | None = None
    #: On a device, a change within this percentage may be noise.
    spread: NonNegative | None = None
    flags: tuple[Flag, ...] = ()
    #: Whether work has moved to or from the kernel, so that its operator's total is held instead.
    moved: bool = False


@dataclass(frozen=True)
class Verification:
    """How a case's results were judged."""

    #: The driver whose assertions were used.
    driver: str
    #: The mismatch, or why the assertions cannot tell.
    reason: str = ""


@dataclass(frozen=True)
class Schedule:
    """Values for a launch's constexprs and options, with their grid and their time."""

    settings: dict[str, Any]
    grid: tuple[int, ...]
    cycles: Count
    evidence: Evidence = "estimate"
    same_job: SameJob = "unchanged"


@dataclass(frozen=True)
class Autotuning:
    """What `triton.autotune` needs besides the schedules' settings."""

    #: The arguments whose values should each get their own choice.
    key: tuple[str, ...] = ()
    #: The tensors that the kernel updates, which each trial of the autotuner would update again.
    restore_value: tuple[str, ...] = ()
    #: Whether the launch gets each schedule's grid as it is written.
    grid_follows: bool = True


@dataclass(frozen=True)
class Tuned(Schedule):
    """The best schedule that the tuner found."""

    #: Its speed-up over the case's own schedule, unless that does not run.
    gain: NonNegative | None = None
    #: Its bound divided by its cycles.
    fraction: Share | None = None
    #: The compiles that the search made, and the most that it may make.
    compiles: Count = 0
    max_compiles: Count = 0
    #: The next best schedules.
    others: tuple[Schedule, ...] = ()
    #: What limited the search.
    notes: tuple[str, ...] = ()
    #: How many other recorded launches of the same call it does the same job for.
    other_shapes: Count = 0
    autotuning: Autotuning | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """One driver's use of a kernel, shown by one of its launches."""

    #: Names the driver's run. It is unique within the kernel's row.
    id: str
    status: Status
    reason: str = ""
    evidence: Evidence | None = None
    #: The sizes that a marker gave the driver.
    shape: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    constexprs: dict[str, Any] = field(default_factory=dict)
    #: The label of the autotune config. `config_settings` has it as data.
    config: str | None = None
    #: 1 for the fastest config, when all were profiled.
    rank: Count | None = None
    inputs: Inputs | None = None
    reliable: bool = True
    #: Whether this is a smaller launch than was wanted, after the `attempts` at larger ones.
    shrunk: bool = False
    #: How many of the driver's launches differ from this one only in their tensors' values.
    launches: Count = 1
    attempts: tuple[Attempt, ...] = ()
    cached: bool = False
    cycles: Count | None = None
    #: The marker's budget.
    max_cycles: Annotated[int, Meta(ge=0)] | None = None
    baseline: Change | None = None
    cube: CoreSummary | None = None
    vector: CoreSummary | None = None
    work: Work | None = None
    #: Every line that has cycles, the hottest first.
    hot_lines: tuple[HotLine, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    capture: str | None = None
    log: str | None = None
    driver: Driver | None = None
    spent: Spent | None = None
    microseconds: NonNegative | None = None
    bound: Bound | None = None
    timeline: str | None = None
    spread: Spread | None = None
    verified: bool | None = None
    verification: Verification | None = None
    tuned: Tuned | None = None
    config_settings: Config | None = None
    #: If the id ends in `#2`, `#3` and so on to make it unique: the id without that number.
    numbered_from: str | None = None
    #: Whether its bound, its lines and its causes were worked out. If not, it has only its cycles,
    #: its work and its faults.
    explained: bool = True
    #: Whether the tools failed on this variant, and others stand for the kernel instead.
    set_aside: bool = False
    #: Whether an earlier case compiles alike and ends alike. The JSON report lists such cases
    #: apart, as its row's `other_cases`.
    is_other: bool = False
    #: How much of the launch was searched for hazards, or None if it was not.
    hazard_search: HazardSearch | None = None
    throughput: Throughput | None = None
    #: Its cycles if none of its data is in L2 when it starts.
    cold_cycles: Count | None = None
    ub_map: UbMap | None = None
    #: The tiles that pass between Cube and Vector, from the one that takes most time.
    hand_offs: tuple[HandOff, ...] = ()
    #: Why not every cure was tried, if that is so.
    cut_short: CutShort | None = None
    #: When all configs were profiled, this case is the best one, and these are the rest.
    #: The JSON report lists the configs side by side instead, under one id.
    other_configs: tuple[Case, ...] = ()
    #: How many of the other configs were tried before this one. It is not in the JSON report.
    position: int = 0

    @property
    def run_id(self) -> str:
        """Names the driver's run. Several cases of one kernel may share it."""
        return self.numbered_from or self.id

    @property
    def is_marked(self) -> bool:
        """Whether a marker asked for it."""
        return self.driver is not None and self.driver.marked

    @property
    def elements(self) -> int:
        """The size of its largest tensor."""
        return max((math.prod(tensor.shape) for tensor in self.tensors.values()), default=0)

    @property
    def launches_in_all(self) -> int:
        """How often its driver launches the kernel, with any arguments."""
        return self.spent.launches if self.spent else self.launches
