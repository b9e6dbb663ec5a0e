"""Imports a helper from its own folder, if nothing else has it. See `discovery/helpers.py`."""

from __future__ import annotations

import importlib.machinery
import sys
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery.helpers import module_path
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.standin import callers
from pytest_triton_sim.system.files import relative

_IMPORT_SYSTEM = ("importlib", callers.PLUGIN)
_notes: list[Note] = []
_suspects: dict[str, str] = {}


class _LastResort:
    """An import hook that is asked only after all others have found nothing."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._folders: set[Path] = set()

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if file := self._job.helpers.get(name):
            shown = relative(Path(file).resolve(), Path(self._job.setup.root))
            _notes.append(Note("helper-from-elsewhere", {"module": name, "path": shown}))
            folder = module_path(Path(file)).parent
            self._folders.add(folder)
            if (folder / "__init__.py").is_file():
                _suspects[name] = str(module_path(Path(shown)))
        elif path is None:
            folder = _importing_folder()
            if folder not in self._folders:
                return None
        else:
            return None
        return importlib.machinery.PathFinder.find_spec(name, [str(folder)])


def _importing_folder() -> Path:
    """The folder of the file that is importing. A helper's neighbours are for it alone."""
    importer = callers.first(lambda module: callers.package_of(module) in _IMPORT_SYSTEM)
    return Path(importer.f_code.co_filename).parent if importer else Path()


def install(job: Job) -> None:
    sys.meta_path.append(_LastResort(job))


def notes() -> list[Note]:
    return _notes


def word_suspects() -> str:
    """Names the helpers that are part of a package, and so may only be named after a library."""
    return "".join(
        f" ({name} is not installed, so {path} was imported in its place)"
        for name, path in _suspects.items()
    )
