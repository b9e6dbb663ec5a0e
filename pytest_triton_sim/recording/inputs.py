"""Fingerprints what a driver may read, so that a later run can tell whether it has changed.

An input is named `KIND:NAME`. `child/reads.py` notes them, and `cache.py` checks them.
"""

# A run checks many thousands of inputs, and pathlib would triple the time.
# ruff: noqa: PTH116, PTH123, PTH208
from __future__ import annotations

import hashlib
import importlib.machinery
import os
import stat
from collections.abc import Callable, Mapping

FILE = "inputs.json"
#: An input that can never be shown to be the same, such as a subprocess's output.
UNKNOWABLE = "unknowable"
#: Larger files are known by their stamp.
_MAX_HASHED_BYTES = 64 * 1024**2
_MODULE_ENDINGS = ("", "/__init__.py", ".py", ".so", importlib.machinery.EXTENSION_SUFFIXES[0])
#: They differ between any two runs, and say nothing of the project.
_VOLATILE = ("_", "OLDPWD", "TRITON_SIM_JOB", "TRITON_SIM_LINK", "TRITON_SIM_PROCESS_TAG")


def fingerprint(
    input: str, environment: Mapping[str, str], locate: Callable[[str], str] = str
) -> str:
    """The state of an input. Values are hashed, as variables and files may hold secrets.

    `locate` gives the path by which a file is read.
    """
    kind, _, name = input.partition(":")
    if kind == "variables":
        return variables(environment, name)
    if kind == "variable":
        return _hash(None if name in _VOLATILE else environment.get(name))
    try:
        return _hash(_READ_PATH[kind](locate(name)))
    except (OSError, ValueError) as error:
        return type(error).__name__


def variables(environment: Mapping[str, str], *prefixes: str) -> str:
    names = (name for name in environment if name.startswith(prefixes) and name not in _VOLATILE)
    return _hash([(name, environment[name]) for name in sorted(names)])


def _hash(value: object) -> str:
    data = value if isinstance(value, bytes) else ascii(value).encode()
    return hashlib.sha256(data).hexdigest()[:24]


def _stamp(path: str) -> object:
    """Changes with every write, even one that puts the time of modification back."""
    found = os.stat(path)
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def _content(path: str) -> object:
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        return stat.S_IFMT(found.st_mode)
    if found.st_size > _MAX_HASHED_BYTES:
        return _stamp(path)
    with open(path, "rb") as stream:
        return b"%o:" % (found.st_mode & stat.S_IRWXU) + stream.read()


_READ_PATH: dict[str, Callable[[str], object]] = {
    "content": _content,
    "stamp": _stamp,
    "type": lambda path: stat.S_IFMT(os.stat(path).st_mode),
    "link": os.readlink,
    "listing": lambda path: sorted(set(os.listdir(path)) - {"__pycache__"}),
    "entries": lambda path: sorted(
        (name, _stamp(f"{path}/{name}")) for name in os.listdir(path) if name != "__pycache__"
    ),
    "packages": lambda path: sorted(n for n in os.listdir(path) if n.endswith(("-info", ".pth"))),
    "module": lambda path: [os.access(path + ending, os.F_OK) for ending in _MODULE_ENDINGS],
}
