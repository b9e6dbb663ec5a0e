"""One call of an operator, as a driver's process has traced it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

#: What a step does. A `launch` is a kernel's, and the other kinds are torch's.
#: A `transpose` is a copy that changes the innermost axis, or skips elements along it.
#: A `normalization`, such as a softmax, reduces and then goes over its input again.
#: A `gather` reads or writes by indices.
#: A `transfer` goes to or from the host, and an operator that is `unknown` has no cost model.
ActionKind = Literal[
    "launch",
    "copy",
    "transpose",
    "cast",
    "fill",
    "random",
    "arithmetic",
    "reduction",
    "normalization",
    "gather",
    "product",
    "transfer",
    "unknown",
]


class Use(NamedTuple):
    """What an action does with one tensor."""

    #: The number of its storage in the call. Views of one storage share it.
    storage: int
    shape: tuple[int, ...]
    dtype: str
    itemsize: int
    #: The tensor lies between these bytes of its storage.
    start: int
    end: int
    #: The bytes that are moved. A broadcast does not add to them.
    size: int
    #: For a launch, these two are judged from the kernel's source, and err on the large side.
    reads: bool
    writes: bool
    #: The kernel's parameter, if it is given to one.
    parameter: str = ""

    @property
    def elements(self) -> int:
        return self.size // self.itemsize

    def overlaps(self, other: Use) -> bool:
        return self.storage == other.storage and self.start < other.end and other.start < self.end


class Action(NamedTuple):
    """A launch, or a call of one of torch's operators."""

    kind: ActionKind
    #: torch's name for its operator, or the place of the kernel.
    name: str
    uses: tuple[Use, ...]
    #: The multiply-adds of a product.
    macs: int = 0
    #: For a launch: the index of the stored launch that stands for it, if there is one.
    recorded: int | None = None
    #: The line of host code that asked for it. In a backward pass of torch's own, that is the
    #: line whose gradient it computes.
    file: str | None = None
    line: int | None = None
    text: str = ""
    is_backward: bool = False


@dataclass(frozen=True)
class OperatorCall:
    """A call from a driver into the project's code, with the backward pass of its result."""

    #: The function that names the operator, and where its code starts.
    function: str
    file: str
    line: int
    actions: tuple[Action, ...]
    #: The storages that were there before the call.
    given: tuple[int, ...] = ()
    #: Those that it made, and that outlast it: they are returned, saved or held elsewhere.
    kept: tuple[int, ...] = ()
    #: What host code calls the storages, where that is known.
    names: dict[int, str] = field(default_factory=dict)
    #: Why `actions` are not all that it does, as the kind of a note.
    gap: str | None = None
    #: How often the driver made such a call.
    times: int = 1
