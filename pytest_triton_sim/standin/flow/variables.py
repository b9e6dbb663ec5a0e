"""Says how a function or a module gets its variables."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_DISPLAYS = (ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope, without the insides of the functions and classes in it."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from own_nodes(node)


@functools.cache
def shared_names(scope: ast.AST) -> set[str]:
    """The names that it declares `global` or `nonlocal`."""
    declarations = (n for n in own_nodes(scope) if isinstance(n, ast.Global | ast.Nonlocal))
    return {name for declaration in declarations for name in declaration.names}


def parameters(scope: ast.AST) -> set[str]:
    arguments = getattr(scope, "args", None)
    return {n.arg for n in ast.walk(arguments) if isinstance(n, ast.arg)} if arguments else set()


def loop_variables(node: Comprehension) -> set[str]:
    targets = (part for loop in node.generators for part in ast.walk(loop.target))
    return {target.id for target in targets if isinstance(target, ast.Name)}


def free_names(node: ast.AST) -> set[str]:
    """The names that a node takes from around it. A function has its own variables."""
    if isinstance(node, ast.Name):
        return {node.id}
    names = {name for part in ast.iter_child_nodes(node) for name in free_names(part)}
    if isinstance(node, Comprehension):
        return names - loop_variables(node) | free_names(node.generators[0].iter)
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return names
    own = list(own_nodes(node))
    assigned = {n.id for n in own if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    in_head = {n.id for n in ast.walk(node.args) if isinstance(n, ast.Name)}
    return names - ((assigned | parameters(node)) - shared_names(node)) | in_head


@functools.cache
def captured_names(scope: ast.AST) -> set[str]:
    """The names that a function or a generator in it may read at any later time."""
    lazy = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda | ast.GeneratorExp
    inner = (node for node in own_nodes(scope) if isinstance(node, lazy))
    return {name for node in inner for name in free_names(node)}


@functools.cache
def new_containers(scope: ast.AST) -> set[str]:
    """The names that only ever get a literal, so that nobody else holds their object."""
    literal: set[ast.AST] = set()
    for node in own_nodes(scope):
        match node:
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=value)
            ):
                literal.update(_given_literals(target, value))
            case ast.AugAssign(target=target):
                literal.add(target)
    stores = [
        node
        for node in own_nodes(scope)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    others = {node.id for node in stores if node not in literal}
    return {node.id for node in stores} - others - parameters(scope) - shared_names(scope)


def _given_literals(target: ast.expr, value: ast.expr | None) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _given_literals(*pair)
    elif isinstance(value, (*_DISPLAYS, ast.Constant, ast.JoinedStr)):
        yield target
