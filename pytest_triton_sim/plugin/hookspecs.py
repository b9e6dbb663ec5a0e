"""The hooks that conftests and other plugins can implement."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pytest


@pytest.hookspec(historic=True)
def pytest_triton_sim_setup() -> None:
    """Prepare a driver's process. Called there once, before the driver's file is imported."""


def pytest_triton_sim_findings(case: dict[str, Any]) -> Iterable[dict[str, Any]] | None:
    """Return further findings for a measured case. Both are shaped as in the JSON report."""


def pytest_triton_sim_report(report: dict[str, Any]) -> None:
    """Receive the finished report, shaped as the JSON report. Called once, also under xdist."""
