"""Simulates one launch, in either mode."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.backends.msprof import applications, replay, slots
from pytest_triton_sim.backends.msprof.command import Msprof, ToolRun, is_named, private_folder
from pytest_triton_sim.backends.msprof.replay import ApplicationState
from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.backends.simulator.result import NoEvents, read_result
from pytest_triton_sim.captures import log
from pytest_triton_sim.compiler import releases
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Evidence, Note, Profile


class Simulator:
    evidence: Evidence = "simulator"

    def __init__(self, tools: Toolchain, soc: str, slot_count: int) -> None:
        self._msprof, self._soc, self._slot_count = Msprof(tools), soc, slot_count
        self._triton = tools.versions.get("triton-ascend", "")

    def replay(self, request: Request) -> Profile:
        return self._simulate(self._replay_once, request)

    def drive(self, request: Request) -> Profile:
        return self._simulate(self._drive_once, request)

    def _simulate(self, once: Callable[[Request, bool], Profile], request: Request) -> Profile:
        """Simulates again if the tool's stream lost events: through files, which have no queue."""
        try:
            profile = once(request, False)
        except NoEvents:
            if not chips.streams_events(self._soc):
                raise
            return once(request, True)
        if not profile.reliable:
            with contextlib.suppress(NoProfile):
                if (again := once(request, True)).reliable:
                    return again
        return profile

    def _replay_once(self, request: Request, dumps: bool) -> Profile:
        folder = private_folder(request.folder / ("replay-again" if dumps else "replay"))
        application = applications.for_replay(request, folder)
        run = self._run(application, folder, request, dumps)
        return self._make_profile(run, replay.read_progress(folder), request, application.symbol)

    def _drive_once(self, request: Request, dumps: bool) -> Profile:
        folder = private_folder(request.folder / ("driver-again" if dumps else "driver"))
        driver = applications.for_driver(request)
        run = self._run(driver, folder, request, dumps)
        state = applications.driver_state("simulating the driver", driver, run)
        return self._make_profile(run, state, request, driver.symbol)

    def _run(
        self, application: Application, folder: Path, request: Request, dumps: bool
    ) -> ToolRun:
        # --aic-metrics could only drop rows.
        flags = ["simulator", f"--soc-version={self._soc}", "--launch-count=1"]
        if dumps:
            flags.append("--dump=on")
        with slots.hold(self._slot_count):
            run = self._msprof.run(flags, application, folder, request.timeout, log.DEADLOCK)
        if dumps:  # They have a line for each event, and the tables have all that is needed.
            for dump in list(run.output.rglob("*.dump")):
                dump.unlink()
        return run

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
            has_started = why.stage.startswith(replay.SIMULATING) and not why.is_compile_error
            if programs > cores and has_started and not self._is_looped(launch, symbol, run):
                failure.reason = replace(why, programs=programs, cores=cores)
            raise
        notes = (*profile.notes, *state.notes)
        if chips.is_950(self._soc) and self._triton.startswith("3.2.0"):
            notes += (Note("no-950-pipeline"),)
        return replace(profile, notes=notes)

    def _is_looped(self, launch: Launch, symbol: str, run: ToolRun) -> bool:
        """Whether one program on each core looped over the grid. A kernel may rule that out."""
        if not releases.loops_over_grid(releases.named(self._triton), launch.environment):
            return False
        # Triton's warning leaves out a lock between blocks, and a driver may move Triton's cache.
        is_warned = any(is_named(name, symbol) for name in log.parse(run.exit.output).whole_grids)
        metadata = self._msprof.read_metadata(symbol)
        return not (is_warned or metadata.get("has_auto_blockify_blacklist_op"))
