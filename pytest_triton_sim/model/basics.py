"""The small types that every layer uses: statuses, kernels and notes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

from msgspec import Meta

# The ranges are checked when a report is read, and stand in its schema.
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Share = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[float, Meta(ge=0)]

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

#: Triton compiles a kernel anew for integers and addresses that this divides.
DIVISOR = 16

#: The values that fill the blanks of a sentence, by name.
Figures = dict[str, str | int | float]
#: An autotune config: the text of each value that it sets, by name.
Config = dict[str, str]
#: Where a figure comes from.
Evidence = Literal["simulator", "estimate", "board"]
CoreKind = Literal["cube", "vector"]
#: Where a launch's input values were computed, or that some of them never were.
Inputs = Literal["device", "cpu", "unreliable"]
#: The values of `--triton-sim-shapes`.
Shapes = Literal["small", "large", "all"]

#: The dtype of a tensor for which a device's table gives none.
UNKNOWN_DTYPE = "unknown"


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index)


@dataclass(frozen=True)
class Kernel:
    """A jit function in the project's source, or the code that writes one at run time."""

    #: The id of its pytest item, such as `ops.py::_softmax`.
    id: str
    name: str
    file: str
    #: The line of its `def`.
    line: int
    #: Whether only other kernels can run it, so that it needs no launch of its own.
    inlined: bool = False
    #: A `function` cannot be launched, as it returns a value. Host code may pass it to a kernel,
    #: or generate one from it. A `template` holds a kernel's source as text.
    kind: Literal["kernel", "function", "template"] = "kernel"


@dataclass(frozen=True)
class Note:
    """A caveat on a measurement, as data."""

    #: The key of its sentence in `diagnosis/notes.py`.
    kind: str
    figures: Figures = field(default_factory=dict)
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class TensorInfo:
    """A tensor argument, as reports show it."""

    shape: tuple[Count, ...]
    dtype: str
