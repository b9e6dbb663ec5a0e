"""Back ends turn a Launch into a Profile. This module chooses one."""

from __future__ import annotations

import os

from pytest_triton_sim import chips
from pytest_triton_sim.backends import host
from pytest_triton_sim.backends.protocol import Backend, Mode
from pytest_triton_sim.errors import UserError


def choose(
    name: str, soc: str | None, mode: Mode = "replay", slots: int = 1, release: str | None = None
) -> Backend:
    """Creates a ready back end. Offline, it compiles with the defaults of that `release`.

    `auto` never settles for estimates on a host with signs of Ascend.
    """
    soc = soc or os.environ.get("SOC_VERSION") or None
    soc = soc and chips.canonical(soc)
    signs = host.signs_of_ascend() if name == "auto" else []
    if name != "msprof" and not signs:
        from pytest_triton_sim.backends import offline

        return offline.create(soc or chips.DEFAULT_SOC, release)
    from pytest_triton_sim.backends import simulator

    try:
        return simulator.create(soc, mode, slots)
    except UserError as error:
        if not signs:
            raise
        raise UserError(
            f"{error}\nThe msprof back end was chosen because {signs[0]}. "
            "For estimates instead, pass --triton-sim-backend=offline."
        ) from None
