"""Find Python files, and read them as Python does."""

# Unlike Path's methods, those of os.path do not raise in a folder that we may not enter.
# ruff: noqa: PTH112, PTH113, PTH114

from __future__ import annotations

import ast
import io
import os
import tokenize
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path

from pytest_triton_sim.errors import UserError

# A syntax tree takes a hundred times the memory of its text, and more.
MAX_SOURCE_BYTES = 4 * 2**20

_NORECURSEDIRS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/history")


class SourceError(UserError):
    """A file cannot be read as Python. `line` is 1 where the fault has no line of its own."""

    def __init__(self, path: Path, line: int, message: str) -> None:
        super().__init__(path, line, message)
        self.path, self.line, self.message = path, line, message

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


def python_files(paths: Iterable[Path], ignore: Callable[[Path], bool] | None = None) -> list[Path]:
    """The `.py` files at or below `paths`, each once. `ignore` is not asked about `paths`."""
    ignore = ignore or ignored_by_default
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
        for entry in _children(path):
            if ignore(child := path / entry.name):
                continue
            if entry.is_symlink():  # Last, so that a file's own name wins over a link's.
                pending.append((child, os.path.realpath(child)))
            else:
                pending.appendleft((child, real + os.sep + entry.name))
    return sorted(files, key=lambda file: file.parts)  # Comparing paths is slow.


def ignored_by_default(path: Path) -> bool:
    """The folders that pytest stays out of unless it is told otherwise."""
    return path.suffix != ".py" and (
        path.name == "__pycache__"
        or any(fnmatch(path.name, pattern) for pattern in _NORECURSEDIRS)
        or any(os.path.isfile(path / mark) for mark in _ENVIRONMENT_MARKS)
    )


def _children(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError:
        return []
    return [entry for entry in entries if entry.name.endswith(".py") or os.path.isdir(entry)]


def read(path: Path) -> str:
    """The text of a source file, without its BOM and with `\\n` ending each line."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise SourceError(path, 1, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_SOURCE_BYTES:
        limit = f"{MAX_SOURCE_BYTES // 2**20} MiB"
        raise SourceError(path, 1, f"is over the limit of {limit} for a source file; split it")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise SourceError(path, line, "holds a NUL byte; if it is UTF-16, save it as UTF-8")
    return _decode(path, data)


def _decode(path: Path, data: bytes) -> str:
    # tokenize refuses a coding line that itself holds, say, GBK text; Python accepts it.
    lines = (
        line if line.startswith(b"\xef\xbb\xbf") else line.decode("ascii", "replace").encode()
        for line in io.BytesIO(data)
    )
    try:
        encoding, _ = tokenize.detect_encoding(lambda: next(lines, b""))
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fix = "save it as UTF-8, or name its encoding in a first line such as `# coding: gbk`"
        raise SourceError(path, line, f"is not valid {error.encoding}; {fix}") from None
    except (SyntaxError, LookupError, ValueError) as error:
        raise SourceError(path, 1, f"has a wrong encoding or coding line: {error}") from None


def parse(path: Path) -> ast.Module:
    text = read(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Invalid escapes and the like are not ours to judge.
            return ast.parse(text)
    except SyntaxError as error:
        raise SourceError(path, error.lineno or 1, f"syntax error: {error.msg}") from None
    except ValueError as error:
        raise SourceError(path, 1, f"syntax error: {error}") from None
    except (RecursionError, MemoryError):
        raise SourceError(path, 1, "is nested too deeply for Python's parser") from None
