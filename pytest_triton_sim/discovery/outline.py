"""What one module binds and which names it uses, scope by scope.

An outline is all that discovery keeps of a file: syntax trees are too large to hold for a project.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pytest_triton_sim.discovery.expressions import (
    Dotted,
    callee,
    collect_names,
    dotted,
    imported_by_call,
)


@dataclass(frozen=True)
class Import:
    """`from ..a.b import c` has level 2, module `("a", "b")` and member `c`."""

    level: int
    module: Dotted
    member: str | None = None


@dataclass(frozen=True)
class Reference:
    """A name as `scope` sees it when its statement number `position` runs."""

    scope: Scope
    name: Dotted
    position: int


@dataclass(frozen=True)
class Application:
    """`function(argument)` or `function(...)(argument)`: perhaps a decorator applied by hand."""

    function: Reference
    argument: Reference


@dataclass(frozen=True)
class Binding:
    """One statement that gives a name a value. None stands for a value that we do not follow."""

    value: Import | Reference | Application | Scope | None
    position: int
    conditional: bool


@dataclass(eq=False)
class Scope:
    """A module, class or function. Lambdas and comprehensions belong to the scope around them."""

    kind: Literal["module", "class", "function"]
    file: Path
    parent: Scope | None = None
    name: str = ""
    line: int = 0
    decorators: tuple[Reference, ...] = ()
    parameters: frozenset[str] = frozenset()
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)  # Assigned, but not in `bindings`.
    stars: list[Binding] = field(default_factory=list)
    uses: set[Dotted] = field(default_factory=set)
    applications: list[Application] = field(default_factory=list)


@dataclass
class Outline:
    scopes: list[Scope]  # The module first, then in source order.
    imports: list[Import] = field(default_factory=list)
    exported: frozenset[str] | None = None  # `__all__`, where it is one plain list.

    @property
    def module(self) -> Scope:
        return self.scopes[0]


def outline(file: Path, tree: ast.Module) -> Outline:
    return _Builder(file).build(tree)


_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class _Builder:
    def __init__(self, file: Path) -> None:
        self.outline = Outline([Scope("module", file)])
        self.globals: set[tuple[Scope, str]] = set()
        # A stack, not recursion: every `elif` is one level deeper.
        self.pending: list[tuple[Any, Scope, bool]] = []
        self.scope, self.position, self.conditional = self.outline.module, 0, False

    def build(self, tree: ast.Module) -> Outline:
        self.schedule(tree.body, self.scope, conditional=False)
        while self.pending:
            node, self.scope, self.conditional = self.pending.pop()
            self.position += 1
            if isinstance(node, ast.Assign):
                self.assign(node.targets, node.value)
            elif isinstance(node, ast.AnnAssign):
                if node.value:
                    self.assign([node.target], node.value)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self.define(node)
            elif isinstance(node, ast.Import):
                self.import_modules(node)
            elif isinstance(node, ast.ImportFrom):
                self.import_members(node)
            elif isinstance(node, ast.Global):
                self.globals.update((self.scope, name) for name in node.names)
            else:
                self.other(node)
        if ("__all__",) in self.outline.module.uses or "__all__" in self.outline.module.variables:
            self.outline.exported = None  # It is extended or changed further on.
        return self.outline

    def schedule(self, block: list[Any], scope: Scope, conditional: bool) -> None:
        self.pending.extend([(node, scope, conditional) for node in reversed(block)])

    def other(self, node: Any) -> None:
        self.scan([getattr(node, name) for name in node._fields if name not in _BLOCKS])
        for name in reversed(_BLOCKS):
            if name in node._fields:
                self.schedule(getattr(node, name), self.scope, conditional=True)

    def scan(self, nodes: list[Any]) -> None:
        for call in collect_names(nodes, self.scope.uses, self.scope.variables):
            if module := imported_by_call(call):
                self.outline.imports.append(Import(0, module))
            elif application := self.application(call):
                self.scope.applications.append(application)
            else:
                self.scan([call.args])

    def reference(self, name: Dotted) -> Reference:
        return Reference(self.scope, name, self.position)

    def application(self, call: ast.Call) -> Application | None:
        function, argument = callee(call), len(call.args) == 1 and dotted(call.args[0])
        if function and argument:
            return Application(self.reference(function), self.reference(argument))
        return None

    def bind(self, name: str, value: Import | Reference | Application | Scope | None) -> None:
        binding = Binding(value, self.position, self.conditional)
        if (self.scope, name) in self.globals:
            self.outline.module.bindings.setdefault(name, []).append(
                Binding(value, self.position, conditional=True)
            )
        else:
            self.scope.bindings.setdefault(name, []).append(binding)

    def assign(self, targets: list[ast.expr], value: ast.expr) -> None:
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if len(names) < len(targets):
            self.scan([targets, value])
            return
        choices = [value]
        if isinstance(value, ast.IfExp):
            self.scan([value.test])
            choices, self.conditional = [value.body, value.orelse], True
        for choice in choices:
            meaning = self.meaning(choice)
            # A second name for a module's function is like an import: only its uses count.
            if self.scope.kind != "module" or not dotted(choice):
                self.scan([choice])
            for name in names:
                self.bind(name, meaning)
        if names == ["__all__"] and self.scope.kind == "module":
            once = len(self.scope.bindings["__all__"]) == 1
            self.outline.exported = _strings(value) if once else None

    def meaning(self, value: ast.expr) -> Import | Reference | Application | None:
        if name := dotted(value):
            return self.reference(name)
        if not isinstance(value, ast.Call):
            return None
        if module := imported_by_call(value):
            return Import(0, module)
        function = callee(value)
        if function and function[-1] == "partial" and value.args:
            function = dotted(value.args[0])
        elif value.args:
            return self.application(value)
        # A decorator with its options set, or an instance that has its class's members.
        return self.reference(function) if function else None

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        scope = Scope("class", self.scope.file, self.scope, node.name, node.lineno)
        names = (callee(decorator) for decorator in node.decorator_list)
        scope.decorators = tuple(self.reference(name) for name in names if name)
        if isinstance(node, ast.ClassDef):
            self.scan([node.decorator_list, node.bases, node.keywords])
        else:
            scope.kind = "function"
            scope.parameters = frozenset(_parameters(node.args))
            self.scan([node.decorator_list, node.args.defaults, node.args.kw_defaults])
        self.outline.scopes.append(scope)
        self.bind(node.name, scope)
        self.schedule(node.body, scope, conditional=False)

    def import_modules(self, node: ast.Import) -> None:
        for alias in node.names:
            module = tuple(alias.name.split("."))
            self.outline.imports.append(Import(0, module))
            self.bind(alias.asname or module[0], Import(0, module if alias.asname else module[:1]))

    def import_members(self, node: ast.ImportFrom) -> None:
        module = tuple(node.module.split(".")) if node.module else ()
        for alias in node.names:
            self.outline.imports.append(member := Import(node.level, module, alias.name))
            if alias.name == "*":
                self.scope.stars.append(Binding(Import(node.level, module), self.position, True))
            else:
                self.bind(alias.asname or alias.name, member)


def _parameters(arguments: ast.arguments) -> Iterable[str]:
    plain = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
    return (each.arg for each in (*plain, arguments.vararg, arguments.kwarg) if each)


def _strings(node: ast.expr) -> frozenset[str] | None:
    if not isinstance(node, (ast.List, ast.Tuple)):
        return None
    names = [str(each.value) for each in node.elts if isinstance(each, ast.Constant)]
    return frozenset(names) if len(names) == len(node.elts) else None
