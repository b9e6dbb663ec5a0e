"""Checks the arguments of the `triton_sim` marker, and matches its names to kernels."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_triton_sim.errors import UserError

NAME = "triton_sim"
SIGNATURE = f"{NAME}(*kernels, shape=None, shrink=None, timeout=None, max_cycles=None)"
_KEYWORDS = ("shape", "shrink", "timeout", "max_cycles")
_SMALLEST_HALVED = 16


@dataclass(frozen=True)
class Marker:
    """The arguments of one marker."""

    #: The names or ids of its kernels. If it is empty, they are all that the test launches.
    kernels: tuple[str, ...] = ()
    #: Values that replace the test's arguments of the same names.
    shape: dict[str, Any] = field(default_factory=dict)
    #: The keys of `shape` that may be halved after a timeout. None means all of them.
    shrink: tuple[str, ...] | None = None
    #: The seconds that the test and its measurement may each take.
    timeout: float | None = None
    #: The budget for one launch.
    max_cycles: int | None = None

    def halved(self, shape: Mapping[str, Any]) -> dict[str, Any]:
        """The next smaller shape to try after a timeout."""
        return {
            key: _halve(value) if self.shrink is None or key in self.shrink else value
            for key, value in shape.items()
        }


def read(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Marker:
    """The marker with these arguments. Raises `UserError` for a wrong one."""
    for keyword in kwargs:
        if keyword not in _KEYWORDS:
            raise UserError(f"it takes no argument {keyword!r}{suggest(keyword, _KEYWORDS)}")
    if not all(isinstance(name, str) for name in args):
        raise UserError("kernels are given as strings: their names or item ids")
    shape, shrink, timeout, max_cycles = (kwargs.get(keyword) for keyword in _KEYWORDS)
    shape = {} if shape is None else shape
    if not isinstance(shape, Mapping) or not all(isinstance(key, str) for key in shape):
        raise UserError('shape maps the test\'s arguments to values, such as {"M": 64}')
    shrink = (shrink,) if isinstance(shrink, str) else shrink
    if shrink is not None and not isinstance(shrink, list | tuple | set):
        raise UserError('shrink lists keys of shape, such as ["M"]')
    for key in shrink or ():
        if key not in shape:
            raise UserError(f"shrink names {key!r}, which is not in shape{suggest(key, shape)}")
    for keyword, value in (("timeout", timeout), ("max_cycles", max_cycles)):
        if value is not None and not (type(value) in (int, float) and 0 < value < float("inf")):
            raise UserError(f"{keyword} must be a positive number, not {value!r}")
    return Marker(
        kernels=tuple(args),
        shape=dict(shape),
        shrink=None if shrink is None else tuple(sorted(shrink)),
        timeout=timeout,
        max_cycles=None if max_cycles is None else int(max_cycles),
    )


def covers(kernels: Sequence[str], id: str, name: str) -> bool:
    """Whether a marker's `kernels` include this one: by name, by id, or by the end of its id.

    A marker that names none covers all.
    """
    return not kernels or any(each == name or f"/{id}".endswith(f"/{each}") for each in kernels)


def resembles(name: str) -> bool:
    """Whether this is the marker's name, or a likely misspelling of it."""
    return difflib.SequenceMatcher(None, name, NAME).ratio() >= 0.85


def suggest(word: object, known: Iterable[str]) -> str:
    """A "did you mean" or a list of choices, to end a message about an unknown name."""
    choices = sorted(set(known))
    if close := difflib.get_close_matches(str(word), choices, n=1, cutoff=0.5):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 12 else ""


def _halve(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_halve(item) for item in value)
    return value // 2 if type(value) is int and value > _SMALLEST_HALVED else value
