"""The back end that profiles a launch under Huawei's `msprof op simulator`."""

from __future__ import annotations

from pytest_triton_sim.backends.protocol import Backend, Mode


def create(soc: str | None, mode: Mode = "replay", slots: int = 1) -> Backend:
    """Creates the back end, or raises `UserError` with the fix if the toolchain is not whole."""
    # Imported late: the replay application is in this package too, and needs neither.
    from pytest_triton_sim.backends.simulator import toolchain
    from pytest_triton_sim.backends.simulator.backend import MsprofBackend

    return MsprofBackend(toolchain.find(soc), mode, slots)
