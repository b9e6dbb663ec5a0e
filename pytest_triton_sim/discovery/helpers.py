"""Finds the helper modules that a file imports by name, though they lie in another folder.

Their authors run with that folder on the path. A module is taken for such a helper only if the
import is unconditional and the module has every name that the file uses of it.
"""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_triton_sim.discovery.imports import INSTALLED, Project
from pytest_triton_sim.discovery.outline import Import


class Helpers:
    """The project's modules by name, and the helpers that each file needs."""

    def __init__(self, files: Sequence[Path], project: Project) -> None:
        self._project = project
        self._named: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._named[module_path(file).name].append(file)
        self._matches = functools.cache(self._match)

    def nearest_named(self, name: str, file: Path) -> list[Path]:
        """The files of the other modules of a name, the nearest to this file first."""
        others = (each for each in self._named.get(name, ()) if each != file)
        return sorted(others, key=lambda each: (_steps(file, each), each))

    def of(self, file: Path) -> dict[str, Path]:
        """The file of each module that a file may be unable to import."""
        return {name: path for name, path in self._matches(file).items() if path}

    def of_all(self, files: Sequence[Path]) -> dict[str, Path]:
        """The helpers of files that are loaded together. Of two of a name, the later file's wins.

        A project may patch a library from a subpackage of that library's name. It is no helper, as
        some file then uses names that it lacks.
        """
        found = {name: path for file in files for name, path in self.of(file).items()}
        unmatched = {name for x in files for name, path in self._matches(x).items() if not path}
        return {
            name: path
            for name, path in found.items()
            if name not in unmatched or not self._project.is_package(module_path(path).parent)
        }

    def _match(self, file: Path) -> dict[str, Path | None]:
        """For each import that a local module is named like, the nearest one that fits, if any."""
        wanted: dict[str, set[str]] = defaultdict(set)
        for module, member in self._members(file):
            if module in self._named and module not in INSTALLED:
                wanted[module].add(member)
        found = {}
        for module, members in wanted.items():
            fitting = (x for x in self.nearest_named(module, file) if self._has(x, members))
            found[module] = next(fitting, None)
        return found

    def _members(self, file: Path) -> Iterator[tuple[str, str]]:
        """Each top-level module that the file always imports, with each name that it uses of it."""
        outline = self._project.parsed(file)
        for each in outline.module.star_imports:
            if isinstance(each.value, Import) and not each.value.level:
                yield each.value.module[0], (*each.value.module, "*")[1]
        bound = [each for scope in outline.scopes for each in scope.bindings.items()]
        for name, (first, *_) in bound:
            if first.conditional or not isinstance(first.value, Import) or first.value.level:
                continue
            top, *below = *first.value.module, *filter(None, [first.value.member])
            if top not in self._named:
                continue
            if below:
                yield top, below[0]
            else:  # It is `import top`, so the names follow as attributes.
                for scope in outline.scopes:
                    yield from ((top, use[1]) for use in scope.uses if use[0] == name and use[1:])

    def _has(self, file: Path, members: set[str]) -> bool:
        """Whether a module defines all these names, or has submodules for the rest."""
        scope = self._project.parsed(file).module
        lacking = members - scope.bindings.keys() - scope.variables - {"*"}
        is_package = file.name == "__init__.py"
        return all(is_package and self._project.submodule(file.parent, x) for x in lacking)


def module_path(file: Path) -> Path:
    """A module's file without its suffix, or a package's folder."""
    return file.parent if file.name == "__init__.py" else file.with_suffix("")


def _steps(start: Path, end: Path) -> tuple[int, int]:
    """How many folders the path from one file to another goes up, and how many it has in all."""
    parts = Path(os.path.relpath(module_path(end).parent, start.parent)).parts
    return parts.count(".."), len(parts)
