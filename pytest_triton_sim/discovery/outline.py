"""The description of one file, from which kernels, imports and reach are all worked out.

An outline is all that is kept of a syntax tree: trees are too large to hold for a project.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from pytest_triton_sim.discovery.expressions import Dotted

#: The name of the definition that stands for the code that runs when a file is run.
SCRIPT = "<script>"


@dataclass(frozen=True)
class Import:
    """One imported name: `from ..a.b import c` has level 2, module `("a", "b")` and member `c`."""

    level: int
    module: Dotted
    member: str | None = None


@dataclass(frozen=True)
class Reference:
    """A name as `scope` sees it when its statement number `position` runs."""

    scope: LexicalScope
    name: Dotted
    position: int


@dataclass(frozen=True)
class DecoratorCall:
    """A call that may apply a decorator by hand: `function(argument)` or `function()(argument)`."""

    function: Reference
    argument: Reference


@dataclass(frozen=True)
class Binding:
    """One statement that gives a name a value. None stands for a value that we do not follow."""

    value: Import | Reference | LexicalScope | None
    position: int
    conditional: bool


@dataclass(eq=False, repr=False)
class LexicalScope:
    """A module, class or function, with the lambdas and comprehensions in it."""

    kind: Literal["module", "class", "function"]
    file: Path
    parent: LexicalScope | None = None
    name: str = ""
    line: int = 0
    position: int = 0  # Statements are numbered through the module, in source order.
    decorators: tuple[Reference, ...] = ()
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)  # Other local names: parameters and such.
    star_imports: list[Binding] = field(default_factory=list)
    uses: set[Dotted] = field(default_factory=set)
    decorator_calls: list[DecoratorCall] = field(default_factory=list)
    inner: list[LexicalScope] = field(default_factory=list)  # At any depth.


@dataclass(frozen=True, eq=False)
class Definition:
    """A top-level function, class or variable, a method, or script code, and the words in it."""

    file: Path
    name: str
    kind: Literal["code", "method", "variable"]
    uses: tuple[Dotted, ...]
    strings: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    bases: tuple[str, ...] = ()
    methods: tuple[Definition, ...] = ()  # Their words are the class's too.

    @cached_property
    def names(self) -> set[str]:
        return {use[0] for use in self.uses}

    @cached_property
    def attributes(self) -> set[str]:
        """The attributes that it reads, and its strings, which `getattr` may take."""
        return {*self.strings, *(name for use in self.uses for name in use[1:])}


@dataclass
class Outline:
    """What a file imports, what each of its scopes binds, and what it defines."""

    module: LexicalScope
    imports: list[Import] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    exported: frozenset[str] | None = None  # `__all__`, where it is one plain list.
    path_parts: set[str] = field(default_factory=set)  # Of its strings, if it changes `sys.path`.

    @property
    def scopes(self) -> list[LexicalScope]:
        return [self.module, *self.module.inner]
