"""Follow a name through aliases and imports to what it may stand for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Binding, Import, Outline, Reference, Scope

# A function or class of the project, or the full name of something outside it.
Target = Scope | Dotted

# Modules that define an alias by each other's (`x = other.x.y`) would make names grow for ever.
_MAX_STEPS = 10_000
_END = sys.maxsize  # A position after every statement.


@dataclass(frozen=True)
class _Member:
    """`name` within a module, class or function, at any time between two of its statements."""

    owner: Scope | Path
    name: Dotted
    first: int = _END
    last: int = _END


class Resolver:
    """Every branch of an `if` or `try` counts, so a name can have several targets."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._cache: dict[_Member, frozenset[Target]] = {}

    def at(self, reference: Reference) -> frozenset[Target]:
        """What a name is when one statement runs."""
        return self._resolve(_referred(reference))

    def anywhere(self, scope: Scope, name: Dotted) -> frozenset[Target]:
        """All that a name may ever be in `scope`."""
        return self._resolve(_look_up(scope, name, 0, _END))

    def _resolve(self, start: _Member) -> frozenset[Target]:
        if start not in self._cache:
            targets: set[Target] = set()
            seen, pending = {start}, [start]
            while pending and len(seen) < _MAX_STEPS:
                for step in self._steps(pending.pop()):
                    if not isinstance(step, _Member):
                        targets.add(step)
                    elif step not in seen:
                        seen.add(step)
                        pending.append(step)
            self._cache[start] = frozenset(targets)
        return self._cache[start]

    def _steps(self, member: _Member) -> Iterator[_Member | Target]:
        owner, name = member.owner, member.name
        if isinstance(owner, Path):
            yield from self._in_module(owner, name)
            return
        for binding in _in_force(owner.bindings.get(name[0], []), member):
            value, rest = binding.value, name[1:]
            if isinstance(value, Import):
                yield self._imported(owner.file, value, rest)
            elif isinstance(value, Reference):
                yield _referred(value, rest)
            elif value and rest and value.kind == "class":
                yield _Member(value, rest)
            elif value:
                yield value
        if owner.stars:
            yield from self._from_stars(owner, member)

    def _imported(self, file: Path, statement: Import, rest: Dotted) -> _Member | Dotted:
        name = (*statement.module, *filter(None, [statement.member]), *rest)
        # All of the name helps to pick among the folders of a namespace package.
        located = self.project.locate(file, statement, name[len(statement.module) :])
        return _Member(located[-1], name[len(statement.module) :]) if located else name

    def _in_module(self, module: Path, name: Dotted) -> Iterator[_Member]:
        if not name:
            return
        if submodule := self.project.submodule(module, name[0]):
            yield _Member(submodule, name[1:])
        if found := self._outline(module):
            yield _Member(found.module, name)

    def _from_stars(self, scope: Scope, member: _Member) -> Iterator[_Member | Dotted]:
        name = member.name
        bindings = _in_force(scope.bindings.get(name[0], []), member)
        since = min((each.position for each in bindings if not each.conditional), default=0)
        for star in _in_force(scope.stars, member):
            if star.position < since or not isinstance(star.value, Import):
                continue
            step = self._imported(scope.file, star.value, name)
            if not isinstance(step, _Member):
                if not since:  # We cannot tell what it exports, so a plain binding wins.
                    yield step
            elif isinstance(step.owner, Path) and _exports(self._outline(step.owner), name[0]):
                yield step

    def _outline(self, module: Path) -> Outline | None:
        file = self.project.source_of(module)
        found = self.project.outline(file) if file else None
        return found if isinstance(found, Outline) else None


def _referred(reference: Reference, rest: Dotted = ()) -> _Member:
    position = reference.position
    return _look_up(reference.scope, reference.name + rest, position, position)


def _look_up(start: Scope, name: Dotted, first: int, last: int) -> _Member:
    """Python's rule: the scope itself, the functions around it, then the module."""
    scope = start
    while scope.parent:
        member = _Member(scope, name, first, last)
        if scope.kind == "function":
            if name[0] in scope.bindings or name[0] in scope.variables:
                return member
            first, last = scope.position + 1, _END  # The body runs at any time after the `def`.
        elif scope is start and _in_force(scope.bindings.get(name[0], []), member):
            return member
        scope = scope.parent
    return _Member(scope, name, first, last)


def _in_force(bindings: list[Binding], member: _Member) -> list[Binding]:
    live: list[Binding] = []
    for binding in bindings:
        if binding.position < member.first and not binding.conditional:
            live.clear()
        if binding.position < member.last:
            live.append(binding)
    return live


def _exports(module: Outline | None, name: str) -> bool:
    if module is None:
        return False
    if module.exported is not None:
        return name in module.exported
    computed = "__all__" in module.module.bindings
    return computed or not name.startswith("_")
