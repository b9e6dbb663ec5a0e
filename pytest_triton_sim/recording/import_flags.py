"""Tells whether a flag that a failed import has left makes a wrapper pass a kernel over."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping, Sequence

from pytest_triton_sim.discovery.expressions import names_in

#: The truth of each flag after the failure.
Flags = Mapping[str, bool]


def flags_after_failure(guard: ast.stmt, function: str | None) -> Flags:
    """The variables that a `try` or `with` sets, and its `function` if it returns the outcome."""
    handlers = [each for handler in getattr(guard, "handlers", ()) for each in handler.body]
    on_success = [*getattr(guard, "body", ()), *getattr(guard, "orelse", ())]
    unset = {name: not value for name, value in _constants(on_success, function).items()}
    return unset | _constants(handlers, function)


def find_deciding(code: ast.AST, flags: Flags, leading: Collection[str]) -> str | None:
    """A flag by which a condition in the `code` turns away from every use of a `leading` name."""

    def leads(nodes: Sequence[ast.AST]) -> bool:
        names = names_in(list(nodes))
        return any(each in leading for each in (*names.loaded, *(p[-1] for p in names.paths)))

    for node in ast.walk(code):
        if not isinstance(node, ast.If | ast.IfExp) or not (known := _decide(node.test, flags)):
            continue
        flag, truth = known
        body, other = (x if isinstance(x, list) else [x] for x in (node.body, node.orelse))
        taken, passed_over = (body, other) if truth else (other, body)
        leaves = bool(taken) and isinstance(taken[-1], ast.Return | ast.Raise)
        if not leads(taken) and (leaves or leads(passed_over)):
            return flag
    return None


def _constants(block: list[ast.stmt], function: str | None) -> dict[str, bool]:
    found: dict[str, bool] = {}
    for statement in block:
        given = getattr(statement, "value", None)
        if not isinstance(given, ast.Constant) or not isinstance(given.value, bool | None):
            continue
        if isinstance(statement, ast.Assign):
            found |= dict.fromkeys(names_in([statement]).stored, bool(given.value))
        elif isinstance(statement, ast.Return) and function:
            found[function] = bool(given.value)
    return found


def _decide(test: ast.expr, flags: Flags) -> tuple[str, bool] | None:
    """The flag that settles a condition, if one does, and the condition's truth."""
    match test:
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in flags:
            return name, flags[name]
        case ast.Call(func=inner) | ast.Compare(left=inner, ops=[ast.IsNot()]):
            return _decide(inner, flags)
        case ast.UnaryOp(op=ast.Not(), operand=inner) | ast.Compare(left=inner, ops=[ast.Is()]):
            known = _decide(inner, flags)
            return known and (known[0], not known[1])
        case ast.BoolOp(op=operator, values=values):
            parts = filter(None, (_decide(each, flags) for each in values))
            return next((each for each in parts if each[1] == isinstance(operator, ast.Or)), None)
    return None
