"""What the search for a launch's hazards is told, and what it gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_triton_sim.model.basics import Figures

#: The order in which the interpreter runs a launch's programs.
Order = Literal["forward", "reverse", "shuffled"]


class Spot(NamedTuple):
    """A statement of a launch's source. It stays the same when its function moves in its file."""

    #: The number of its function in the launch.
    function: int
    #: Its first line, where the `def` is line 1.
    line: int


class CoveragePoint(NamedTuple):
    """Something that a launch does, and in which a fault could hide."""

    #: `line`: it runs a statement. `round`: a loop goes round twice. `again`: an unrolled loop
    #: repeats an access. `mask`: a mask turns some lanes off. `programs`: an axis of the grid has
    #: more than one. `flag`: a constexpr that chooses between paths has some value.
    kind: Literal["line", "round", "again", "mask", "programs", "flag"]
    spot: Spot | None = None
    axis: int = 0
    #: For a flag: `NAME=value`.
    setting: str = ""


@dataclass(frozen=True)
class Hazard:
    """A fault that a device would hit in a launch."""

    rule: str
    #: The statement to change.
    spot: Spot
    #: The other statement that takes part, if there is one.
    other: Spot | None = None
    #: The programs, the tensor and the element, as in a `Finding`.
    figures: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class Checked:
    """The outcome of looking through a launch's accesses."""

    hazards: tuple[Hazard, ...] = ()
    coverage: tuple[CoveragePoint, ...] = ()
    #: Whether every address and mask of every program was known, and every suspect was tried.
    is_whole: bool = True
    #: About how many operations it runs. The interpreter would take no fewer.
    operations: int = 0


class Touched(NamedTuple):
    """What some accesses of a launch touch of one tensor, in all programs and rounds."""

    #: `reads` or `writes`.
    verb: str
    parameter: str
    #: The statement that makes them, or None for all of them together.
    spot: Spot | None
    #: The bytes of the tensor's whole storage.
    storage_size: int
    #: The bytes that they touch, or None if counting those was too much work.
    size: int | None = None
    is_partial: bool = False
    #: Whether they touch some byte more than once.
    repeats: bool = False


class View(NamedTuple):
    """How a tensor lies in its storage. Its offset and strides are in elements."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int


class Writer(NamedTuple):
    """An earlier launch that may have written a storage."""

    #: The name of its file, in the same recording.
    file: str
    #: The storage's number in it.
    storage: int


@dataclass(frozen=True)
class EmptyStorage:
    """A storage from `torch.empty` that a launch may read, and what has written it since."""

    #: Its number in the launch.
    storage: int
    #: The line of host code that made it.
    file: str | None
    line: int | None
    #: The parts of it that torch has written.
    views: tuple[View, ...] = ()
    writers: tuple[Writer, ...] = ()
    #: Whether those are all that has written it. If not, it is not searched.
    is_followed: bool = True
