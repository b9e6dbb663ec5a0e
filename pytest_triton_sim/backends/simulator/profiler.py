"""Simulates one launch, in either mode."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.backends.msprof import applications, replay, slots
from pytest_triton_sim.backends.msprof.command import Msprof, ToolRun, private_folder
from pytest_triton_sim.backends.msprof.replay import ApplicationState
from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.backends.simulator.result import read_result
from pytest_triton_sim.compiler import releases
from pytest_triton_sim.model import Evidence, Note, Profile


class Simulator:
    evidence: Evidence = "simulator"

    def __init__(self, tools: Toolchain, soc: str, slot_count: int) -> None:
        self._msprof, self._soc, self._slot_count = Msprof(tools), soc, slot_count
        self._triton = tools.versions.get("triton-ascend", "")

    def replay(self, request: Request) -> Profile:
        folder = private_folder(request.folder / "replay")
        application = applications.for_replay(request, folder)
        run = self._run(application, folder, request)
        return self._make_profile(run, replay.read_progress(folder), request, application.symbol)

    def drive(self, request: Request) -> Profile:
        driver = applications.for_driver(request)
        run = self._run(driver, private_folder(request.folder / "driver"), request)
        state = applications.driver_state("simulating the driver", driver, run)
        return self._make_profile(run, state, request, driver.symbol)

    def _run(self, application: Application, folder: Path, request: Request) -> ToolRun:
        # --aic-metrics could only drop rows.
        flags = ("simulator", f"--soc-version={self._soc}", "--launch-count=1")
        with slots.hold(self._slot_count):
            return self._msprof.run(flags, application, folder, request.timeout)

    def _make_profile(
        self, run: ToolRun, state: ApplicationState, request: Request, symbol: str
    ) -> Profile:
        try:
            profile = read_result(run, state, request, symbol, self._soc)
        except NoProfile as failure:
            # A grid with more programs than cores may be what the simulator could not take.
            launch, why = request.launch, failure.reason
            programs = math.prod(launch.grid)
            cores = chips.nearest_chip(self._soc).cores_for(launch.multiplies)
            is_looped = releases.loops_over_grid(releases.named(self._triton), launch.environment)
            has_started = why.stage.startswith(replay.SIMULATING) and not why.is_compile_error
            if programs > cores and has_started and not is_looped:
                failure.reason = replace(why, programs=programs, cores=cores)
            raise
        notes = (*profile.notes, *state.notes)
        if chips.is_950(self._soc) and self._triton.startswith("3.2.0"):
            notes += (Note("no-950-pipeline"),)
        return replace(profile, notes=notes)
