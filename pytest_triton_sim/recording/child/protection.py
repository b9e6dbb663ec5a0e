"""Puts a driver's process in the sandbox, so that it changes none of the user's files."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from pytest_triton_sim.recording.job import DriverSetup
from pytest_triton_sim.sandbox import client


def start(setup: DriverSetup) -> None:
    """Leaves only the temporary folder and the plugin's own folders writable."""
    # The rootdir may be a part of a checkout, and that may lie in the temporary folder.
    checkouts = [str(each) for each in Path(setup.root).parents if (each / ".git").exists()]
    project = (*setup.project_folders, setup.cwd, *checkouts[:1])
    Path(setup.memos).mkdir(parents=True, exist_ok=True)
    client.start(
        protected=(*project, os.path.expanduser("~")),  # noqa: PTH111 - Path's raises without a home
        writable=(tempfile.gettempdir(), "/tmp", setup.scratch, setup.memos),
    )
