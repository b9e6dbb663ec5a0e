"""Estimates without CANN: compile the launch with Huawei's compiler, and walk the final IR.

Only `backend` and `toolchain` do their work in the pytest process. The rest runs in `child`.
"""

from __future__ import annotations

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.compiler import toolchain

#: The version of the estimates. Raise it with any change that moves a healthy launch's cycles:
#: a baseline from another version is not compared.
MODEL = "1"


def create(soc: str) -> Backend:
    toolchain.check_chip(soc)
    return OfflineBackend(soc, {**toolchain.check(), "model": MODEL})
