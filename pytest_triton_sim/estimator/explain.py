"""Estimates a walked launch, and adds its bound, its rates, its causes and its timeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_triton_sim.compiler.allocations import Allocation
from pytest_triton_sim.estimator import sharing, timeline
from pytest_triton_sim.estimator.bound import bound
from pytest_triton_sim.estimator.causes import find_causes
from pytest_triton_sim.estimator.causes.accesses import masked_reads
from pytest_triton_sim.estimator.causes.hand_offs import find_crossings
from pytest_triton_sim.estimator.causes.what_if import Trials, WhatIf
from pytest_triton_sim.estimator.chrome_trace import chrome_trace
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import (
    Schedules,
    core_name,
    elapsed_cycles,
    estimate,
    schedule_launch,
    share_chip,
)
from pytest_triton_sim.estimator.throughput import cold_cycles, throughput
from pytest_triton_sim.estimator.ub_map import map_ub
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import Core, Profile


def check(walked: WalkedLaunch, costs: CostModel) -> Profile:
    """The launch's Profile with its bound and its masked reads, but without causes of slowness."""
    schedules = schedule_launch(walked, costs)
    profile = replace(estimate(walked, costs, schedules), causes=tuple(masked_reads(walked)))
    if not walked.totals:
        return profile
    least = bound(walked, costs, elapsed_cycles(profile))
    return replace(_with_rates(profile, walked, costs, schedules), bound=least)


def explain(
    walked: WalkedLaunch,
    costs: CostModel,
    in_ub: Sequence[Allocation] = (),
    trials: Trials | None = None,
) -> tuple[Profile, dict[str, Any] | None]:
    """The launch's Profile, and its timeline in the Chrome trace format if it does anything.

    Given its tiles `in_ub`, the Profile has a map of UB. Cures are compiled on `trials`.
    """
    schedules = schedule_launch(walked, costs)
    profile = estimate(walked, costs, schedules)
    if not walked.totals:
        return profile, None
    cycles = elapsed_cycles(profile)
    least = bound(walked, costs, cycles)
    number, time = sharing.busiest(share_chip(walked, schedules, costs))
    line = timeline.make_timeline(walked, schedules, number, time)
    kinds = walked.grid.cores
    names = [core_name(kinds, number, member, costs.chip) for member in range(len(kinds))]

    def with_activity(core: Core | None) -> Core | None:
        if core is None:
            return None
        activity = timeline.draw_activity(line, names.index(core.name))
        return replace(core, activity=activity, axis=timeline.time_axis(line, costs.chip.mhz))

    what_if = WhatIf(walked, costs, schedules, time, cycles, least, trials)
    causes, gaps = find_causes(what_if)
    explained = replace(
        _with_rates(profile, walked, costs, schedules),
        cube=with_activity(profile.cube),
        vector=with_activity(profile.vector),
        bound=least,
        causes=causes,
        hand_offs=tuple(each.hand_off for each in find_crossings(what_if)),
        ub_map=map_ub(walked, in_ub) if in_ub else None,
        notes=profile.notes + gaps,
    )
    return explained, chrome_trace(line, walked, names, costs.chip.mhz)


def _with_rates(
    profile: Profile, walked: WalkedLaunch, costs: CostModel, schedules: Schedules
) -> Profile:
    """Adds the launch's throughput, and its time with a cold L2."""
    cycles = elapsed_cycles(profile)
    return replace(
        profile,
        throughput=throughput(walked, costs, cycles),
        cold_cycles=max(cycles, cold_cycles(walked, costs, schedules)),
    )
