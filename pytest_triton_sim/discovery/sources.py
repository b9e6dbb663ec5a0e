"""Finds Python files and reads them.

Files stay bytes: only Python's parser decodes them, so each means what it would on import.
"""

# Unlike Path's methods, those of os.path do not raise in a folder that we may not enter.
# ruff: noqa: PTH112, PTH113, PTH114

from __future__ import annotations

import ast
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from pytest_triton_sim.errors import UserError

# A syntax tree takes a hundred times the memory of its text, and more.
MAX_SOURCE_BYTES = 4 * 2**20

_NORECURSEDIRS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/history")
_SIGN_OF_TRITON = re.compile(rb"triton|jit(?![a-z])|tl\.(?<!\wtl\.)")

_NOT_ASCII = "?"
_WORD_BYTES = re.sub(rb"\W", b" ", bytes(range(128))) + _NOT_ASCII.encode() * 128


class SourceError(UserError):
    """A file cannot be read as Python. `line` is 1 where the fault has no line of its own."""

    def __init__(self, path: Path, line: int, message: str) -> None:
        super().__init__(path, line, message)
        self.path, self.line, self.message = path, line, message

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


@dataclass(frozen=True)
class SourceFile:
    """A file as it was read."""

    path: Path
    #: Its bytes. They are empty if there is a `problem`.
    data: bytes
    #: Whether its text mentions Triton or a jit, so that it is worth parsing.
    may_hold_kernels: bool
    #: Why it could not be read.
    problem: str | None = None


def ignored_by_default(path: Path) -> bool:
    """Whether this is a folder that pytest stays out of unless it is told otherwise."""
    return path.suffix != ".py" and (
        path.name == "__pycache__"
        or any(fnmatch(path.name, pattern) for pattern in _NORECURSEDIRS)
        or any(os.path.isfile(path / mark) for mark in _ENVIRONMENT_MARKS)
    )


def listing(folder: Path) -> dict[str, bool]:
    """The folders (True) and regular files (False) in a folder, sorted by name."""
    try:
        with os.scandir(folder) as entries:
            kinds = sorted((e.name, os.path.isdir(e), e) for e in entries)
    except OSError:
        return {}
    return {name: is_folder for name, is_folder, e in kinds if is_folder or os.path.isfile(e)}


def python_files(
    paths: Iterable[Path],
    ignore: Callable[[Path], bool] = ignored_by_default,
    listed: Callable[[Path], dict[str, bool]] = listing,
) -> list[Path]:
    """The `.py` files at or below `paths`, each once. `ignore` is not asked about `paths`."""
    seen: set[str] = set()
    files = []
    ordered = sorted(paths, key=lambda path: (os.path.islink(path), path))
    pending = deque((path, os.path.realpath(path)) for path in ordered)
    while pending:
        path, real = pending.popleft()
        if real in seen:
            continue
        seen.add(real)
        if path.suffix == ".py" and os.path.isfile(path):
            files.append(path)
            continue
        for name, is_folder in listed(path).items():
            if not (is_folder or name.endswith(".py")) or ignore(child := path / name):
                continue
            if os.path.islink(child):  # Last, so that a file's own name wins over a link's.
                pending.append((child, os.path.realpath(child)))
            else:
                pending.appendleft((child, real + os.sep + name))
    return sorted(files, key=lambda file: file.parts)  # Comparing paths is slow.


def load(path: Path) -> SourceFile:
    """Read a file. A problem is kept, not raised, as it matters only in an operator module."""
    try:
        with path.open("rb") as stream:
            if (size := os.fstat(stream.fileno()).st_size) <= MAX_SOURCE_BYTES:
                data = stream.read(size)
                return SourceFile(path, data, _mentions_jit(data))
            mentions_jit = any(
                map(_mentions_jit, iter(lambda: stream.readline(MAX_SOURCE_BYTES), b""))
            )
    except OSError as error:  # We cannot tell what it holds, so let it be reported.
        return SourceFile(path, b"", True, f"cannot be read: {error.strerror}")
    why = f"is over the limit of {MAX_SOURCE_BYTES // 2**20} MiB for a source file; split it"
    return SourceFile(path, b"", mentions_jit, why)


def _mentions_jit(data: bytes) -> bool:
    """Whether the bytes mention Triton or a jit, even between the NULs of UTF-16."""
    return _SIGN_OF_TRITON.search(data.replace(b"\0", b"").lower()) is not None


def words_in(data: bytes) -> set[str]:
    """The words of a file, to tell without parsing whether it may use a name: see `as_word`."""
    words = set(data.translate(_WORD_BYTES).decode("ascii").split())
    return words if data.isascii() else words | {_NOT_ASCII}


def as_word(name: str) -> str:
    """The word that a file has if it uses this name.

    The bytes of a name outside ASCII depend on the encoding, so all such names share one word.
    """
    return name if name.isascii() else _NOT_ASCII


def parse(file: Path | SourceFile) -> ast.Module:
    """The syntax tree of a file. Raises `SourceError` with the line and the reason."""
    source = load(file) if isinstance(file, Path) else file
    if source.problem:
        raise SourceError(source.path, 1, source.problem)
    if b"\0" in source.data:
        line = len(source.data[: source.data.index(b"\0") + 1].splitlines())
        raise SourceError(source.path, line, "holds a NUL byte; if it is UTF-16, save it as UTF-8")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Invalid escapes and the like are not ours to judge.
            return ast.parse(source.data)
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", str(error))
        if "codec" in cause and "unicodeescape" not in cause:
            cause += "; save it as UTF-8, or name its encoding in a coding line: `# coding: gbk`"
        raise SourceError(source.path, line or 1, f"syntax error: {cause}") from None
    except (RecursionError, MemoryError):
        raise SourceError(source.path, 1, "is nested too deeply for Python's parser") from None
