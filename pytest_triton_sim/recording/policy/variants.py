"""Compares the variants of a test by their arguments: cheapest, most different, larger, widened."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.policy import identity

_AXIS = re.compile(r"(\w+_)?(dim|axis)")


@dataclass(frozen=True, eq=False)
class Variant:
    """One parametrization of a test."""

    #: Its node id.
    id: str
    #: The node id of the test, without parameters.
    function: str
    #: The name of the top-level function or class that the test is part of.
    owner: str
    #: Its parametrized arguments, which may be any objects.
    arguments: Mapping[str, Any]
    #: The names of the test function's parameters, in their order.
    signature: tuple[str, ...]
    #: Whether it bears a `triton_sim` marker.
    is_marked: bool = False

    @functools.cached_property
    def cost(self) -> int:
        """A guess at its work: the product of the sizes among its arguments."""
        return math.prod(self.dimensions)

    @functools.cached_property
    def dimensions(self) -> list[int]:
        """The positive integers among its arguments."""
        return [n for value in self.arguments.values() for n in dimensions_of(value)]

    @functools.cached_property
    def settings(self) -> frozenset[tuple[str, str]]:
        """Each argument's name and `repr`, by which variants are compared."""
        return frozenset((key, repr(value)) for key, value in self.arguments.items())

    @functools.cached_property
    def form(self) -> str:
        """The ranks of its shapes and the axes that it names. Wrappers choose kernels by these."""
        return repr([form_of(name, value) for name, value in self.arguments.items()])

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        """Each argument as text that is the same in every run."""
        return identity.parameters(self.arguments)

    @property
    def sort_key(self) -> list[tuple[str, str]]:
        return sorted(self.texts.items())

    @property
    def sizes(self) -> dict[str, Any]:
        """The arguments that are integers, or lists of them."""
        return {key: value for key, value in self.arguments.items() if _is_size(value)}


def most_different(waiting: Sequence[Variant], tried: Sequence[Variant]) -> Variant | None:
    """The affordable variant that differs most from those tried, or None if none differs.

    Wrappers choose kernels by width and by flags. So a much wider variant counts for most, and then
    one with new flags. Among equals the first wins, which is the cheapest.
    """
    seen = {setting for variant in tried for setting in variant.settings}
    ceiling = max(tried[0].cost * LIMITS.max_cost_ratio, LIMITS.always_affordable_cost)
    widest_tried = max((n for variant in tried for n in variant.dimensions), default=1)

    def novelty(variant: Variant) -> tuple[int, int]:
        new = [v for key, v in variant.arguments.items() if (key, repr(v)) not in seen]
        width = max(variant.dimensions, default=1)
        new_width = width.bit_length() if width >= 2 * widest_tried else 0
        new_flags = sum(not dimensions_of(value) for value in new)
        return new_width, new_flags

    differing = [v for v in waiting if v.cost <= ceiling and not v.settings <= seen]
    return max(differing, key=novelty, default=None)


def likely_larger(
    waiting: Sequence[Variant], hits: Sequence[Variant], misses: Sequence[Variant]
) -> Variant | None:
    """The costliest variant that is larger than the `hits`, which launched the kernel.

    Those that share at least as many arguments with a hit as with one of the `misses` go first.
    """

    def distance(variant: Variant, others: Sequence[Variant]) -> float:
        return min((len(variant.settings - each.settings) for each in others), default=math.inf)

    def rank(variant: Variant) -> tuple[bool, int]:
        is_like_a_hit = not hits or distance(variant, hits) <= distance(variant, misses)
        return is_like_a_hit, variant.cost

    larger = (v for v in waiting if not any(_is_within(v, hit) for hit in hits))
    return max(larger, key=rank, default=None)


def _is_within(variant: Variant, other: Variant) -> bool:
    """Whether no argument is larger than the other's. A name or object may stand for any size."""
    for key, value in variant.arguments.items():
        theirs = other.arguments.get(key)
        if sizes := dimensions_of(value):
            if math.prod(sizes) > math.prod(dimensions_of(theirs)):
                return False
        elif not _is_setting(value) and (key, repr(value)) not in other.settings:
            return False
    return True


def _is_setting(value: Any) -> bool:
    """Whether a value is a flag, a plain number or a dtype, which cannot stand for a size."""
    return value is None or isinstance(value, int | float) or type(value).__name__ == "dtype"


def widened_shape(variant: Variant, width: int) -> dict[str, Any]:
    """The last size argument, set to `width`. Empty if there is none, or it would be too costly."""
    for name in reversed(variant.signature):
        value = variant.arguments.get(name)
        sizes: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
        is_shape = bool(sizes) and all(type(n) is int and n > 0 for n in sizes)
        if not is_shape or sizes[-1] < LIMITS.smallest_size:
            continue
        if sizes[-1] >= width or variant.cost // sizes[-1] * width > LIMITS.max_widened_cost:
            return {}
        return {name: width if type(value) is int else (*sizes[:-1], width)}
    return {}


def form_of(name: str, value: Any) -> object:
    """The rank of a shape, the value of an axis, a list of these, or None for anything else."""
    return _form(value, bool(_AXIS.fullmatch(name)))


def _form(value: Any, may_be_axis: bool) -> object:
    if not isinstance(value, list | tuple):
        is_axis = may_be_axis and type(value) is int and value < LIMITS.smallest_size
        return value if is_axis else None
    if any(isinstance(item, list | tuple) for item in value):
        return [_form(item, may_be_axis=True) for item in value]
    return len(value) if len(dimensions_of(value)) == len(value) else None


def dimensions_of(value: Any) -> list[int]:
    """The positive integers in a value. Of offsets such as `[0, 15, 100]`, only the last counts."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return [value] if type(value) is int and value > 0 else []
    found = [n for item in value for n in dimensions_of(item)]
    is_offsets = len(value) > 1 and type(value[0]) is int and value[0] == 0
    return found[-1:] if is_offsets else found


def _is_size(value: Any) -> bool:
    return all(map(_is_size, value)) if isinstance(value, list | tuple) else type(value) is int
