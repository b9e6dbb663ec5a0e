"""The names in an expression."""

from __future__ import annotations

import ast
from typing import Any

Dotted = tuple[str, ...]

_IMPORTERS = frozenset({"import_module", "importorskip", "__import__"})


def dotted(node: ast.expr) -> Dotted | None:
    """`a.b.c` and `getattr(a.b, "c")` as `("a", "b", "c")`; None for anything else."""
    tail: Dotted = ()
    while True:
        if isinstance(node, ast.Name):
            return (node.id, *tail)
        if isinstance(node, ast.Attribute):
            node, tail = node.value, (node.attr, *tail)
        elif isinstance(node, ast.Call) and (name := _literal_getattr(node)):
            node, tail = node.args[0], (name, *tail)
        else:
            return None


def callee(node: ast.expr) -> Dotted | None:
    """The `a.b` of `a.b`, `a.b(...)` and `a.b(...)(...)`."""
    while isinstance(node, ast.Call) and not _literal_getattr(node):
        node = node.func
    return dotted(node)


def imported_by_call(call: ast.Call) -> Dotted | None:
    """The module of `importlib.import_module("a.b")` or `pytest.importorskip("a.b")`."""
    text = _text(call.args[0]) if call.args else None
    if text and (function := dotted(call.func)) and function[-1] in _IMPORTERS:
        module = tuple(text.split("."))
        return module if all(part.isidentifier() for part in module) else None
    return None


def _literal_getattr(call: ast.Call) -> str | None:
    if isinstance(call.func, ast.Name) and call.func.id == "getattr" and len(call.args) > 1:
        return _text(call.args[1])
    return None


def _text(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def collect_names(pending: list[Any], used: set[Dotted], stored: set[str]) -> list[ast.Call]:
    """Empty `pending`, a list of nodes and lists of nodes, into the names used and stored.

    Calls that may be an import or a decorator at work are returned, their positional argument
    unread. An attribute of something that has no name, as in `f().x`, is `("", "x")`.

    Nearly every node of every file passes through this loop, and `ast.walk` alone takes longer
    than parsing does: hence the commonest nodes first, by exact type.
    """
    calls = []
    for node in pending:  # It grows as we go.
        kind = type(node)
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                used.add((node.id,))
            elif type(node.ctx) is ast.Store:
                stored.add(node.id)
        elif kind is ast.Constant:
            pass
        elif kind is ast.BinOp:
            pending += (node.left, node.right)
        elif kind is list:
            pending += node
        elif kind is ast.Attribute:
            if name := dotted(node):
                used.add(name)
            else:
                used.add(("", node.attr))
                pending.append(node.value)
        elif kind is ast.Call:
            pending.append(node.func)
            pending += node.keywords
            if len(node.args) == 1 and (dotted(node.args[0]) or _text(node.args[0])):
                calls.append(node)
            elif _literal_getattr(node) and (name := dotted(node)):
                used.add(name)
                pending += node.args[2:]
            else:
                pending += node.args
        elif kind is ast.keyword:
            pending.append(node.value)
        elif kind is ast.comprehension:  # Its target hides nothing outside it.
            pending += (node.iter, node.ifs)
        elif isinstance(node, ast.AST):
            pending += [getattr(node, name, None) for name in node._fields if name != "ctx"]
    return calls
