"""Estimates without CANN: compile the launch with Huawei's compiler, and walk the final IR.

`backend` runs in the pytest process, and forks a warm `child` for each launch.
"""

from __future__ import annotations

from pathlib import Path

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.compiler import private_env, releases, toolchain

#: The version of the estimates. Raise it with any change that moves a healthy launch's cycles:
#: a baseline from another version is not compared.
MODEL = "4"


def create(soc: str, release: str | None = None) -> OfflineBackend:
    """The back end, with the defaults of that triton-ascend, or the user's own, or the newest."""
    toolchain.check_chip(soc)
    environment = toolchain.find()
    toolchain.check_drivers()
    own = releases.name_of(toolchain.own_triton_ascend() or releases.NEWEST)
    return in_environment(environment, soc, release or own)


def in_environment(environment: Path | None, soc: str, release: str) -> OfflineBackend:
    """The back end on the compiler of a private environment, or else of this one."""
    tools = {**private_env.PINNED, "model": MODEL, "defaults": release}
    return OfflineBackend(soc, tools, environment)
