"""Follows a name through aliases and imports to what it may stand for."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Binding, Import, LexicalScope, Reference

# A function or class of the project, or the full name of something outside it.
Referent = LexicalScope | Dotted

# Modules that define an alias by each other's (`x = other.x.y`) would make names grow for ever.
_MAX_STEPS = 10_000
_END = sys.maxsize  # A position after every statement.


@dataclass(frozen=True)
class _Lookup:
    """A name to look up, at a time between two statements."""

    #: The scope to look in, or a module's file or folder.
    owner: LexicalScope | Path
    name: Dotted
    #: The position of the earliest statement at which the name may be read.
    first: int = _END
    #: The position of the latest one.
    last: int = _END


class Resolver:
    """Finds what names refer to. Every branch of an `if` or `try` counts, so there may be many."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._resolve = functools.cache(self._find_referents)

    def at(self, reference: Reference) -> frozenset[Referent]:
        """What a name is when one statement runs."""
        return self._resolve(_referred(reference))

    def anywhere(self, scope: LexicalScope, name: Dotted) -> frozenset[Referent]:
        """All that a name may ever be in `scope`."""
        return self._resolve(_lookup_of(scope, name, 0, _END))

    def _find_referents(self, start: _Lookup) -> frozenset[Referent]:
        referents: set[Referent] = set()
        seen, pending = {start}, [start]
        while pending and len(seen) < _MAX_STEPS:
            for step in self._steps(pending.pop()):
                if not isinstance(step, _Lookup):
                    referents.add(step)
                elif step not in seen:
                    seen.add(step)
                    pending.append(step)
        return frozenset(referents)

    def _steps(self, lookup: _Lookup) -> Iterator[_Lookup | Referent]:
        owner, name = lookup.owner, lookup.name
        if isinstance(owner, Path):
            yield from self._in_module(owner, name)
            return
        for binding in _in_force(owner.bindings.get(name[0], []), lookup):
            value, rest = binding.value, name[1:]
            if isinstance(value, Import):
                yield self._imported(owner.file, value, rest)
            elif isinstance(value, Reference):
                yield _referred(value, rest)
            elif value and rest and value.kind == "class":
                yield _Lookup(value, rest)
            elif value:
                yield value
        if owner.star_imports:
            yield from self._from_stars(owner, lookup)

    def _imported(self, file: Path, statement: Import, rest: Dotted) -> _Lookup | Dotted:
        name = (*statement.module, *filter(None, [statement.member]), *rest)
        # All of the name helps to pick among the folders of a namespace package.
        located = self.project.locate(file, statement, name[len(statement.module) :])
        return _Lookup(located[-1], name[len(statement.module) :]) if located else name

    def _in_module(self, module: Path, name: Dotted) -> Iterator[_Lookup]:
        if not name:
            return
        if submodule := self.project.submodule(module, name[0]):
            yield _Lookup(submodule, name[1:])
        if file := self.project.module_file(module):
            yield _Lookup(self.project.parsed(file).module, name)

    def _from_stars(self, scope: LexicalScope, lookup: _Lookup) -> Iterator[_Lookup | Dotted]:
        name = lookup.name
        bindings = _in_force(scope.bindings.get(name[0], []), lookup)
        since = min((each.position for each in bindings if not each.conditional), default=0)
        for star in _in_force(scope.star_imports, lookup):
            if star.position < since or not isinstance(star.value, Import):
                continue
            step = self._imported(scope.file, star.value, name)
            if not isinstance(step, _Lookup):
                if not since:  # We cannot tell what it exports, so a plain binding wins.
                    yield step
            elif isinstance(step.owner, Path) and self._exports(step.owner, name[0]):
                yield step

    def _exports(self, module: Path, name: str) -> bool:
        """Whether `from module import *` may bring in a name."""
        if not (file := self.project.module_file(module)):
            return False
        outline = self.project.parsed(file)
        if outline.exported is not None:
            return name in outline.exported
        return "__all__" in outline.module.bindings or not name.startswith("_")


def _referred(reference: Reference, rest: Dotted = ()) -> _Lookup:
    position = reference.position
    return _lookup_of(reference.scope, reference.name + rest, position, position)


def _lookup_of(start: LexicalScope, name: Dotted, first: int, last: int) -> _Lookup:
    """Where Python looks a name up: in its scope, the functions around that, then the module."""
    scope = start
    while scope.parent:
        lookup = _Lookup(scope, name, first, last)
        if scope.kind == "function":
            if name[0] in scope.bindings or name[0] in scope.variables:
                return lookup
            first, last = scope.position + 1, _END  # The body runs at any time after the `def`.
        elif scope is start and _in_force(scope.bindings.get(name[0], []), lookup):
            return lookup
        scope = scope.parent
    return _Lookup(scope, name, first, last)


def _in_force(bindings: list[Binding], lookup: _Lookup) -> list[Binding]:
    """The bindings that may hold at the time of a lookup."""
    live: list[Binding] = []
    for binding in bindings:
        if binding.position < lookup.first and not binding.conditional:
            live.clear()
        if binding.position < lookup.last:
            live.append(binding)
    return live
