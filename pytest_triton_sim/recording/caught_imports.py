"""Tells whether an import that failed and was caught has cut the way to a kernel.

Most caught imports are of optional packages, and explain nothing. One counts if code that leads to
the kernel was left unloaded by it, or reads a flag that its `try` statement sets.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.expressions import DefOrClass, callee
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Definition
from pytest_triton_sim.discovery.reach import Reach
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.recording.steps import FailedImport


@dataclass(frozen=True)
class CaughtImport:
    failure: FailedImport
    #: The file and line of the statement that caught it.
    file: str
    line: int


@dataclass(frozen=True)
class Way:
    """The code on the way from a kernel's drivers to the kernel."""

    #: The real path of the kernel's file, and its name.
    file: Path
    name: str
    #: The definitions that lead to it.
    users: Collection[Definition]

    @functools.cached_property
    def files(self) -> set[Path]:
        return {self.file, *(each.file.resolve() for each in self.users)}


class Ways:
    """Finds the way to a kernel. The project is indexed only once one is asked for."""

    def __init__(self, files: Sequence[Path], project: Project) -> None:
        self._project = project
        self._reach = functools.cache(lambda: Reach(files, project))

    def to(self, kernel: Kernel, distance: int) -> Way:
        """The way to a kernel from drivers that are so many names away."""
        home = self._project.spell(self._project.root / kernel.file)
        levels = itertools.islice(self._reach().users_by_distance(home, kernel.name), distance + 1)
        return Way(home.resolve(), kernel.name, [each for level in levels for each in level])


def cuts(failure: FailedImport, way: Way) -> CaughtImport | None:
    """Where a failure was caught, if it was, and if it has cut this way."""
    for file, line in failure.importers:
        statements = _statements_around(file, line)
        guards = [index for index, each in enumerate(statements) if _catches(each, line)]
        if not guards:
            continue
        guard, inner = statements[guards[-1]], statements[guards[-1] + 1 :]
        is_cut = (
            any(Path(each) in way.files for each, _ in failure.aborted)
            or _skips_import(guard, line, way)
            or _sets_flag(guard, way)
            or _ends_loop(inner, failure, way)
        )
        return CaughtImport(failure, file, guard.lineno) if is_cut else None
    return None


@functools.cache
def _statements_around(file: str, line: int) -> list[ast.stmt]:
    """The statements of the innermost function that span a line, the outermost first."""
    try:
        nodes = list(ast.walk(sources.parse(Path(file))))
    except sources.SourceError:
        return []
    around = [each for each in nodes if isinstance(each, ast.stmt) and _spans(each, line)]
    functions = [index for index, each in enumerate(around) if isinstance(each, DefOrClass)]
    return around[max(functions, default=-1) + 1 :]


def _spans(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or statement.lineno)


def _catches(statement: ast.stmt, line: int) -> bool:
    if isinstance(statement, ast.With):
        names = (callee(each.context_expr) or ("",) for each in statement.items)
        return any(name[-1] == "suppress" for name in names)
    if not isinstance(statement, ast.Try) or not any(_spans(s, line) for s in statement.body):
        return False
    return any(not isinstance(each.body[-1], ast.Raise) for each in statement.handlers)


def _skips_import(guard: ast.stmt, line: int, way: Way) -> bool:
    """Whether the failed statement, or one that it made Python skip, names code on the way."""
    wanted = {way.name, *(each.name for each in way.users if each.kind == "code")}
    wanted |= {file.parent.name if file.stem == "__init__" else file.stem for file in way.files}
    blocks = (*getattr(guard, "body", ()), *getattr(guard, "orelse", ()))
    skipped = (node for each in blocks if (each.end_lineno or 0) >= line for node in ast.walk(each))
    for node in skipped:
        if isinstance(node, ast.ImportFrom | ast.Import):
            module = getattr(node, "module", None) or ""
            names = [module if each.name == "*" else each.name for each in node.names]
            if any(name.rpartition(".")[2] in wanted for name in names):
                return True
        elif isinstance(node, DefOrClass) and node.name in wanted:
            return True
    return False


def _sets_flag(guard: ast.stmt, way: Way) -> bool:
    """Whether the statement records its outcome in a variable that code on the way reads."""
    flags = {
        target.id
        for node in ast.walk(guard)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    return any(not flags.isdisjoint(each.names | each.attributes) for each in way.users)


def _ends_loop(inner: list[ast.stmt], failure: FailedImport, way: Way) -> bool:
    """Whether it ended a loop that imports modules by name, beside some that are on the way."""
    if not failure.aborted or not any(isinstance(each, ast.For) for each in inner):
        return False
    package = Path(failure.aborted[0][0]).parents[1]
    return any(file.is_relative_to(package) for file in way.files)
