"""The geometry of the roofline: TFLOPS over FLOP per byte, both on logarithmic axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_triton_sim.diagnosis.cases import leading_case
from pytest_triton_sim.diagnosis.sentences import type_name
from pytest_triton_sim.model import USUAL_ELEMENTS, Case, KernelResult, Throughput
from pytest_triton_sim.reports import rates

#: The plot, in the units of its viewBox.
WIDTH, HEIGHT = 900, 400
#: The powers of ten that the axes span at most. What lies beyond is drawn at the edge.
_LEAST, _MOST = -7, 5
#: More names than this would hide the dots.
_LABELS = 24
#: The sizes of a name and a dot, as the style sheet draws them.
_LABEL_HEIGHT, _LETTER_WIDTH, _RADIUS = 13, 6.7, 5

Position = tuple[float, float]


@dataclass(frozen=True)
class Dot:
    """A kernel on the roofline."""

    row: KernelResult
    case: Case
    x: float
    y: float


@dataclass(frozen=True)
class Roof:
    """One of the chip's limits, as a straight line."""

    #: `l2`, `hbm`, `cube` or `vector`.
    part: str
    label: str
    start: Position
    end: Position

    @property
    def degrees(self) -> float:
        (left, low), (right, high) = self.start, self.end
        return round(math.degrees(math.atan2(high - low, right - left)), 1)


@dataclass(frozen=True)
class Plot:
    dots: list[Dot]
    roofs: list[Roof]
    #: The place and the label of each power of ten.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    #: The kernels that compute nothing or move nothing, and so have no place on these axes.
    left_out: list[KernelResult]


@dataclass(frozen=True)
class _Axes:
    """The powers of ten at the plot's edges."""

    left: int
    right: int
    bottom: int
    top: int

    def at(self, intensity: float, speed: float) -> Position:
        """Where a point lies, given its two powers of ten."""
        across = (intensity - self.left) / (self.right - self.left)
        down = (self.top - speed) / (self.top - self.bottom)
        return round(WIDTH * _clip(across, 0, 1), 1), round(HEIGHT * _clip(down, 0, 1), 1)


def plot(rows: Sequence[KernelResult]) -> Plot | None:
    """Places each kernel's leading case under the chip's roofs. It is None without any rates."""
    placed, left_out = [], []
    for row in rows:
        case = leading_case(row)
        if case is None or (speed := case.throughput) is None:
            continue
        if speed.tflops and speed.gb_per_s:
            placed.append((row, case, speed))
        else:
            left_out.append(row)
    if not placed:
        return None
    speeds = [speed for _, _, speed in placed]
    axes = _choose_axes(speeds)
    across, up = range(axes.left, axes.right + 1), range(axes.bottom, axes.top + 1)
    return Plot(
        dots=[Dot(row, case, *axes.at(*_powers(speed))) for row, case, speed in placed],
        roofs=_roofs(speeds, axes),
        x_ticks=[(axes.at(power, 0)[0], _tick(power)) for power in across],
        y_ticks=[(axes.at(0, power)[1], _tick(power)) for power in up],
        left_out=left_out,
    )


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


def _powers(speed: Throughput) -> tuple[float, float]:
    """The powers of ten of a launch's FLOP per byte and of its TFLOPS."""
    return math.log10(speed.tflops) - _slope(speed.gb_per_s), math.log10(speed.tflops)


def _slope(gb_per_s: float) -> float:
    """The power of ten of the TFLOPS that a bandwidth can feed at 1 FLOP per byte."""
    return math.log10(gb_per_s) - 3


def _choose_axes(speeds: Sequence[Throughput]) -> _Axes:
    """Axes that show every dot. They always span the corners of the roofs of any chip."""
    across, up = zip(*map(_powers, speeds), strict=True)
    left = math.floor(_clip(min(across) - 0.1, _LEAST + 1, -1))
    right = math.ceil(_clip(max(across) + 0.1, 3, _MOST))
    bottom = math.floor(_clip(min(up) - 0.1, _LEAST, left - 1))
    return _Axes(left, right, bottom, top=3)


def _roofs(speeds: Sequence[Throughput], axes: _Axes) -> list[Roof]:
    """A slope for each memory, and a level for each unit in each type that the kernels use."""
    memories = {part: peak for part in ("l2", "hbm") if (peak := speeds[0].peaks.get(part))}
    units: dict[float, tuple[str, str]] = {}
    for speed in speeds:
        for unit, element in (USUAL_ELEMENTS | {speed.unit: speed.element}).items():
            if peak := speed.peaks.get(unit):
                units.setdefault(peak, (unit, element))
    if not (memories and units):
        return []
    roofs = []
    highest = math.log10(max(units))
    for part, peak in memories.items():
        start = axes.at(axes.left, axes.left + _slope(peak))
        end = axes.at(highest - _slope(peak), highest)
        roofs.append(Roof(part, f"{part.upper()}, {rates.figure(peak)} GB/s", start, end))
    for peak, (part, element) in sorted(units.items(), reverse=True):
        level = math.log10(peak)
        start = axes.at(level - _slope(max(memories.values())), level)
        rate = f"{rates.figure(peak)} {rates.arithmetic_unit(element)}"
        label = f"{part.title()} in {type_name(element)}, {rate}"
        roofs.append(Roof(part, label, start, axes.at(axes.right, level)))
    return roofs


def _tick(power: int) -> str:
    return f"{10.0**power:,.{max(0, -power)}f}" if power >= -4 else f"1e{power}"


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
