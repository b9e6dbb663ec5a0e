"""Hashes some of a project's definitions, together with all the project's code that they use.

A hash changes with what the code does. It stays the same if a comment is edited, a variable or a
function is renamed or moved, or a neighbour in the same file changes.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePath

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Import
from pytest_triton_sim.discovery.top_level import Module, Statement, read_module
from pytest_triton_sim.system.files import relative

#: A statement, with which of its names is meant; or the name of something outside the project.
_Target = tuple[Statement, int] | str
#: Files of these kinds may hold an operator's tile sizes, or a test's shapes.
_DATA_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".txt")


class CodeDigests:
    """Hashes code by following names through a project. A definition is given as `file::name`."""

    def __init__(self, project: Project) -> None:
        self.project = project
        # Cached for this project alone, which a decorator on the methods would not be.
        self.module = functools.cache(self._read_module)
        self.of_definitions = functools.cache(self._hash_definitions)
        self.of_statements = functools.cache(self._hash)
        self.used_by = functools.cache(self._find_used)
        self._contents = functools.cache(self._read_contents)

    def name_of(self, file: Path, name: str) -> str:
        return f"{relative(file, self.project.root)}::{name}"

    def statements_for(self, file: Path, name: Dotted) -> list[Statement]:
        """The project's statements that a name may stand for in a file."""
        return [each[0] for each in self._look_up(file, name, ()) if not isinstance(each, str)]

    def imported_by(self, statement: Statement) -> Iterator[tuple[Path, str]]:
        """Yields each name that a statement takes from another file, with that file."""
        imports = self.module(statement.file).imports
        for name in statement.code.uses:
            ways = [(imported, name[1:]) for imported in imports.get(name[0], ())]
            ways += ((imported, name) for imported in imports.get("*", ()))
            for imported, attributes in ways:
                for file, path in self._sources(statement.file, imported, attributes):
                    if path and self.statements_for(file, path[:1]):
                        yield file, path[0]

    def _find_used(self, roots: tuple[Statement, ...]) -> frozenset[Statement]:
        """Some statements, and all that they use."""
        found, pending = set(roots), list(roots)
        while pending:
            for target in self._contents(pending.pop())[1]:
                if not isinstance(target, str) and target[0] not in found:
                    found.add(target[0])
                    pending.append(target[0])
        return frozenset(found)

    def _hash_definitions(self, definitions: tuple[str, ...]) -> str | None:
        """The hash of some definitions, or None if one of them is gone."""
        statements: list[Statement] = []
        for definition in definitions:
            file, _, name = definition.rpartition("::")
            found = self.statements_for(self.project.spell(self.project.root / file), (name,))
            if not found:
                return None
            statements += found
        return self._hash(tuple(statements))

    def _hash(self, roots: tuple[Statement, ...], without: Collection[Statement] = ()) -> str:
        """The hash of some statements and of all that they use, up to those to do `without`."""
        numbers = {statement: number for number, statement in enumerate(dict.fromkeys(roots))}
        words: list[object] = []
        pending = list(numbers)
        for statement in pending:  # It grows as we go.
            own, targets = self._contents(statement)
            words.append(own)
            for target in targets:
                if isinstance(target, str):
                    words.append(target)
                elif target[0] not in without:
                    used, which = target
                    if used not in numbers:
                        numbers[used] = len(numbers)
                        pending.append(used)
                    words.append((numbers[used], which))
        return hashlib.sha256(ascii(words).encode()).hexdigest()[:12]

    def _read_module(self, file: Path) -> Module:
        try:
            return read_module(file, sources.parse(self.project.source(file)))
        except sources.SourceError:
            return Module()

    def _read_contents(self, statement: Statement) -> tuple[list[str], list[_Target]]:
        """The hashes of a statement's own code and data files, and what its names stand for."""
        code, file = statement.code, statement.file
        data = [
            hashlib.sha256(b"".join(self.project.source(path).data.split())).hexdigest()
            for text in code.strings
            for path in self._find_data(file, text)
        ]
        targets = [t for name in code.uses for t in list(self._look_up(file, name, ())) or name[:1]]
        return [code.outline, *data], targets

    def _look_up(self, file: Path, name: Dotted, trail: Sequence[object]) -> Iterator[_Target]:
        """What a name may stand for in a file. The `trail` ends a circle of imports."""
        if (file, name[0]) in trail:
            return
        module, trail = self.module(file), [*trail, (file, name[0])]
        for statement in module.by_name.get(name[0], ()):
            yield statement, statement.binds.index(name[0]) if name[0] in statement.binds else -1
        for imported in module.imports.get(name[0], ()):
            yield from self._follow(file, imported, name[1:], trail)
        for imported in module.imports.get("*", ()):
            if self.project.locate(file, imported):
                yield from self._follow(file, imported, name, trail)

    def _follow(
        self, file: Path, imported: Import, attributes: Dotted, trail: Sequence[object]
    ) -> Iterator[_Target]:
        """What the attributes of an imported name may stand for."""
        if not self.project.locate(file, imported, _path_in(imported, attributes)):
            yield ".".join((*imported.module, imported.member or ""))
        for source, path in self._sources(file, imported, attributes):
            if path:
                yield from self._look_up(source, path, trail)
            else:  # The module itself is handed around, so any of its code may be used.
                yield from ((each, 0) for each in self.module(source).statements)

    def _sources(
        self, file: Path, imported: Import, attributes: Dotted
    ) -> Iterator[tuple[Path, Dotted]]:
        """Yields each file that an imported name's attributes lead through, with those left."""
        path = _path_in(imported, attributes)
        chain = self.project.locate(file, imported, path)
        module = chain[-1] if chain else None
        while module:
            if source := self.project.module_file(module):
                yield source, path
            module, path = self.project.submodule(module, path[0]) if path else None, path[1:]

    def _find_data(self, file: Path, text: str) -> Iterator[Path]:
        """The data files that a string may name: in or just below any folder above its file."""
        if not text.endswith(_DATA_SUFFIXES) or "\n" in text or PurePath(text).is_absolute():
            return
        listing, root = self.project.listing, self.project.root
        above = [each for each in file.parents if each.is_relative_to(root)] or [file.parent, root]
        below = [
            folder / name
            for folder in above
            for name, is_folder in listing(folder).items()
            if is_folder and not sources.ignored_by_default(folder / name)
        ]
        for folder in dict.fromkeys([*above, *below]):
            path = folder / text
            if self.project.has_file(path.parent, path.name):
                yield path


def _path_in(imported: Import, attributes: Dotted) -> Dotted:
    """The names that lead from an imported module to the attributes of what was imported."""
    return (imported.member, *attributes) if imported.member else attributes
