"""Turns a source file into its outline, so that nothing after it needs a syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from pytest_triton_sim.discovery.expressions import (
    Dotted,
    Names,
    callee,
    defaults,
    dotted,
    names_in,
    parameters,
)
from pytest_triton_sim.discovery.outline import (
    SCRIPT,
    Binding,
    DecoratorCall,
    Definition,
    Import,
    LexicalScope,
    Outline,
    Reference,
)
from pytest_triton_sim.discovery.sources import SourceError, SourceFile, parse

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_CHANGES_PATH = (b"sys.path", b"syspath_prepend", b"addsitedir")
_IMPORTERS = frozenset({"import_module", "importorskip", "__import__"})
_DefOrClass = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def analyse(source: SourceFile, with_definitions: bool) -> Outline | SourceError:
    """The outline of a file, or why it has none."""
    try:
        tree = parse(source)
    except SourceError as error:
        return SourceError(source.path, error.line, error.message)  # Without its frames.
    builder = _OutlineBuilder(source.path)
    outline = builder.build(tree)
    outline.definitions += builder.definitions(tree) if with_definitions else ()
    if any(word in source.data for word in _CHANGES_PATH):
        outline.path_parts = set("/".join(names_in(tree.body).strings).split("/"))
    return outline


class _OutlineBuilder:
    """Visits statements in source order. `scope`, `position` and `conditional` say where it is."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.outline = Outline(LexicalScope("module", file))
        self.globals: set[tuple[LexicalScope, str]] = set()
        self.scanned: dict[ast.AST, list[Names]] = {}  # Kept so that `describe` need not scan.
        # A stack, not recursion: every `elif` is one level deeper.
        self.pending: list[tuple[Any, LexicalScope, bool]] = []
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
            elif isinstance(node, _DefOrClass):
                self.define(node)
            elif isinstance(node, ast.Import):
                self.import_modules(node)
            elif isinstance(node, ast.ImportFrom):
                self.import_members(node)
            elif isinstance(node, ast.Global):
                self.globals.update((self.scope, name) for name in node.names)
            else:
                self.scan(_head(node))
                self.schedule(_nested(node), self.scope, conditional=True)
        if ("__all__",) in self.outline.module.uses or "__all__" in self.outline.module.variables:
            self.outline.exported = None  # It is extended or changed further on.
        return self.outline

    def schedule(self, block: list[Any], scope: LexicalScope, conditional: bool) -> None:
        self.pending.extend([(node, scope, conditional) for node in reversed(block)])

    def scan(self, nodes: list[Any]) -> Names:
        """Note in the current scope what these nodes use, import and may decorate."""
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
        if len(call.args) == 1 and (argument := dotted(call.args[0])) and (name := callee(call)):
            return DecoratorCall(self.reference(name), self.reference(argument))
        return None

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

    def define(self, node: _DefOrClass) -> None:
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

    def definitions(self, tree: ast.Module) -> Iterator[Definition]:
        """The top-level definitions in source order, in whichever branch they stand."""
        callees: list[ast.expr] = []
        pending: list[Any] = tree.body[::-1]
        modules = {each.module[0] for each in self.outline.imports if each.member is None}
        while pending:
            node = pending.pop()
            if isinstance(node, _DefOrClass):
                yield self.describe(node, "code")
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if alias.asname:
                        yield Definition(self.file, alias.asname, "code", ((alias.name,),))
            elif isinstance(node, ast.If) and "__main__" in names_in([node.test]).strings:
                yield Definition(self.file, SCRIPT, "code", *_words(names_in([node])))
            elif not isinstance(node, ast.Import):
                head = names_in(_head(node))
                for name in _assigned(node, modules):
                    yield Definition(self.file, name, "variable", *_words(head))
                # Only what top-level code calls: `op = Function.apply` runs nothing.
                deferred = set(names_in(head.lambdas).calls)
                callees += (call.func for call in head.calls if call not in deferred)
                pending += reversed(_nested(node))
        yield Definition(self.file, SCRIPT, "code", *_words(names_in(callees)))

    def describe(self, node: _DefOrClass, kind: Literal["code", "method"]) -> Definition:
        body = node.body if isinstance(node, ast.ClassDef) else []
        methods = tuple(self.describe(m, "method") for m in body if isinstance(m, _DefOrClass))
        for statement in body:
            self.scanned[node] += self.scanned.get(statement) or [names_in([statement])]
        bases = tuple(base[-1] for base in map(dotted, getattr(node, "bases", ())) if base)
        own = [each for method in methods for each in method.parameters] or _required(node)
        words = _words(*self.scanned[node])
        return Definition(self.file, node.name, kind, *words, tuple(own), bases, methods)


def _words(*parts: Names) -> tuple[tuple[Dotted, ...], tuple[str, ...]]:
    """The words of a `Definition`, as tuples: sets would add half to a project's memory."""
    uses = tuple(chain(*[(*part.paths, *zip(part.loaded)) for part in parts]))
    strings = tuple(filter(str.isidentifier, chain(*[part.strings for part in parts])))
    return uses, strings


def _required(node: _DefOrClass) -> list[str]:
    """A function's parameters that have no default, for which pytest wants fixtures."""
    if isinstance(node, ast.ClassDef):
        return []
    optional = defaults(node)
    return [each.arg for each in parameters(node) if each.arg not in optional]


def _head(statement: ast.AST) -> list[Any]:
    """The parts of a statement that are outside its blocks."""
    return [getattr(statement, name) for name in statement._fields if name not in _BLOCKS]


def _nested(statement: ast.AST) -> list[Any]:
    """The statements in the blocks of a statement, in source order."""
    return [each for name in _BLOCKS for each in getattr(statement, name, ())]


def _assigned(statement: ast.AST, modules: set[str]) -> list[str]:
    """The variables that an assignment sets or changes, as `table[key] = ...` does.

    A patch to one of the imported `modules` sets only the name that it patches.
    """
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    if (path := dotted(targets[0])) and path[0] in modules:
        return [path[-1]]
    nodes = (node for target in targets for node in ast.walk(target))
    return [node.id for node in nodes if isinstance(node, ast.Name) and node.id != "__all__"]


def _imported_by(call: ast.Call) -> Dotted | None:
    """The module of `importlib.import_module("a.b")` or `pytest.importorskip("a.b")`."""
    text = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else None
    if isinstance(text, str) and (function := dotted(call.func)) and function[-1] in _IMPORTERS:
        module = tuple(text.split("."))
        return module if all(part.isidentifier() for part in module) else None
    return None


def _may_jit_or_import(names: Names) -> bool:
    words = names.loaded.union([path[-1] for path in names.paths])
    return not words.isdisjoint(_IMPORTERS) or "jit" in " ".join(words).lower()


def _string_list(node: ast.expr) -> frozenset[str] | None:
    if not isinstance(node, (ast.List, ast.Tuple)):
        return None
    names = [str(each.value) for each in node.elts if isinstance(each, ast.Constant)]
    return frozenset(names) if len(names) == len(node.elts) else None
