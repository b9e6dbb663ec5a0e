"""Turns a source file into its outline, so that nothing after it needs a syntax tree."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery import registrations
from pytest_triton_sim.discovery.definitions import find_definitions
from pytest_triton_sim.discovery.expressions import (
    DefOrClass,
    Dotted,
    Names,
    callee,
    dotted,
    inside_blocks,
    names_in,
    outside_blocks,
)
from pytest_triton_sim.discovery.outline import (
    Binding,
    DecoratorCall,
    Import,
    LexicalScope,
    Outline,
    Reference,
)
from pytest_triton_sim.discovery.sources import SourceError, SourceFile, parse
from pytest_triton_sim.discovery.templates import DECORATOR, find_templates

_CHANGES_PATH = (b"sys.path", b"syspath_prepend", b"addsitedir")
_IMPORTERS = frozenset({"import_module", "importorskip", "__import__"})


def analyse(source: SourceFile, with_definitions: bool) -> Outline | SourceError:
    """The outline of a file, or why it has none."""
    try:
        tree = parse(source)
    except SourceError as error:
        return SourceError(source.path, error.line, error.message)  # Without its frames.
    builder = _OutlineBuilder(source.path)
    outline = builder.build(tree)
    if with_definitions:
        may_register = any(word in source.data for word in registrations.WORDS)
        outline.definitions += find_definitions(tree, outline, builder.scanned, may_register)
    if any(word in source.data for word in _CHANGES_PATH):
        outline.path_parts = set("/".join(names_in(tree.body).strings).split("/"))
    # Most of the decorators in a file's text are real ones, and the search is slow.
    decorated = sum(
        each.name == ("triton", "jit") for scope in outline.scopes for each in scope.decorators
    )
    if source.data.count(DECORATOR) > decorated:
        outline.templates = [(each.name, each.line) for each in find_templates(tree)]
    return outline


class _OutlineBuilder:
    """Visits a file's statements in source order, and notes what each scope binds and uses."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.outline = Outline(LexicalScope("module", file))
        #: The names that each scope declares `global`.
        self.globals: set[tuple[LexicalScope, str]] = set()
        #: The names in each `def` and `class`, kept so that its definition needs no second scan.
        self.scanned: dict[ast.AST, list[Names]] = {}
        #: The statements yet to visit. Recursion would overflow, as every `elif` is a level deeper.
        self.pending: list[tuple[Any, LexicalScope, bool]] = []
        #: The scope of the statement at hand, its number, and whether it may not run.
        self.scope = self.outline.module
        self.position = 0
        self.conditional = False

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
            elif isinstance(node, DefOrClass):
                self.define(node)
            elif isinstance(node, ast.Import):
                self.import_modules(node)
            elif isinstance(node, ast.ImportFrom):
                self.import_members(node)
            elif isinstance(node, ast.Global):
                self.globals.update((self.scope, name) for name in node.names)
            else:
                self.scan(outside_blocks(node))
                self.schedule(inside_blocks(node), self.scope, conditional=True)
        if ("__all__",) in self.outline.module.uses or "__all__" in self.outline.module.variables:
            self.outline.exported = None  # It is extended or changed further on.
        return self.outline

    def schedule(self, block: list[Any], scope: LexicalScope, conditional: bool) -> None:
        self.pending.extend([(node, scope, conditional) for node in reversed(block)])

    def scan(self, nodes: list[Any]) -> Names:
        """Notes in the current scope what these nodes use, import and may decorate."""
        names = names_in(nodes)
        self.scope.variables |= names.stored
        self.scope.uses.update(names.paths, zip(names.loaded))
        for call in names.calls:
            if module := _imported_by(call):
                self.outline.imports.append(Import(0, module))
            elif applied := self.decorator_call(call):
                self.scope.decorator_calls.append(applied)
        return names

    def reference(self, name: Dotted) -> Reference:
        return Reference(self.scope, name, self.position)

    def decorator_call(self, call: ast.Call) -> DecoratorCall | None:
        """The call, if it is of a named function on one name, and so may apply a decorator."""
        if len(call.args) != 1:
            return None
        function, argument = callee(call), dotted(call.args[0])
        if not (function and argument):
            return None
        return DecoratorCall(self.reference(function), self.reference(argument))

    def bind(self, name: str, value: Import | Reference | LexicalScope | None) -> None:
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
                self.scope.decorator_calls.append(jitted)
            elif self.scope.kind != "module" or not dotted(choice):
                self.scan([choice])
            for name in names:
                self.bind(name, meaning)
        if names == ["__all__"] and self.scope.kind == "module":
            once = len(self.scope.bindings.get("__all__", ())) == 1
            self.outline.exported = _string_list(value) if once else None

    def meaning(self, value: ast.expr) -> Import | Reference | None:
        """What a name stands for once it is assigned this value."""
        if name := dotted(value):
            return self.reference(name)
        if not isinstance(value, ast.Call):
            return None
        if module := _imported_by(value):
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

    def jit_call(self, value: ast.expr) -> DecoratorCall | None:
        call = self.decorator_call(value) if isinstance(value, ast.Call) else None
        return call if call and call.function.name[-1] == "jit" else None

    def define(self, node: DefOrClass) -> None:
        outer: LexicalScope | None = self.scope
        scope = LexicalScope("class", self.file, outer, node.name, node.lineno, self.position)
        names = (callee(decorator) for decorator in node.decorator_list)
        scope.decorators = tuple(self.reference(name) for name in names if name)
        while outer:
            outer.inner.append(scope)
            outer = outer.parent
        self.bind(node.name, scope)
        if isinstance(node, ast.ClassDef):
            self.scanned[node] = [self.scan([node.decorator_list, node.bases, node.keywords])]
        else:
            scope.kind, args = "function", node.args
            head = self.scan([node.decorator_list, args.defaults, args.kw_defaults])
            declared = [args.posonlyargs, args.args, args.vararg, args.kwonlyargs, args.kwarg]
            signature, body = names_in([*declared, node.returns]), names_in(node.body)
            self.scanned[node] = [head, signature, body]
            scope.variables |= signature.parameters
            scope.returns_value = _returns_value(node, has_calls=bool(body.calls))
            # Most functions only compute: the order of their statements tells us nothing.
            if not body.declares and not _may_jit_or_import(body):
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
        module = Import(node.level, tuple(node.module.split(".")) if node.module else ())
        for alias in node.names:
            self.outline.imports.append(member := Import(module.level, module.module, alias.name))
            if alias.name == "*":
                self.scope.star_imports.append(Binding(module, self.position, True))
            else:
                self.bind(alias.asname or alias.name, member)


