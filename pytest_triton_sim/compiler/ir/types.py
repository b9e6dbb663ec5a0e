"""Reads scalar and memref types from their text."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class MemRef:
    """A memref type."""

    #: The length of each axis, or None for one that is known only at run time.
    shape: tuple[int | None, ...]
    #: The type of its elements, as in `f32`.
    element: str
    #: Its address space, as in `gm` or `ub`. A variable on the stack has none.
    space: str


@functools.cache
def memref(text: str) -> MemRef | None:
    found = re.match(r"memref<((?:(?:\d+|\?)x)*)(\w+)", text)
    if found is None:
        return None
    space = re.search(r"address_space<(\w+)>", text)
    shape = tuple(None if size == "?" else int(size) for size in found[1].split("x")[:-1])
    return MemRef(shape, found[2], space[1] if space else "")


@functools.cache
def bits(scalar: str) -> int:
    width = re.search(r"\d+", scalar)
    return int(width[0]) if width else 64


def is_float(scalar: str) -> bool:
    return scalar.startswith(("f", "bf"))
