"""Finds the host functions that launch a kernel, and the conditions under which they do."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_PAIRS = (ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.Lt, ast.GtE), (ast.Gt, ast.LtE)
_OPPOSITES: dict[type, type[ast.cmpop]] = {
    one: other for pair in _PAIRS for one, other in (pair, pair[::-1])
}


@dataclass(frozen=True)
class Wrapper:
    """A host function that launches the kernel, or passes it on."""

    file: Path
    #: The syntax tree of that file.
    module: ast.Module
    function: ast.FunctionDef
    #: How a test calls it. None for a method, which needs an object or a backward pass.
    entry: str | None
    #: Its launch of the kernel, if it makes one itself.
    launch: ast.Call | None
    #: What must hold for it to reach the kernel, as source text.
    conditions: tuple[str, ...]

    @property
    def is_autograd(self) -> bool:
        return self.entry is not None and self.entry.endswith(".apply")


def in_module(file: Path, module: ast.Module, kernel: str) -> Iterator[Wrapper]:
    """The module's functions and methods that launch the kernel of this name, or pass it on."""
    for function, entry in _functions(module):
        uses = list(_uses(function.body, kernel, ()))
        if not uses or any("jit" in ast.unparse(each) for each in function.decorator_list):
            continue
        calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
        launches = (
            call
            for call in calls
            if isinstance(call.func, ast.Subscript) and _names(call.func.value, kernel)
        )
        yield Wrapper(file, module, function, entry, next(launches, None), min(uses, key=len))


def _functions(node: ast.AST) -> Iterator[tuple[ast.FunctionDef, str | None]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield child, child.name
        elif isinstance(child, ast.ClassDef):
            is_autograd = any(ast.unparse(base).endswith("Function") for base in child.bases)
            for method, name in _functions(child):
                is_entry = is_autograd and name == "forward"
                yield method, f"{child.name}.apply" if is_entry else None
        elif not isinstance(child, ast.expr):
            yield from _functions(child)


def _uses(
    block: list[ast.stmt], kernel: str, conditions: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    """For each statement that names the kernel, what must hold for it to run."""
    for statement in block:
        if isinstance(statement, ast.If):
            test = statement.test
            holds, fails = ast.unparse(test), ast.unparse(_negated(test))
            yield from _uses(statement.body, kernel, (*conditions, holds))
            yield from _uses(statement.orelse, kernel, (*conditions, fails))
            if isinstance(statement.body[-1], ast.Return):
                conditions += (fails,)
        elif isinstance(statement, ast.For | ast.While | ast.With):
            yield from _uses(statement.body, kernel, conditions)
        elif any(_names(node, kernel) for node in ast.walk(statement)):
            yield conditions


def _negated(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.Compare) and not test.ops[1:] and type(test.ops[0]) in _OPPOSITES:
        return ast.Compare(test.left, [_OPPOSITES[type(test.ops[0])]()], test.comparators)
    return ast.UnaryOp(ast.Not(), test)


def _names(node: ast.AST, kernel: str) -> bool:
    return kernel in (getattr(node, "id", None), getattr(node, "attr", None))
