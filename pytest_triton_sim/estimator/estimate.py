"""Prices a walked launch, and makes a Profile of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.estimator import sharing
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.rows import busy_cycles, core_rows
from pytest_triton_sim.estimator.schedule import CoreSchedule, schedule_block
from pytest_triton_sim.estimator.walk.machine import StepCounter
from pytest_triton_sim.estimator.walked import WalkedLaunch, tally
from pytest_triton_sim.model import Core, CoreKind, Note, Profile

#: A schedule for each class of block and each of its cores.
Schedules = list[list[CoreSchedule]]


def schedule_launch(walked: WalkedLaunch, costs: CostModel) -> Schedules:
    """Schedules every class of block. The steps that it takes add to the walk's."""
    counter = StepCounter(walked.limits.most_steps, walked.steps)
    return [
        schedule_block(traces, costs, counter.count_steps, walked.limits)
        for traces in walked.grid.classes
    ]


def estimate(walked: WalkedLaunch, costs: CostModel, schedules: Schedules | None = None) -> Profile:
    """Prices a walked launch. The Profile shows its busiest core of each kind."""
    schedules = schedules or schedule_launch(walked, costs)
    times = share_chip(walked, schedules, costs)
    cores = _describe_busiest_cores(walked, schedules, times, costs)
    caveats = walked.notes
    if any(core.has_unmatched_wait for block in schedules for core in block):
        caveats += (Note("wait-without-signal"),)
    return Profile(
        "estimate",
        cores.get("cube"),
        cores.get("vector"),
        walked.work,
        walked.reliable,
        caveats,
        microseconds=round(max(time.finish for time in times)) / costs.chip.mhz,
        loops_over_grid=walked.loops_over_grid,
    )


def elapsed_cycles(profile: Profile) -> int:
    """The cycles of an estimated launch."""
    return max(core.elapsed or 0 for core in profile.cores.values())


def _describe_busiest_cores(
    walked: WalkedLaunch, schedules: Schedules, times: list[sharing.CoreTime], costs: CostModel
) -> dict[CoreKind, Core]:
    """Takes the busiest group of cores, and describes its busiest member of each kind."""
    kinds = walked.grid.cores
    number, time = sharing.busiest(times)
    classes = tally(walked.grid.class_of[number :: walked.cores])
    loads = [max(0, round(each.finish - each.starting - costs.launch_cycles)) for each in times]
    loads += [0] * (walked.cores - len(loads))

    def own_cycles(member: int) -> int:
        return sum(schedules[each][member].elapsed * blocks for each, blocks in classes)

    cores: dict[CoreKind, Core] = {}
    for member in sorted(range(len(kinds)), key=own_cycles, reverse=True):
        if kinds[member] in cores:
            continue
        work = [(walked.counts[c][member], schedules[c][member].spent, n) for c, n in classes]
        rows = core_rows(work, time, walked.traffic, walked.sites)
        cores[kinds[member]] = Core(
            core_name(kinds, number, member, costs.chip),
            rows,
            round(time.finish),
            busy=busy_cycles(rows),
            peers=tuple(loads) if member == 0 else (),
        )
    return cores


def share_chip(
    walked: WalkedLaunch, schedules: Schedules, costs: CostModel
) -> list[sharing.CoreTime]:
    """Returns the time of each group of cores that gets a block."""
    class_of = walked.grid.class_of
    if not len(class_of):
        return [sharing.CoreTime(0, 0, {})]
    spans, needs = spans_and_needs(walked, schedules, costs)
    lines = walked.argument_lines
    return sharing.run_grid(spans[class_of], needs[class_of], walked.cores, lines, costs)


def spans_and_needs(
    walked: WalkedLaunch, schedules: Schedules, costs: CostModel
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each class of block, its cycles alone on the chip and its demands on what is shared."""
    spans = np.array([max(core.elapsed for core in block) for block in schedules], float)
    classes = zip(walked.counts, schedules, strict=True)
    return spans, np.array([sharing.demands(*each, walked.traffic, costs) for each in classes])


def core_name(kinds: tuple[CoreKind, ...], number: int, member: int, chip: Chip) -> str:
    """The simulator's name for one `member` of the group of cores with that `number`."""
    if kinds[member] == "cube":
        return f"core{number}.cubecore0"
    group, side = (number, member - 1) if "cube" in kinds else divmod(number, chip.vectors_per_cube)
    return f"core{group}.veccore{side}"
