"""Picks the names out of pieces of a syntax tree."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

Dotted = tuple[str, ...]

_DECLARATIONS = frozenset(
    {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Global}
)


@dataclass(slots=True)
class Names:
    """The words in some code. An attribute of a nameless value, as in `f().x`, is `("", "x")`."""

    loaded: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    paths: set[Dotted] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)  # Those that could be names.
    parameters: set[str] = field(default_factory=set)
    calls: list[ast.Call] = field(default_factory=list)
    declares: bool = False  # There is a `def`, `class`, `import` or `global`.


def dotted(node: ast.expr) -> Dotted | None:
    """The parts `("a", "b", "c")` of `a.b.c` or `getattr(a.b, "c")`; None for anything else."""
    tail: Dotted = ()
    while True:
        if isinstance(node, ast.Name):
            return (node.id, *tail)
        if isinstance(node, ast.Attribute):
            tail, node = (node.attr, *tail), node.value
        elif isinstance(node, ast.Call) and (name := _literal_getattr(node)):
            node, tail = node.args[0], (name, *tail)
        else:
            return None


def callee(node: ast.expr) -> Dotted | None:
    """The `a.b` of `a.b`, `a.b(...)` and `a.b(...)(...)`."""
    while isinstance(node, ast.Call) and not _literal_getattr(node):
        node = node.func
    return dotted(node)


def _literal_getattr(call: ast.Call) -> str | None:
    match call:
        case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_]):
            return name
    return None


def names_in(nodes: list[Any]) -> Names:
    """The names in nodes and lists of nodes.

    Nearly every node of every file passes through this loop, and `ast.walk` alone takes longer
    than parsing does: hence the commonest nodes first, by exact type.
    """
    names, pending = Names(), list(nodes)
    for node in pending:  # It grows as we go.
        kind = type(node)
        if kind is ast.Name:
            (names.loaded if type(node.ctx) is ast.Load else names.stored).add(node.id)
        elif kind is ast.Constant:
            if type(node.value) is str and node.value.isidentifier():
                names.strings.add(node.value)
        elif kind is ast.BinOp:
            pending += (node.left, node.right)
        elif kind is ast.Attribute:
            if type(node.value) is ast.Name:
                names.paths.add((node.value.id, node.attr))
            elif path := dotted(node):
                names.paths.add(path)
            else:
                names.paths.add(("", node.attr))
                pending.append(node.value)
        elif kind is ast.Call:
            names.calls.append(node)
            pending += (node.func, *node.args, *node.keywords)
        elif kind is ast.Assign:
            pending += (node.value, *node.targets)
        elif kind is ast.keyword or kind is ast.Expr or kind is ast.Return:
            pending.append(node.value)
        elif kind is ast.arg:
            names.parameters.add(node.arg)
            if node.annotation:
                pending.append(node.annotation)
        elif kind is ast.Subscript:
            pending += (node.value, node.slice)
        elif kind is ast.Tuple:
            pending += node.elts
        elif kind is list:
            pending += node
        elif kind is ast.Compare:
            pending += (node.left, *node.comparators)
        elif kind is ast.If:
            pending += (node.test, *node.body, *node.orelse)
        elif kind is ast.comprehension:  # Its target hides nothing outside it.
            pending += (node.iter, *node.ifs)
        elif kind is ast.alias:
            names.loaded.add(node.name)
        elif isinstance(node, ast.AST):
            names.declares |= kind in _DECLARATIONS
            pending += filter(None, map(vars(node).get, node._fields))
    if "getattr" in names.loaded:
        names.paths.update(filter(None, map(dotted, names.calls)))
    return names
