"""Estimates without CANN: compile the launch with Huawei's compiler, and walk the final IR.

`backend` runs in the pytest process, and forks a warm `child` for each launch.
"""

from __future__ import annotations

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.compiler import toolchain

#: The version of the estimates. Raise it with any change that moves a healthy launch's cycles:
#: a baseline from another version is not compared.
MODEL = "2"


def create(soc: str, release: str | None = None) -> Backend:
    """The back end, with the defaults of that release of triton-ascend, or of the installed one."""
    toolchain.check_chip(soc)
    versions = toolchain.check()
    defaults = release or versions["triton-ascend"]
    return OfflineBackend(soc, {**versions, "model": MODEL, "defaults": defaults})
