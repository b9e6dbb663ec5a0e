"""Finds the device functions: those that host code never names, and that only jit code can run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pytest_triton_sim.discovery.expressions import Dotted
from pytest_triton_sim.discovery.jit import jit_functions
from pytest_triton_sim.discovery.outline import Import, LexicalScope, Outline, Reference
from pytest_triton_sim.discovery.resolver import Resolver
from pytest_triton_sim.discovery.sources import as_word, words_in

_COMMENT_LINE = re.compile(rb"\n[ \t]*#[^\r\n]*")


def device_functions(
    functions: set[LexicalScope], modules: list[Outline], others: Sequence[Path], resolver: Resolver
) -> set[LexicalScope]:
    """Which of `functions`, defined in `modules`, are device functions, there and in `others`."""
    project, usage = resolver.project, _Usage(functions, resolver)
    usage.add(modules)
    searched: set[str] = set()
    # Parse only the files whose text has a name that is still in question. They may add aliases.
    while words := set(map(as_word, usage.undecided_names())) - searched:
        searched |= words
        code = ((file, _COMMENT_LINE.sub(b"", project.source(file).data)) for file in others)
        found = {file for file, data in code if not words.isdisjoint(words_in(data))}
        others = [file for file in others if file not in found]
        further = list(map(project.parsed, sorted(found)))
        usage.jitted.update(*(jit_functions(outline, resolver) for outline in further))
        usage.add(further)
    # Any other decorator is handed the function, and may make a kernel of it.
    helpers = {each for each in functions if each.returns_value and len(each.decorators) < 2}
    return usage.unused_by_host & (usage.used_by_jit | helpers)


class _Usage:
    """Tracks whether jit code and host code use each function, in the files added so far."""

    def __init__(self, functions: set[LexicalScope], resolver: Resolver) -> None:
        self.jitted = set(functions)
        self.unused_by_host = set(functions)
        self.used_by_jit: set[LexicalScope] = set()
        self._resolver = resolver
        self._scopes: list[LexicalScope] = []
        self._followed: set[str] = set()  # The names whose uses in `_scopes` are counted.
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._methods: dict[str, list[LexicalScope]] = defaultdict(list)
        for function in functions:
            if function.parent and function.parent.kind == "class":
                self._methods[function.name].append(function)

    def add(self, outlines: list[Outline]) -> None:
        """Count the uses in more files, and those that their aliases reveal in earlier ones."""
        scopes = [scope for outline in outlines for scope in outline.scopes]
        for scope in scopes:
            for name, bindings in scope.bindings.items():
                for value in (binding.value for binding in bindings):
                    if isinstance(value, Import) and value.member:
                        self._aliases[value.member].add(name)
                    elif isinstance(value, Reference) and scope.kind != "function":
                        self._aliases[value.name[-1]].add(name)
        names = self.undecided_names()
        self._follow(scopes, names)
        self._follow(self._scopes, names - self._followed)
        self._scopes, self._followed = self._scopes + scopes, names

    def undecided_names(self) -> set[str]:
        """The names of the functions that may yet be device functions, and their aliases."""
        names = {function.name for function in self.unused_by_host}
        new = set(names)
        while new:
            new = {alias for name in new for alias in self._aliases.get(name, ())} - names
            names |= new
        return names

    def _follow(self, scopes: list[LexicalScope], names: set[str]) -> None:
        """Follow each use of one of `names` to the function that it means."""
        uses = [(scope, use) for scope in scopes for use in scope.uses if not names.isdisjoint(use)]
        for scope, name in uses:
            referents = self._resolver.anywhere(scope, name) or self._methods_named(name, scope)
            used = self.unused_by_host.intersection(referents) - {scope}
            if scope in self.jitted:
                self.used_by_jit |= used
            else:
                self.unused_by_host -= used

    def _methods_named(self, name: Dotted, scope: LexicalScope) -> list[LexicalScope]:
        """What `something.attribute` may be, as we know nothing of objects' types."""
        closure = self._resolver.project.closure
        return [
            method
            for attribute in name[1:]
            for method in self._methods.get(attribute, ())
            if method.file == scope.file or method.file in closure(scope.file)
        ]
