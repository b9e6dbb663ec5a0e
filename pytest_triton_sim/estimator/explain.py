"""Estimates a walked launch, and adds its bound, its causes and its timeline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_triton_sim.estimator import sharing, timeline
from pytest_triton_sim.estimator.bound import bound
from pytest_triton_sim.estimator.causes import find_causes
from pytest_triton_sim.estimator.causes.replay import Replay
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.estimate import core_name, estimate, schedule_launch, share_chip
from pytest_triton_sim.estimator.walked import WalkedLaunch
from pytest_triton_sim.model import Core, Note, Profile


def explain(walked: WalkedLaunch, costs: CostModel) -> tuple[Profile, dict[str, Any] | None]:
    """The launch's Profile, and its timeline in the Chrome trace format if it does anything."""
    schedules = schedule_launch(walked, costs)
    profile = estimate(walked, costs, schedules)
    if not walked.totals:
        return profile, None
    cycles = max(core.elapsed or 0 for core in profile.cores.values())
    least = bound(walked, costs, cycles)
    number, time = sharing.busiest(share_chip(walked, schedules, costs))
    line, kinds = timeline.timeline(walked, schedules, number, time), walked.grid.cores
    members = {core_name(kinds, number, member): member for member in range(len(kinds))}

    def drawn(core: Core | None) -> Core | None:
        return core and replace(core, activity=timeline.activity_of(line, members[core.name]))

    causes, is_whole = find_causes(Replay(walked, costs, schedules, time, cycles, least))
    explained = replace(
        profile,
        cube=drawn(profile.cube),
        vector=drawn(profile.vector),
        bound=least,
        causes=causes,
        notes=profile.notes + (() if is_whole else (Note("replay-too-long"),)),
    )
    return explained, timeline.chrome_trace(line, walked, costs.chip.mhz)
