"""Back ends turn a Launch into a Profile. This module chooses them, and their chip."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pytest_triton_sim import chips
from pytest_triton_sim.backends import host
from pytest_triton_sim.backends.protocol import Backend, Mode
from pytest_triton_sim.errors import UserError

if TYPE_CHECKING:
    from pytest_triton_sim.backends.offline.backend import OfflineBackend

NAMES = ("auto", "msprof", "offline", "board")


@dataclass(frozen=True)
class Backends:
    """The back ends of one run."""

    #: The one that profiles each launch.
    main: Backend
    #: The one that measures what the simulator cannot.
    fallback: Backend | None
    #: The chip of this host's NPU, if drivers run on one.
    device_soc: str | None
    #: The one that looks for hazards and makes the tuner's estimates, if its compiler is at hand.
    offline: OfflineBackend | None = None


def choose(
    name: str,
    soc: str | None,
    mode: Mode = "replay",
    slots: int = 1,
    release: str | None = None,
    falls_back: bool = False,
) -> Backends:
    """Creates the back ends, or raises `UserError` with the fix.

    The offline one compiles with the defaults of triton-ascend `release`. On a host with signs of
    Ascend, `auto` never settles for estimates.
    """
    device = host.device_chip()
    # Container images set the variable once, for whatever card they come to run on.
    soc = soc or device or os.environ.get("SOC_VERSION") or None
    soc, device = soc and chips.canonical(soc), device and chips.canonical(device)
    signs = host.signs_of_ascend() if name == "auto" else []
    if name in ("auto", "offline") and not signs:
        from pytest_triton_sim.backends import offline

        return Backends(offline.create(soc or chips.DEFAULT_SOC, release), None, device)
    from pytest_triton_sim.backends import board, simulator

    if name == "board":
        return Backends(board.create(soc, device, mode), None, device)
    try:
        main = simulator.create(soc, mode, slots)
    except UserError as error:
        if not signs:
            raise
        raise UserError(
            f"{error}\nThe msprof back end was chosen because {signs[0]}. "
            "For estimates instead, pass --triton-sim-backend=offline."
        ) from None
    return Backends(main, board.create(soc, device, mode) if falls_back else None, device)


def with_offline(chosen: Backends, release: str | None, tunes: bool) -> Backends:
    """Adds the offline back end if its compiler is at hand. A run that `tunes` needs it."""
    from pytest_triton_sim.backends import offline
    from pytest_triton_sim.backends.offline.backend import OfflineBackend

    main = chosen.main
    # Hazards are the same on every chip, so one that cannot be estimated is no obstacle.
    soc = main.soc if tunes else chips.DEFAULT_SOC
    try:
        found = main if isinstance(main, OfflineBackend) else offline.create(soc, release)
    except UserError as error:
        if tunes:
            raise UserError(f"--triton-sim-tune searches on estimates, but {error}") from None
        return chosen
    return replace(chosen, offline=replace(found, seeks_cures=False))
