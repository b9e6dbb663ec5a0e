"""Reaches kernels that a wrapper picks only for rows wider than any of its tests has.

Such a `_tiled` sibling is common, and is the one that production shapes use. So a test is run
again with its last size widened, as a marker would do. The case says so.
"""

from __future__ import annotations

import inspect
from typing import Any

import pytest

from pytest_triton_sim.recording.child.markers import parameters
from pytest_triton_sim.recording.child.variants import cost

WIDTHS = (4096, 8192, 16384)
#: The last size may be one that the work grows with much faster, so each try has a budget.
MAX_ELEMENTS = 2**29
_MAX_COST = 2**24
_SMALLEST_SIZE = 4  # Anything less is likelier an axis or a flag.


def shape(variant: pytest.Function, width: int) -> dict[str, Any]:
    """The one argument to replace; empty if there is none, or the result would be too large."""
    values = parameters(variant)
    for name in reversed(inspect.signature(variant.function).parameters):
        value = values.get(name)
        sizes: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
        if sizes and all(type(size) is int and size > 0 for size in sizes):
            if sizes[-1] < _SMALLEST_SIZE:
                continue
            if not (sizes[-1] < width and cost(variant) // sizes[-1] * width <= _MAX_COST):
                return {}
            return {name: width if type(value) is int else (*sizes[:-1], width)}
    return {}
