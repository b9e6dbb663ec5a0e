"""Runs a driver under the simulator, as far as one launch."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pytest_triton_sim.launch.describe import Call, symbol
from pytest_triton_sim.recording.child import expected_errors, hooks
from pytest_triton_sim.recording.child.observer import Alternatives, Execute, Observer
from pytest_triton_sim.recording.child.origins import place_of


class Captured(BaseException):
    """Unwinds the driver: whatever it would go on to do would be simulated for nothing."""


class SimulatedRun(Observer):
    """Makes the launches up to the job's target for real, and stops the driver after it."""

    def launch(self, call: Call, execute: Execute, alternatives: Alternatives) -> Any:
        import torch

        target, run = self.job.target, self.journal.running
        assert target is not None
        assert self.job.step is not None
        receipt, place = Path(target.receipt), place_of(call.jit)
        if receipt.exists():
            raise Captured
        is_in_step = run is not None and run.step.id == self.job.step.id
        if 0 in call.grid or not is_in_step or expected_errors.is_expected():
            return execute()
        self.counter.add(place)
        if place != target.place or self.counter.launches[place] < target.ordinal:
            return execute()
        if symbol(call.jit) == target.symbol:
            execute()
        else:
            hooks.launch_renamed(call, target.symbol)
        torch.npu.synchronize()
        receipt.write_text(target.symbol, encoding="utf-8")
        raise Captured
