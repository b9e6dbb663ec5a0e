"""The geometry of the HTML report's charts. The template draws them as SVG."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_triton_sim.diagnosis.cases import leading_case
from pytest_triton_sim.model import Case, KernelResult

#: The roofline's plot, in the units of its viewBox.
WIDTH, HEIGHT = 900, 330
#: Its axes, in powers of ten. What lies beyond is drawn at the edge.
_LEFT, _RIGHT, _BOTTOM, _TOP = -2, 2, -4, 0.15
#: More names than this would hide the dots.
_LABELS = 24
#: The sizes of a name and a dot, as the style sheet draws them.
_LABEL_HEIGHT, _LETTER_WIDTH, _RADIUS = 13, 6.7, 5


@dataclass(frozen=True)
class Dot:
    """A kernel on the roofline."""

    row: KernelResult
    case: Case
    x: float
    y: float
    #: `vector` or `cube`, whichever has more arithmetic to do.
    unit: str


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


def at(intensity: float, speed: float) -> tuple[float, float]:
    """Where a point lies on the roofline."""
    across = (math.log10(intensity) - _LEFT) / (_RIGHT - _LEFT)
    down = (_TOP - math.log10(speed)) / (_TOP - _BOTTOM)
    return round(WIDTH * across, 1), round(HEIGHT * min(down, 1), 1)


def roofline(rows: Sequence[KernelResult]) -> list[Dot]:
    """A dot for each kernel whose limits are known.

    Both axes are in units of the chip's own peaks, so that Cube and Vector share one roof. A dot
    that is moved in from the left keeps its distance from the roof.
    """
    dots = []
    for row in rows:
        case = leading_case(row)
        if case and case.cycles and case.bound and "memory" in case.bound.limits:
            limits = case.bound.limits
            unit = max(("vector", "cube"), key=lambda name: limits.get(name, 0))
            memory = max(limits["memory"], 1)
            arithmetic = max(limits.get(unit, 0), memory * 10.0**_LEFT)
            intensity = min(arithmetic / memory, 10.0**_RIGHT)
            dots.append(Dot(row, case, *at(intensity, min(1, arithmetic / case.cycles)), unit))
    return dots


def labels(dots: Sequence[Dot], names: dict[str, str]) -> list[tuple[float, float, str]]:
    """Where the names of the first dots start, for those that have room beside them."""
    taken = [(dot.x - _RADIUS, dot.x + _RADIUS, dot.y) for dot in dots]
    placed: list[tuple[float, float, str]] = []
    for dot in dots:
        name = names[dot.row.id]
        width = _LETTER_WIDTH * len(name)
        for start in (dot.x + 2 * _RADIUS, dot.x - 2 * _RADIUS - width):
            near = (box for box in taken if abs(box[2] - dot.y) < _LABEL_HEIGHT)
            is_free = not any(left < start + width and start < right for left, right, _ in near)
            if is_free and 0 < start < WIDTH - width and len(placed) < _LABELS:
                taken.append((start, start + width, dot.y))
                placed.append((round(start, 1), dot.y + 4, name))
                break
    return placed
