"""Tells whether an import that failed and was caught has cut the way to a kernel.

Most caught imports are of optional packages, and explain nothing. One counts if code that leads to
the kernel was left unloaded by it, or if a wrapper passes the kernel over for its flag.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.expressions import DefOrClass, callee, names_in
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.outline import Definition
from pytest_triton_sim.discovery.reach import Reach
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.recording.import_flags import find_deciding, flags_after_failure
from pytest_triton_sim.recording.steps import FailedImport


@dataclass(frozen=True)
class CaughtImport:
    failure: FailedImport
    #: The file and the function that caught it, and the `try` or `with` statement that did.
    file: Path
    function: str | None
    guard: ast.stmt
    #: The line within that statement which failed.
    line: int
    #: Whether that line is in a loop, which the failure has ended.
    is_in_loop: bool


@dataclass(frozen=True)
class Way:
    """The code on the way from a kernel's drivers to the kernel."""

    #: The real path of the kernel's file, and its name.
    file: Path
    name: str
    #: The definitions that lead to it.
    users: Collection[Definition]
    #: Those of them that use it, or that use those. They choose between it and other code.
    wrappers: Collection[Definition]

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
        outwards = self._reach().users_by_distance(home, kernel.name)
        levels = list(itertools.islice(outwards, distance + 1))
        users, wrappers = (
            [each for level in part for each in level] for part in (levels, levels[:2])
        )
        return Way(home.resolve(), kernel.name, users, wrappers)


def find_cut(failures: Iterable[FailedImport], way: Way) -> CaughtImport | None:
    """The caught import that has kept code on the way from loading."""
    caught = filter(None, map(_find_catcher, failures))
    return next((each for each in caught if _skips_code(each, way) or _ends_loop(each, way)), None)


def find_flag(failures: Iterable[FailedImport], way: Way) -> tuple[CaughtImport, str] | None:
    """The caught import whose flag makes a wrapper pass the kernel over, with that flag."""
    leading = {way.name, *(each.name for each in way.wrappers)}
    for caught in filter(None, map(_find_catcher, failures)):
        flags = flags_after_failure(caught.guard, caught.function)
        readers = (x for x in way.wrappers if not flags.keys().isdisjoint(x.names | x.attributes))
        for reader in readers:
            nodes = ast.walk(_parse(reader.file))
            for node in (n for n in nodes if isinstance(n, DefOrClass) and n.name == reader.name):
                if flag := find_deciding(node, flags, leading):
                    return caught, flag
    return None


def _find_catcher(failure: FailedImport) -> CaughtImport | None:
    for file, line in failure.importers:
        function, statements = _statements_around(file, line)
        if guards := [at for at, each in enumerate(statements) if _catches(each, line)]:
            guard, *inner = statements[guards[-1] :]
            is_in_loop = any(isinstance(each, ast.For) for each in inner)
            return CaughtImport(failure, Path(file), function, guard, line, is_in_loop)
    return None


@functools.cache
def _parse(file: Path) -> ast.Module:
    try:
        return sources.parse(file)
    except sources.SourceError:
        return ast.Module([], [])


@functools.cache
def _statements_around(file: str, line: int) -> tuple[str | None, list[ast.stmt]]:
    """The innermost function at a line, and its statements that span it, the outermost first."""
    function, around = None, list[ast.stmt]()
    for node in ast.walk(_parse(Path(file))):
        if isinstance(node, DefOrClass) and _spans(node, line):
            function, around = node.name, []
        elif isinstance(node, ast.stmt) and _spans(node, line):
            around.append(node)
    return function, around


def _spans(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or statement.lineno)


def _catches(statement: ast.stmt, line: int) -> bool:
    if isinstance(statement, ast.With):
        names = (callee(each.context_expr) or ("",) for each in statement.items)
        return any(name[-1] == "suppress" for name in names)
    if not isinstance(statement, ast.Try) or not any(_spans(s, line) for s in statement.body):
        return False
    return any(not isinstance(each.body[-1], ast.Raise) for each in statement.handlers)


def _skips_code(caught: CaughtImport, way: Way) -> bool:
    """Whether the failure made Python skip the import or the definition of code on the way."""
    aborted = [(Path(file), line) for file, line in caught.failure.aborted]
    if any(file in way.files for file, _ in aborted):
        return True
    guarded = [*getattr(caught.guard, "body", ()), *getattr(caught.guard, "orelse", ())]
    blocks = [(guarded, caught.line), *((_parse(file).body, line) for file, line in aborted)]
    skipped = (each for block, line in blocks for each in block if (each.end_lineno or 0) >= line)
    # What was imported before the failure is lost too, if the handler puts something in its place.
    handlers = getattr(caught.guard, "handlers", ())
    replaced = {name for handler in handlers for each in handler.body for name in _bound_by(each)}
    undone = (each for each in guarded if not replaced.isdisjoint(_bound_by(each)))
    lost = (each for each in (*skipped, *undone) if not _is_from(each, caught.failure.missing))
    names = {name for each in lost for name in _imported_by(each)}
    if caught.file in way.files:
        names |= {each.name for each in guarded if isinstance(each, DefOrClass)}
    modules = {file.parent.name if file.stem == "__init__" else file.stem for file in way.files}
    return not names.isdisjoint({way.name, *modules, *(each.name for each in way.users)})


def _is_from(statement: ast.stmt, package: str | None) -> bool:
    """Whether it imports from a package, whose names may be the same as the project's."""
    if not isinstance(statement, ast.ImportFrom) or statement.level:
        return False
    return f"{statement.module}.".startswith(f"{package}.")


def _imported_by(statement: ast.stmt) -> Iterator[str]:
    """The last part of each name that a statement imports."""
    if isinstance(statement, ast.ImportFrom | ast.Import):
        module = getattr(statement, "module", None) or ""
        for each in statement.names:
            yield (module if each.name == "*" else each.name).rpartition(".")[2]


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.ImportFrom | ast.Import):
        return {each.asname or each.name for each in statement.names}
    return {statement.name} if isinstance(statement, DefOrClass) else names_in([statement]).stored


def _ends_loop(caught: CaughtImport, way: Way) -> bool:
    """Whether it ended a loop that imports modules by name, beside some that are on the way."""
    if not (caught.is_in_loop and caught.failure.aborted):
        return False
    package = Path(caught.failure.aborted[0][0]).parents[1]
    return any(file.is_relative_to(package) for file in way.files)
