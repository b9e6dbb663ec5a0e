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
    #: The bytes of its storages that it reads. A byte counts once.
    read: float
    #: The bytes of its storages that it writes. A byte counts once.
    written: float
    #: Those two figures for each storage, in whole bytes.
    footprints: tuple[Footprint, ...]
    #: The storage whose cache lines are each asked for most often.
    hottest: int | None
    #: The number of lines of that storage.
    lines: int
    #: The size of such a line.
    line_bytes: int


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
    totals: Iterable[tuple[Operation, float]], storage_bytes: Sequence[int], line_bytes: int
) -> Traffic:
    """Adds up the traffic of operations, each given with how often the launch runs it."""
    moved: defaultdict[int | None, float] = defaultdict(float)
    written: defaultdict[int | None, float] = defaultdict(float)
    requests: defaultdict[int | None, float] = defaultdict(float)
    for op, times in totals:
        if size := global_bytes(op):
            moved[op.storage] += size * times
            requests[op.storage] += _line_requests(op, line_bytes) * times
            if op.writes_global:
                written[op.storage] += size * times
    total = sum(moved.values())
    sizes = dict(enumerate(storage_bytes))
    read_once = [min(moved[n] - written[n], size) for n, size in sizes.items()]
    written_once = [min(written[n], size) for n, size in sizes.items()]
    lines = {n: cdiv(size, line_bytes) for n, size in sizes.items() if size and moved[n]}
    hottest = max(lines, key=lambda n: requests[n] / lines[n], default=None)
    return Traffic(
        total=total,
        read=sum(read_once[n] for n in lines),
        written=sum(written_once[n] for n in lines),
        footprints=tuple(
            Footprint(size, int(read_once[n]), int(written_once[n])) for n, size in sizes.items()
        ),
        hottest=hottest,
        lines=1 if hottest is None else lines[hottest],
        line_bytes=line_bytes,
    )


def global_bytes(op: Operation) -> int:
    """The bytes that an operation moves to or from global memory."""
    return op.size if "gm" in op.route else 0


def hot_requests(op: Operation, traffic: Traffic) -> int:
    """How many lines of the hottest storage an operation asks for."""
    if op.storage is None or op.storage != traffic.hottest:
        return 0
    return _line_requests(op, traffic.line_bytes)


def _line_requests(op: Operation, line_bytes: int) -> int:
    """How many lines a transfer asks for, at least. Scalar accesses go through a cache."""
    return max(op.calls, op.size // line_bytes) if op.kind == "transfer" else 0


def missed_part(traffic: Traffic, costs: CostModel) -> float:
    """The part of a launch's footprint that L2 does not hold when it is first touched.

    If L2 is warm, a footprint that fits is never fetched. One of twice the size is fetched whole.
    """
    if not costs.is_warm:
        return 1
    return float(np.clip((traffic.read + traffic.written) / costs.chip.l2_bytes - 1, 0, 1))


def memory_cycles(traffic: Traffic, costs: CostModel) -> float:
    """The least time in which memory can serve a launch."""
    fetched = missed_part(traffic, costs) * (traffic.read + costs.write_weight * traffic.written)
    return max(
        fetched / costs.memory_rate,
        traffic.total / (costs.l2_rate * costs.chip.cube_cores),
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
        costs.signal_cycles * sum(hot_requests(op, traffic) * n for op, n in ops) / traffic.lines,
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
    # A block takes a smooth maximum of its own time and each limit. `scale` prevents overflow.
    scale = np.maximum(np.maximum(own, limits.max(axis=2)), 1)
    weights = (limits / scale[..., None]) ** costs.sharpness
    powers = (own / scale) ** costs.sharpness + weights.sum(axis=2)
    taken = scale * powers ** (1 / costs.sharpness)
    lost = (taken - own)[..., None] * weights / np.maximum(weights.sum(2, keepdims=True), 1e-300)
    queueing = lost.sum(axis=0)

    # A core ends no sooner than any of its blocks gets its arguments, plus all its work from then.
    turn = np.arange(1, waves * cores + 1).reshape(waves, cores)
    fetched = (costs.start_cycles + turn * argument_lines * costs.argument_line_cycles) * present
    fetched[1:] -= costs.start_cycles * present[1:]
    finish = (fetched + taken[::-1].cumsum(axis=0)[::-1]).max(axis=0)
    starting = finish - alone - queueing.sum(axis=1)
    return [
        CoreTime(costs.launch_cycles + end, start, dict(zip(LIMITS, queued, strict=True)))
        for end, start, queued in zip(
            finish.tolist(), starting.tolist(), queueing.tolist(), strict=True
        )
    ]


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
