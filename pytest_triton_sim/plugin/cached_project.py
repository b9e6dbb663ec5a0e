"""A `Project` that parses a file only if it has changed, and that notes what it has read."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery import outline, sources
from pytest_triton_sim.discovery.analyser import analyse
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Outline
from pytest_triton_sim.discovery.sources import SourceError, SourceFile
from pytest_triton_sim.recording import inputs
from pytest_triton_sim.workspace import cache


class CachedProject(Project):
    """Its outlines are kept in the folder `store`, if there is one."""

    def __init__(
        self,
        root: Path,
        search_paths: Sequence[Path],
        outer_tests: Sequence[Path],
        store: Path | None,
    ) -> None:
        self._store = store
        self._inputs: dict[str, str] = {}
        super().__init__(root, search_paths, outer_tests=outer_tests)
        self.analyse = self._analyse
        self.source = functools.cache(self._load)
        self._entries = functools.cache(sources.listing)
        self._has_file = functools.cache(self._look_for)
        self.listing = functools.cache(self._list)

    def take_inputs(self) -> dict[str, str]:
        """The fingerprints of what has been read since the last call. See `recording/inputs.py`."""
        taken, self._inputs = self._inputs, {}
        return taken

    def has_file(self, folder: Path, name: str) -> bool:
        """Depends on that file alone, as the folder may be one such as /tmp."""
        return self._has_file(folder, name)

    def _look_for(self, folder: Path, name: str) -> bool:
        found = self._entries(folder).get(name) is False
        self._inputs[f"file:{folder / name}"] = inputs.of_value(found)
        return found

    def _load(self, path: Path) -> SourceFile:
        source = sources.load(path)
        self._inputs[f"source:{path}"] = inputs.of_value(inputs.describe_source(source))
        return source

    def _list(self, folder: Path) -> dict[str, bool]:
        entries = self._entries(folder)
        self._inputs[f"modules:{folder}"] = inputs.of_value(inputs.importable(entries))
        return entries

    def _analyse(self, source: SourceFile) -> Outline | SourceError:
        if self._store is None:
            return analyse(source, with_definitions=True)
        tools = f"outline {sys.version} {cache.own_code('discovery')}".encode()
        key = hashlib.sha256(b"\0".join([tools, os.fsencode(source.path), source.data])).hexdigest()
        if not source.problem and (known := cache.read(self._store, key)):
            with contextlib.suppress(pickle.UnpicklingError):
                return _OutlineReader(io.BytesIO(known)).load()  # type: ignore[no-any-return]
        found = analyse(source, with_definitions=True)
        if isinstance(found, Outline):
            with contextlib.suppress(RecursionError):
                cache.write(self._store, key, pickle.dumps(found))
        return found


class _OutlineReader(pickle.Unpickler):
    """Builds outlines and nothing else, so that no entry of the cache can run code here."""

    def find_class(self, module: str, name: str) -> Any:
        found = getattr(outline, name, None) if module == outline.__name__ else None
        if isinstance(found, type) and found.__module__ == module:
            return found
        if module.startswith("pathlib") and name == type(Path()).__name__:
            return type(Path())
        raise pickle.UnpicklingError(f"{module}.{name} is no part of an outline")
