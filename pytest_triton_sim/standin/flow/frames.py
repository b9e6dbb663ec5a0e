"""Finds the source of a running function, and the part of it that is being evaluated."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import types
from collections.abc import Mapping
from typing import Any

from pytest_triton_sim.standin import callers
from pytest_triton_sim.standin.flow.variables import Comprehension

Scope = ast.Module | ast.FunctionDef
_LIBRARIES = frozenset({"torch", "numpy", "_pytest", callers.PLUGIN})
#: These have frames of their own, and are read as a part of the function around them.
_INLINE = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def is_library_module(module_globals: Mapping[str, Any]) -> bool:
    """Whether `callees.py` judges a module's functions, so that their source is not read."""
    return callers.is_python(module_globals) or callers.package_of(module_globals) in _LIBRARIES


def is_inline(code: types.CodeType) -> bool:
    return code.co_name in _INLINE


def scope_of(code: types.CodeType) -> Scope | None:
    """The module or function that holds this code, if its source is at hand."""
    if (tree := _parsed(code.co_filename)) is None:
        return None
    if code.co_name == "<module>":
        return tree
    if code.co_name == "<lambda>":
        return _lambdas(tree, code.co_firstlineno)
    functions = _functions(tree)
    if is_inline(code):
        around = (each for each in functions if _has_line(each, code.co_firstlineno))
        return max(around, key=lambda each: each.lineno, default=tree)
    for each in functions:
        first_line = min([each.lineno, *(node.lineno for node in each.decorator_list)])
        if (each.name, first_line) == (code.co_name, code.co_firstlineno):
            return each
    return None


def running_nodes(frame: types.FrameType, scope: Scope) -> list[ast.AST]:
    """The node that a frame is evaluating. Without columns, as in Python 3.10, all that may be."""
    nodes = [
        node
        for node in ast.walk(scope)
        if isinstance(node, ast.expr | ast.stmt) and _has_line(node, frame.f_lineno)
    ]
    if position := _position(frame):
        line, end_line, column, end_column = position
        around = [
            node
            for node in nodes
            if (node.lineno, node.col_offset) <= (line, column)
            and (node.end_lineno, node.end_col_offset) >= (end_line, end_column)
        ]
        if around:
            return [around[-1]]  # The walk goes from the outside in.
    *earlier, running = _instructions(frame)
    if running.opname.startswith("CALL_"):
        loading = _loading_callee(earlier, running)
        if found := [node for node in nodes if loading and _is_call_of(node, loading)]:
            return list(found)
    else:
        nodes = [node for node in nodes if not isinstance(node, ast.Call)]
    statements = [node for node in nodes if isinstance(node, ast.stmt) and node is not scope]
    compound = (node for node in nodes if isinstance(node, ast.expr))
    simple = [node for node in statements if not hasattr(node, "body")]
    return [*(simple or statements[-1:]), *(n for n in compound if not isinstance(n, ast.Name))]


def _instructions(frame: types.FrameType) -> list[dis.Instruction]:
    """A frame's instructions, up to the running one."""
    every = dis.get_instructions(frame.f_code)
    return [x for x in every if x.offset <= frame.f_lasti and x.opname != "EXTENDED_ARG"]


def _loading_callee(
    earlier: list[dis.Instruction], call: dis.Instruction
) -> dis.Instruction | None:
    """The instruction before a call's arguments in Python 3.10, unless they branch."""
    arguments = -dis.stack_effect(call.opcode, call.arg) - (call.opname == "CALL_METHOD")
    for instruction in earlier[::-1]:
        if arguments == 0:
            return instruction
        if "JUMP" in instruction.opname:
            break
        arguments -= dis.stack_effect(instruction.opcode, instruction.arg)
    return None


def _is_call_of(node: ast.AST, loading: dis.Instruction) -> bool:
    if loading.opname == "MAKE_FUNCTION":
        return isinstance(node, Comprehension)
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return bool(name == loading.argval)
    return False


def _position(frame: types.FrameType) -> Any:
    """The first and last line, then column, of the instruction that a frame is at, if known."""
    if not hasattr(frame.f_code, "co_positions"):
        return None
    position = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return None if None in position else position


def _has_line(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


@functools.cache
def _parsed(file: str) -> ast.Module | None:
    try:
        return ast.parse("".join(lines)) if (lines := linecache.getlines(file)) else None
    except (SyntaxError, ValueError):
        return None


@functools.cache
def _functions(tree: ast.Module) -> list[ast.FunctionDef]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


@functools.cache
def _lambdas(tree: ast.Module, line: int) -> ast.FunctionDef | None:
    """A function that does what any lambda on a line does, as their code has only the line."""
    found = [
        each for each in ast.walk(tree) if isinstance(each, ast.Lambda) and each.lineno == line
    ]
    if not found:
        return None
    function = ast.parse("def function(): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.args.args = [
        x for each in found for x in ast.walk(each.args) if isinstance(x, ast.arg)
    ]
    function.body = [ast.copy_location(ast.Return(each.body), each.body) for each in found]
    return ast.copy_location(function, found[0])
