"""Finds the project's code that would have registered an operator which torch does not know."""

from __future__ import annotations

import ast
import functools
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.registrations import registered_name
from pytest_triton_sim.system.files import relative


@functools.cache
def find_registration(operator: str, root: str) -> str | None:
    """Says which line registers `torch.ops.NAMESPACE.NAME`, and when it does."""
    name = operator.split(".")[3]
    for source in map(sources.load, sources.python_files([Path(root)])):
        if name.encode() not in source.data:
            continue
        try:
            nodes = list(ast.walk(sources.parse(source)))
        except sources.SourceError:
            continue
        for call in nodes:
            if isinstance(call, ast.Call) and registered_name(call) == name:
                where = f"{relative(source.path, Path(root))}:{call.lineno}"
                return f"{where} registers it, {_condition(nodes, call.lineno)}"
    return None


def _condition(nodes: list[ast.AST], line: int) -> str:
    """Words the outermost `if` or function that a line depends on."""
    for node in nodes:
        if not isinstance(node, ast.If | ast.FunctionDef):
            continue
        if not node.lineno < line <= (node.end_lineno or 0):
            continue
        if isinstance(node, ast.FunctionDef):
            return f"but only once {node.name}() is called"
        is_in_body = line <= (node.body[-1].end_lineno or 0)
        return f"but only {'if' if is_in_body else 'unless'} {ast.unparse(node.test):.120}"
    return "but only once that file is imported"
