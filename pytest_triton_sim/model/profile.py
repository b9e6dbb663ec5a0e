"""What a back end gives for one launch: a `Profile`, or the `Reason` why there is none."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from pytest_triton_sim.model.basics import CoreKind, Count, Evidence, NonNegative, Note
from pytest_triton_sim.model.findings import Bound, Finding, TimeAxis
from pytest_triton_sim.model.resources import HandOff, Throughput, UbMap


@dataclass(frozen=True)
class Row:
    """All runs of one instruction."""

    instr: str
    pipe: str
    calls: int
    cycles: int
    #: The innermost frame that is in the user's code.
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class LineCycles:
    file: str
    line: int
    cycles: int


@dataclass(frozen=True)
class Core:
    """The instructions that one core ran."""

    name: str
    rows: tuple[Row, ...]
    #: The cycles from its first instruction to its last.
    elapsed: int | None = None
    #: Used when the rows have no lines. Here a call is charged for its callee too.
    inclusive_lines: tuple[LineCycles, ...] = ()
    #: The elapsed cycles in which each pipe works, where they are known.
    busy: dict[str, int] | None = None
    #: Each pipe's `PipeShare.activity`.
    activity: dict[str, str] = field(default_factory=dict)
    #: The working cycles of every core of this kind, this one too.
    peers: tuple[int, ...] = ()
    #: The time that the `activity` spans.
    axis: TimeAxis | None = None


@dataclass(frozen=True)
class Footprint:
    """How many bytes of one tensor a launch reads and writes.

    These are its traffic, capped at the size, and at that of the lines that it asks for.
    """

    size: Count
    read: Count
    written: Count


@dataclass(frozen=True)
class Work:
    """What a whole launch does, counted from the compiler's IR."""

    #: Bytes from and to global memory.
    bytes_read: Count
    bytes_written: Count
    #: Multiply-accumulates on Cube.
    macs: Count
    vector_elements: Count
    scalar_accesses: Count
    waits: Count
    ub_bytes: Count | None
    ub_capacity: Count
    #: The launch's blocks, and how many of them the estimator walked.
    blocks: Count
    blocks_walked: Count
    #: Operations that have no cost model.
    unknown_ops: tuple[str, ...] = ()
    #: By parameter. Parameters that share a storage share a footprint.
    footprints: dict[str, Footprint] = field(default_factory=dict)
    #: In estimates of model 2, another toolchain's lowering that the tiles needed to fit UB.
    lowering: str | None = None


@dataclass(frozen=True)
class Spread:
    """How the times of like launches vary on a device."""

    runs: Count
    #: Microseconds, without the fastest tenth and the slowest tenth of the runs.
    low: NonNegative
    high: NonNegative
    #: The distance from `low` to `high`, as a percentage of the median.
    percent: NonNegative
    #: The mean of all the runs.
    mean: NonNegative | None = None


@dataclass(frozen=True)
class Counters:
    """What a device counted on one kind of core."""

    microseconds: float
    #: The part of that time in which each pipe works.
    busy: dict[str, float]
    cycles: int | None = None
    name: str = ""
    #: Every core's cycles, if each core ran one program.
    peers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Timing:
    """The medians of like launches on a device."""

    microseconds: float
    spread: Spread
    cycles: int | None
    counters: dict[CoreKind, Counters]
    #: The kind of core of which each program takes one.
    lead: CoreKind
    programs: int | None
    #: How many such cores the chip may have. There is one figure if the chip is known.
    cores: tuple[int, ...]
    #: Whether the kernel is one of CANN's own.
    is_native: bool = False


