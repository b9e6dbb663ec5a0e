"""The geometry of the HTML report's timelines and loads. The template draws them as SVG."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from pytest_triton_sim.model import TimeAxis


def steps(levels: Sequence[float], height: float) -> str:
    """The path of a filled step chart, with a step one unit wide for each level."""
    runs = ((level, len(list(run))) for level, run in itertools.groupby(levels))
    return f"M0 {height}" + "".join(f"V{height - level:g}h{n}" for level, n in runs) + f"V{height}z"


def activity(digits: str) -> str:
    return steps([0 if digit == "-" else int(digit) for digit in digits], 9)


def left_out(digits: str) -> str:
    return steps([9 if digit == "-" else 0 for digit in digits], 9)


def loads(peers: Sequence[int]) -> str:
    """The path of a bar for each core, four units wide and up to a hundred high."""
    most = max(*peers, 1)
    levels = []
    for cycles in peers:
        # A core that works at all gets a bar that can be seen.
        height = max(round(100 * cycles / most), 4) if cycles else 0
        levels += [height, height, height, 0]
    return steps(levels, 100)


def ticks(axis: TimeAxis) -> list[str]:
    """The labels of a time axis, with enough decimals to tell the nearest two apart."""
    gaps = (after - before for before, after in itertools.pairwise(axis.microseconds))
    least = min((gap for gap in gaps if gap > 0), default=1)
    decimals = min(max(0, 1 - math.floor(math.log10(least))), 3)
    return [f"{time:,.{decimals}f}" if time else "0" for time in axis.microseconds]
