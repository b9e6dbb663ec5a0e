"""Finds the code that holds a kernel's source as text, to write the kernel at run time."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_triton_sim.discovery.expressions import DefOrClass, inside_blocks, names_in

DECORATOR = b"@triton.jit"
_DECORATOR_LINE = re.compile(r"(?m)^\s*@triton\.jit(\(.*)?\s*$")
_DEF_LINE = re.compile(r"(?m)^\s*def ")
#: What ends a run of literal text: the end of a line, or a field of `format`, `%` or `Template`.
_GAP = re.compile(r"\n|\{[^{}]*\}|%(?:\(\w+\))?[sdr]|\$\w*")


@dataclass(frozen=True)
class Template:
    """A top-level function, class or variable whose strings spell out a jit function."""

    name: str
    line: int
    #: The runs of literal text in its strings.
    pieces: frozenset[str]

    def overlap(self, source: str) -> int:
        """How many characters of a function's source this could have written."""
        return sum(len(piece) for piece in self.pieces if piece in source)


def find_templates(tree: ast.Module) -> Iterator[Template]:
    pending = tree.body[::-1]
    while pending:
        node = pending.pop()
        if (name := _defined_name(node)) is None:
            pending += reversed(inside_blocks(node))
            continue
        strings = names_in([node]).strings - _prose(node)
        if any(map(_DECORATOR_LINE.search, strings)) and any(map(_DEF_LINE.search, strings)):
            pieces = {piece.strip() for each in strings for piece in _GAP.split(each)}
            yield Template(name, node.lineno, frozenset(pieces))


def _defined_name(node: ast.AST) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return node.name if isinstance(node, DefOrClass) else None


def _prose(node: ast.AST) -> set[object]:
    """The strings that stand alone as statements: docstrings, and code that is commented out."""
    values = (each.value for each in ast.walk(node) if isinstance(each, ast.Expr))
    return {each.value for each in values if isinstance(each, ast.Constant)}
