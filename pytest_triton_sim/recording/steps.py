"""Defines the plain values that the parent, the child and the policy share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.model import CauseKind, Config, Driver, Note, Shapes
from pytest_triton_sim.recording.trace import Trace

StepOutcome = Literal["passed", "skipped", "xfailed", "failed", "timeout"]

#: The kind of doubt for integer inputs that nobody computed, as when an earlier launch was skipped.
#: Its place is the line that launches, and its figure `names` lists the kernel's parameters.
UNCOMPUTED_INPUTS = "uncomputed-inputs"
#: The kind of doubt for a driver whose inputs the plugin invented. Its figure `names` lists them.
#: It has no line, since it holds for the whole step.
MADE_UP_INPUTS = "made-up-inputs"


@dataclass(frozen=True)
class Step:
    """One run of one driver, or the import of its file.

    `test` is the variant's node id, and `owner` the top-level function or class that it is part
    of. `shape` has the sizes to run it with. `marker_index` says which of the test's markers it
    serves; `shrunk` how often that marker's shape was halved; `widened` is the width that an
    unmarked test was given. `function`, `parameters` and `digest` identify the driver from one
    run to the next. `made_up` names the integer inputs whose values the plugin invented.
    """

    id: str
    kind: Literal["import", "test", "script", "generated"]
    test: str | None = None
    owner: str | None = None
    shape: dict[str, Any] = field(default_factory=dict)
    marker: Marker | None = None
    marker_index: int | None = None
    shrunk: int = 0
    widened: int = 0
    note: Note | None = None
    function: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    digest: str | None = None
    made_up: tuple[str, ...] = ()

    @property
    def budget(self) -> int | None:
        return self.marker.max_cycles if self.marker else None


@dataclass(frozen=True)
class KernelGoal:
    """A kernel that a file's tests should reach. `owners` and `leading` are as in a `Candidate`.

    Only a file that `is_likely` to launch it is worth more variants, and widening. The
    likeliest of all `is_first`.
    """

    id: str
    owners: tuple[str, ...]
    leading: tuple[str, ...]
    is_likely: bool
    is_first: bool = False


@dataclass(frozen=True)
class RequiredCase:
    """A baseline's case, whose driver must run again. Reports of the first release lack `driver`.

    It `has_total` if the baseline sums the driver's launches, so that all must be recorded.
    """

    id: str
    driver: Driver | None = None
    has_total: bool = False

    def matches(self, step: Step) -> bool:
        if self.driver is None:
            return step.id == self.id
        is_same = (step.function or step.id) == self.driver.id
        return is_same and step.parameters == self.driver.parameters


@dataclass(frozen=True)
class Want:
    """One reason to run steps of a file: a marker, a baseline's case, or a kernel at its `place`.

    A `marker` is known by its test function and index. Each want has steps of its own, whatever
    else has run, so that selecting kernels changes no case. An empty one asks only for the import.
    With a `step` that launches the kernel, it asks for the cheapest such variant of that driver.
    """

    marker: tuple[str, int] | None = None
    case: RequiredCase | None = None
    place: str | None = None
    shapes: Shapes = "small"
    step: Step | None = None

    @property
    def key(self) -> str:
        return repr(self)


@dataclass(frozen=True)
class ListedTest:
    """A driver that has so many `variants`. It is part of the top-level `owner`."""

    function: str
    owner: str | None
    variants: int


@dataclass(frozen=True)
class RecordedLaunch:
    """A launch that was stored in the job's folder."""

    #: The kernel's file and line; see `place_key`.
    place: str
    #: The name of the kernel's function.
    name: str
    #: One file for each autotune config, the preferred one first.
    files: tuple[str, ...]
    #: The size of its largest tensor.
    elements: int
    #: Which launch of this kernel it was in its step, counting from 1.
    ordinal: int
    #: Whether the name of an earlier launch starts with its own, which would confuse msprof.
    shadowed: bool
    #: Every reason why a device might see another launch. The kinds are `MADE_UP_INPUTS`,
    #: `UNCOMPUTED_INPUTS`, and `guessed-...` for a guess that host code had read by then.
    doubts: tuple[Note, ...] = field(default=(), hash=False)
    #: The autotune config of its first file.
    config: Config | None = field(default=None, hash=False)
    #: Launches of one run that differ only in their values share this number.
    signature: int = 0
    #: The size of its grid.
    programs: int = 1
    #: How many of the chip's cores can run this kernel.
    cores: int = 1
    #: Launches that Triton compiles alike share this hash.
    specialization: str = ""
    #: Other ways in which the driver's run differed from a real one. They raise no doubt.
    notes: tuple[Note, ...] = field(default=(), hash=False)

    @property
    def guess(self) -> Note | None:
        """The guess that may have decided this launch, at the line that read it."""
        about_inputs = (MADE_UP_INPUTS, UNCOMPUTED_INPUTS)
        return next((doubt for doubt in self.doubts if doubt.kind not in about_inputs), None)

    @property
    def reliable(self) -> bool:
        """Whether a device would see the same launch.

        Made-up inputs alone leave it reliable. If host code reads them there is a guess too, and
        if the kernel does they also count as uncomputed.
        """
        return all(doubt.kind == MADE_UP_INPUTS for doubt in self.doubts)