def _imported_by(call: ast.Call) -> Dotted | None:
    """The module of `importlib.import_module("a.b")` or `pytest.importorskip("a.b")`."""
    text = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else None
    if not isinstance(text, str):
        return None
    function = dotted(call.func)
    if not function or function[-1] not in _IMPORTERS:
        return None
    module = tuple(text.split("."))
    return module if all(part.isidentifier() for part in module) else None


def _returns_value(function: ast.FunctionDef | ast.AsyncFunctionDef, has_calls: bool) -> bool:
    """Whether a function ends by returning a value. None counts if it does nothing else."""
    endings = function.body[-1:]
    for last in endings:  # It grows as we go.
        if isinstance(last, ast.If):
            endings += [*last.body[-1:], *last.orelse[-1:]]
    values = [last.value for last in endings if isinstance(last, ast.Return) and last.value]
    return any(not has_calls or getattr(each, "value", each) is not None for each in values)


def _may_jit_or_import(names: Names) -> bool:
    """Whether code may apply a jit decorator by hand, or import a module by calling a function."""
    words = names.loaded.union([path[-1] for path in names.paths])
    return not words.isdisjoint(_IMPORTERS) or "jit" in " ".join(words).lower()


def _string_list(node: ast.expr) -> frozenset[str] | None:
    """The items of a list or tuple, if they are all literals."""
    if not isinstance(node, (ast.List, ast.Tuple)):
        return None
    names = [str(each.value) for each in node.elts if isinstance(each, ast.Constant)]
    return frozenset(names) if len(names) == len(node.elts) else None
