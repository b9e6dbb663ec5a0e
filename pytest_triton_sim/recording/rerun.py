"""Builds the command that runs a driver again under msprof, up to one of its launches."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.backends.protocol import Application
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.recording import supervise
from pytest_triton_sim.recording.job import Job, RerunTarget
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.steps import RecordedLaunch, StepRun


@dataclass(frozen=True)
class Rerun:
    """All that is needed to make one recorded launch again."""

    #: The job for the driver's file.
    job: Job
    run: StepRun
    recorded: RecordedLaunch
    #: Where the new run may make its folder.
    parent_folder: Path

    def application(self, launch: Launch) -> Application:
        """The command that makes the launch under the autotune config of `launch`."""
        recorded = self.recorded
        folder = str(self.parent_folder / f"rerun-{uuid.uuid4().hex[:8]}")
        symbol, receipt = launch.symbol, Path(folder, "returned")
        # msprof picks a kernel by the start of its name, and CANN's own are `Add_...`, `aclnn...`.
        if recorded.shadowed or symbol[0].isupper() or "aclnn".startswith(symbol):
            symbol += "__simulated"
        used = {other.place: other.config for other in reversed(self.run.recorded)}
        used[recorded.place] = launch.config
        configs = {place: config for place, config in used.items() if config is not None}
        job = replace(
            self.job,
            setup=replace(self.job.setup, device=True),
            folder=folder,
            step=self.run.step,
            target=RerunTarget(recorded.place, recorded.ordinal, symbol, configs, str(receipt)),
        )

        def failure() -> str | None:
            return next((run.ending.reason for run in Journal(folder).runs if run.broke), None)

        environment, cwd = supervise.prepare(job), Path(job.setup.cwd)
        return Application(supervise.CHILD_ARGUMENTS, environment, cwd, symbol, receipt, failure)
