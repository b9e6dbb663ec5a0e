"""Fingerprints what a driver may read, so that a later run can tell whether it has changed.

An input is named `KIND:NAME`. `child/reads.py` notes them, and `cache.py` checks them.
"""

# A run checks many thousands of inputs, and pathlib would triple the time.
# ruff: noqa: PTH116, PTH208
from __future__ import annotations

import functools
import hashlib
import importlib.machinery
import os
import stat
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.sources import SourceFile
from pytest_triton_sim.recording.job import added_environment
from pytest_triton_sim.recording.steps import KernelGoal, file_of, is_likeliest_driver
from pytest_triton_sim.system import process
from pytest_triton_sim.workspace.cache import own_code
from pytest_triton_sim.workspace.hashes import FileHashes, of_bytes, stamp

FILE = "inputs.json"
#: An input that can never be shown to be the same, such as a subprocess's output.
UNKNOWABLE = "unknowable"
#: The kinds of input that are a part of the job: all its goals, whether a file has one, and
#: whether a test is the likeliest driver of one.
OF_THE_JOB = ("goals:", "kernel-file:", "likeliest:")
OF_THE_ENVIRONMENT = ("variable:", "variables:")
#: Larger files are known by their stamp, as hashing them would take longer than most drivers.
_MAX_HASHED_BYTES = 2 * 1024**3
_MODULE_ENDINGS = ("", "/__init__.py", ".py", ".so", importlib.machinery.EXTENSION_SUFFIXES[0])
#: They differ between any two runs, and say nothing of the project.
_VOLATILE = ("_", "OLDPWD", "TRITON_SIM_JOB", "TRITON_SIM_LINK", "TRITON_SIM_PROCESS_TAG")
#: Native code reads these variables where no hook of Python's sees it.
_NATIVE_VARIABLES = (
    *("PYTHON", "TORCH", "PYTORCH", "ATEN", "TRITON", "ASCEND", "NPY", "OMP", "MKL"),
    *("LD_", "LC_", "LANG", "TZ"),
)


class PresentInputs:
    """Gives the present state of inputs."""

    def __init__(self, memos: Path) -> None:
        self._hashes = FileHashes(memos)
        # Many recordings share their files, so each is looked at once.
        self._of_file = functools.cache(lambda input: fingerprint(input, {}, self._hashes))
        self.read_environment()

    def read_environment(self) -> None:
        """Takes the variables that a driver would get now. A conftest may have set some."""
        self._environment = process.inherited_environment() | added_environment(is_on_device=False)

    def fingerprint(self, input: str) -> str:
        if input.startswith(OF_THE_ENVIRONMENT):
            return fingerprint(input, self._environment, self._hashes)
        return self._of_file(input)

    def close(self) -> None:
        self._hashes.save()


def fingerprint(
    input: str,
    environment: Mapping[str, str],
    hashes: FileHashes,
    locate: Callable[[str], str] = str,
) -> str:
    """The state of an input. Values are hashed, as variables and files may hold secrets.

    `locate` gives the path by which a file is read.
    """
    kind, _, name = input.partition(":")
    if kind == "variables":
        return variables(environment, name)
    if kind == "variable":
        return of_value(None if name in _VOLATILE else environment.get(name))
    try:
        # Any change of a `text` counts. A `content` may be a module, whose kernels may be edited.
        if kind in ("content", "text"):
            return _content(locate(name), hashes)
        return of_value(_READ_PATH[kind](locate(name)))
    except (OSError, ValueError) as error:
        return type(error).__name__


def fingerprint_of_goals(input: str, goals: Mapping[str, KernelGoal]) -> str:
    """The state of an input that is a part of the job."""
    kind, _, name = input.partition(":")
    if kind == "likeliest":
        return of_value(is_likeliest_driver(name, goals.values()))
    return of_value(list(goals.values()) if kind == "goals" else name in map(file_of, goals))


def host() -> list[str]:
    """What every driver depends on, besides its job and its inputs."""
    # Jobs often get caches of their own, and Python's look at those variables is seen.
    native = {name: x for name, x in os.environ.items() if not name.endswith("_CACHE_DIR")}
    return [variables(native, *_NATIVE_VARIABLES), sys.executable, sys.version, own_code()]


def variables(environment: Mapping[str, str], *prefixes: str) -> str:
    names = (name for name in environment if name.startswith(prefixes) and name not in _VOLATILE)
    return of_value([(name, environment[name]) for name in sorted(names)])


def split_content(fingerprint: str) -> tuple[str, str]:
    """The mode and the hash that a regular file's fingerprint is made of."""
    mode, _, digest = fingerprint.rpartition(":")
    return mode, digest


def of_value(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def describe_source(source: SourceFile) -> tuple[str, str | None]:
    return of_bytes(source.data), source.problem


def importable(entries: Mapping[str, bool]) -> list[str]:
    """The folders and modules of a listing. Its other files, such as reports, come and go."""
    names = (name for name, is_folder in entries.items() if is_folder or name.endswith(".py"))
    return [name for name in names if name != "__pycache__" and not name.startswith(".")]


def _content(path: str, hashes: FileHashes) -> str:
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        return of_value(stat.S_IFMT(found.st_mode))
    if found.st_size > _MAX_HASHED_BYTES:
        return of_value(stamp(found))
    return f"{found.st_mode & stat.S_IRWXU:o}:{hashes.of(path, found)}"


def _names_in(folder: str) -> list[str]:
    return sorted(set(os.listdir(folder)) - {"__pycache__"})


_READ_PATH: dict[str, Callable[[str], object]] = {
    "stamp": lambda path: stamp(os.stat(path)),
    "type": lambda path: stat.S_IFMT(os.stat(path).st_mode),
    "link": os.readlink,
    "listing": _names_in,
    "entries": lambda path: [(name, stamp(os.stat(f"{path}/{name}"))) for name in _names_in(path)],
    "packages": lambda path: sorted(n for n in os.listdir(path) if n.endswith(("-info", ".pth"))),
    "module": lambda path: [os.access(path + ending, os.F_OK) for ending in _MODULE_ENDINGS],
    # Discovery reads these three.
    "source": lambda path: describe_source(sources.load(Path(path))),
    "modules": lambda path: importable(sources.listing(Path(path))),
    "file": os.path.isfile,
}