@dataclass(frozen=True)
class Profile:
    """Where one launch spends its time."""

    evidence: Evidence
    #: The slowest core of each kind. A device gives `timing` instead.
    cube: Core | None
    vector: Core | None
    work: Work | None = None
    #: False if the figures rest on values that nobody computed, or on a part of a capture.
    reliable: bool = True
    notes: tuple[Note, ...] = ()
    capture: str | None = None
    log: str | None = None
    microseconds: float | None = None
    #: Whether the compiler made a loop of the grid, where that is known.
    loops_over_grid: bool | None = None
    bound: Bound | None = None
    #: What an estimate's what-ifs found, not yet ranked or worded.
    causes: tuple[Finding, ...] = ()
    timeline: str | None = None
    timing: Timing | None = None
    #: Whether it was read from the cache.
    cached: bool = False
    #: Only an estimate has these. `Case` says what they are.
    throughput: Throughput | None = None
    cold_cycles: int | None = None
    ub_map: UbMap | None = None
    #: The tiles that pass between Cube and Vector, from the one that takes most time.
    hand_offs: tuple[HandOff, ...] = ()

    @property
    def status(self) -> Literal["estimated", "profiled"]:
        return "estimated" if self.evidence == "estimate" else "profiled"

    @property
    def cores(self) -> dict[CoreKind, Core]:
        both: dict[CoreKind, Core | None] = {"cube": self.cube, "vector": self.vector}
        return {kind: core for kind, core in both.items() if core is not None}


@dataclass(frozen=True)
class Resize:
    """Another value for a constexpr that sizes a tile."""

    name: str
    now: int
    then: int
    #: Whether a loop or the grid steps by it. If not, the tile spans a row and needs a new loop.
    steps: bool
    #: Whether the new value was seen to compile. If not, it is only likely to.
    compiles: bool = False


@dataclass(frozen=True)
class Overflow:
    """The compiler's refusal of tiles that do not fit an on-chip buffer."""

    needed_bytes: int
    available_bytes: int
    buffer: str = "UB"
    #: The shape and the element type of the largest tile.
    tile: tuple[int, ...] = ()
    element: str = ""
    #: A size that makes the tiles fit.
    cure: Resize | None = None
    #: Whether it was seen to compile without multi-buffering.
    fits_single_buffers: bool = False


#: It was `stopped` at its limit, or `starved` of CPU until the timeout. Or it was not tried, as it
#: is `too-long`, or is `like-another` launch of its kernel that was too slow.
SlowCompileKind = Literal["stopped", "starved", "too-long", "like-another"]


@dataclass(frozen=True)
class SlowCompile:
    """A compile that was not waited for."""

    kind: SlowCompileKind
    #: The seconds of CPU that a compile gets.
    seconds: int
    #: Its operations in Triton's IR, or None if even the front end did not end.
    operations: int | None
    #: Whether most of them come from an unrolled loop.
    is_unrolled: bool


@dataclass(frozen=True)
class RefusedGrid:
    """A grid with more programs than a device takes."""

    programs: int
    #: Whether the compiler would have made a loop of the grid, had the kernel not ruled that out.
    loop_ruled_out: bool


@dataclass(frozen=True)
class Reason:
    """Why a launch gave no profile."""

    #: What was being done, such as "compiling".
    stage: str
    #: The tool's own message.
    detail: str = ""
    #: A `tool-limit` is no fault of the kernel.
    kind: Literal["error", "timeout", "tool-limit"] = "error"
    file: str | None = None
    line: int | None = None
    overflow: Overflow | None = None
    #: Why the replay failed, if this reason is from the driver mode that followed it.
    in_replay: Reason | None = None
    #: The compiler that refused, if it is not the user's.
    compiler: str | None = None
    #: The launch's programs and the simulator's cores, if there are more programs than cores.
    programs: int | None = None
    cores: int | None = None
    #: Whether msprof's parser hung, which depends on the host and not on the launch's size.
    deadlocked: bool = False
    #: The first error in the simulator's log.
    logged: str | None = None
    refused_grid: RefusedGrid | None = None
    slow_compile: SlowCompile | None = None
    #: The path of the log.
    log: str | None = None

    @property
    def is_compile_error(self) -> bool:
        return self.kind != "timeout" and (self.stage == "compiling" or self.overflow is not None)

    @property
    def status(self) -> Literal["timeout", "failed"]:
        return "timeout" if self.kind == "timeout" else "failed"
