"""Tells which variables a loop over the environment can pick.

Libraries such as tqdm go through all of it for the names with their prefix. Were each variable an
input then, no two CI jobs would share a recording.
"""

from __future__ import annotations

import ast
import functools
import os
import tokenize
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from pytest_triton_sim.discovery.expressions import dotted

#: The prefixes that stand for every variable.
ALL = ("",)
#: Calling these on the environment shows it to no other code.
_COPIERS = {"list": list, "tuple": tuple, "sorted": sorted}


class _Loop(NamedTuple):
    """A loop that does nothing for a name unless it has a prefix."""

    #: The names that it takes for the environment, and for builtins that copy it.
    environment: tuple[str, ...]
    copier: str | None
    #: A constant, a variable that the loop does not assign, or a tuple of those.
    prefix: ast.expr


def prefixes(frame: FrameType) -> tuple[str, ...]:
    """The prefixes of all the variables that the scan on a frame's line can depend on."""
    loop = _only_loop(frame.f_code.co_filename, frame.f_lineno)
    if loop is None:
        return ALL
    visible = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}
    environment: Any = visible.get(loop.environment[0])
    if environment is os and loop.environment[1:] == ("environ",):
        environment = os.environ
    is_copied = loop.copier is None or visible.get(loop.copier) is _COPIERS[loop.copier]
    if environment is not os.environ or not is_copied:
        return ALL
    found: list[Any] = []
    for part in loop.prefix.elts if isinstance(loop.prefix, ast.Tuple) else [loop.prefix]:
        value = visible.get(part.id) if isinstance(part, ast.Name) else getattr(part, "value", None)
        found += value if type(value) is tuple else [value]
    return tuple(found) if all(type(each) is str for each in found) else ALL


@functools.cache
def _only_loop(file: str, line: int) -> _Loop | None:
    """The loop over the environment in a line's statement, unless that has another use of it."""
    try:
        with tokenize.open(Path(file)) as stream:
            tree = ast.parse(stream.read())
    except (OSError, SyntaxError, ValueError):
        return None
    holders = [x for x in ast.walk(tree) if isinstance(x, ast.stmt) and _holds(x, line)]
    if not holders:
        return None
    statement = holders[-1]
    head = statement.iter if isinstance(statement, ast.For) else statement
    nodes = list(ast.walk(head))
    uses = [x for x in nodes if "environ" in (getattr(x, "attr", None), getattr(x, "id", None))]
    assigned = {x.id for x in ast.walk(statement) if _is_assigned(x) and isinstance(x, ast.Name)}
    if isinstance(statement, ast.For):
        first, *others = statement.body
        is_filter = isinstance(first, ast.If) and not first.orelse and not others
        loops = [(statement.target, statement.iter, first.test)] if is_filter else []  # type: ignore[attr-defined]
    else:
        filtered = (x for x in nodes if isinstance(x, ast.comprehension) and x.ifs)
        loops = [(each.target, each.iter, each.ifs[0]) for each in filtered]
    if len(uses) != 1 or len(loops) != 1:
        return None
    loop = _read_loop(*loops[0])
    reads = {x.id for x in ast.walk(loop.prefix) if isinstance(x, ast.Name)} if loop else set()
    return loop if reads.isdisjoint(assigned) else None


def _read_loop(target: ast.expr, source: ast.expr, condition: ast.expr) -> _Loop | None:
    copier = None
    match source:
        case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _COPIERS:
            copier, source = name, inner
    match source, target:
        case ast.Call(func=ast.Attribute(inner, "items"), args=[]), ast.Tuple([first, _]):
            source, target = inner, first
        case ast.Call(func=ast.Attribute(inner, "keys"), args=[]), _:
            source = inner
    match target, condition, dotted(source):
        case ast.Name(key), ast.Call(ast.Attribute(ast.Name(asked), "startswith"), [prefix]), path:
            parts = prefix.elts if isinstance(prefix, ast.Tuple) else [prefix]
            if asked == key and path and all(isinstance(x, ast.Name | ast.Constant) for x in parts):
                return _Loop(path, copier, prefix)
    return None


def _holds(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or 0)


def _is_assigned(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)
