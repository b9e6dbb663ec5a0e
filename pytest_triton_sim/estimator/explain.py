"""Estimates a walked launch, and adds its bound, its causes and its timeline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_triton_sim.estimator import sharing, timeline
from pytest_triton_sim.estimator.bound import bound
from pytest_triton_sim.estimator.causes import find_causes
from pytest_triton_sim.estimator.causes.accesses import masked_reads
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.chrome_trace import chrome_trace
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import core_name, estimate, schedule_launch, share_chip
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import Core, Note, Profile


def check(walked: WalkedLaunch, costs: CostModel) -> Profile:
    """The launch's Profile with its bound and its masked reads, but without causes of slowness."""
    profile = replace(estimate(walked, costs), causes=tuple(masked_reads(walked)))
    return (
        replace(profile, bound=bound(walked, costs, _cycles(profile))) if walked.totals else profile
    )


def explain(walked: WalkedLaunch, costs: CostModel) -> tuple[Profile, dict[str, Any] | None]:
    """The launch's Profile, and its timeline in the Chrome trace format if it does anything."""
    schedules = schedule_launch(walked, costs)
    profile = estimate(walked, costs, schedules)
    if not walked.totals:
        return profile, None
    cycles = _cycles(profile)
    least = bound(walked, costs, cycles)
    number, time = sharing.busiest(share_chip(walked, schedules, costs))
    line = timeline.make_timeline(walked, schedules, number, time)
    kinds = walked.grid.cores
    names = [core_name(kinds, number, member, costs.chip) for member in range(len(kinds))]

    def with_activity(core: Core | None) -> Core | None:
        if core is None:
            return None
        return replace(core, activity=timeline.draw_activity(line, names.index(core.name)))

    causes, is_whole = find_causes(WhatIf(walked, costs, schedules, time, cycles, least))
    explained = replace(
        profile,
        cube=with_activity(profile.cube),
        vector=with_activity(profile.vector),
        bound=least,
        causes=causes,
        notes=profile.notes + (() if is_whole else (Note("what-if-too-long"),)),
    )
    return explained, chrome_trace(line, walked, names, costs.chip.mhz)


def _cycles(profile: Profile) -> int:
    return max(core.elapsed or 0 for core in profile.cores.values())
