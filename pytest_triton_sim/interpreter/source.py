"""Runs a jit function's source as Python, with the meaning that the compiler gives it.

Left to Python, `a and b` of two tiles is `b`, and a loop's counter or an assigned number is no
tensor: it would divide downwards, and never overflow.
"""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_triton_sim.interpreter import values
from pytest_triton_sim.interpreter.observations import MARK, seen
from pytest_triton_sim.interpreter.values import data_of, is_tensor
from pytest_triton_sim.launch import functions

#: The names of the functions that the rewritten source calls.
_NUMBER, _BOTH, _EITHER, _NOT = "__number__", "__both__", "__either__", "__not__"
_BRANCH, _VALUE, _STATEMENT, _ROUND = "__branch__", "__value__", "__statement__", "__round__"
#: The rewritten form of each jit function that the running launch has called.
_defined: dict[Any, Callable[..., Any]] = {}
#: What runs in place of some of Triton's own jit functions.
replacements: dict[Any, Callable[..., Any]] = {}


def call(jit: Any, interpreted: Callable[[Any], Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
    """Calls a jit function. `interpreted` gives what stands for each global that it names."""
    if jit.fn in replacements:
        return replacements[jit.fn](*args, **kwargs)
    if jit.fn not in _defined:
        code, names = _compiled(jit.fn, jit.src)
        visible = functions.scope(jit.fn)
        own = {name: interpreted(visible[name]) for name in names if name in visible}
        namespace = {"__name__": jit.fn.__module__, **_BUILTINS, **own}
        made: dict[str, Any] = {}
        exec(code, namespace, made)
        (_defined[jit.fn],) = made.values()
    return _defined[jit.fn](*args, **kwargs)


def forget_globals() -> None:
    """Makes jit functions read their globals again, as host code may have changed them."""
    _defined.clear()


@functools.cache
def _compiled(function: Any, text: str) -> tuple[Any, set[str]]:
    """Returns the code that defines the rewritten function, and the names in its source."""
    tree = ast.parse(text)
    file, line = functions.place(function)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    tree = _Rewrite().visit(ast.increment_lineno(tree, line - 1))
    tree.body = [_Count(file).generic_visit(each) for each in tree.body]
    tree = ast.fix_missing_locations(tree)
    return compile(tree, file, "exec"), names  # Our `__future__` leaves annotations as text.


class _Rewrite(ast.NodeTransformer):
    """Turns assignments, conditions and boolean operators into calls of `_BUILTINS`."""

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = _call(_NUMBER, self.visit(node.value))
        return node

    def visit_If(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _call(_BRANCH, node.test)
        return node

    visit_IfExp = visit_While = visit_If

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)  # It is compiled only for debugging.

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        # The compiler wraps each constant in a constexpr, whose `value` is that constant.
        is_unwrapping = node.attr == "value" and isinstance(node.ctx, ast.Load)
        return _call(_VALUE, node.value) if is_unwrapping else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        def join(left: ast.expr, right: ast.expr) -> ast.expr:
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), right)
            return _call(_BOTH if isinstance(node.op, ast.And) else _EITHER, left, later)

        self.generic_visit(node)
        return functools.reduce(join, node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call(_NOT, node.operand) if isinstance(node.op, ast.Not) else node


class _Count(ast.NodeTransformer):
    """Makes each statement, and each round of a loop, tell `observations` that it runs."""

    def __init__(self, file: str) -> None:
        self._file = file

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if not isinstance(node, ast.stmt):
            return node
        self.generic_visit(node)
        place, rounds = f"{self._file!r}, {node.lineno}", f"__rounds_{node.lineno}__"
        before = self._at(node, f"{_STATEMENT}({place})")
        if isinstance(node, ast.For | ast.While):
            before += self._at(node, f"{rounds} = 0")
            node.body[:0] = self._at(node, f"{rounds} = {_ROUND}({place}, {rounds})")
        return [*before, node]

    def _at(self, node: ast.stmt, text: str) -> list[ast.stmt]:
        return ast.increment_lineno(ast.parse(text), node.lineno - 1).body


def _call(name: str, *args: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), list(args), []), args[0])


def _logic(decisive: bool, left: Any, later: Callable[[], Any]) -> Any:
    """`or` if a true operand is `decisive`, else `and`. Only a constant cuts it short."""
    if not is_tensor(left):
        return left if bool(left) == decisive else later()
    if not is_tensor(right := later()):
        return values.from_number(decisive) if bool(right) == decisive else left
    return left.logical_or(right) if decisive else left.logical_and(right)


def counters(start: Any, stop: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    """Replaces `range`: yields the counter of a loop as a tensor, as the compiler has it."""
    import triton.language as tl

    given = [0, start] if stop is None else [start, stop]
    bounds = [values.from_number(each) for each in (*given, 1 if step is None else step)]
    kind = tl.int64 if any(each.dtype.primitive_bitwidth > 32 for each in bounds) else tl.int32
    for counter in range(*map(values.integer, bounds)):
        yield values.tensor(counter, kind)


def _extreme(name: str, *args: Any, **kwargs: Any) -> Any:
    """Replaces Python's `min` or `max`, by `name`, with Triton's if an operand is a tensor."""
    import triton.language as tl

    if not any(map(is_tensor, args)):
        return getattr(builtins, name)(*args)
    return functools.reduce(functools.partial(getattr(tl, f"{name}imum"), **kwargs), args)


_BUILTINS = {
    MARK: True,
    _STATEMENT: seen.note_statement,
    _ROUND: seen.note_round,
    _VALUE: lambda constant: getattr(constant, "value", constant),
    _NUMBER: values.from_literal,
    _BRANCH: lambda test: bool(data_of(test)),
    _BOTH: functools.partial(_logic, False),
    _EITHER: functools.partial(_logic, True),
    _NOT: lambda value: value == 0 if is_tensor(value) else not value,
    "range": counters,
    "min": functools.partial(_extreme, "min"),
    "max": functools.partial(_extreme, "max"),
}
