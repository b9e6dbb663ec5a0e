"""Prices a walked launch, and makes a Profile of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.rows import busy_cycles, core_rows
from pytest_triton_sim.estimator.schedule import CoreSchedule, schedule_block
from pytest_triton_sim.estimator.walk.machine import StepCounter
from pytest_triton_sim.estimator.walked import WalkedLaunch, tally
from pytest_triton_sim.model import Core, CoreKind, Note, Profile

#: The schedule of each trace in a grid's `variants`.
Schedules = list[list[CoreSchedule]]


def schedule_launch(walked: WalkedLaunch, costs: CostModel) -> Schedules:
    """Schedules every variant. Its steps count on from the walk's."""
    counter = StepCounter(walked.steps)
    return [schedule_block(traces, costs, counter.count_steps) for traces in walked.grid.variants]


def estimate(walked: WalkedLaunch, costs: CostModel, schedules: Schedules | None = None) -> Profile:
    """The Profile of a walked launch under a cost model, by its busiest core of each kind."""
    schedules = schedules or schedule_launch(walked, costs)
    times = share_chip(walked, schedules, costs)
    grid, (number, time) = walked.grid, sharing.busiest(times)
    own, elapsed = tally(grid.variant_of[number :: walked.cores]), round(time.finish)
    loads = [max(0, round(each.finish - each.starting - costs.launch_cycles)) for each in times]
    peers = (*loads, *[0] * (walked.cores - len(loads)))
    cores: dict[CoreKind, Core] = {}
    for member in sorted(
        range(len(grid.cores)), key=lambda m: -sum(schedules[v][m].elapsed * n for v, n in own)
    ):
        if (kind := grid.cores[member]) not in cores:
            blocks = [(walked.counts[v][member], schedules[v][member].spent, n) for v, n in own]
            rows = core_rows(blocks, time, walked.traffic, walked.sites)
            name = core_name(grid.cores, number, member)
            busy = busy_cycles(rows)
            cores[kind] = Core(name, rows, elapsed, busy=busy, peers=peers * (member == 0))
    unmatched = any(core.has_unmatched_wait for variant in schedules for core in variant)
    caveats = walked.notes + ((Note("wait-without-signal"),) if unmatched else ())
    return Profile(
        "estimate",
        cores.get("cube"),
        cores.get("vector"),
        walked.work,
        walked.reliable,
        caveats,
        microseconds=elapsed / costs.chip.mhz,
        loops_over_grid=walked.loops_over_grid,
    )


def share_chip(
    walked: WalkedLaunch, schedules: Schedules, costs: CostModel
) -> list[sharing.CoreTime]:
    """The time of each group of cores that gets a block."""
    if not len(variant_of := walked.grid.variant_of):
        return [sharing.CoreTime(0, 0, {})]
    spans, needs = spans_and_needs(walked, schedules, costs)
    lines = walked.argument_lines
    return sharing.run_grid(spans[variant_of], needs[variant_of], walked.cores, lines, costs)


def spans_and_needs(
    walked: WalkedLaunch, schedules: Schedules, costs: CostModel
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each variant, its cycles alone on the chip and its demands on what is shared."""
    spans = np.array([max(core.elapsed for core in variant) for variant in schedules], float)
    variants = zip(walked.counts, schedules, strict=True)
    return spans, np.array([sharing.demands(*each, walked.traffic, costs) for each in variants])


def core_name(kinds: tuple[CoreKind, ...], number: int, member: int) -> str:
    """The name that the simulator gives a core."""
    if kinds[member] == "cube":
        return f"core{number}.cubecore0"
    group, side = (number, member - 1) if "cube" in kinds else divmod(number, 2)
    return f"core{group}.veccore{side}"
