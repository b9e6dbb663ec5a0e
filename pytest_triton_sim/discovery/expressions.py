"""The names in an expression."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

Dotted = tuple[str, ...]

_IMPORTERS = frozenset({"import_module", "importorskip", "__import__"})
_DECLARATIONS = frozenset(
    {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Global}
)


@dataclass(slots=True)
class Names:
    """An attribute of something that has no name, as in `f().x`, is the path `("", "x")`."""

    loaded: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    paths: set[Dotted] = field(default_factory=set)
    calls: list[ast.Call] = field(default_factory=list)
    declares: bool = False  # There is a `def`, `class`, `import` or `global`; it was not read.

    def may_jit_or_import(self) -> bool:
        words = self.loaded.union([path[-1] for path in self.paths])
        return not words.isdisjoint(_IMPORTERS) or "jit" in " ".join(words).lower()


def dotted(node: ast.expr) -> Dotted | None:
    """`a.b.c` and `getattr(a.b, "c")` as `("a", "b", "c")`; None for anything else."""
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


def names_in(nodes: list[Any]) -> Names:
    """The names in nodes and lists of nodes.

    Nearly every node of every file passes through this loop, and `ast.walk` alone takes longer
    than parsing does: hence the commonest nodes first, by exact type.
    """
    names = Names()
    pending = list(nodes)
    for node in pending:  # It grows as we go.
        kind = type(node)
        if kind is ast.Name:
            (names.loaded if type(node.ctx) is ast.Load else names.stored).add(node.id)
        elif kind is ast.Constant:
            pass
        elif kind is ast.BinOp:
            pending.append(node.left)
            pending.append(node.right)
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
            pending.append(node.func)
            pending += node.args
            pending += node.keywords
        elif kind is ast.Assign:
            pending.append(node.value)
            pending += node.targets
        elif kind is ast.keyword or kind is ast.Expr:
            pending.append(node.value)
        elif kind is ast.Subscript:
            pending += (node.value, node.slice)
        elif kind is ast.Tuple:
            pending += node.elts
        elif kind is ast.Compare:
            pending += (node.left, *node.comparators)
        elif kind is ast.If:
            pending += (node.test, *node.body, *node.orelse)
        elif kind is ast.Return:
            pending.append(node.value)
        elif kind is list:
            pending += node
        elif kind is ast.comprehension:  # Its target hides nothing outside it.
            pending += (node.iter, *node.ifs)
        elif kind in _DECLARATIONS:
            names.declares = True
        elif isinstance(node, ast.AST):
            pending += filter(None, map(vars(node).get, node._fields))
    if "getattr" in names.loaded:
        names.paths.update(filter(None, map(dotted, names.calls)))
    return names
