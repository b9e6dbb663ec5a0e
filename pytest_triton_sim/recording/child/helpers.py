"""Imports a helper from its own folder, if nothing else has it. See `discovery/helpers.py`."""

from __future__ import annotations

import importlib.machinery
import sys
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery.helpers import module_path
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.system.files import relative

_notes: list[Note] = []


class _LastResort:
    def __init__(self, job: Job) -> None:
        self._job = job

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if (file := self._job.helpers.get(name)) is None:
            return None
        shown = relative(Path(file).resolve(), Path(self._job.setup.root))
        _notes.append(Note("helper-from-elsewhere", {"module": name, "path": shown}))
        sys.path.append(folder := str(module_path(Path(file)).parent))  # For its own neighbours.
        return importlib.machinery.PathFinder.find_spec(name, [folder])


def install(job: Job) -> None:
    sys.meta_path.append(_LastResort(job))


def notes() -> list[Note]:
    return _notes
