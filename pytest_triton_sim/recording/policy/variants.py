"""Compares the variants of a test by their arguments: cheapest, most different, larger, widened."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

#: No variant is tried that looks this many times as costly as the cheapest, unless it is cheap.
_MAX_COST_RATIO = 64
_ALWAYS_AFFORDABLE = 2**22
_MAX_WIDENED_COST = 2**24
_SMALLEST_SIZE = 4  # Anything less is likelier an axis or a flag.
_AXIS = re.compile(r"(\w+_)?(dim|axis)")


@dataclass(frozen=True, eq=False)
class Variant:
    """One parametrization of the test `function`. Its `arguments` may be any objects.

    `signature` has the names of the function's parameters, in their order.
    """

    id: str
    function: str
    owner: str
    arguments: Mapping[str, Any]
    signature: tuple[str, ...]
    is_marked: bool = False

    @functools.cached_property
    def cost(self) -> int:
        """A guess at its work: the product of the sizes among its arguments."""
        return math.prod(self.dimensions)

    @functools.cached_property
    def dimensions(self) -> list[int]:
        return [n for value in self.arguments.values() for n in _dimensions(value)]

    @functools.cached_property
    def settings(self) -> frozenset[tuple[str, str]]:
        return frozenset((key, repr(value)) for key, value in self.arguments.items())

    @functools.cached_property
    def form(self) -> str:
        """The ranks of its shapes, and the axes that it names, by which code chooses kernels."""
        return repr([_form(value, bool(_AXIS.fullmatch(k))) for k, value in self.arguments.items()])

    @property
    def sizes(self) -> dict[str, Any]:
        return {key: value for key, value in self.arguments.items() if _is_size(value)}


def most_different(waiting: Sequence[Variant], tried: Sequence[Variant]) -> Variant | None:
    """The affordable variant with most that is new, as wrappers choose kernels by flags and width.

    Among equals the first wins, which is the cheapest.
    """
    seen = {setting for variant in tried for setting in variant.settings}
    ceiling = max(tried[0].cost * _MAX_COST_RATIO, _ALWAYS_AFFORDABLE)
    widest_tried = max((n for variant in tried for n in variant.dimensions), default=1)

    def novelty(variant: Variant) -> tuple[int, int, bool]:
        new = [v for key, v in variant.arguments.items() if (key, repr(v)) not in seen]
        width = max(variant.dimensions, default=1)
        flags = sum(not _dimensions(value) for value in new)
        return width.bit_length() if width >= 2 * widest_tried else 0, flags, bool(new)

    best = max((v for v in waiting if v.cost <= ceiling), key=novelty, default=None)
    return best if best is not None and novelty(best)[2] else None


def likely_larger(
    waiting: Sequence[Variant], hits: Sequence[Variant], misses: Sequence[Variant]
) -> Variant | None:
    """The variant that is likeliest to launch a kernel as the `hits` do, and larger than they."""

    def distance(variant: Variant, others: Sequence[Variant]) -> float:
        return min((len(variant.settings - each.settings) for each in others), default=math.inf)

    def promise(variant: Variant) -> tuple[bool, int]:
        return not hits or distance(variant, hits) <= distance(variant, misses), variant.cost

    larger = (v for v in waiting if not any(_is_within(v, hit) for hit in hits))
    return max(larger, key=promise, default=None)


def _is_within(variant: Variant, other: Variant) -> bool:
    """Whether no argument is larger than the other's. A name or object may stand for any size."""
    for key, value in variant.arguments.items():
        theirs = other.arguments.get(key)
        if sizes := _dimensions(value):
            if math.prod(sizes) > math.prod(_dimensions(theirs)):
                return False
        elif not _is_setting(value) and (key, repr(value)) not in other.settings:
            return False
    return True


def _is_setting(value: Any) -> bool:
    return value is None or isinstance(value, int | float) or type(value).__name__ == "dtype"


def widened_shape(variant: Variant, width: int) -> dict[str, Any]:
    """The last size argument, set to `width`. Empty if there is none, or it would be too costly."""
    for name in reversed(variant.signature):
        value = variant.arguments.get(name)
        sizes: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
        if sizes and all(type(n) is int and n > 0 for n in sizes) and sizes[-1] >= _SMALLEST_SIZE:
            if sizes[-1] >= width or variant.cost // sizes[-1] * width > _MAX_WIDENED_COST:
                return {}
            return {name: width if type(value) is int else (*sizes[:-1], width)}
    return {}


def _form(value: Any, may_be_axis: bool) -> object:
    if not isinstance(value, list | tuple):
        return value if may_be_axis and type(value) is int and value < _SMALLEST_SIZE else None
    if any(isinstance(item, list | tuple) for item in value):
        return [_form(item, may_be_axis=True) for item in value]
    return len(value) if len(_dimensions(value)) == len(value) else None


def _dimensions(value: Any) -> list[int]:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return [value] if type(value) is int and value > 0 else []
    found = [n for item in value for n in _dimensions(item)]
    is_offsets = len(value) > 1 and type(value[0]) is int and value[0] == 0
    return found[-1:] if is_offsets else found


def _is_size(value: Any) -> bool:
    return all(map(_is_size, value)) if isinstance(value, list | tuple) else type(value) is int
