"""Makes Triton compile for the simulated chip, and not for the host's."""

from __future__ import annotations

import os

from pytest_triton_sim import chips
from pytest_triton_sim.standin.imports import when_imported


def follow_simulated_chip() -> None:
    """Call it before Triton is imported, which copies the switch into several modules.

    triton-ascend 3.2.1 and 3.2.2 choose the 950's pipeline by the host's hardware alone.
    """
    if soc := os.environ.get("CAMODEL_SOC_VERSION"):  # msprof sets it for its application.
        when_imported(
            "triton.tools.get_ascend_devices",
            lambda module: setattr(module, "is_compile_on_910_95", chips.is_950(soc)),
        )
