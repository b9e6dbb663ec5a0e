"""Picks the names out of pieces of a syntax tree."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

Dotted = tuple[str, ...]
DefOrClass = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_DECLARATIONS = frozenset(
    {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Global}
)
#: The fields of each kind of node that may hold names.
_CHILD_FIELDS = {
    kind: [name for name in kind._fields if name not in ("ctx", "op", "ops", "type_comment")]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
} | {ast.comprehension: ["iter", "ifs"]}  # Its target hides nothing outside it.


@dataclass(slots=True)
class Names:
    """The words in some code."""

    #: The plain names that it reads.
    loaded: set[str] = field(default_factory=set)
    #: The plain names that it assigns or deletes.
    stored: set[str] = field(default_factory=set)
    #: Its attribute chains. An attribute of a nameless value, as in `f().x`, is `("", "x")`.
    paths: set[Dotted] = field(default_factory=set)
    #: Its string literals.
    strings: set[str] = field(default_factory=set)
    #: The parameters of its functions and lambdas.
    parameters: set[str] = field(default_factory=set)
    #: Its calls, at any depth.
    calls: list[ast.Call] = field(default_factory=list)
    #: Its lambdas, at any depth.
    lambdas: list[ast.AST] = field(default_factory=list)
    #: Whether it has a `def`, `class`, `import` or `global`.
    declares: bool = False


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


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def defaults(function: ast.FunctionDef | ast.AsyncFunctionDef) -> dict[str, ast.expr]:
    args = function.args
    last_first = zip([*args.posonlyargs, *args.args][::-1], args.defaults[::-1], strict=False)
    pairs = [*last_first, *zip(args.kwonlyargs, args.kw_defaults, strict=True)]
    return {parameter.arg: value for parameter, value in pairs if value}


def outside_blocks(statement: ast.AST) -> list[Any]:
    """The parts of a statement that are outside its blocks."""
    return [getattr(statement, name) for name in statement._fields if name not in _BLOCKS]


def inside_blocks(statement: ast.AST) -> list[Any]:
    """The statements in the blocks of a statement, in source order."""
    return [each for name in _BLOCKS for each in getattr(statement, name, ())]


def _literal_getattr(call: ast.Call) -> str | None:
    if isinstance(call.func, ast.Name) and call.func.id == "getattr" and len(call.args) > 1:
        name = call.args[1]
        return name.value if isinstance(name, ast.Constant) and type(name.value) is str else None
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
            if type(node.value) is str:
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
        elif kind is ast.arg:
            names.parameters.add(node.arg)
            pending.append(node.annotation)
        elif kind is ast.Lambda:
            names.lambdas.append(node)
            pending += (node.args, node.body)
        elif kind is ast.alias:
            names.loaded.add(node.name)
        elif kind in _CHILD_FIELDS:
            names.declares |= kind in _DECLARATIONS
            for name in _CHILD_FIELDS[kind]:
                if type(child := getattr(node, name)) is list:
                    pending += child
                elif child:
                    pending.append(child)
        elif kind is list:
            pending += node
    if "getattr" in names.loaded:
        names.paths.update(filter(None, map(dotted, names.calls)))
    return names
