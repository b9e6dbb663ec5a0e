"""Find the device functions: jit code uses them, and host code never names them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.jit import jit_functions
from pytest_triton_sim.discovery.names import Resolver
from pytest_triton_sim.discovery.outline import Import, Outline, Reference, Scope
from pytest_triton_sim.discovery.sources import SourceError, read

_FEW = 50  # Searching for each of so many names is quicker than splitting a text into words.
_WORD = re.compile(r"\w+")
_COMMENT_LINE = re.compile(r"\n[ \t]*#.*")


def device_functions(
    functions: set[Scope], modules: Sequence[Outline], others: Sequence[Path], resolver: Resolver
) -> set[Scope]:
    """Which of `functions`, defined in `modules`, only jit code uses, there or in `others`."""
    usage = _Usage(functions, resolver)
    aliases = _Aliases()
    aliases.learn(modules)
    searched = aliases.of(functions)
    usage.note(modules, searched)
    # Parse only the files whose text has a name that is still in question. They may add names.
    names = aliases.of(usage.unnamed)
    while names:
        mentioning = {file for file in others if _mentions(file, names)}
        others = [file for file in others if file not in mentioning]
        outlines = map(resolver.project.outline, sorted(mentioning))
        further = [each for each in outlines if isinstance(each, Outline)]
        usage.jitted.update(*(jit_functions(outline, resolver) for outline in further))
        aliases.learn(further)
        names = aliases.of(usage.unnamed) - searched
        searched |= names
        usage.note(modules, names)
        usage.note(further, aliases.of(usage.unnamed))
        modules = [*modules, *further]
    return usage.unnamed & usage.used_by_jit


class _Usage:
    def __init__(self, functions: set[Scope], resolver: Resolver) -> None:
        self.jitted = set(functions)
        self.unnamed = set(functions)  # By host code, so far.
        self.used_by_jit: set[Scope] = set()
        self._resolver = resolver
        self._methods: dict[str, list[Scope]] = {}
        for function in functions:
            if function.parent and function.parent.kind == "class":
                self._methods.setdefault(function.name, []).append(function)

    def note(self, outlines: Sequence[Outline], names: set[str]) -> None:
        """Follow each use of one of `names` to the function that it means."""
        for scope in (scope for outline in outlines for scope in outline.scopes):
            for name in (name for name in scope.uses if not names.isdisjoint(name)):
                targets = self._resolver.anywhere(scope, name) or self._methods_named(name, scope)
                used = self.unnamed.intersection(targets) - {scope}
                if scope in self.jitted:
                    self.used_by_jit |= used
                else:
                    self.unnamed -= used

    def _methods_named(self, name: Dotted, scope: Scope) -> list[Scope]:
        """What `something.attribute` may be, as we know nothing of objects' types."""
        closure = self._resolver.project.closure
        return [
            method
            for attribute in name[1:]
            for method in self._methods.get(attribute, ())
            if method.file == scope.file or method.file in closure(scope.file)
        ]


def _mentions(file: Path, names: set[str]) -> bool:
    try:
        text = _COMMENT_LINE.sub("", read(file))
    except SourceError:
        return False
    if len(names) < _FEW and not any(name in text for name in names):
        return False
    return not names.isdisjoint(_WORD.findall(text))


class _Aliases:
    """The other names that imports and assignments give to a name, in whichever module."""

    def __init__(self) -> None:
        self._new_names: dict[str, set[str]] = {}

    def learn(self, outlines: Iterable[Outline]) -> None:
        for scope in (scope for outline in outlines for scope in outline.scopes):
            for name, bindings in scope.bindings.items():
                for value in (binding.value for binding in bindings):
                    if isinstance(value, Import) and value.member:
                        self._new_names.setdefault(value.member, set()).add(name)
                    elif isinstance(value, Reference) and scope.kind != "function":
                        self._new_names.setdefault(value.name[-1], set()).add(name)

    def of(self, functions: Iterable[Scope]) -> set[str]:
        names = new = {function.name for function in functions}
        while new := {each for name in new for each in self._new_names.get(name, ())} - names:
            names = names | new
        return names
