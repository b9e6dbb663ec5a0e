"""What the walk computes with: numbers, views of memory, and values that it cannot know."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

if TYPE_CHECKING:
    from pytest_triton_sim.estimator.walk.memory import Buffer


class Unknown(enum.Enum):
    """Arithmetic on these raises TypeError, which is how the walk notices them at no cost."""

    VALUE = 1
    #: It rests on a tensor that a skipped launch should have filled.
    UNRELIABLE = 2

    __hash__ = object.__hash__  # Enum's own is slow.

    def __bool__(self) -> bool:
        raise TypeError("an unknown value is neither true nor false")


def doubt(values: Iterable[Any]) -> Unknown | None:
    """The worst of the unknowns among `values`."""
    found = None
    for value in values:
        if type(value) is Unknown and found is not Unknown.UNRELIABLE:
            found = value
    return found


def unknown(values: Iterable[Any]) -> Unknown:
    """The result of a computation on `values` that could not be made."""
    return Unknown.UNRELIABLE if Unknown.UNRELIABLE in values else Unknown.VALUE


class View(NamedTuple):
    """A memref. `base` is in bytes; `offset` and `strides` are in elements.

    Where an address is in doubt, `offset` is unknown. Sizes are always numbers, if only guessed.
    """

    buffer: Buffer
    base: int
    offset: int | Unknown
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    element: str

    @property
    def elements(self) -> int:
        return math.prod(self.sizes)


def advance(view: View, indices: Sequence[Any]) -> int | Unknown:
    """The offset of the element at `indices`."""
    offset: Any = view.offset
    try:
        return cast("int", offset + sum(map(operator.mul, indices, view.strides)))
    except TypeError:
        return unknown((offset, *indices))


def dense_strides(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))


def blur(value: Any, why: Unknown) -> Any:
    """What is left of a value that came down a guessed path. A view keeps its shape."""
    if type(value) is View:
        return value._replace(offset=why) if value.buffer.space == "gm" else value
    return value if value is Unknown.UNRELIABLE else why
