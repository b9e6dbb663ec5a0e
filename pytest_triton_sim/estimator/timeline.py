"""What the busiest core does over time, with the steady rounds of long loops left out."""

from __future__ import annotations

import bisect
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_triton_sim.estimator.estimate import Schedules
from pytest_triton_sim.estimator.sharing import CoreTime
from pytest_triton_sim.estimator.sites import START_SITE
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import TimeAxis
from pytest_triton_sim.system.activity import SLICES, TICKS, covered, digits

#: The part of the picture that all the marks for skipped rounds may take together.
_ALL_MARKS = 0.2
#: The part that one such mark may take.
_ONE_MARK = 0.03


class Slice(NamedTuple):
    """An instruction on a pipe, from the cycle `start` to the cycle `end`."""

    start: float
    end: float
    #: The position of its core among the cores of a block.
    member: int
    pipe: str
    instr: str
    site: int


class Cut(NamedTuple):
    """A mark from `start` to `end` that stands for a longer stretch of time."""

    start: float
    end: float
    #: The length of that stretch.
    cycles: float


@dataclass(frozen=True)
class Timeline:
    """The first programs of one group of cores, each as if it were alone on the chip."""

    slices: list[Slice]
    cuts: list[Cut]

    @property
    def end(self) -> float:
        """Where the picture ends."""
        return max([0, *(each.end for each in self.slices), *(cut.end for cut in self.cuts)])


def make_timeline(
    walked: WalkedLaunch, schedules: Schedules, number: int, time: CoreTime
) -> Timeline:
    """Lays the blocks of the group of cores with that `number` end to end."""
    classes = walked.grid.class_of[number :: walked.cores].tolist()
    starting = max(time.starting, 0) / max(len(classes), 1)
    slices: list[Slice] = []
    skipped: list[tuple[float, float]] = []
    now = whole = 0.0
    for count, block_class in enumerate(classes):
        span = max(core.elapsed for core in schedules[block_class])
        whole += starting + span
        if count >= walked.limits.timeline_programs:
            continue
        for member, core in enumerate(schedules[block_class]):
            zero = now + starting
            slices.append(Slice(now, zero, member, "SCALAR", "START", START_SITE))
            for start, end, op in core.intervals:
                slices.append(Slice(zero + start, zero + end, member, op.pipe, op.instr, op.site))
            skipped += [(zero + r.start, zero + r.start + r.period * r.times) for r in core.repeats]
        now += starting + span
    return _shorten(sorted(slices)[: walked.limits.timeline_slices], skipped, whole)


def _shorten(slices: list[Slice], skipped: list[tuple[float, float]], whole: float) -> Timeline:
    """Puts a short mark in place of each stretch that has no slices because it was skipped."""
    ends = list(itertools.accumulate((each.end for each in slices), max))
    starts = [*(each.start for each in slices[1:]), whole]
    gaps = [
        (end, start)
        for end, start in zip(ends, starts, strict=False)
        if start > end + 1
        and (start == whole or any(low < start and end < high for low, high in skipped))
    ]
    shown = whole - sum(start - end for end, start in gaps)
    mark = shown * min(_ONE_MARK, _ALL_MARKS / max(len(gaps), 1))
    saved = [0.0, *itertools.accumulate(max(0, start - end - mark) for end, start in gaps)]
    resumes = [start for _, start in gaps]

    def moved(each: Slice) -> Slice:
        by = saved[bisect.bisect_right(resumes, each.start)]
        return each._replace(start=each.start - by, end=each.end - by)

    cuts = [
        Cut(end - saved[n], start - saved[n + 1], start - end)
        for n, (end, start) in enumerate(gaps)
    ]
    return Timeline(list(map(moved, slices)), cuts)


def draw_activity(line: Timeline, member: int) -> dict[str, str]:
    """Draws how busy each pipe of one core is over time, as `Core.activity` holds it."""
    end = line.end
    own = [each for each in line.slices if each.member == member]
    if not end:
        return {}
    edges = np.linspace(0, end, SLICES + 1)
    left_out = covered([cut[:2] for cut in line.cuts], edges) * SLICES / end > 0.5
    drawn = {}
    for pipe in dict.fromkeys(each.pipe for each in own):
        busy = covered([each[:2] for each in own if each.pipe == pipe], edges) * SLICES / end
        drawn[pipe] = "".join(np.where(left_out, "-", list(digits(busy))))
    return drawn


def time_axis(line: Timeline, mhz: int) -> TimeAxis:
    """Gives the true time at evenly spaced points of the picture. It runs faster inside a mark."""
    drawn, true = [0.0], [0.0]
    saved = 0.0
    for cut in line.cuts:
        drawn += [cut.start, cut.end]
        true += [cut.start + saved, cut.start + saved + cut.cycles]
        saved += cut.cycles - (cut.end - cut.start)
    points = np.linspace(0, line.end, TICKS)
    cycles = np.interp(points, [*drawn, line.end], [*true, line.end + saved])
    left_out = sum(cut.cycles for cut in line.cuts)
    return TimeAxis(tuple((cycles / mhz).round(3).tolist()), round(left_out / mhz, 3))
