"""Notes each import of the project's that fails, as the project may catch it and carry on."""

from __future__ import annotations

import functools
import importlib
import os
import traceback
from types import FrameType
from typing import Any

from pytest_triton_sim.recording.job import DriverSetup
from pytest_triton_sim.recording.steps import FailedImport
from pytest_triton_sim.standin import callers

_noted: list[FailedImport] = []


def install(setup: DriverSetup) -> None:
    # Every import of a module that is not loaded yet goes through this function.
    bootstrap: Any = importlib._bootstrap
    real = bootstrap._find_and_load

    @functools.wraps(real)
    def find_and_load(name: str, import_: Any) -> Any:
        try:
            return real(name, import_)
        except Exception as error:
            if importers := _importers(setup):
                _noted.append(_describe(error, importers, setup))
            raise

    bootstrap._find_and_load = find_and_load


def take() -> tuple[FailedImport, ...]:
    """Returns the failures since the last call."""
    found = tuple(dict.fromkeys(_noted))
    _noted.clear()
    return found


def _importers(setup: DriverSetup) -> tuple[tuple[str, int], ...]:
    """The project's running lines, from the importing one out to the nearest module's own code."""
    lines: list[tuple[str, int]] = []
    for frame in callers.stack():
        if setup.owns(frame.f_code.co_filename) and not callers.is_plugin(frame.f_globals):
            lines.append(_line(frame, frame.f_lineno))
        elif not lines and not _is_machinery(frame):
            break  # A library's own import, which is the library's to catch.
        if frame.f_code.co_name == "<module>":
            break
    return tuple(lines)


def _is_machinery(frame: FrameType) -> bool:
    return callers.is_python(frame.f_globals) or callers.is_plugin(frame.f_globals)


def _describe(
    error: Exception, importers: tuple[tuple[str, int], ...], setup: DriverSetup
) -> FailedImport:
    frames = traceback.walk_tb(error.__traceback__)
    lines = (_line(*each) for each in frames if not callers.is_plugin(each[0].f_globals))
    return FailedImport(
        f"{type(error).__name__}: {' '.join(str(error).split())[:200]}",
        error.name if isinstance(error, ModuleNotFoundError) else None,
        importers,
        tuple(each for each in lines if setup.owns(each[0])),
    )


def _line(frame: FrameType, line: int) -> tuple[str, int]:
    file = frame.f_code.co_filename
    return (file if file.startswith("<") else os.path.realpath(file)), line
