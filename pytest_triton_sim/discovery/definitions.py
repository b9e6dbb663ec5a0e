"""Lists a file's top-level definitions, each with the words in it, for the search for drivers."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from pytest_triton_sim.discovery.expressions import (
    DefOrClass,
    Dotted,
    Names,
    defaults,
    dotted,
    inside_blocks,
    names_in,
    outside_blocks,
    parameters,
)
from pytest_triton_sim.discovery.outline import SCRIPT, Definition, Outline
from pytest_triton_sim.discovery.registrations import registered_name


def find_definitions(
    tree: ast.Module, outline: Outline, scanned: dict[ast.AST, list[Names]], may_register: bool
) -> Iterator[Definition]:
    """The top-level definitions in source order, in whichever branch they stand.

    `scanned` has the names in each function, and in the head of each class. A file that
    `may_register` torch operators also defines their names.
    """
    file = outline.module.file
    modules = {each.module[0] for each in outline.imports if each.member is None}
    callees: list[ast.expr] = []
    pending: list[Any] = tree.body[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, DefOrClass):
            yield _describe(node, "code", file, scanned)
            if may_register:
                yield from _operators(file, scanned[node], node.name)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if alias.asname:
                    yield Definition(file, alias.asname, "code", ((alias.name,),))
        elif isinstance(node, ast.If) and "__main__" in names_in([node.test]).strings:
            yield Definition(file, SCRIPT, "code", *_words(names_in([node])))
        elif not isinstance(node, ast.Import):
            head = names_in(outside_blocks(node))
            for name in _assigned(node, modules):
                yield Definition(file, name, "variable", *_words(head))
            if may_register:
                yield from _operators(file, [head], None)
            # Only what top-level code calls is script code: `op = Function.apply` runs nothing.
            deferred = set(names_in(head.lambdas).calls)
            callees += (call.func for call in head.calls if call not in deferred)
            pending += reversed(inside_blocks(node))
    yield Definition(file, SCRIPT, "code", *_words(names_in(callees)))


def _operators(file: Path, parts: list[Names], within: str | None) -> Iterator[Definition]:
    """The torch operators that some code registers, each as a name for that code."""
    uses, strings = _words(*parts)
    names = (registered_name(call) for part in parts for call in part.calls)
    for name in dict.fromkeys(filter(None, names)):
        if name != within:
            yield Definition(file, name, "code", uses, strings)


def _describe(
    node: DefOrClass,
    kind: Literal["code", "method"],
    file: Path,
    scanned: dict[ast.AST, list[Names]],
) -> Definition:
    if not isinstance(node, ast.ClassDef):
        return Definition(file, node.name, kind, *_words(*scanned[node]), _required(node))
    methods = tuple(
        _describe(each, "method", file, scanned)
        for each in node.body
        if isinstance(each, DefOrClass)
    )
    # In place, so that a class around this one gets the words of its body too.
    for statement in node.body:
        scanned[node] += scanned.get(statement) or [names_in([statement])]
    bases = tuple(base[-1] for base in map(dotted, node.bases) if base)
    required = tuple(name for method in methods for name in method.parameters)
    return Definition(file, node.name, kind, *_words(*scanned[node]), required, bases, methods)


def _words(*parts: Names) -> tuple[tuple[Dotted, ...], tuple[str, ...]]:
    """The words of a `Definition`, as tuples: sets would add half to a project's memory."""
    uses = tuple(chain(*[(*part.paths, *zip(part.loaded)) for part in parts]))
    strings = tuple(filter(str.isidentifier, chain(*[part.strings for part in parts])))
    return uses, strings


def _required(function: ast.FunctionDef | ast.AsyncFunctionDef) -> tuple[str, ...]:
    """A function's parameters that have no default, for which pytest wants fixtures."""
    optional = defaults(function)
    return tuple(each.arg for each in parameters(function) if each.arg not in optional)


def _assigned(statement: ast.AST, modules: set[str]) -> list[str]:
    """The variables that an assignment sets or changes, as `table[key] = ...` does.

    A patch to one of the imported `modules` sets only the name that it patches.
    """
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    if (path := dotted(targets[0])) and path[0] in modules:
        return [path[-1]]
    nodes = (node for target in targets for node in ast.walk(target))
    return [node.id for node in nodes if isinstance(node, ast.Name) and node.id != "__all__"]
