"""Finds a driver's assertions in its source, and the statements whose values they depend on."""

from __future__ import annotations

import ast
import functools
import linecache
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_triton_sim.launch.syntax import called

#: These tell nothing of a tensor's values.
_LAYOUT = frozenset(
    {"shape", "size", "ndim", "dim", "numel", "stride", "is_contiguous", "dtype", "device", "len"}
)
#: These hold for most wrong results too.
_WEAK = frozenset({"isnan", "isinf", "isfinite"})
_CATCHING_ASSERTIONS = frozenset({"AssertionError", "Exception", "BaseException"})


@dataclass(frozen=True)
class Assertion:
    """A statement that fails the driver if some values are wrong."""

    #: The function that it is in, and its lines there.
    code: types.CodeType
    lines: range
    #: Whether it holds for most wrong results too. It can then fail a kernel, but not verify it.
    is_weak: bool = False
    #: For a call, the name that is called. It is an assertion only if that function has one.
    helper: str | None = None


def fed_by(frames: Iterable[tuple[types.FrameType, int]]) -> list[Assertion]:
    """The assertions that the running statements are, or lead to. The innermost frame is first."""
    found: list[Assertion] = []
    inner: set[object] = set()
    for frame, line in frames:
        if any(line in lines for lines in _forgiven_lines(frame.f_code)):
            found.clear()
        for lines, each in _feeding_lines(frame.f_code):
            if line not in lines:
                continue
            helper = _code_of(frame, each.helper) if each.helper else None
            if not each.helper or (helper and helper not in inner and _has_own(helper)):
                found.append(each)
        inner.add(frame.f_code)
    return found


def has_any(frame: types.FrameType) -> bool:
    """Whether a running function asserts on values, itself or in a helper."""
    helpers = {each.helper for _, each in _feeding_lines(frame.f_code) if each.helper}
    codes = (frame.f_code, *(_code_of(frame, helper) for helper in helpers))
    return any(map(_has_own, filter(None, codes)))


def _has_own(code: types.CodeType) -> bool:
    return any(not each.is_weak and not each.helper for _, each in _feeding_lines(code))


def _code_of(frame: types.FrameType, dotted: str) -> types.CodeType | None:
    first, *rest = dotted.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first))
    for name in (*rest, "__code__"):
        value = getattr(value, name, None)
    return value if isinstance(value, types.CodeType) else None


@functools.cache
def _feeding_lines(code: types.CodeType) -> list[tuple[range, Assertion]]:
    """The lines of each statement that an assertion depends on, with that assertion."""
    statements, pairs = _statements_of(code), []
    for node in statements:
        tested, helper = _tested(node)
        needed, call = _names(tested), _call_of(node)
        if not needed or any(node.lineno in lines for lines in _forgiven_lines(code)):
            continue
        is_exit = call is not None and called(call) == "exit"
        # What `sys.exit(main())` reads, it may only print.
        is_weak = not _names(tested, _WEAK) or (is_exit and isinstance(tested[0], ast.Call))
        assertion = Assertion(code, _lines(node), is_weak, helper)
        pairs.append((_head(node), assertion))
        waiting = [(each, *_flow(each)) for each in statements]
        while feeding := [each for each in waiting if each[1] & needed]:
            waiting = [each for each in waiting if each not in feeding]
            needed = needed.union(*(sources for _, _, sources in feeding))
            pairs += [(_head(each), assertion) for each, _, _ in feeding]
    return pairs


@functools.cache
def _forgiven_lines(code: types.CodeType) -> list[range]:
    """The lines in which a failed assertion fails nothing, as it is caught or expected."""

    def swallows(handler: ast.ExceptHandler) -> bool:
        catches = handler.type is None or _names([handler.type]) & _CATCHING_ASSERTIONS
        return bool(catches) and not any(map(_fails, _statements(handler.body)))

    return [
        range(node.body[0].lineno, _lines(node.body[-1]).stop)
        for node in _statements_of(code)
        if (isinstance(node, ast.Try) and any(map(swallows, node.handlers)))
        or (isinstance(node, ast.With) and _expects_error(node.items[0]))
    ]


def _expects_error(item: ast.withitem) -> bool:
    calls = (node for node in ast.walk(item) if isinstance(node, ast.Call))
    return any(called(call).lower().endswith("raises") for call in calls)


def _statements_of(code: types.CodeType) -> list[ast.stmt]:
    return list(_statements(_bodies(code.co_filename).get((code.co_name, code.co_firstlineno), [])))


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


def _statements(nodes: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
            if isinstance(node, ast.stmt):
                yield node
            yield from _statements(ast.iter_child_nodes(node))


def _call_of(node: ast.stmt) -> ast.Call | None:
    value = node.value if isinstance(node, ast.Expr | ast.Return) else None
    return value if isinstance(value, ast.Call) else None


def _tested(node: ast.stmt) -> tuple[list[ast.expr], str | None]:
    """The expressions whose values may make a statement fail, and the helper that decides it."""
    if isinstance(node, ast.Assert):
        return [node.test], None
    if isinstance(node, ast.If) and any(map(_fails, _statements([*node.body, *node.orelse]))):
        return [node.test], None
    if call := _call_of(node):
        is_assertion = "assert" in called(call).lower() or called(call) == "exit"
        helper = None if is_assertion else ast.unparse(call.func)
        return [*call.args, *(each.value for each in call.keywords)], helper
    return [], None


def _fails(node: ast.stmt) -> bool:
    if call := _call_of(node):
        return called(call) in ("fail", "exit")
    is_constant = isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant)
    return is_constant or isinstance(node, ast.Raise)


def _flow(node: ast.stmt) -> tuple[set[str], set[str]]:
    """The names that a statement sets, and those that it takes their values from."""
    if isinstance(node, ast.Assign):
        return _names(node.targets), _names([node.value])
    if isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
        return _names([node.target]), _names([node.value])
    if isinstance(node, ast.For):
        return _names([node.target]), _names([node.iter])
    if isinstance(node, ast.If):
        assigned = {name for each in _statements(node.body) for name in _flow(each)[0]}
        return assigned, _names([node.test])
    if (call := _call_of(node)) and called(call) in ("append", "extend", "add"):
        return _names([call.func]), _names(call.args)
    return set(), set()


def _names(nodes: Iterable[ast.AST], ignored: frozenset[str] = frozenset()) -> set[str]:
    """The names whose values some expressions use. Asking for a shape, or for None, uses none."""
    found: set[str] = set()
    for node in nodes:
        asked = called(node) if isinstance(node, ast.Call) else getattr(node, "attr", "")
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif asked not in _LAYOUT and asked not in ignored and not _compares_with_none(node):
            found |= _names(ast.iter_child_nodes(node), ignored)
    return found


def _compares_with_none(node: ast.AST) -> bool:
    match node:
        case ast.Compare(comparators=[*_, ast.Constant(value=None)]):
            return True
    return False


def _head(node: ast.stmt) -> range:
    """A statement's own lines, without those of its body."""
    return range(node.lineno, _lines(getattr(node, "test", getattr(node, "iter", node))).stop)


def _lines(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
