"""What the busiest core does over time, with the steady rounds of long loops left out."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pytest_triton_sim.estimator.estimate import Schedules, core_name
from pytest_triton_sim.estimator.sharing import CoreTime
from pytest_triton_sim.estimator.sites import START_SITE
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.system.activity import SLICES, covered, digits

_MOST_PROGRAMS, _MOST_SLICES = 3, 4000
#: The part of the picture that all the marks for rounds left out may take, and that one may.
_ALL_MARKS, _ONE_MARK = 0.2, 0.03


class Slice(NamedTuple):
    """An instruction on a pipe of one of a block's cores, in cycles."""

    start: float
    end: float
    member: int
    pipe: str
    instr: str
    site: int


class Cut(NamedTuple):
    """A mark from `start` to `end`, in place of so many `cycles`."""

    start: float
    end: float
    cycles: float


@dataclass(frozen=True)
class Timeline:
    """The first programs of the group of cores with that `number`, each alone on the chip."""

    number: int
    slices: list[Slice]
    cuts: list[Cut]


def timeline(walked: WalkedLaunch, schedules: Schedules, number: int, time: CoreTime) -> Timeline:
    variants = walked.grid.variant_of[number :: walked.cores].tolist()
    starting = max(time.starting, 0) / max(len(variants), 1)
    slices: list[Slice] = []
    skipped: list[tuple[float, float]] = []
    now = whole = 0.0
    for count, variant in enumerate(variants):
        whole += starting + (span := max(core.elapsed for core in schedules[variant]))
        if count >= _MOST_PROGRAMS:
            continue
        for member, core in enumerate(schedules[variant]):
            zero = now + starting
            slices.append(Slice(now, zero, member, "SCALAR", "START", START_SITE))
            for start, end, op in core.intervals:
                slices.append(Slice(zero + start, zero + end, member, op.pipe, op.instr, op.site))
            skipped += [(zero + r.start, zero + r.start + r.period * r.times) for r in core.repeats]
        now += starting + span
    slices = sorted(slices)[:_MOST_SLICES]
    return Timeline(number, *_shortened(slices, skipped, whole))


def _shortened(
    slices: list[Slice], skipped: list[tuple[float, float]], whole: float
) -> tuple[list[Slice], list[Cut]]:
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
    return list(map(moved, slices)), cuts


def activity_of(line: Timeline, member: int) -> dict[str, str]:
    """The `activity` of each pipe of one of the cores."""
    end = max([0, *(each.end for each in line.slices), *(cut.end for cut in line.cuts)])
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


def chrome_trace(line: Timeline, walked: WalkedLaunch, mhz: int) -> dict[str, Any]:
    """The timeline in the Chrome trace format: a process for each core, a thread for each pipe."""
    about = (
        "An estimate, not a measurement: the first programs of the busiest core, each as if alone"
    )
    events = list(_events(line, walked, mhz))
    return {"displayTimeUnit": "ns", "otherData": {"about": about}, "traceEvents": events}


def _events(line: Timeline, walked: WalkedLaunch, mhz: int) -> Iterator[dict[str, Any]]:
    def span(name: str, start: float, end: float, pid: int, tid: int) -> dict[str, Any]:
        first, last = (round(each / mhz, 4) for each in (start, end))
        times = {"ts": first, "dur": round(last - first, 4)}
        return {"name": name, "ph": "X", **times, "pid": pid, "tid": tid}

    def named(what: str, name: str, pid: int, tid: int = 0) -> dict[str, Any]:
        return {"name": f"{what}_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}

    lanes = sorted({(each.member, each.pipe) for each in line.slices} | {(0, "left out")})
    threads = {lane: tid for tid, lane in enumerate(lanes, 100)}
    for member in range(len(walked.grid.cores)):
        name = core_name(walked.grid.cores, line.number, member)
        yield named("process", f"{name} (estimated)", member + 1)
    yield from (named("thread", pipe, member + 1, tid) for (member, pipe), tid in threads.items())
    for start, end, member, pipe, instr, site in line.slices:
        # No line number: an edit above the kernel moves it, and this file stays in the cache.
        arguments = {"code": walked.statement(site)}
        yield span(instr, start, end, member + 1, threads[member, pipe]) | {"args": arguments}
    for start, end, cycles in line.cuts:
        yield span(f"{cycles:,.0f} cycles left out", start, end, 1, threads[0, "left out"])
