"""Reduces a module to its top-level statements: what each one binds, uses and does."""

from __future__ import annotations

import ast
import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_triton_sim.discovery.expressions import Dotted, callee, dotted, names_in, parameters
from pytest_triton_sim.discovery.outline import Import
from pytest_triton_sim.discovery.testnames import is_test_function

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Code:
    """What a statement does, whatever its layout, its comments and the names that it chooses."""

    #: A hash of its syntax tree, with a blank for each name from outside it.
    outline: str
    #: What fills those blanks, in order.
    uses: tuple[Dotted, ...]
    #: Its string literals.
    strings: tuple[str, ...]


@dataclass(eq=False)
class Statement:
    """A top-level statement."""

    file: Path
    node: ast.stmt
    #: The names that it gives a value.
    binds: list[str]

    def holds(self, line: int) -> bool:
        first = min(each.lineno for each in [self.node, *getattr(self.node, "decorator_list", ())])
        return first <= line <= (self.node.end_lineno or first)

    @functools.cached_property
    def code(self) -> Code:
        return _read_code(self.node)

    @property
    def is_fixture(self) -> bool:
        decorators = getattr(self.node, "decorator_list", ())
        return any((callee(each) or ("",))[-1] == "fixture" for each in decorators)

    @property
    def parameters(self) -> list[str]:
        """The parameters of the function that it defines, or of the methods of its class."""
        nodes = self.node.body if isinstance(self.node, ast.ClassDef) else [self.node]
        return [p.arg for node in nodes if isinstance(node, _Function) for p in parameters(node)]


@dataclass
class Module:
    """The top-level statements of one file, but for plain imports."""

    statements: list[Statement] = field(default_factory=list)
    #: The statements that bind or change each name.
    by_name: dict[str, list[Statement]] = field(default_factory=lambda: defaultdict(list))
    #: What each imported name stands for, in any scope. Star imports are under `*`.
    imports: dict[str, list[Import]] = field(default_factory=lambda: defaultdict(list))


def read_module(file: Path, tree: ast.Module) -> Module:
    module = Module()
    for name, found in _imports(tree):
        if found not in module.imports[name]:
            module.imports[name].append(found)
    for node in filter(_does_something, tree.body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            continue
        is_script = isinstance(node, ast.If) and "__name__" in names_in([node.test]).loaded
        outside = [] if is_script else list(_outside_functions(node))
        statement = Statement(file, node, list(dict.fromkeys(_bound_names(outside))))
        module.statements.append(statement)
        # A library's name is not changed by calling its functions, such as `torch.manual_seed`.
        changed = [name for name in _called_on(outside) if name not in module.imports]
        changed += _assigned_into(outside)
        for name in _called(outside):
            for function in module.by_name.get(name, ()):
                changed += _changed_by(function.node)
        for name in dict.fromkeys([*statement.binds, *changed]):
            module.by_name[name].append(statement)
    return module


def _read_code(statement: ast.stmt) -> Code:
    words: list[object] = []
    uses: list[Dotted] = []
    strings: list[str] = []
    numbers: dict[str, int] = {}
    pending: list[tuple[ast.AST, frozenset[str]]] = [(statement, frozenset())]
    # Defaults are evaluated outside their function, as in `def f(BLOCK=BLOCK)`.
    outer: set[ast.AST | None] = set()
    for node, local in pending:  # It grows as we go.
        if node in outer:
            local = frozenset()
        name = dotted(node) if isinstance(node, ast.Name | ast.Attribute) else None
        is_binding = isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
        if name and name[0] not in local and not is_binding:
            words.append(name[1:])
            uses.append(name)
            continue
        if isinstance(node, _Function | ast.Lambda) and not local:
            local = _local_names(node)
            outer.update(node.args.defaults, node.args.kw_defaults)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings.append(node.value)
        words.append(type(node).__name__)
        for key, items in _fields(node):
            words += [key, len(items)]
            for item in items:
                if isinstance(item, ast.AST):
                    words.append(None)
                    pending.append((item, local))
                elif _is_own_name(node, key, statement):
                    words.append(numbers.setdefault(item, len(numbers)))
                else:
                    words.append([item])
    return Code(hashlib.sha256(ascii(words).encode()).hexdigest(), tuple(uses), tuple(strings))


def _fields(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    """The items of each field, without docstrings and without what parametrizes or marks a test.

    Empty fields are left out, as versions of Python differ in them.
    """
    is_test = isinstance(node, _Function) and is_test_function(node.name)
    for key, value in ast.iter_fields(node):
        items = list(filter(_does_something, value if isinstance(value, list) else [value]))
        if items and value is not None and not (is_test and key == "decorator_list"):
            yield key, items


def _is_own_name(node: ast.AST, key: str, statement: ast.stmt) -> bool:
    is_definition = node is statement and key == "name"
    return is_definition or (type(node), key) in ((ast.Name, "id"), (ast.arg, "arg"))


def _does_something(node: object) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not (is_text or isinstance(node, ast.Pass))


def _local_names(function: ast.AST) -> frozenset[str]:
    names = names_in([function])
    declared = (node for node in ast.walk(function) if isinstance(node, ast.Global))
    return frozenset(names.stored | names.parameters) - {n for each in declared for n in each.names}


def _outside_functions(statement: ast.stmt) -> Iterator[ast.AST]:
    """The nodes that run on import and in the module's scope."""
    pending: list[ast.AST] = [statement]
    for node in pending:
        yield node
        if not isinstance(node, _Function | ast.ClassDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _bound_names(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, _Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id


def _assigned_into(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names whose objects get a new part: `a.b = 1` or `a[0] = 1`."""
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield from _root(node.value)


def _called_on(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names whose objects a call may change: `a.add(1)` or `@a.register`."""
    for node in nodes:
        yield from _decorator_names(node)
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner))):
                yield from _root(owner)


def _called(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The functions that are called for their effect: `f(1)` or `@f`."""
    for node in nodes:
        yield from _decorator_names(node)
        match node:
            case ast.Expr(ast.Call(ast.Name(name))):
                yield name


def _decorator_names(node: ast.AST) -> Iterator[str]:
    for decorator in getattr(node, "decorator_list", ()):
        yield from _root(decorator)


def _changed_by(function: ast.stmt) -> Iterator[str]:
    """The module's names that a function assigns to, or into."""
    if isinstance(function, _Function):
        nodes, local = list(ast.walk(function)), _local_names(function)
        yield from (name for name in _assigned_into(nodes) if name not in local)
        yield from (name for node in nodes if isinstance(node, ast.Global) for name in node.names)


def _root(target: ast.expr) -> Dotted:
    """The name that an expression such as `a.b[0]` starts with, if any."""
    while isinstance(target, ast.Subscript):
        target = target.value
    return (callee(target) or ())[:1]


def _imports(tree: ast.Module) -> Iterator[tuple[str, Import]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                parts = tuple(alias.name.split("."))
                yield alias.asname or parts[0], Import(0, parts if alias.asname else parts[:1])
        elif isinstance(node, ast.ImportFrom):
            parts = tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                member = None if alias.name == "*" else alias.name
                yield alias.asname or alias.name, Import(node.level, parts, member)
