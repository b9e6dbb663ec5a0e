"""What a launch uses of its chip: bandwidth, arithmetic, UB, and the way between its cores."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from pytest_triton_sim.model.basics import CoreKind, Count, NonNegative, Share

Memory = Literal["l2", "hbm"]
#: What sends an operand of a product through Vector, if the kernel could do without it.
Avoidable = Literal["", "scale", "cast"]
#: The type that a unit's peak is given for, unless a `Throughput` names another.
USUAL_ELEMENTS: dict[CoreKind, str] = {"cube": "f16", "vector": "f32"}


@dataclass(frozen=True)
class Throughput:
    """How fast a launch moves data and computes, and how fast its chip could."""

    #: The bytes of its tensors that it reads and writes, each counted once.
    gb_per_s: NonNegative = 0.0
    #: The arithmetic of its `unit`.
    tflops: NonNegative = 0.0
    #: What serves those bytes.
    memory: Memory = "l2"
    #: The part of them that L2 is assumed to hold when the launch starts.
    l2_share: Share = 1.0
    #: All its transfers, repeated ones too. They all pass through L2.
    traffic_gb_per_s: NonNegative = 0.0
    #: Cube if it multiplies matrices, and else Vector.
    unit: CoreKind = "vector"
    #: The type that the unit's peak is for, as in `f16`.
    element: str = ""
    #: The chip's GB/s for each memory, and its TFLOPS for each unit.
    peaks: dict[str, NonNegative] = field(default_factory=dict)


@dataclass(frozen=True)
class UbBuffer:
    """A tile in UB."""

    #: Where each copy starts. Multi-buffering makes more than one.
    offsets: tuple[Count, ...]
    #: The bytes of one copy.
    size: Count
    #: The compiler's shape and type for it. They are empty if they could not be read.
    shape: tuple[Count, ...] = ()
    element: str = ""
    #: The line that first uses it.
    file: str | None = None
    line: Count | None = None
    #: Whether another tile has some of the same bytes at another time.
    shared: bool = False
    #: Whether it is working room for one of the compiler's library calls.
    scratch: bool = False


@dataclass(frozen=True)
class UbMap:
    """Where the compiler has put a kernel's tiles in the UB of one Vector core."""

    #: The largest tiles, by their offset.
    buffers: tuple[UbBuffer, ...] = ()
    #: How many smaller ones are not listed.
    smaller: Count = 0


@dataclass(frozen=True)
class HandOff:
    """A tile that one kind of core passes to the other, through global memory."""

    #: The core that it comes from, and the line that makes it.
    source: CoreKind
    file: str
    line: Count
    #: Its bytes.
    size: Count = 0
    #: The cycles from its store to the end of its load, and how often a program passes it.
    cycles: Count = 0
    times: Count = 1
    #: The line that uses it, where that is known.
    to_file: str | None = None
    to_line: Count | None = None
    avoidable: Avoidable = ""
