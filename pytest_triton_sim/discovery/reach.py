"""Finds the code that may lead to a kernel, by the names that top-level definitions mention.

Going by names and not by resolved imports sees through the dispatch layers of real libraries,
which swap in one back end's function or class for another of the same name at run time.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.discovery.outline import Definition
from pytest_triton_sim.discovery.sources import SourceError, as_word, words_in
from pytest_triton_sim.discovery.testnames import is_test_code, is_test_function

_LIBRARIES = frozenset({"torch", "F", "np", "numpy", "math", "tl", "triton"})
#: Methods that frameworks call, whose names say nothing about who uses the class.
_FRAMEWORK_METHODS = re.compile(r"__|(apply|backward|forward|run|setup_context)$")


@dataclass(frozen=True)
class _Route:
    """The way through a class towards a kernel."""

    #: The methods that lead to the kernel.
    methods: frozenset[str]
    #: The class's other methods.
    others: frozenset[str]


class Reach:
    """The graph of which definition uses which. Only files that have a wanted word are parsed."""

    def __init__(self, files: Sequence[Path], project: Project) -> None:
        self._project = project
        self.files_by_word: dict[str, list[Path]] = defaultdict(list)
        self.definitions = functools.cache(self._find_definitions)
        self.defined = functools.cache(lambda file: {each.name for each in self.definitions(file)})
        self._users = functools.cache(self._find_users)
        self._users_of = functools.cache(self._find_users_of)
        self._route = functools.cache(_route)
        self._mentions = functools.cache(self._find_mentions)
        self._imported = functools.cache(lambda f: {i.member for i in project.parsed(f).imports})
        for file in files:
            for word in words_in(project.source(file).data):
                self.files_by_word[word].append(file)

    def files_with(self, name: str) -> Sequence[Path]:
        """The files whose text may have this name."""
        return self.files_by_word.get(as_word(name), ())

    def users_by_distance(
        self, file: Path, name: str, stops_at_tables: bool = False
    ) -> Iterator[list[Definition]]:
        """The definitions that use a name, then those that use them, and so on outwards."""
        seen: set[Definition] = set()
        # `torch.argsort` may be dispatched to a wrapper of that name, but never to a kernel.
        level = [user for user in self._users(file, name) if not _only_from_libraries(user, name)]
        while True:
            level = [each for each in dict.fromkeys(level) if each not in seen]
            if not level:
                return
            seen.update(level)
            yield [each for each in level if each.kind != "method"]
            if stops_at_tables:
                level = [each for each in level if not is_table(each)]
            level = [user for each in level for user in self._users_of(each)]

    def leading(
        self, file: Path, name: str, found: set[Definition], wanted: set[Definition]
    ) -> set[Definition]:
        """Those of the `wanted` definitions that may really call their way to a name.

        A chain of names runs through a whole class, even if only one of its methods uses the name.
        This follows the chains again, through the definitions that were `found` on them, and drops
        a chain where a definition calls only other methods of such a class.
        """
        if not any(len(each.methods) > 1 for each in found):
            return wanted
        pending = [(user, self._route(user, frozenset([name]))) for user in self._users(file, name)]
        seen, left = set(pending), set(wanted)
        for used, route in pending:  # It grows as we go.
            left.discard(used)
            if not left:
                break
            if used not in found and used.kind != "method":
                continue
            for user in self._users_of(used):
                if route is None or route.methods & user.attributes:
                    words = route.methods if route else frozenset([used.name])
                    step = user, self._route(user, words)
                elif route.others & user.attributes:
                    continue
                else:
                    step = user, route
                if step not in seen:
                    seen.add(step)
                    pending.append(step)
        return wanted - left

    def entrances(self, found: Iterable[Definition]) -> dict[Path, set[Definition]]:
        """For each file, those of these definitions that it uses of other files."""
        entrances = defaultdict(set)
        for used in found:
            for user in self._users_of(used):
                if user.file != used.file:
                    entrances[user.file].add(used)
        return entrances

    def is_defined_in(self, name: str, files: Container[Path]) -> bool:
        """Whether one of these files has a function, class, variable or method of a name."""
        holders = (file for file in self.files_with(name) if file in files)
        definitions = (each for file in holders for each in self.definitions(file))
        return any(each.name == name for top in definitions for each in (top, *top.methods))

    def _find_users_of(self, used: Definition) -> list[Definition]:
        if used.kind != "method":
            return self._users(used.file, used.name) or self._users_of_bases(used)
        # A back end's method stands in for the library's function of the same name.
        files = (file for file in self.files_with(used.name) if not is_test_code(Path(file.name)))
        return [each for file in files for each in self.definitions(file) if each.name == used.name]

    def _users_of_bases(self, subclass: Definition) -> list[Definition]:
        """The users of a class's bases. A class that nothing names is a back end of its base."""
        return [
            user
            for base in subclass.bases
            for file in self.files_with(base)
            if base in self.defined(file)
            for user in self._users(file, base)
            if base not in user.bases
        ]

    def _find_users(self, home: Path, name: str) -> list[Definition]:
        """The definitions that may use the `name` that is defined in the file `home`."""
        users = []
        for file in self.files_with(name):
            mentioning, imported = self._mentions(file).get(name, ()), self._imported(file)
            if file != home and name in self.defined(file) and name not in imported:
                # That file has a thing of its own by this name, which may only pass ours on.
                own = (each for each in mentioning if each.name == name and each.kind == "variable")
                users += [each for each in own if name in each.attributes]
                continue
            visible = file == home or not imported.isdisjoint((name, "*"))
            is_fixture = file == home or home.name == "conftest.py"
            users += [
                each
                for each in mentioning
                if name in each.attributes
                or (visible and name in each.names)
                or (is_fixture and name in each.parameters)
            ]
        return users

    def _find_definitions(self, file: Path) -> list[Definition]:
        outline = self._project.outline(file)
        if isinstance(outline, SourceError):
            # It may mention anything. As a driver it then fails, and the reason has the cause.
            words = tuple(words_in(self._project.source(file).data))
            return [Definition(file, "test", "code", uses=tuple(zip(words)), strings=words)]
        # A file that was first reached through a link is outlined under the link's name.
        return [d if d.file == file else replace(d, file=file) for d in outline.definitions]

    def _find_mentions(self, file: Path) -> dict[str, list[Definition]]:
        """The definitions and methods of a file, by each word that they use."""
        mentions = defaultdict(list)
        for definition in self.definitions(file):
            methods = (each for each in definition.methods if not _is_framework_method(each.name))
            for each in (definition, *methods):
                for word in each.names.union(each.attributes, each.parameters):
                    mentions[word].append(each)
        return mentions


