"""Scalar and memref types, from their text."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class MemRef:
    """None stands for a size or stride that is known only at run time."""

    shape: tuple[int | None, ...]
    element: str
    space: str
    strides: tuple[int | None, ...] | None


@functools.cache
def memref(text: str) -> MemRef | None:
    found = re.match(r"memref<((?:(?:\d+|\?)x)*)(\w+)", text)
    if found is None:
        return None
    space = re.search(r"address_space<(\w+)>", text)
    strides = re.search(r"strided<\[(.*?)\]", text)
    return MemRef(
        _extents(found[1]), found[2], space[1] if space else "", strides and _extents(strides[1])
    )


@functools.cache
def bits(scalar: str) -> int:
    width = re.search(r"\d+", scalar)
    return int(width[0]) if width else 64


def is_float(scalar: str) -> bool:
    return scalar.startswith(("f", "bf"))


def _extents(text: str) -> tuple[int | None, ...]:
    return tuple(None if word == "?" else int(word) for word in re.findall(r"-?\d+|\?", text))
