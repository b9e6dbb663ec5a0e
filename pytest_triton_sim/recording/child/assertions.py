"""Finds a driver's assertions in its source, and the statements whose values they depend on."""

from __future__ import annotations

import ast
import functools
import linecache
import types
from collections.abc import Iterator

from pytest_triton_sim.launch.syntax import called

#: These tell nothing of a tensor's values.
_LAYOUT = frozenset(
    {"shape", "size", "ndim", "dim", "numel", "stride", "is_contiguous", "dtype", "device"}
)
_FAILING_CALLS = ("fail", "exit")


def fed_by(code: types.CodeType, line: int) -> list[range]:
    """The lines of each assertion in a function that the statement at `line` is, or leads to."""
    return [lines for statement, lines in _of_function(code) if line in statement]


def has_any(code: types.CodeType) -> bool:
    return bool(_of_function(code))


@functools.cache
def _of_function(code: types.CodeType) -> list[tuple[range, range]]:
    """Pairs of a statement and an assertion that depends on it, by their lines."""
    body = _bodies(code.co_filename).get((code.co_name, code.co_firstlineno), [])
    statements = list(_statements(body))
    pairs = []
    for assertion in statements:
        if not (needed := _names(*_asserted(assertion))):
            continue
        pairs.append((_head(assertion), _lines(assertion)))
        waiting = [(each, *_flow(each)) for each in statements]
        while feeding := [each for each in waiting if each[1] & needed]:
            waiting = [each for each in waiting if each not in feeding]
            needed = needed.union(*(sources for _, _, sources in feeding))
            pairs += [(_head(each), _lines(assertion)) for each, _, _ in feeding]
    return pairs


@functools.cache
def _bodies(file: str) -> dict[tuple[str, int], list[ast.stmt]]:
    """Each function's statements, by its name and its first line, as its code has them."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return {}
    return {("<module>", 1): tree.body} | {
        (node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])): node.body
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }


def _statements(nodes: list[ast.stmt] | Iterator[ast.AST]) -> Iterator[ast.stmt]:
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
            yield from [node] if isinstance(node, ast.stmt) else []
            yield from _statements(ast.iter_child_nodes(node))


def _asserted(node: ast.stmt) -> list[ast.expr]:
    """The expressions whose values may make a statement fail a test."""
    if isinstance(node, ast.Assert):
        return [node.test]
    if isinstance(node, ast.If) and any(map(_fails, _statements([*node.body, *node.orelse]))):
        return [node.test]
    if isinstance(node, ast.Expr | ast.Return) and isinstance(call := node.value, ast.Call):
        is_assertion = "assert" in called(call).lower()
        return [*call.args, *(each.value for each in call.keywords)] * is_assertion
    return []


def _fails(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return called(node.value) in _FAILING_CALLS
    is_constant = isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant)
    return is_constant or isinstance(node, ast.Raise)


def _flow(node: ast.stmt) -> tuple[set[str], set[str]]:
    """The names that a statement sets, and those that it takes their values from."""
    if isinstance(node, ast.Assign):
        return _names(*node.targets), _names(node.value)
    if isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
        return _names(node.target), _names(node.value)
    if isinstance(node, ast.For):
        return _names(node.target), _names(node.iter)
    if isinstance(node, ast.If):
        return {name for each in _statements(node.body) for name in _flow(each)[0]}, _names(
            node.test
        )
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    if is_call and called(node.value) in ("append", "extend", "add"):  # type: ignore[attr-defined]
        return _names(node.value.func), _names(*node.value.args)  # type: ignore[attr-defined]
    return set(), set()


def _names(*nodes: ast.AST) -> set[str]:
    """The names whose values some expressions use. Asking for a shape, or for None, uses none."""
    found: set[str] = set()
    for node in nodes:
        is_layout = isinstance(node, ast.Attribute) and node.attr in _LAYOUT
        is_identity = isinstance(node, ast.Compare) and ast.unparse(node).endswith(" None")
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif not is_layout and not is_identity:
            found |= _names(*ast.iter_child_nodes(node))
    return found


def _head(node: ast.stmt) -> range:
    """A statement's own lines, without those of its body."""
    return range(node.lineno, _lines(getattr(node, "test", getattr(node, "iter", node))).stop)


def _lines(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
