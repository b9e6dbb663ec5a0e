"""Defines the plain values that the parent, the child and the policy share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.model import CauseKind, Config, Driver, EmptyStorage, Note, Order, Shapes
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
    """One run of one driver, or the import of its file."""

    #: The id of the case that it gives.
    id: str
    kind: Literal["import", "test", "script", "generated"]
    #: The node id of the test's variant.
    test: str | None = None
    #: The top-level function or class that the test is part of.
    owner: str | None = None
    #: The sizes to run the test with, by the name of each argument.
    shape: dict[str, Any] = field(default_factory=dict)
    #: The marker that it serves, and which of the test's markers that is.
    marker: Marker | None = None
    marker_index: int | None = None
    #: How often the marker's shape was halved.
    shrunk: int = 0
    #: The width that a test without a marker was given, or 0 if it runs as written.
    widened: int = 0
    #: What its case should say about the choice of inputs.
    note: Note | None = None
    #: These three identify the driver from one session to the next, as in a `model.Driver`.
    function: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    digest: str | None = None
    #: The names of the integer inputs whose values the plugin invented.
    made_up: tuple[str, ...] = ()
    #: For a `ModelNew`: the shapes of its inputs.
    input_shapes: tuple[tuple[int, ...], ...] = ()
    #: Pairs of a size among those and the smaller one that takes its place.
    resized: tuple[tuple[int, int], ...] = ()
    #: What it is then to take for the most programs that a device can launch.
    grid_limit: int | None = None
    #: Whether its test is marked as one that fails.
    expects_failure: bool = False

    @property
    def budget(self) -> int | None:
        return self.marker.max_cycles if self.marker else None


@dataclass(frozen=True)
class KernelGoal:
    """A kernel that a file's tests should reach."""

    id: str
    #: The file's top-level tests and classes that may lead to the kernel.
    owners: tuple[str, ...]
    #: The owners that do more than use other methods of a class that leads to it.
    leading: tuple[str, ...]
    #: Whether the file is likely to launch it. Only then is it worth more variants, and widening.
    is_likely: bool
    #: Whether the file is the likeliest of all.
    is_first: bool = False


@dataclass(frozen=True)
class RequiredCase:
    """A baseline's case, whose driver must run again."""

    id: str
    #: Without a driver the case is known only by its id, as when it was read from a capture.
    driver: Driver | None = None
    #: Whether the baseline sums the driver's launches, so that all of them must be recorded.
    has_total: bool = False

    def matches(self, step: Step) -> bool:
        if self.driver is None:
            return step.id == self.id
        is_same = (step.function or step.id) == self.driver.id
        return is_same and step.parameters == self.driver.parameters


@dataclass(frozen=True)
class Want:
    """One reason to run some steps of a file. An empty one asks only for the file's import.

    Each want gets its own steps, whatever else has run. So selecting kernels changes no case.
    """

    #: Asks for a marker's steps: the test function, and which of its markers.
    marker: tuple[str, int] | None = None
    #: Asks for the step that gave a baseline's case.
    case: RequiredCase | None = None
    #: Asks for steps that launch the kernel at this place.
    place: str | None = None
    #: What is known of the file's way to that kernel, if anything.
    goal: KernelGoal | None = None
    #: Which sizes to look for, when it asks for a place.
    shapes: Shapes = "small"
    #: Asks to verify these steps of one driver, which come with the smallest first.
    steps: tuple[Step, ...] = ()
    #: With those: whether to run them alone, and not also the test's marked variants as written.
    is_repeat: bool = False
    #: Asks to trace the `Model` of a generated operator, on the inputs of this step.
    reference: Step | None = None

    @property
    def key(self) -> str:
        return repr(self)


@dataclass(frozen=True)
class ListedTest:
    """A driver that a file holds, whether or not it ran."""

    #: Its node id, without parameters.
    function: str
    #: The top-level function or class that it is part of.
    owner: str | None
    #: How many variants it has.
    variants: int


@dataclass(frozen=True)
class RecordedLaunch:
    """A launch that was stored in the job's folder."""

    #: The kernel's file and line; see `place_key`. A generated kernel has that of its origin.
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
    #: The place of each of the project's functions that led to it, the innermost first.
    #: Line 0 is a module's own code.
    callers: tuple[str, ...] = ()
    #: The storages from `torch.empty` that it may read. A device's recording has none.
    empties: tuple[EmptyStorage, ...] = ()
    #: The places of the jit functions that it calls, and of the templates that wrote any of them.
    parts: tuple[str, ...] = ()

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
class Experiment:
    """How launches are interpreted. Running a step in another way shows why it passed or failed."""

    #: The autotune config to use for some kernels, by place. The others use their first.
    pins: dict[str, Config] = field(default_factory=dict)
    order: Order = "forward"
    #: Whether doubtful operations are computed in the other way that a device might take.
    takes_other_way: bool = False
    #: Whether the file's earlier tests run first, as they do under pytest.
    follows_earlier_tests: bool = False
    #: Whether torch adds up 16-bit floats in float32, as it does on an NPU.
    sums_in_float32: bool = False
    #: The place of a kernel whose results are made wrong, to see whether an assertion notices.
    spoils: str | None = None
    #: Whether a `ModelNew` gets other values where the listed ones could hide a fault.
    varies: bool = False


