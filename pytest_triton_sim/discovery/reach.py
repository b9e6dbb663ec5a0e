"""Which code may lead to a kernel, judged by the names that top-level definitions mention.

Going by names and not by resolved imports sees through the dispatch layers of real libraries,
which swap in one back end's function or class for another of the same name at run time.
"""

from __future__ import annotations

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.discovery.expressions import dotted
from pytest_triton_sim.discovery.outline import BLOCKS
from pytest_triton_sim.discovery.sources import SourceError, parse, read

#: The name of the code that runs when a file is run.
SCRIPT = "<script>"

_WORD = re.compile(r"[^\W\d]\w*")
_LIBRARIES = frozenset({"torch", "F", "np", "numpy", "math", "tl", "triton"})
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
#: Methods that frameworks call, whose names say nothing about who uses the class.
_FRAMEWORK_METHODS = re.compile(r"__|test|(apply|backward|forward|run|setup_context)$")


@dataclass(frozen=True, eq=False)
class Unit:
    """A top-level function, class or variable, a method, or a file's script code.

    It reads `names`, and `members`: attributes, and strings such as `getattr` takes. Those
    `of_libraries` are read from torch and the like alone. A class has the words of its `methods`.
    """

    file: Path
    name: str
    names: frozenset[str]
    members: frozenset[str]
    parameters: frozenset[str] = frozenset()
    of_libraries: frozenset[str] = frozenset()
    is_method: bool = False
    is_variable: bool = False
    bases: tuple[str, ...] = ()
    methods: dict[str, frozenset[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    units: tuple[Unit, ...] = ()
    imported: frozenset[str] = frozenset()
    parses: bool = True

    @functools.cached_property
    def defined(self) -> frozenset[str]:
        return frozenset(unit.name for unit in self.units if not unit.is_method)

    @functools.cached_property
    def mentioning(self) -> dict[str, list[Unit]]:
        units = defaultdict(list)
        for unit in self.units:
            for word in unit.names | unit.members | unit.parameters:
                units[word].append(unit)
        return units


@dataclass(frozen=True)
class _Way:
    """The `methods` of a class that lead to a kernel, and its `others`."""

    methods: frozenset[str]
    others: frozenset[str]


class Reach:
    def __init__(self, files: Sequence[Path]) -> None:
        self.words: dict[Path, frozenset[str]] = {}
        self.files_with: dict[str, list[Path]] = defaultdict(list)
        self.contents = functools.cache(_contents)
        self._users = functools.cache(self._find_users)
        for file in files:
            try:
                self.words[file] = frozenset(_WORD.findall(read(file)))
            except SourceError:
                continue
            for word in self.words[file]:
                self.files_with[word].append(file)

    def rings(self, file: Path, name: str) -> Iterator[list[Unit]]:
        """The units that mention a name, then those that mention them, and so on outwards."""
        seen: set[Unit] = set()
        # `torch.argsort` may be dispatched to a wrapper of that name, but never to a kernel.
        ring = [unit for unit in self._users(file, name) if name not in unit.of_libraries]
        while ring := [unit for unit in dict.fromkeys(ring) if unit not in seen]:
            seen.update(ring)
            yield [unit for unit in ring if not unit.is_method]
            ring = [user for unit in ring for user in self._users_of(unit)]

    def leading(self, file: Path, name: str, found: Collection[Unit]) -> Collection[Unit]:
        """Those of the `found` units that do more than share a class with the way to a name.

        The way ends at a unit that calls other methods of such a class, and none that lead on.
        """
        if not any(len(unit.methods) > 1 for unit in found):
            return found
        pending = [(unit, _narrowed(unit, {name})) for unit in self._users(file, name)]
        seen = set(pending)
        for unit, way in pending:  # It grows as we go.
            for user in self._users_of(unit) if unit in found or unit.is_method else ():
                if way is None or way.methods & user.members:
                    step = user, _narrowed(user, way.methods if way else {unit.name})
                elif way.others & user.members:
                    continue
                else:
                    step = user, way
                if step not in seen:
                    seen.add(step)
                    pending.append(step)
        return {unit for unit, _ in seen}

    def _users_of(self, unit: Unit) -> list[Unit]:
        if not unit.is_method:
            return self._users(unit.file, unit.name) or self._users_of_bases(unit)
        # A back end's method stands in for the library's function of the same name.
        files = (f for f in self.files_with.get(unit.name, ()) if not f.name.startswith("test"))
        units = (each for file in files for each in self.contents(file).units)
        return [each for each in units if each.name == unit.name and not each.is_method]

    def _users_of_bases(self, unit: Unit) -> list[Unit]:
        """A class that nothing names is registered as a back end of the class that it extends."""
        return [
            user
            for base in unit.bases
            for file in self.files_with.get(base, ())
            if base in self.contents(file).defined
            for user in self._users(file, base)
            if base not in user.bases
        ]

    def _find_users(self, home: Path, name: str) -> list[Unit]:
        users = []
        for file in self.files_with.get(name, ()):
            contents = self.contents(file)
            if file != home and name in contents.defined and name not in contents.imported:
                # That file has a thing of its own by this name, which may only pass ours on.
                own = (unit for unit in contents.mentioning.get(name, ()) if unit.name == name)
                users += [unit for unit in own if unit.is_variable and name in unit.members]
                continue
            visible = file == home or not contents.imported.isdisjoint((name, "*"))
            is_fixture = file == home or home.name == "conftest.py"
            users += [
                unit
                for unit in contents.mentioning.get(name, ())
                if name in unit.members
                or (visible and name in unit.names)
                or (is_fixture and name in unit.parameters)
            ]
        return users


def _narrowed(unit: Unit, words: Collection[str]) -> _Way | None:
    """The way through a class to any of the words. None if any use of the unit may lead there."""
    methods: set[str] = set()
    while more := {
        name
        for name, own in unit.methods.items()
        if name not in methods and not (own.isdisjoint(words) and own.isdisjoint(methods))
    }:
        methods |= more
    if not methods or any(_FRAMEWORK_METHODS.match(name) for name in methods):
        return None
    others = (name for name in unit.methods.keys() - methods if not _FRAMEWORK_METHODS.match(name))
    return _Way(frozenset(methods), frozenset(others))


def _contents(file: Path) -> Contents:
    try:
        tree = parse(file)
    except SourceError:
        # It may mention anything. As a driver it then fails, and the reason has the cause.
        words = frozenset(_WORD.findall(file.read_bytes().decode("utf-8", "replace")))
        return Contents((Unit(file, "test", words, words),), parses=False)
    return Contents(tuple(_units(file, tree.body)), frozenset(_imported_names(tree)))


def _imported_names(tree: ast.Module) -> Iterator[str]:
    statements: list[ast.AST] = [tree]
    for statement in statements:  # It grows as we go.
        if isinstance(statement, ast.ImportFrom):
            yield from (alias.name for alias in statement.names)
        for block in BLOCKS:
            statements += getattr(statement, block, ())


def _units(file: Path, statements: Sequence[ast.AST]) -> Iterator[Unit]:
    for statement in statements:
        if isinstance(statement, _DEFINITIONS):
            bases = (dotted(base) for base in getattr(statement, "bases", ()))
            unit = _unit(file, statement.name, statement)
            body = statement.body if isinstance(statement, ast.ClassDef) else ()
            methods = [_unit(file, m.name, m) for m in body if isinstance(m, _DEFINITIONS)]
            yield replace(
                unit,
                bases=tuple(base[-1] for base in bases if base),
                methods={method.name: method.names | method.members for method in methods},
            )
            for method in methods:
                if not _FRAMEWORK_METHODS.match(method.name):
                    yield replace(method, is_method=True)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                if alias.asname:
                    yield Unit(file, alias.asname, frozenset({alias.name}), frozenset())
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for node in (node for target in targets for node in ast.walk(target)):
                if isinstance(node, ast.Name) and node.id != "__all__":
                    yield replace(_unit(file, node.id, statement), is_variable=True)
            yield _script_unit(file, statement)
        elif _is_main_guard(statement):
            yield _unit(file, SCRIPT, statement)
        else:
            yield _script_unit(file, statement)
            if isinstance(statement, ast.stmt | ast.ExceptHandler):
                yield from _units(file, list(ast.iter_child_nodes(statement)))


def _unit(file: Path, name: str, tree: ast.AST) -> Unit:
    names, members, parameters, of_libraries = (set[str]() for _ in range(4))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.name)
        elif isinstance(node, ast.Attribute):
            is_theirs = isinstance(node.value, ast.Name) and node.value.id in _LIBRARIES
            (of_libraries if is_theirs else members).add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            members.add(node.value[:200])
        elif isinstance(node, ast.arg):
            parameters.add(node.arg)
    return Unit(
        file,
        name,
        frozenset(names),
        frozenset(members | of_libraries),
        frozenset(parameters),
        frozenset(of_libraries - members - names),
    )


def _script_unit(file: Path, statement: ast.AST) -> Unit:
    """Only what top-level code calls: `op = Function.apply` runs nothing."""
    names: set[str] = set()
    members: set[str] = set()
    pending = [statement]
    for node in pending:
        if isinstance(node, ast.Call):
            callee = _unit(file, SCRIPT, node.func)
            names |= callee.names
            members |= callee.members
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))
    return Unit(file, SCRIPT, frozenset(names), frozenset(members))


def _is_main_guard(statement: ast.AST) -> bool:
    return isinstance(statement, ast.If) and any(
        isinstance(node, ast.Constant) and node.value == "__main__"
        for node in ast.walk(statement.test)
    )