def is_table(definition: Definition) -> bool:
    """Whether it is a variable that lists a library's operators."""
    if definition.kind != "variable":
        return False
    return len(definition.names) + len(definition.attributes) > LIMITS.table_names


def _route(definition: Definition, words: frozenset[str]) -> _Route | None:
    """The route through a class to any of the words. None if any use of it may lead there."""
    uses = {method.name: method.names | method.attributes for method in definition.methods}
    methods: set[str] = set()
    targets = set(words)
    while targets:  # First the methods that use the words, then those that use these methods.
        targets = {name for name, own in uses.items() if not own.isdisjoint(targets)} - methods
        methods |= targets
    if not methods or any(map(_is_framework_method, methods)):
        return None
    others = (name for name in uses.keys() - methods if not _is_framework_method(name))
    return _Route(frozenset(methods), frozenset(others))


def _only_from_libraries(user: Definition, name: str) -> bool:
    """Whether a definition has this name only as an attribute of torch and the like."""
    paths = [path for path in user.uses if name in path]
    if not paths or name in user.strings:
        return False
    return all(path[0] in _LIBRARIES and name not in path[2:] for path in paths)


def _is_framework_method(name: str) -> bool:
    return is_test_function(name) or _FRAMEWORK_METHODS.match(name) is not None
