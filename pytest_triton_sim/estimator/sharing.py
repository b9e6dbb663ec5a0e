"""Runs a grid's blocks on the chip, where they queue for what all cores share.

Blocks go to the cores in turn, so they run in waves. They fetch their arguments one block at a
time. Each then runs at its own pace, unless its wave asks too much of a shared resource: memory,
one much used line of it, the relay of signals, or a lock.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.locality import Locality, line_requests
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.schedule import CoreSchedule
from pytest_triton_sim.model import Footprint
from pytest_triton_sim.system.arithmetic import cdiv

#: What blocks share, in the order of the columns of their demands.
LIMITS = ("memory", "line", "signals", "lock")


@dataclass(frozen=True)
class Traffic:
    """The bytes that a launch moves to and from global memory."""

    #: All of them. A byte that is moved twice counts twice.
    total: float
    #: Those of them that one kind of core stores for the other.
    handed: float
    #: The bytes of its storages that it reads, and that it writes. A byte counts once.
    read: float
    written: float
    #: The size of the lines of L2 that hold those.
    read_lines: float
    written_lines: float
    #: The bytes that it reads and writes of each storage.
    footprints: tuple[Footprint, ...] = ()
    #: The storage with the longest queue for its lines.
    hottest: int | None = None
    #: The part of the requests for that storage that wait for each other.
    queued: float = 0
    #: The size of a line.
    line_bytes: int = 1

    @classmethod
    def of_bytes(cls, read: float, written: float, again: float = 0) -> Traffic:
        """The traffic of moving some dense bytes once, and of reading some of them `again`."""
        return cls(read + written + again, 0, read, written, read, written)


@dataclass(frozen=True)
class CoreTime:
    """The time of one group of cores: those that run a block together."""

    #: The cycle at which its last block ends.
    finish: float
    #: The cycles that it spent on starting its blocks.
    starting: float
    #: The cycles that it waited for each of the `LIMITS`.
    queueing: dict[str, float]


def traffic(
    totals: Iterable[tuple[Operation, float]], localities: Sequence[Locality], line_bytes: int
) -> Traffic:
    """Adds up the traffic of operations, each given with how often the launch runs it."""
    loaded: defaultdict[int | None, float] = defaultdict(float)
    stored: defaultdict[int | None, float] = defaultdict(float)
    requests: defaultdict[int | None, float] = defaultdict(float)
    for op, times in totals:
        if size := global_bytes(op):
            (stored if op.writes_global else loaded)[op.storage] += size * times
            requests[op.storage] += line_requests(op, line_bytes) * times
    footprints, queued = [], {}
    read_lines = written_lines = 0
    for storage, own in enumerate(localities):
        read = int(min(loaded[storage], own.size, own.asked_lines or own.size))
        written = int(min(stored[storage], own.size, own.written_lines or own.size))
        footprints.append(Footprint(own.size, read, written))
        read_lines += own.read_lines or read
        written_lines += own.written_lines or written
        if own.size and requests[storage]:
            evenly = 1 / cdiv(own.size, line_bytes)
            queued[storage] = evenly if own.queued is None else own.queued
    hottest = max(queued, key=lambda storage: requests[storage] * queued[storage], default=None)
    return Traffic(
        total=sum(loaded.values()) + sum(stored.values()),
        handed=stored[None],
        read=sum(each.read for each in footprints),
        written=sum(each.written for each in footprints),
        read_lines=read_lines,
        written_lines=written_lines,
        footprints=tuple(footprints),
        hottest=hottest,
        queued=0 if hottest is None else queued[hottest],
        line_bytes=line_bytes,
    )


def global_bytes(op: Operation) -> int:
    """The bytes that an operation moves to or from global memory."""
    return op.size if "gm" in op.route else 0


def hot_requests(op: Operation, traffic: Traffic) -> int:
    """How many lines of the hottest storage an operation asks for."""
    if op.storage is None or op.storage != traffic.hottest:
        return 0
    return line_requests(op, traffic.line_bytes)


def missed_part(traffic: Traffic, costs: CostModel) -> float:
    """The part of a launch's footprint that L2 does not hold when it is first touched.

    If L2 is warm, a footprint that fits is never fetched. One of twice the size is fetched whole.
    """
    if not costs.is_warm:
        return 1
    held = traffic.read_lines + traffic.written_lines
    return float(np.clip(held / costs.chip.l2_bytes - 1, 0, 1))


def memory_cycles(traffic: Traffic, costs: CostModel) -> float:
    """The least time in which memory can serve a launch."""
    lines = traffic.read_lines + costs.write_weight * traffic.written_lines
    through_l2 = traffic.total + (costs.hand_off_weight - 1) * traffic.handed
    return max(
        missed_part(traffic, costs) * lines / costs.memory_rate,
        through_l2 / (costs.l2_rate * costs.chip.cube_cores),
    )


def demands(
    counts: Sequence[Counter[Operation]],
    schedules: Sequence[CoreSchedule],
    traffic: Traffic,
    costs: CostModel,
) -> tuple[float, ...]:
    """For how long one block needs each of the `LIMITS` to itself."""
    ops = [pair for core in counts for pair in core.items()]
    part = sum(global_bytes(op) * n for op, n in ops) / max(traffic.total, 1)
    return (
        part * memory_cycles(traffic, costs),
        costs.line_cycles * traffic.queued * sum(hot_requests(op, traffic) * n for op, n in ops),
        costs.signal_cycles * sum(n for op, n in ops if op.kind in ("signal", "signal_self")),
        sum(n for core in schedules for op, n in core.spent.items() if op.kind == "unlock"),
    )


def run_grid(
    spans: NDArray[Any], needs: NDArray[Any], cores: int, argument_lines: int, costs: CostModel
) -> list[CoreTime]:
    """Returns the time of each group of cores that gets a block.

    For every block, `spans` has its cycles alone on the chip and `needs` its demands.
    """
    cores = min(cores, len(spans))
    waves = cdiv(len(spans), cores)
    present = _by_wave(np.ones(len(spans)), waves, cores)
    own, needs = _by_wave(spans, waves, cores), _by_wave(needs, waves, cores)
    alone = own.sum(axis=0)
    # Blocks share alike while they run, so a light one is done before its wave.
    rivals = present.sum(axis=1)[:, None, None]
    limits = np.minimum(needs.sum(axis=1, keepdims=True), needs * rivals)
    # After the first wave, one block's start is hidden behind the transfers of others.
    own[1:] += costs.start_cycles * present[1:]
    taken, lost = _with_queues(own, limits, costs.sharpness)

    # A core ends no sooner than any of its blocks gets its arguments, plus all its work from then.
    fetch = argument_lines * costs.line_cycles
    turn = np.arange(1, waves * cores + 1).reshape(waves, cores)
    fetched = (costs.start_cycles + turn * fetch) * present
    fetched[1:] -= costs.start_cycles * present[1:]
    # While that block waited for them, those before it in its wave were being served.
    left = np.maximum(limits - fetch * np.arange(cores)[:, None], 0)
    taken_if_late, _ = _with_queues(own, left, costs.sharpness)
    later = taken[::-1].cumsum(axis=0)[::-1] - taken
    finish = (fetched + taken_if_late + later).max(axis=0)
    # What is in both queues at once counts as queueing, as it would stay if starts were free.
    queueing = lost.sum(axis=0)
    queueing *= np.clip((finish - alone) / np.maximum(queueing.sum(axis=1), 1e-9), 0, 1)[:, None]
    starting = finish - alone - queueing.sum(axis=1)
    return [
        CoreTime(costs.launch_cycles + end, start, dict(zip(LIMITS, queued, strict=True)))
        for end, start, queued in zip(
            finish.tolist(), starting.tolist(), queueing.tolist(), strict=True
        )
    ]


def _with_queues(
    own: NDArray[Any], limits: NDArray[Any], sharpness: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The smooth maximum of each block's own time and its limits, and what it loses to each."""
    scale = np.maximum(np.maximum(own, limits.max(axis=2)), 1)  # It prevents overflow.
    weights = (limits / scale[..., None]) ** sharpness
    taken = scale * ((own / scale) ** sharpness + weights.sum(axis=2)) ** (1 / sharpness)
    lost = (taken - own)[..., None] * weights / np.maximum(weights.sum(2, keepdims=True), 1e-300)
    return taken, lost


def busiest(times: Sequence[CoreTime]) -> tuple[int, CoreTime]:
    """Returns the number of the group of cores with most to do, and its time until the launch ends.

    Any other that finishes later does so only for having started later, and may have no work.
    """
    number = max(range(len(times)), key=lambda n: (round(times[n].finish - times[n].starting), n))
    time, end = times[number], max(each.finish for each in times)
    return number, CoreTime(end, time.starting + end - time.finish, time.queueing)


def _by_wave(of_blocks: NDArray[Any], waves: int, cores: int) -> NDArray[Any]:
    """An array with a row for each wave and a column for each core, padded with zeros."""
    padded = np.zeros((waves * cores, *of_blocks.shape[1:]))
    padded[: len(of_blocks)] = of_blocks
    return padded.reshape(waves, cores, *of_blocks.shape[1:])
