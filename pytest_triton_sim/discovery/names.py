"""Follow a name through aliases and imports to what it may stand for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import (
    Application,
    Binding,
    Import,
    Outline,
    Reference,
    Scope,
)

# A function or class of the project, or the full name of something outside it.
Target = Scope | Dotted

# Modules that define an alias by each other's (`x = other.x.y`) would make names grow for ever.
_MAX_STEPS = 10_000


@dataclass(frozen=True)
class _Member:
    """`name` within a module, class or function, as of `position`; None means at any time."""

    owner: Scope | Path
    name: Dotted
    position: int | None = None


class Resolver:
    """Every branch of an `if` or `try` counts, so a name can have several targets."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._cache: dict[_Member, frozenset[Target]] = {}

    def at(self, reference: Reference) -> frozenset[Target]:
        """What a name is when one statement runs."""
        return self._resolve(_look_up(reference.scope, reference.name, reference.position))

    def anywhere(self, scope: Scope, name: Dotted) -> frozenset[Target]:
        """All that a name may ever be in `scope`."""
        return self._resolve(_look_up(scope, name, None))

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
        for binding in _in_force(owner.bindings.get(name[0], []), member.position):
            value, rest = binding.value, name[1:]
            if isinstance(value, Application):  # Whatever wraps a function stands for it.
                value = value.argument
            if isinstance(value, Import):
                yield self._imported(owner.file, value, rest)
            elif isinstance(value, Reference):
                yield _look_up(value.scope, value.name + rest, value.position)
            elif value and rest and value.kind == "class":
                yield _Member(value, rest)
            elif value:
                yield value
        yield from self._from_stars(owner, name, member.position)

    def _imported(self, file: Path, statement: Import, rest: Dotted) -> _Member | Dotted:
        if statement.member:
            rest = (statement.member, *rest)
        located = self._project.locate(file, Import(statement.level, statement.module, *rest[:1]))
        return _Member(located[-1], rest) if located else statement.module + rest

    def _in_module(self, module: Path, name: Dotted) -> Iterator[_Member]:
        if not name:
            return
        if submodule := self._project.submodule(module, name[0]):
            yield _Member(submodule, name[1:])
        if found := self._outline(module):
            yield _Member(found.module, name)

    def _from_stars(
        self, scope: Scope, name: Dotted, position: int | None
    ) -> Iterator[_Member | Dotted]:
        bindings = _in_force(scope.bindings.get(name[0], []), position) if scope.stars else []
        since = max((each.position for each in bindings if not each.conditional), default=0)
        for star in _in_force(scope.stars, position):
            if star.position < since or not isinstance(star.value, Import):
                continue
            step = self._imported(scope.file, star.value, name)
            if not isinstance(step, _Member):
                if not since:  # We cannot tell what it exports, so a plain binding wins.
                    yield step
            elif isinstance(step.owner, Path) and _exports(self._outline(step.owner), name[0]):
                yield step

    def _outline(self, module: Path) -> Outline | None:
        file = self._project.source_of(module)
        found = self._project.outline(file) if file else None
        return found if isinstance(found, Outline) else None


def _look_up(scope: Scope, name: Dotted, position: int | None) -> _Member:
    """Python's rule: the scope itself, the functions around it, then the module."""
    start = scope
    while scope.parent:
        if scope.kind == "function":
            if (
                name[0] in scope.bindings
                or name[0] in scope.parameters
                or name[0] in scope.variables
            ):
                break
            position = None  # The body runs at some later time.
        elif scope is start and _in_force(scope.bindings.get(name[0], []), position):
            break
        scope = scope.parent
    return _Member(scope, name, position)


def _in_force(bindings: list[Binding], position: int | None) -> list[Binding]:
    if position is None:
        return bindings
    live: list[Binding] = []
    for binding in bindings:
        if binding.position < position:
            if not binding.conditional:
                live.clear()
            live.append(binding)
    return live


def _exports(module: Outline | None, name: str) -> bool:
    if module is None:
        return False
    if module.exported is not None:
        return name in module.exported
    computed = "__all__" in module.module.bindings
    return computed or not name.startswith("_")
