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
    """One statement that gives a name a value."""

    #: What the name then stands for. None is a value that we do not follow.
    value: Import | Reference | LexicalScope | None
    #: The statement's number. Statements are numbered through the module, in source order.
    position: int
    #: Whether the statement may not run, so that an earlier binding may still hold.
    conditional: bool


@dataclass(eq=False, repr=False)
class LexicalScope:
    """A module, class or function, with the lambdas and comprehensions in it."""

    kind: Literal["module", "class", "function"]
    file: Path
    #: The scope around it. A module has none.
    parent: LexicalScope | None = None
    name: str = ""
    #: The line of its `def` or `class`.
    line: int = 0
    #: The number of that statement, as in a `Binding`.
    position: int = 0
    #: Its decorators, the outermost first.
    decorators: tuple[Reference, ...] = ()
    #: The statements that give each of its names a value, in source order.
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    #: Its other local names, such as parameters, whose values we do not follow.
    variables: set[str] = field(default_factory=set)
    #: Its `from module import *` statements.
    star_imports: list[Binding] = field(default_factory=list)
    #: The names and attribute chains that it reads.
    uses: set[Dotted] = field(default_factory=set)
    #: Its calls that may apply a decorator by hand.
    decorator_calls: list[DecoratorCall] = field(default_factory=list)
    #: The scopes inside it, at any depth.
    inner: list[LexicalScope] = field(default_factory=list)
    #: Whether it is a function that ends by returning a value.
    returns_value: bool = False


@dataclass(frozen=True, eq=False)
class Definition:
    """A top-level function, class or variable, a method, or script code, and the words in it."""

    file: Path
    name: str
    kind: Literal["code", "method", "variable"]
    #: The names and attribute chains that it reads.
    uses: tuple[Dotted, ...]
    #: Its string literals that could be names.
    strings: tuple[str, ...] = ()
    #: Its parameters that have no default. Those of a class are its methods'.
    parameters: tuple[str, ...] = ()
    #: The last part of the name of each of a class's bases.
    bases: tuple[str, ...] = ()
    #: A class's methods. Their words are the class's too.
    methods: tuple[Definition, ...] = ()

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
    #: Its imports, in any scope.
    imports: list[Import] = field(default_factory=list)
    #: Its top-level definitions. They are listed only for the search for drivers.
    definitions: list[Definition] = field(default_factory=list)
    #: Its `__all__`, where that is one plain list.
    exported: frozenset[str] | None = None
    #: If it changes `sys.path`, its strings split at slashes: the folders that it may add.
    path_parts: set[str] = field(default_factory=set)
    #: The name and line of each definition that holds a jit function's source as text.
    templates: list[tuple[str, int]] = field(default_factory=list)

    @property
    def scopes(self) -> list[LexicalScope]:
        return [self.module, *self.module.inner]