@dataclass(frozen=True)
class Checks:
    """What a step's assertions say of its launches, if they were judged.

    `checked` has the places of the kernels whose results passed one, and `unjudged` says why the
    rest cannot tell. `strays` names a tensor that the kernel at a place stores outside of,
    and `configs` the autotune config that it ran under.
    """

    checked: tuple[str, ...] = ()
    is_mismatch: bool = False
    unjudged: Note | None = None
    strays: dict[str, str] = field(default_factory=dict)
    configs: dict[str, Config | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Ending:
    """How a step ended, and what it had launched by then."""

    outcome: StepOutcome
    #: Why it ended so. A step that passed has a reason only if it was cut short.
    reason: str = ""
    #: Whether it failed at the cap on a driver's memory.
    out_of_memory: bool = False
    #: Every launch, stored or not. It is empty if the step's process crashed or timed out.
    trace: Trace = field(default_factory=Trace)
    #: The module that was not found, if any, and then the modules that were importing it.
    missing: tuple[str, ...] = ()
    #: The kind of failure, where that has a fix of its own.
    cause: CauseKind = "driver-failed"
    checks: Checks = field(default_factory=Checks)
    #: The first guess that host code may have acted on.
    guess: Note | None = None
    #: The first guess that may have decided how many launches it made.
    deciding_guess: Note | None = None

    @property
    def launches(self) -> dict[str, int]:
        """How often the kernel at each place was launched."""
        return self.trace.launches

    @property
    def repeats(self) -> tuple[int, ...]:
        """How many launches each one in `StepRun.recorded` stands for."""
        return self.trace.repeats


@dataclass
class StepRun:
    """A step with its launches and its ending. Until it has ended, it counts as failed."""

    step: Step
    recorded: list[RecordedLaunch] = field(default_factory=list)
    ending: Ending = field(default_factory=lambda: Ending("failed", "did not finish"))

    @property
    def outcome(self) -> StepOutcome:
        return self.ending.outcome

    @property
    def trace(self) -> Trace:
        return self.ending.trace

    @property
    def broke(self) -> bool:
        """Whether this run counts as a failed driver. A widened run never does."""
        return self.outcome in ("failed", "timeout") and not self.step.widened

    def launches_of(self, place: str) -> list[RecordedLaunch]:
        return [launch for launch in self.recorded if launch.place == place]


@dataclass(frozen=True)
class FoundMarker:
    """The `index`th marker of the test `function` in `file`. `where` names it in a message."""

    file: str
    where: str
    kernels: tuple[str, ...]
    function: str
    index: int
    max_cycles: int | None


@dataclass(frozen=True)
class SwitchedOffTest:
    """A test that the project deselects. `budgets` are the ids of those that go with it."""

    owner: str
    budgets: tuple[str, ...]


def earlier_run(runs: Iterable[StepRun], step: Step) -> StepRun | None:
    """The run of this step, if there has been one. A step that crashed must not run again."""
    key = step.id, step.test, step.marker_index
    return next((r for r in runs if (r.step.id, r.step.test, r.step.marker_index) == key), None)


def place_key(file: object, line: int) -> str:
    """A kernel's *place*: the real path of its file, and the line of its `def`."""
    return f"{file}:{line}"


def file_of(place: str) -> str:
    return place.rpartition(":")[0]