@dataclass(frozen=True)
class Checks:
    """What a step's assertions say about its launches. Kernels are known by their places."""

    #: The kernels whose results passed an assertion.
    checked: tuple[str, ...] = ()
    #: What the launches of each of them did, of those launches whose results passed.
    coverage: dict[str, tuple[tuple[str, str, int], ...]] = field(default_factory=dict)
    #: Those of them that also made a launch whose results no assertion read.
    partly_checked: tuple[str, ...] = ()
    #: The kernels whose results an assertion failed on.
    wrong: tuple[str, ...] = ()
    #: The first of each operation that a device may compute in another way, as a `doubt-...`.
    doubts: tuple[Note, ...] = ()
    #: Whether programs shared an element that one of them wrote, so that their order may matter.
    may_depend_on_order: bool = False
    #: The operations that interpreting took.
    operations: int = 0
    #: Why the step cannot tell whether the other kernels are right.
    unjudged: Note | None = None
    #: For each kernel that stores outside a tensor, the name of that tensor.
    strays: dict[str, str] = field(default_factory=dict)
    #: The autotune config that each kernel ran under.
    configs: dict[str, Config | None] = field(default_factory=dict)


@dataclass(frozen=True)
class FailedImport:
    """An import that raised an error, whether or not the project caught it."""

    #: The error's type and message.
    error: str
    #: The module that was not found, if that was the error.
    missing: str | None
    #: The project's lines that were running, from the importing one outwards, as files and lines.
    importers: tuple[tuple[str, int], ...]
    #: The project's lines that the error passed through on its way there, the outermost first.
    aborted: tuple[tuple[str, int], ...]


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
    #: The imports that failed since the step before it.
    failed_imports: tuple[FailedImport, ...] = ()
    #: The places of the kernels that it launched where it expected an error.
    misused: tuple[str, ...] = ()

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
    #: The launches that were stored. Each reaches the journal at once, so a crash keeps them.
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
        """Whether this run counts as a failed driver. One that is widened or xfail never does."""
        is_excused = self.step.widened or self.step.expects_failure
        return self.outcome in ("failed", "timeout") and not is_excused

    def launches_of(self, place: str) -> list[RecordedLaunch]:
        return [launch for launch in self.recorded if launch.place == place]


@dataclass(frozen=True)
class FoundMarker:
    """A `triton_sim` marker on a collected test."""

    #: The absolute path of the test's file.
    file: str
    #: The test's file, line and name, for messages.
    where: str
    #: The kernels that it names. With none, it is for every kernel that the test launches.
    kernels: tuple[str, ...]
    #: The test's node id without parameters, and which of its markers this is.
    function: str
    index: int
    max_cycles: int | None
    #: Whether it sets the sizes of its test.
    has_shape: bool = False

    @property
    def chooses_cases(self) -> bool:
        """Whether it says which launches matter. A budget alone only adds a check."""
        return self.has_shape or self.max_cycles is None


@dataclass(frozen=True)
class SwitchedOffTest:
    """A test that the project's options or conftests deselect."""

    #: The top-level function or class that it is part of.
    owner: str
    #: The ids of its variants whose budgets go unchecked because of that.
    budgets: tuple[str, ...]


def earlier_run(runs: Iterable[StepRun], step: Step) -> StepRun | None:
    """The run of this step, if there has been one. A step that crashed must not run again."""
    key = step.id, step.test, step.marker_index
    for run in runs:
        if (run.step.id, run.step.test, run.step.marker_index) == key:
            return run
    return None


def is_likeliest_driver(owner: str | None, goals: Iterable[KernelGoal]) -> bool:
    """Whether a test is among the likeliest drivers of one of its file's kernels."""
    return any(goal.is_first and (not goal.owners or owner in goal.owners) for goal in goals)


def place_key(file: object, line: int) -> str:
    """A kernel's *place*: the real path of its file, and the line of its `def`."""
    return f"{file}:{line}"


def file_of(place: str) -> str:
    return place.rpartition(":")[0]
