"""Works out which of the project's files are loaded when a driver's file runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from pytest_triton_sim.discovery.helpers import Helpers
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Outline
from pytest_triton_sim.discovery.reach import Reach

_DYNAMIC_IMPORTS = frozenset({"importlib", "__import__", "runpy", "importorskip", "pkgutil"})


class Loading:
    """Follows a file's imports, its conftests, and the helpers that it expects on the path."""

    def __init__(
        self, files: Sequence[Path], project: Project, reach: Reach, helpers: Helpers
    ) -> None:
        self._project = project
        self._helpers = helpers
        self._conftests = {file for file in files if file.name == "conftest.py"}
        self._dynamic = {file for word in _DYNAMIC_IMPORTS for file in reach.files_with(word)}
        self._closure = functools.cache(lambda file: frozenset(project.closure(file)))
        self._may_load_anything = functools.cache(self._find_may_load_anything)
        self.imported_by = functools.cache(self._find_imported)
        self.loaded_by = functools.cache(self._find_loaded)

    def conftests_of(self, file: Path) -> set[Path]:
        return self._conftests.intersection(folder / "conftest.py" for folder in file.parents)

    def helpers_of(self, driver: Path) -> dict[str, str]:
        """The helpers of all that a driver loads, by name. Of two of a name, its own wins."""
        files = [*sorted(self.loaded_by(driver)), driver]
        return {name: str(path) for name, path in self._helpers.of_all(files).items()}

    def parses(self, file: Path) -> bool:
        return isinstance(self._project.outline(file), Outline)

    def may_load(self, driver: Path, module: Path) -> bool:
        return module in self.loaded_by(driver) or self._may_load_anything(driver)

    def _find_may_load_anything(self, driver: Path) -> bool:
        """Whether its imports are unknown, as it does not parse or modules' names are computed."""
        return not self.parses(driver) or not self.loaded_by(driver).isdisjoint(self._dynamic)

    def _find_imported(self, file: Path) -> frozenset[Path]:
        """The files that a file's own import statements name."""
        return frozenset((*self._project.imports(file), *self._helpers.of(file).values()))

    def _find_loaded(self, driver: Path) -> frozenset[Path]:
        """The file, its conftests, and all that they import at any depth."""
        starts = [driver, *self.conftests_of(driver)]
        # Many drivers import the same few modules, whose closures are then found once.
        imported = {file for start in starts for file in self.imported_by(start)}
        return frozenset(starts).union(imported, *map(self._closure, imported))
