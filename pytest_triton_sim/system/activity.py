"""Draws a pipe's busy intervals as a string of digits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

SLICES = 160
#: The points of a time axis, both ends included.
TICKS = 9


def covered(intervals: Sequence[ArrayLike], edges: NDArray[Any]) -> NDArray[Any]:
    """Measures how much of each slice between the `edges` is covered by the intervals.

    Each of the `intervals` is an array of starts and ends, in turn.
    """
    if not intervals:
        return np.zeros(len(edges) - 1)
    starts, ends = np.sort(np.concatenate(intervals).reshape(-1, 2), axis=0).T
    # With both sorted, what an interval adds to the union begins where the one before has ended.
    starts = np.maximum(starts, np.append(starts[0], ends[:-1]))
    times = np.column_stack([starts, ends]).ravel()
    so_far = np.append(0, np.repeat(np.cumsum(ends - starts), 2)[:-1])
    return np.diff(np.interp(edges, times, so_far))


def digits(parts: NDArray[Any]) -> str:
    """A digit for each slice: 0 if it is idle, and 9 if it is busy throughout."""
    return "".join(map(str, np.clip(np.ceil(9 * parts - 1e-3), 0, 9).astype(int)))
