"""Caches the project's bytecode, and where each function ends, by the content of its file.

Python's own `.pyc` goes by a file's size and time to the second, which an edit may leave as they
were. And Triton tokenizes each kernel twice to find its end, which is much of a library's import.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.machinery
import inspect
import json
import marshal
import sys
import types
from pathlib import Path
from typing import Any

from pytest_triton_sim.recording.child import bodies
from pytest_triton_sim.recording.job import DriverSetup
from pytest_triton_sim.workspace import cache

_MAX_EXTENTS = 20_000
_EXTENTS_KEY = hashlib.sha256(f"extents {sys.version}".encode()).hexdigest()
_folder: list[Path] = []
#: The lines that a function has, by a hash of its file from its first line on.
_new_extents: dict[str, int] = {}


def install(setup: DriverSetup) -> None:
    _folder.append(Path(setup.memos))
    _marking_code()  # Once for all forks, and before reads are watched.
    bodies.install()
    real_get_code, real_getblock = importlib.machinery.SourceFileLoader.get_code, inspect.getblock

    def get_code(loader: Any, name: str) -> types.CodeType | None:
        path = loader.get_filename(name)
        # A loader of the project's own may do anything with the text.
        if setup.owns(path) and type(loader) is importlib.machinery.SourceFileLoader:
            return _compiled(path)
        return real_get_code(loader, name)

    def getblock(lines: list[str]) -> list[str]:
        key, known = _hash("".join(lines))[:24], _extents()
        if key not in known:
            known[key] = _new_extents[key] = len(real_getblock(lines))
        return lines[: known[key]]

    importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]
    inspect.getblock = getblock  # type: ignore[assignment]


def save() -> None:
    """Shares what this process has found. Its forks look again, for what others have."""
    _extents.cache_clear()
    if _new_extents:
        latest = list((_extents() | _new_extents).items())[-_MAX_EXTENTS:]
        cache.write(_folder[0], _EXTENTS_KEY, json.dumps(dict(latest)).encode())
        _new_extents.clear()
        _extents.cache_clear()


@functools.cache
def _extents() -> dict[str, int]:
    return dict(json.loads(cache.read(_folder[0], _EXTENTS_KEY) or "{}"))


def _compiled(path: str) -> types.CodeType:
    source = Path(path).read_bytes()
    key = _hash(repr((path, source, sys.version, sys.flags.optimize, _marking_code())))
    if known := cache.read(_folder[0], key):
        code: types.CodeType = marshal.loads(known)
        return code
    marked = bodies.mark(ast.parse(source, path)) if b"jit" in source else source
    code = compile(marked, path, "exec", dont_inherit=True)
    cache.write(_folder[0], key, marshal.dumps(code))
    return code


def _marking_code() -> str:
    """A hash of our code that marks the bytecode."""
    return cache.own_code("recording")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
