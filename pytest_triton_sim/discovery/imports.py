"""Keeps the outlines of a project's files, and finds the local modules that each imports."""

# Resolving a link would change how ids are spelled, and Path's tests raise without permission.
# ruff: noqa: PTH100, PTH114

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

from pytest_triton_sim.discovery.analyser import analyse
from pytest_triton_sim.discovery.outline import Import, LexicalScope, Outline
from pytest_triton_sim.discovery.sources import (
    SourceError,
    SourceFile,
    ignored_by_default,
    listing,
    load,
)

# Projects often have a folder named like one of these, as in `ops/triton/`.
INSTALLED = sys.stdlib_module_names | {"triton", "torch", "torch_npu", "numpy", "pytest"}
_PACKAGE_DEPTH = 4


class Project:
    """The source under `root`. A file is read and parsed once, so later edits are not seen.

    A module is a `.py` file, or the folder of a package. `search_paths` are like `sys.path`.
    Without `reach`, outlines omit their definitions, which only the search for drivers needs.
    `outer_tests` are the folders of its tests that lie outside the root.
    """

    def __init__(
        self,
        root: Path,
        search_paths: Sequence[Path] = (),
        reach: bool = True,
        outer_tests: Sequence[Path] = (),
    ) -> None:
        self.root = Path(os.path.abspath(root))
        self.outer_tests = tuple(outer_tests)
        self._real_root = self.root.resolve()
        self._search_paths = [self.spell(self.root / path) for path in search_paths]
        self._outlines: dict[str, Outline | SourceError] = {}
        self.analyse: Callable[[SourceFile], Outline | SourceError]
        self.analyse = partial(analyse, with_definitions=reach)
        # Cached for this project alone, which a decorator on the methods would not be.
        self.listing = cache(listing)
        self.source = cache(load)
        self._real_path = cache(self._find_real_path)
        self._imports = cache(self._find_imports)
        self._closure = cache(self._find_closure)
        self._top_level = cache(self._find_top_level)
        self._ancestors = cache(lambda f: [p for p in (f, *f.parents) if self._holds(p)])
        self._added_folders = cache(self._find_added_folders)
        self.submodule = cache(self._find_submodule)

    def imports(self, file: Path) -> list[Path]:
        """The files under the root that an import anywhere in `file` runs, sorted."""
        return list(self._imports(self.spell(file)))

    def closure(self, file: Path) -> list[Path]:
        """What `file` imports, what those import, and so on; sorted, and without `file`."""
        return list(self._closure(self.spell(file)))

    def spell(self, path: Path) -> Path:
        """The absolute path, through `root` if it leads there by way of a link."""
        absolute = os.path.abspath(path)
        if absolute == str(path) and absolute.startswith(f"{self.root}{os.sep}"):
            return path  # The usual case, and pathlib is slow.
        path = Path(absolute)
        if not path.is_relative_to(self.root):
            real = Path(os.path.realpath(path))
            if real.is_relative_to(self._real_root):
                return self.root / real.relative_to(self._real_root)
        return path

    def outline(self, file: Path) -> Outline | SourceError:
        real = self._real_path(file)
        if real not in self._outlines:
            self._outlines[real] = self.analyse(self.source(file))
        return self._outlines[real]

    def parsed(self, file: Path) -> Outline:
        """The outline of a file, which is empty if the file does not parse."""
        found = self.outline(file)
        return found if isinstance(found, Outline) else Outline(LexicalScope("module", file))

    def remember(self, file: Path, found: Outline | SourceError) -> None:
        """Take an outline that another process made."""
        self._outlines.setdefault(self._real_path(file), found)

    def module_file(self, module: Path) -> Path | None:
        """The file that importing `module` runs. A namespace package has none."""
        if module.suffix == ".py":
            return module
        return module / "__init__.py" if self.is_package(module) else None

    def import_root(self, folder: Path) -> Path:
        """The first folder from here upwards that is not a package."""
        return next((f for f in (folder, *folder.parents) if not self.is_package(f)), folder)

    def package_root(self, file: Path) -> Path | None:
        """The folder above the file's package, whose subfolders may lack an `__init__.py`."""
        if self.is_package(file.parent):
            return self.import_root(file.parent)
        inner = next(filter(self.is_package, self._ancestors(file.parent)), None)
        return inner and self.import_root(inner)

    def locate(self, file: Path, statement: Import, wanted: Sequence[str] = ()) -> list[Path]:
        """The modules on the way to `statement.module`, itself last; empty if it is not local."""
        if statement.level:
            if statement.level > len(file.parents):
                return []
            starts, names = [file.parents[statement.level - 1]], statement.module
        elif statement.module[0] in INSTALLED:
            return []
        else:
            added = self._added_folders(file)
            starts = self._top_level(file.parent, added, statement.module[0])
            names = statement.module[1:]
        chains = [self._descend(start, names) for start in starts]
        chains = [chain for chain in chains if len(chain) > len(names)]
        if chains and not self.module_file(chains[0][-1]):
            # A namespace package is spread over folders: take the one that has what is wanted.
            return max(chains, key=lambda chain: len(self._descend(chain[-1], wanted)))
        return chains[0] if chains else []

    def _holds(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (self.root, *self.outer_tests)))

    def _descend(self, start: Path, names: Sequence[str]) -> list[Path]:
        chain = [start]
        for name in names:
            if not (module := self.submodule(chain[-1], name)):
                break
            chain.append(module)
        return chain

    def _find_real_path(self, path: Path) -> str:
        """The path without links. Each folder is resolved once, for all that it holds."""
        if path.name in ("", "..") or os.path.islink(path):
            return os.path.realpath(path)
        return self._real_path(path.parent).rstrip(os.sep) + os.sep + path.name

    def has_file(self, folder: Path, name: str) -> bool:
        return self.listing(folder).get(name) is False

    def is_package(self, folder: Path) -> bool:
        return self.has_file(folder, "__init__.py")

    def _find_submodule(self, folder: Path, name: str) -> Path | None:
        entries = self.listing(folder)
        is_folder = entries.get(name, False)
        if f"{name}.py" in entries and not (is_folder and self.is_package(folder / name)):
            return folder / f"{name}.py"
        return folder / name if is_folder else None

    def _find_top_level(self, folder: Path, added: tuple[Path, ...], name: str) -> list[Path]:
        """What `import name` may mean in `folder`, likeliest first."""
        base = self.import_root(folder)  # pytest's prepend mode puts it on sys.path.
        ancestors = self._ancestors(folder)
        places = [*added, base, *self._search_paths, self.root, self.root / "src", *ancestors]
        places += [ancestor / "src" for ancestor in ancestors]
        found = [self.submodule(place, name) for place in dict.fromkeys(places)]
        if name == self.root.name:
            found.append(self.root)
        found.append(self._packages.get(name))  # As in `python/lib/lib/`, once it is installed.
        return sorted(filter(None, found), key=lambda module: not self.module_file(module))

    @cached_property
    def _packages(self) -> dict[str, Path]:
        """The outermost packages near the root, by name. The nearest of a name wins."""
        packages: dict[str, Path] = {}
        level = [self.root]
        for _ in range(_PACKAGE_DEPTH):
            inside = (f / n for f in level for n, is_dir in self.listing(f).items() if is_dir)
            folders = sorted(folder for folder in inside if not ignored_by_default(folder))
            for package in filter(self.is_package, folders):
                packages.setdefault(package.name, package)
            level = [folder for folder in folders if not self.is_package(folder)]
        return packages

    def _find_added_folders(self, file: Path) -> tuple[Path, ...]:
        """Folders that the file or a conftest may put on sys.path: those that its strings name."""
        ancestors = self._ancestors(file.parent)
        words = sorted(self.parsed(file).path_parts)
        reached = {self._real_path(folder): folder for folder in ancestors}
        folders = list(ancestors)
        for folder in folders:  # It grows as we go.
            for child in (folder / word for word in words if self.listing(folder).get(word)):
                if reached.setdefault(self._real_path(child), child) is child:
                    folders.append(child)
        for folder in ancestors:
            if file.name != "conftest.py" and "conftest.py" in self.listing(folder):
                folders += self._added_folders(folder / "conftest.py")
        return tuple(folders[len(ancestors) :])

    def _find_imports(self, file: Path) -> list[Path]:
        files = {
            self.module_file(module)
            for statement in set(self.parsed(file).imports)
            for module in self._modules_run(file, statement)
        }
        return sorted(f for f in files if f and f != file and self._holds(f))

    def _modules_run(self, file: Path, statement: Import) -> Iterator[Path]:
        if not (chain := self.locate(file, statement, [statement.member or ""])):
            return
        yield from chain
        members = frozenset({statement.member or ""})
        if statement.member == "*" and self.is_package(chain[-1]):
            members = self.parsed(chain[-1] / "__init__.py").exported or members
        yield from filter(None, (self.submodule(chain[-1], member) for member in members))

    def _find_closure(self, file: Path) -> list[Path]:
        # By real path, or a link to a folder above it would lead on for ever.
        reached, pending = {self._real_path(file)}, [file]
        for each in pending:
            for imported in self._imports(each):
                if (real := self._real_path(imported)) not in reached:
                    reached.add(real)
                    pending.append(imported)
        return sorted(pending[1:], key=lambda each: each.parts)
