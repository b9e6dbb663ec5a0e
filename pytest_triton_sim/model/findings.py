"""What a diagnosis says of one launch: findings, its bound, and where its cycles go."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from pytest_triton_sim.model.basics import CoreKind, Count, Figures, NonNegative, Share

#: A resource that can limit a launch.
Limit = Literal["memory", "cube", "vector", "launch"]


@dataclass(frozen=True)
class Point:
    """An optimization point in Huawei's guides."""

    id: str
    title: str
    #: Its number in the 25-point index and in the 33-point index.
    numbers: dict[str, Count]


@dataclass(frozen=True)
class Finding:
    """What a rule saw."""

    rule: str
    #: The figure that the rule looked at, and the one that it compared it with.
    value: float | None = None
    threshold: float | None = None
    file: str | None = None
    line: Count | None = None
    #: The optimization points to read.
    points: tuple[Point, ...] = ()
    core: CoreKind | None = None
    #: What was seen, in words.
    message: str = ""
    #: What to try first.
    advice: str = ""
    #: The source line.
    text: str = ""
    #: Further values for the message and the advice. `kind` chooses among a rule's sentences.
    figures: Figures = field(default_factory=dict)
    #: The speed-up if the cause were gone, where that is known.
    gain: NonNegative | None = None
    #: Whether the message does not follow from the figures, as with a hook's finding.
    verbatim: bool = False
    #: For an operator's finding: the numbers of the steps concerned, and of the tensors to drop.
    steps: tuple[Count, ...] = ()
    drops: tuple[Count, ...] = ()
    #: Whether its advice was followed before and won nothing. It has no advice and no gain then.
    tried: bool = False


@dataclass(frozen=True)
class Bound:
    """The least time that a launch could take."""

    cycles: Count
    #: The resource that needs the most cycles.
    by: Limit
    #: The bound divided by the launch's own cycles.
    fraction: Share
    #: The cycles that each resource would need if it worked alone.
    limits: dict[str, Count] = field(default_factory=dict)


@dataclass(frozen=True)
class PipeShare:
    """How much of a core's time one pipe takes."""

    summed_cycles: Count
    #: Its part of the core's summed cycles.
    share: Share
    #: The same, with waits and barriers left out.
    work_share: Share
    #: The part of the core's elapsed time in which it works.
    busy: Share | None = None
    #: A digit for each slice of the timeline, from 0 for idle to 9 for busy throughout.
    #: A `-` stands where rounds of a loop are left out.
    activity: Annotated[str, Meta(pattern="^[0-9-]*$")] = ""


@dataclass(frozen=True)
class TimeAxis:
    """The time that a core's `activity` spans."""

    #: The time at evenly spaced points of the picture, from its start to its end.
    microseconds: tuple[NonNegative, ...] = ()
    #: The microseconds of that time which are left out, and only marked.
    left_out: NonNegative = 0.0


@dataclass(frozen=True)
class CoreSummary:
    """The pipes of the slowest core of one kind."""

    top_pipe: str | None
    pipes: dict[str, PipeShare]
    name: str = ""
    #: Elapsed cycles. Pipes overlap, so the summed cycles of all instructions are more.
    cycles: Count | None = None
    summed_cycles: Count = 0
    #: The parts of the summed cycles that wait for another pipe, and that have no source line.
    wait_share: Share = 0.0
    unattributed_share: Share = 0.0
    #: The working cycles of every core of this kind, this one too.
    peers: tuple[Count, ...] = ()
    axis: TimeAxis | None = None


@dataclass(frozen=True)
class HotLine:
    """A source line's share of a core's summed cycles."""

    core: CoreKind
    file: str
    line: Count
    summed_cycles: Count
    share: Share
    #: Whether a call is charged for its callee too.
    inclusive: bool = False
    text: str = ""
    #: How often its instructions ran.
    calls: Count | None = None
    #: Whether it is a `def` or a loop's head. Those are charged for what has no line of its own.
    is_head: bool = False
    #: Its summed cycles on each pipe, the most first. An inclusive line has none.
    pipes: dict[str, Count] = field(default_factory=dict)
