"""The back end that profiles a launch under Huawei's `msprof op simulator`."""

from __future__ import annotations

from pytest_triton_sim.backends.msprof import toolchain
from pytest_triton_sim.backends.msprof.backend import MsprofBackend
from pytest_triton_sim.backends.protocol import Backend, Mode
from pytest_triton_sim.backends.simulator import models
from pytest_triton_sim.backends.simulator.profiler import Simulator


def create(soc: str | None, mode: Mode = "replay", slots: int = 1) -> Backend:
    """Creates the back end, or raises `UserError` with the fix if the toolchain is not whole."""
    tools = toolchain.find()
    chip = models.find(tools, soc or models.default_chip(tools.home))
    return MsprofBackend("msprof", chip, tools.versions, mode, Simulator(tools, chip, slots))
