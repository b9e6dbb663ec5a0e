"""Finds where the statements of a function lie, so that a report can point at one and show it.

The `def` is line 1.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Statements:
    #: The lines of each statement that holds no others and is no docstring.
    plain: tuple[range, ...]
    #: The lines of the `def` and of each loop that come before the body.
    heads: frozenset[int]
    #: For each line of a statement that is spread over several, that statement on one line.
    joined: dict[int, str]
    #: For each line, the first line of the innermost statement that it is part of.
    starts: dict[int, int]
    #: The names that a condition takes as true or false, or compares with a literal for equality.
    conditions: frozenset[str]

    def first_plain_from(self, line: int) -> int:
        """The first line of the first plain statement that ends on this line or later."""
        return min((lines.start for lines in self.plain if lines.stop > line), default=1)


@functools.lru_cache(maxsize=32)
def statements(source: str) -> Statements:
    plain, heads, joined, starts = [], set[int](), {}, {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.stmt):
            starts.update(
                dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node.lineno)
            )
        if isinstance(node, ast.FunctionDef | ast.For | ast.While):
            heads.update(range(node.lineno, max(node.body[0].lineno, node.lineno + 1)))
        elif isinstance(node, ast.stmt) and _is_plain(node):
            lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            plain.append(lines)
            if len(lines) > 1:
                joined.update(dict.fromkeys(lines, ast.unparse(node)))
    return Statements(
        tuple(plain), frozenset(heads), joined, starts, frozenset(_conditions(source))
    )


def _conditions(source: str) -> Iterator[str]:
    nodes = ast.walk(ast.parse(source))
    waiting = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    while waiting:
        match waiting.pop():
            case ast.Name(name) | ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant()]):
                yield name
            case ast.BoolOp(values=operands):
                waiting += operands
            case ast.UnaryOp(ast.Not(), operand):
                waiting.append(operand)


def _is_plain(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not is_docstring and not hasattr(statement, "body")
