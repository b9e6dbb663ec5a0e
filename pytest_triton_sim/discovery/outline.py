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
    dotted,
    imported_by_call,
    names_in,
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

    value: Import | Reference | Scope | None
    position: int
    conditional: bool


@dataclass(eq=False, repr=False)
class Scope:
    """A module, class or function. Lambdas and comprehensions belong to the scope around them."""

    kind: Literal["module", "class", "function"]
    file: Path
    parent: Scope | None = None
    name: str = ""
    line: int = 0
    position: int = 0  # Statements are numbered through the module, in source order.
    decorators: tuple[Reference, ...] = ()
    bindings: dict[str, list[Binding]] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)  # Other local names: parameters and such.
    stars: list[Binding] = field(default_factory=list)
    uses: set[Dotted] = field(default_factory=set)
    applications: list[Application] = field(default_factory=list)
    inner: list[Scope] = field(default_factory=list)  # At any depth.


@dataclass
class Outline:
    module: Scope
    imports: list[Import] = field(default_factory=list)
    exported: frozenset[str] | None = None  # `__all__`, where it is one plain list.

    @property
    def scopes(self) -> list[Scope]:
        return [self.module, *self.module.inner]


def outline(file: Path, tree: ast.Module) -> Outline:
    return _Builder(file).build(tree)


BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class _Builder:
    def __init__(self, file: Path) -> None:
        self.outline = Outline(Scope("module", file))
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
        self.scan([getattr(node, name) for name in node._fields if name not in BLOCKS])
        for name in reversed(BLOCKS):
            if name in node._fields:
                self.schedule(getattr(node, name), self.scope, conditional=True)

    def scan(self, nodes: list[Any]) -> None:
        names = names_in(nodes)
        self.scope.variables |= names.stored
        self.scope.uses.update(names.paths, zip(names.loaded))
        for call in names.calls:
            if module := imported_by_call(call):
                self.outline.imports.append(Import(0, module))
            elif application := self.application(call):
                self.scope.applications.append(application)

    def reference(self, name: Dotted) -> Reference:
        return Reference(self.scope, name, self.position)

    def application(self, call: ast.Call) -> Application | None:
        if (
            len(call.args) == 1
            and (argument := dotted(call.args[0]))
            and (function := callee(call))
        ):
            return Application(self.reference(function), self.reference(argument))
        return None

    def bind(self, name: str, value: Import | Reference | Scope | None) -> None:
        is_global = (self.scope, name) in self.globals
        owner = self.outline.module if is_global else self.scope
        binding = Binding(value, self.position, self.conditional or is_global)
        owner.bindings.setdefault(name, []).append(binding)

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
            if self.scope.kind == "module" and (jitted := self.jit_call(choice)):
                self.scope.applications.append(jitted)
            elif self.scope.kind != "module" or not dotted(choice):
                self.scan([choice])
            for name in names:
                self.bind(name, meaning)
        if names == ["__all__"] and self.scope.kind == "module":
            once = len(self.scope.bindings.get("__all__", ())) == 1
            self.outline.exported = _strings(value) if once else None

    def meaning(self, value: ast.expr) -> Import | Reference | None:
        if name := dotted(value):
            return self.reference(name)
        if not isinstance(value, ast.Call):
            return None
        if module := imported_by_call(value):
            return Import(0, module)
        if jitted := self.jit_call(value):
            return jitted.argument
        function = callee(value)
        if function and function[-1] == "partial" and value.args:
            function = dotted(value.args[0])
        elif value.args:
            return None
        # A decorator with its options set, or an instance that has its class's members.
        return self.reference(function) if function else None

    def jit_call(self, value: ast.expr) -> Application | None:
        call = self.application(value) if isinstance(value, ast.Call) else None
        return call if call and call.function.name[-1] == "jit" else None

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        scope = Scope("class", self.scope.file, self.scope, node.name, node.lineno, self.position)
        names = (callee(decorator) for decorator in node.decorator_list)
        scope.decorators = tuple(self.reference(name) for name in names if name)
        outer = scope.parent
        while outer:
            outer.inner.append(scope)
            outer = outer.parent
        self.bind(node.name, scope)
        if isinstance(node, ast.ClassDef):
            self.scan([node.decorator_list, node.bases, node.keywords])
        else:
            scope.kind = "function"
            scope.variables.update(_parameters(node.args))
            self.scan([node.decorator_list, node.args.defaults, node.args.kw_defaults])
            body = names_in(node.body)
            # Most functions only compute: the order of their statements tells us nothing.
            if not body.declares and not body.may_jit_or_import():
                scope.variables |= body.stored
                scope.uses.update(body.paths, zip(body.loaded - scope.variables))
                return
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
