"""Turns what a core spent on its blocks into the rows of a Profile.

A row's cycles are time on its pipe, so a pipe's rows never add up to more than the core's time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sharing import (
    LIMITS,
    CoreTime,
    Traffic,
    global_bytes,
    hot_requests,
)
from pytest_triton_sim.estimator.sites import START_SITE, Sites
from pytest_triton_sim.model import Row

#: A site, an instruction and a pipe.
_Key = tuple[int, str, str]
#: The "pipes" of rows in which a core only waits.
_IDLE = ("FLOWCTRL", "ALL")


def core_rows(
    classes: Iterable[tuple[Counter[Operation], Counter[Operation], int]],
    time: CoreTime,
    traffic: Traffic,
    sites: Sites,
) -> tuple[Row, ...]:
    """Returns one core's rows.

    For each class of block, `classes` has how often each operation runs, the cycles spent on it,
    and the number of such blocks on this core.

    Cycles are summed over blocks, but calls are those of one block: the rules tell loops by their
    calls, and running many blocks does not make a loop.
    """
    cycles: Counter[_Key] = Counter()
    calls: Counter[_Key] = Counter()
    #: How much each row asks of what the chip shares. It gets that part of the time in the queue.
    asks: dict[str, Counter[_Key]] = {limit: Counter() for limit in LIMITS}
    for counts, spent, blocks in classes:
        in_block: Counter[_Key] = Counter()
        for op, times in counts.items():
            if not op.instr:
                continue
            key, runs = (op.site, op.instr, op.pipe), times * blocks
            cycles[key] += spent[op] * blocks
            in_block[key] += op.calls * times
            asks["memory"][key] += global_bytes(op) * runs
            asks["line"][key] += hot_requests(op, traffic) * runs
            # A device counts the wait for the relay as time of the sender's scalar unit.
            if op.kind in ("signal", "signal_self"):
                asks["signals"][op.site, "WAIT_RELAY", "SCALAR"] += runs
            if op.route == "uncached_to_scalar":
                asks["lock"][key] += runs
        calls |= in_block
    for limit, queued in time.queueing.items():
        asked = asks[limit].total()
        for key, part in (+asks[limit]).items():
            cycles[key] += int(queued * part / asked)
    if cycles:
        cycles[START_SITE, "START", "SCALAR"] = max(0, int(time.starting))
    return tuple(
        Row(instr, pipe, calls[site, instr, pipe] or 1, spent, *sites.plain[site])
        for (site, instr, pipe), spent in sorted(cycles.items())
    )


def busy_cycles(rows: Iterable[Row]) -> dict[str, int]:
    """For how long each pipe has an instruction under way."""
    busy: Counter[str] = Counter()
    for row in rows:
        busy[row.pipe] += 0 if row.pipe in _IDLE else row.cycles
    return dict(busy)
