"""Exports a timeline in the Chrome trace format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_triton_sim.estimator.timeline import Timeline
from pytest_triton_sim.estimator.walked import WalkedLaunch

_ABOUT = "An estimate, not a measurement: the first programs of the busiest core, each as if alone"


def chrome_trace(
    line: Timeline, walked: WalkedLaunch, cores: Sequence[str], mhz: int
) -> dict[str, Any]:
    """Gives each of the named `cores` a process, and each of its pipes a thread."""
    events = list(_events(line, walked, cores, mhz))
    return {"displayTimeUnit": "ns", "otherData": {"about": _ABOUT}, "traceEvents": events}


def _events(
    line: Timeline, walked: WalkedLaunch, cores: Sequence[str], mhz: int
) -> Iterator[dict[str, Any]]:
    def span(name: str, start: float, end: float, pid: int, tid: int) -> dict[str, Any]:
        first, last = (round(each / mhz, 4) for each in (start, end))
        times = {"ts": first, "dur": round(last - first, 4)}
        return {"name": name, "ph": "X", **times, "pid": pid, "tid": tid}

    def named(what: str, name: str, pid: int, tid: int = 0) -> dict[str, Any]:
        return {"name": f"{what}_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}

    lanes = sorted({(each.member, each.pipe) for each in line.slices} | {(0, "left out")})
    threads = {lane: tid for tid, lane in enumerate(lanes, 100)}
    for member, name in enumerate(cores):
        yield named("process", f"{name} (estimated)", member + 1)
    yield from (named("thread", pipe, member + 1, tid) for (member, pipe), tid in threads.items())
    for start, end, member, pipe, instr, site in line.slices:
        # No line number: an edit above the kernel moves it, and this file stays in the cache.
        arguments = {"code": walked.statement(site)}
        yield span(instr, start, end, member + 1, threads[member, pipe]) | {"args": arguments}
    for start, end, cycles in line.cuts:
        yield span(f"{cycles:,.0f} cycles left out", start, end, 1, threads[0, "left out"])
