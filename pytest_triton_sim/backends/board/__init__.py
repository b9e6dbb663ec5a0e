"""The back end that times a launch on an NPU, under `msprof op`."""

from __future__ import annotations

from pytest_triton_sim.backends import host
from pytest_triton_sim.backends.board.profiler import Board
from pytest_triton_sim.backends.msprof import toolchain
from pytest_triton_sim.backends.msprof.backend import MsprofBackend
from pytest_triton_sim.backends.protocol import Backend, Mode
from pytest_triton_sim.errors import UserError


def create(soc: str | None, device: str | None, mode: Mode = "replay") -> Backend:
    """Creates the back end for the `device`'s chip, or raises `UserError` with the fix."""
    if device is None:
        raise UserError(
            "the board back end needs an NPU, and none was found. That takes torch_npu, a "
            f"/dev/davinci* that you may open, and no {host.NPU_VARIABLE}=0. Without one, use the "
            "msprof or offline back end, and no --triton-sim-fallback."
        )
    if soc not in (None, device):
        raise UserError(
            f"the board back end measures this host's {device}, and cannot stand in for {soc}. "
            "Leave out --triton-sim-soc."
        )
    tools = toolchain.find()
    return MsprofBackend("board", device, tools.versions, mode, Board(tools, device))
