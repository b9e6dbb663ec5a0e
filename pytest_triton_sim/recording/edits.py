"""Finds out whether two versions of a module differ only in the bodies of its jit functions."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import re
import textwrap
import types
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_triton_sim.discovery.expressions import callee


@dataclass(frozen=True)
class JitFunction:
    """A jit function in one version of its module."""

    #: The lines of its first decorator, of its `def`, and of its end.
    first: int
    line: int
    last: int
    #: Its text from the `def`, as Triton keeps it.
    source: str


@dataclass(frozen=True)
class Edit:
    """The jit functions of a module that have changed, each before and after."""

    changes: tuple[tuple[JitFunction, JitFunction], ...]

    def move(self, line: int) -> int:
        """Where a line outside those bodies has gone."""
        shifts = [new.last - old.last for old, new in self.changes if old.last < line]
        return line + (shifts[-1] if shifts else 0)

    def touches(self, line: int) -> bool:
        """Whether a line was in one of the functions that have changed."""
        return any(old.first <= line <= old.last for old, _ in self.changes)


def jit_definitions(tree: ast.Module) -> list[ast.FunctionDef]:
    """The functions that are handed straight to Triton's `jit`, in the order of their lines."""
    statements = list(_statements(tree))
    spellings = {each for node in statements for each in _spellings_of_jit(node)}
    functions = (node for node in statements if isinstance(node, ast.FunctionDef))
    return [x for x in functions if x.decorator_list and callee(x.decorator_list[-1]) in spellings]


def body_start(function: ast.FunctionDef) -> int:
    """The index of a function's first statement after its docstring, which the host can read."""
    return 0 if ast.get_docstring(function, clean=False) is None else 1


def compare(old: bytes, new: bytes) -> Edit | None:
    """The edit from one version to the other, or None if it is more than one of bodies."""
    try:
        (old_rest, old_functions), (new_rest, new_functions) = _split(old), _split(new)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if old_rest != new_rest:
        return None
    pairs = zip(old_functions, new_functions, strict=True)
    return Edit(tuple((before, after) for before, after in pairs if before.source != after.source))


def _split(data: bytes) -> tuple[list[list[str]], list[JitFunction]]:
    """The runs of a module's lines between the bodies, and the functions that have those bodies."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(data)
        code = compile(tree, "", "exec", dont_inherit=True)  # It finds more errors than the parser.
    # What a nested function takes from the one around it is known only while that runs.
    closures = {each.co_firstlineno: each.co_freevars for each in _codes_in(code)}
    lines = [f"{line}\n" for line in importlib.util.decode_source(data).split("\n")]
    rest, functions, done = [], [], 0
    for node in jit_definitions(tree):
        head_end = _head_end(node, lines)
        if node.lineno <= done or head_end is None:
            continue
        first = node.decorator_list[0].lineno
        block = inspect.getblock(lines[first - 1 :])
        last = first + len(block) - 1
        text = textwrap.dedent("".join(block))
        if last >= (node.end_lineno or 0) and (start := re.search(r"(?m)^def\s", text)):
            rest.append([*lines[done:head_end], *closures.get(first, ())])
            functions.append(JitFunction(first, node.lineno, last, text[start.start() :]))
            done = last
    return [*rest, lines[done:]], functions


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yields each code object in another, after those that it holds itself."""
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)
            yield constant


def _head_end(function: ast.FunctionDef, lines: list[str]) -> int | None:
    """The last line of a function's signature and docstring, if its body starts on a later one."""
    if not (body := function.body[body_start(function) :]):
        return None
    start = min(each.lineno for each in (body[0], *getattr(body[0], "decorator_list", ())))
    if lines[body[0].lineno - 1].encode()[: body[0].col_offset].strip():
        return None
    if body_start(function):
        return function.body[0].end_lineno
    above = range(start - 1, 0, -1)
    return next(line for line in above if lines[line - 1].strip()[:1] not in ("", "#"))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _spellings_of_jit(node: ast.AST) -> Iterator[tuple[str, ...]]:
    if isinstance(node, ast.Import):
        for each in node.names:
            if each.name == "triton" or (each.name.startswith("triton.") and not each.asname):
                yield each.asname or "triton", "jit"
    elif isinstance(node, ast.ImportFrom) and node.module in ("triton", "triton.runtime.jit"):
        yield from ((each.asname or "jit",) for each in node.names if each.name == "jit")
