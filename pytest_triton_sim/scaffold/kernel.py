"""Gathers what the source tells of a kernel that has not been imported."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Import
from pytest_triton_sim.launch.facts import Definition, KernelFacts, Source, kernel_facts
from pytest_triton_sim.launch.syntax import called


def facts_of(kernel: ast.FunctionDef, file: Path, project: Project) -> KernelFacts:
    """The facts of a kernel in `file`, with the helpers that it calls by a bare name."""
    numbers = {(file, kernel.lineno): 0}
    waiting, definitions = [(file, kernel)], []
    for home, function in waiting:  # It grows as helpers are found.
        links: dict[str, int | str] = {}
        for name in _called_names(function):
            found = _resolve(name, home, project, frozenset())
            if isinstance(found, str):
                links[name] = found
            elif found:
                key = found[0], found[1].lineno
                if key not in numbers:
                    numbers[key] = len(waiting)
                    waiting.append(found)
                links[name] = numbers[key]
        definitions.append(Definition(ast.unparse(function), tuple(links.items())))
    return kernel_facts(Source(tuple(definitions)))


def _called_names(function: ast.FunctionDef) -> list[str]:
    nodes = (node for statement in function.body for node in ast.walk(statement))
    callees = (node.func for node in nodes if isinstance(node, ast.Call))
    return sorted({callee.id for callee in callees if isinstance(callee, ast.Name)})


def _resolve(
    name: str, file: Path, project: Project, visited: frozenset[Path]
) -> tuple[Path, ast.FunctionDef] | str | None:
    """What a name stands for in a file: a function of the project, or the name of Triton's."""
    if file in visited or isinstance(project.outline(file), sources.SourceError):
        return None
    nodes = list(ast.walk(sources.parse(project.source(file))))
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return file, node
    for imported in _imports_of(name, nodes):
        if imported.member and imported.module[:1] == ("triton",) and not imported.level:
            return imported.member
        modules = project.locate(file, imported)
        home = project.module_file(modules[-1]) if modules else None
        if home and imported.member:
            return _resolve(imported.member, home, project, visited | {file})
    return None


def _imports_of(name: str, nodes: list[ast.AST]) -> Iterator[Import]:
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            module = tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    yield Import(node.level, module, alias.name)


def supplied_by_decorators(kernel: ast.FunctionDef, module: ast.Module) -> frozenset[str]:
    """The parameters that autotune configs and heuristics set.

    They are the keys of the dicts in its decorators, and in the definitions that those name.
    """
    nodes = [node for decorator in kernel.decorator_list for node in ast.walk(decorator)]
    named = {node.id for node in nodes if isinstance(node, ast.Name)}
    for statement in module.body:
        targets = map(ast.unparse, getattr(statement, "targets", ()))
        if named & {getattr(statement, "name", ""), *targets}:
            nodes += ast.walk(statement)
    keys: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Dict):
            keys.update(str(key.value) for key in node.keys if isinstance(key, ast.Constant))
        elif isinstance(node, ast.Call) and called(node) == "dict":
            keys.update(each.arg for each in node.keywords if each.arg)
    return frozenset(keys)
