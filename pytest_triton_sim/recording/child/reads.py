"""Notes all that a driver's process reads, as it reads it. See `recording/inputs.py`.

Python's audit events tell of opened files, listed folders and other programs. Looks at a path,
environment variables and the search for modules have none, so those functions are wrapped. They
also tell who asks, and for what. Whatever else the sandbox has seen was read by native code.
"""

# This runs for each look at a file, and pathlib would triple its cost.
# ruff: noqa: PTH109, PTH113, PTH118
from __future__ import annotations

import _posixsubprocess
import functools
import json
import linecache
import os
import pathlib
import stat
import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_triton_sim.recording import inputs
from pytest_triton_sim.recording.child import bodies, scans
from pytest_triton_sim.recording.job import DriverSetup, Job
from pytest_triton_sim.recording.steps import KernelGoal, file_of, is_likeliest_driver
from pytest_triton_sim.sandbox import client as sandbox
from pytest_triton_sim.sandbox import looks
from pytest_triton_sim.sandbox.ownership import PLUGIN_FOLDER, is_installed, is_plugin_file
from pytest_triton_sim.sandbox.syscalls import Use
from pytest_triton_sim.standin import callers
from pytest_triton_sim.system.files import write_atomically
from pytest_triton_sim.workspace.hashes import FileHashes

#: After one of these events, only running the driver again could show that nothing has changed.
_UNKNOWABLE_EVENTS = frozenset(
    {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"}
    | {"socket.connect", "socket.sendto", "sqlite3.connect"}
)
#: A link that a driver makes may lead from its own files to any other.
_LINKING_EVENTS = frozenset({"os.symlink", "os.link"})
_EVENTS = (
    _UNKNOWABLE_EVENTS
    | _LINKING_EVENTS
    | {
        "open",
        "os.listdir",
        "os.scandir",
        "tempfile.mkdtemp",
        "ctypes.dlopen",
    }
)
_NO_FILES = ("/proc/", "/sys/", "/dev/null/", "/dev/urandom/", "/dev/tty/")
_TOOLS = ("_pytest", callers.PLUGIN, "importlib", "importlib_metadata")
#: Tests use these as they use `pathlib`.
_PYTESTS_PATHS = "_pytest._py."
#: For pytest, these variables decide only what it prints.
_OF_PYTESTS_OUTPUT = ("CI", "BUILD_NUMBER", "TERM", "PY_COLORS", "NO_COLOR", "FORCE_COLOR")
_IMPORT_SYSTEM = ("_frozen_importlib", "importlib._boot", "importlib.metadata")
#: The calls that give a file's times. The first stands for `os.stat` itself.
_TELLING_TIMES = ("", "stat", "lstat", "getmtime", "getctime", "getatime", "mtime")
#: After these a folder is there, whether or not it was before.
_MAKING_FOLDERS = ("makedirs", "mkdir")
#: The calls of Python's library that give only the lines that are running, as a traceback does.
_TELLING_RUNNING_LINES = frozenset(
    {"stack", "getframeinfo", "getouterframes", "extract", "extract_stack", "extract_tb"}
    | {"format_exc", "format_stack", "print_exc", "print_stack", "_showwarnmsg", "formatwarning"}
)

_READLINK, _STAT = os.readlink, os.stat
_readers: list[_Reader] = []


def install(setup: DriverSetup) -> None:
    _readers.append(reader := _Reader(setup))

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            reader.hear(event, args)
        elif event == "object.__getattr__" and args[1] == "__code__":
            bodies.note_code_read(args[0], callers.direct().f_globals)

    sys.addaudithook(audit)
    linecache.getlines = _after(linecache.getlines, reader.read_lines)
    sys.meta_path.insert(0, reader)
    for name in ("stat", "lstat", "access", "readlink", "open"):
        real = getattr(os, name)
        setattr(os, name, wrapped := _after(real, functools.partial(reader.look, name)))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if real in able:
                able.add(wrapped)
        accessor = getattr(pathlib, "_NormalAccessor", None)  # Python 3.10 binds them early.
        if getattr(accessor, name, None) is real:
            setattr(accessor, name, staticmethod(wrapped))
    # `multiprocessing` spawns by this, which has no audit event.
    spawning = _after(_posixsubprocess.fork_exec, lambda *_: reader.hear("os.posix_spawn", ()))
    _posixsubprocess.fork_exec = spawning
    environ = type(os.environ)
    for name, hear in (("__getitem__", reader.read_variable), ("__iter__", reader.read_variables)):
        setattr(environ, name, _after(getattr(environ, name), hear))


def note_modules() -> None:
    """Notes the modules that are loaded, so that each fork need not."""
    for reader in _readers:
        reader.sweep_modules()
        reader.save_hashes()


def is_kernel_file(job: Job, file: str) -> bool:
    """Whether a file has one of a job's goals. Those depend on the kernels that a run is about."""
    if job.setup.owns(file):
        _note_goals(f"kernel-file:{file}", job)
    return file in map(file_of, job.goals)


def is_likeliest(job: Job, owner: str | None) -> bool:
    _note_goals(f"likeliest:{owner or ''}", job)
    return is_likeliest_driver(owner, job.goals.values())


def all_goals(job: Job) -> dict[str, KernelGoal]:
    _note_goals("goals:", job)
    return job.goals


def _note_goals(input: str, job: Job) -> None:
    for reader in _readers:
        if (input, job.folder) not in reader.asked:
            reader.asked.add((input, job.folder))
            now = inputs.fingerprint_of_goals(input, job.goals)
            if reader.found.setdefault(input, now) != now:
                reader.found[inputs.UNKNOWABLE] = "its conftests were loaded for other kernels"


def save(folder: pathlib.Path) -> None:
    """Adds this process's inputs to those of the file's earlier jobs."""
    for reader in _readers:
        reader.sweep_modules()
        reader.add_native_reads()
        reader.save_hashes()
        bodies.save(folder)
        path, found = folder / inputs.FILE, dict(reader.found)
        earlier = json.loads(path.read_bytes()) if path.exists() else {}
        if any(found.get(input, before) != before for input, before in earlier.items()):
            found[inputs.UNKNOWABLE] = "an input changed during the run"
        write_atomically(path, json.dumps(earlier | found))


def _after(function: Callable[..., Any], hear: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def heard(*args: Any, **kwargs: Any) -> Any:
        given = args or tuple(kwargs.values())
        if (folder := kwargs.get("dir_fd")) is not None:
            given = (os.path.join(_path_of(folder), os.fsdecode(given[0])), *given[1:])
        hear(*given)
        return function(*args, **kwargs)

    return heard


def _path_of(descriptor: int) -> str:
    try:
        return _READLINK(f"/proc/self/fd/{descriptor}")
    except OSError:
        return "/proc/self/fd"


class _Reader:
    """Collects the inputs of one process. It is also an import hook, to see modules looked for."""

    def __init__(self, setup: DriverSetup) -> None:
        #: Each input's fingerprint, as it was when the input was first read.
        self.found: dict[str, str] = {}
        #: The questions about goals that each job's folder has asked.
        self.asked: set[tuple[str, str]] = set()
        self._setup = setup
        self._hashes = FileHashes(pathlib.Path(setup.memos))
        self._environment = dict(os.environ)
        #: Where no input lies: the plugin's folders, and what this process has made.
        own_folders = PLUGIN_FOLDER, f"{setup.scratch}/", f"{setup.memos}/"
        self._skipped: tuple[str, ...] = (*_NO_FILES, *own_folders)
        self._written: set[str] = set()
        self._busy = threading.local()
        #: How often Python's own functions have looked at or listed each path.
        self._explained: Counter[tuple[Use, str]] = Counter()

    def hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], str | os.PathLike):
            self._explained[Use.READ, os.path.abspath(args[0])] += 1  # noqa: PTH100
        if event in _UNKNOWABLE_EVENTS:
            if _caller().package != callers.PLUGIN and not self._is_importing_a_library():
                self.found[inputs.UNKNOWABLE] = event
        elif event in _LINKING_EVENTS:
            if _caller().package not in _TOOLS:
                self.found[inputs.UNKNOWABLE] = event
        elif (path := self._path("." if args[0] is None else args[0], event != "open")) is None:
            return
        elif event == "tempfile.mkdtemp":
            self._skipped += (f"{path}/",)
        elif event == "ctypes.dlopen":
            if self._setup.owns(path) and os.path.isfile(path):  # It may read anything.
                self.found[inputs.UNKNOWABLE] = event
        elif event != "open":
            if not isinstance(args[0], int):
                self._explained[Use.LIST, path] += 1
            caller, called = _caller()
            if caller not in ("_pytest", callers.PLUGIN):
                # Whoever holds `scandir`'s entries can read their sizes and times unseen.
                has_entries = event == "os.scandir" and not called and not is_installed(path)
                kind = "entries" if has_entries else "listing"
                self._add("packages" if caller in _TOOLS else kind, path)
        elif args[2] & (os.O_TRUNC | os.O_EXCL):
            self._written.add(path)
        elif args[2] & os.O_ACCMODE != os.O_WRONLY:
            self._add("content", path)
            if self._is_module(path) and not _is_opened_to_run():
                self._add("text", path)

    def look(self, function: str, given: Any = None, *more: Any) -> None:
        if (path := self._path(given)) is None:
            return
        caller, called = _caller()
        if function != "open":
            self._explained[Use.LOOK, path] += 1
        if function == "readlink":
            self._add("link", path)
        elif function == "open":  # Its audit event lacks the `dir_fd`.
            self.hear("open", (path, None, more[0] if more else os.O_RDONLY))
        elif caller in _TOOLS:
            # They look at every neighbour of a test, such as the last run's report.
            if path.endswith((".py", ".ini", ".toml", ".cfg")):
                self._add("type", path)
        elif function != "access" and called in _TELLING_TIMES and not is_installed(path):
            self._add("stamp", path)
        elif called not in _MAKING_FOLDERS or self._is_file(path):
            self._add("text" if called == "getsize" else "content", path)

    def read_lines(self, given: Any = None, *_: Any) -> None:
        """Hears of a file's lines being taken from `linecache`, which opens it only once."""
        if (path := self._path(given)) and self._is_module(path) and not bodies.is_defining():
            caller, called = _caller()
            if caller not in _TOOLS and called not in _TELLING_RUNNING_LINES:
                self._add("text", path)

    def read_variable(self, _: object, name: Any) -> None:
        if isinstance(name, str | bytes) and f"variable:{os.fsdecode(name)}" not in self.found:
            name, (caller, called) = os.fsdecode(name), _caller()
            is_for_output = caller == "_pytest" and name in _OF_PYTESTS_OUTPUT
            if not is_for_output and called != "__iter__":  # A scan has been noted as one.
                self._add("variable", name)

    def read_variables(self, _: object) -> None:
        frame = callers.first(lambda module: module is globals() or callers.is_python(module))
        is_direct = frame is not None and _caller().through in ("", "__iter__")
        self._busy.now, was_busy = True, getattr(self._busy, "now", False)
        try:
            prefixes = scans.prefixes(frame) if frame and is_direct else scans.ALL
        finally:
            self._busy.now = was_busy
        for prefix in prefixes:
            self._add("variables", prefix)

    def save_hashes(self) -> None:
        self._hashes.save()

    def find_spec(self, name: str, folders: Any, target: Any = None) -> None:
        """Finds nothing, but notes each place where a module would be found or hidden."""
        for folder in filter(None, map(self._path, sys.path if folders is None else folders)):
            if is_installed(folder):
                self._add("listing", folder)
            else:
                self._add("module", f"{folder}/{name.rpartition('.')[2]}")

    def sweep_modules(self) -> None:
        """Notes the modules that were loaded without being opened: as bytecode, or native code."""
        for module in list(sys.modules.values()):
            try:
                file = object.__getattribute__(module, "__dict__").get("__file__")
            except AttributeError:
                continue
            if isinstance(file, str) and (path := self._path(file)):
                self._add("content", path)

    def add_native_reads(self) -> None:
        """Notes the files that were used in ways that Python has not told of."""
        for look in sandbox.looks():
            path = look.path
            if self._is_skipped(path) or look.count <= self._explained[look.use, path]:
                continue
            before = len(self.found)
            if look.use is Use.LIST:
                self._add("listing" if is_installed(path) else "entries", path)
            else:
                is_text = look.use is Use.READ and self._is_module(path)
                self._add("text" if is_text else "content", path)
            if len(self.found) > before and looks.stamp(sandbox.real(path)) != look.stamp:
                self.found[inputs.UNKNOWABLE] = "an input changed during the run"

    def _is_skipped(self, path: str) -> bool:
        return f"{path}/".startswith(self._skipped) or "/__pycache__" in path

    def _path(self, given: Any, may_be_open: bool = False) -> str | None:
        """The absolute path, unless it is no input or this reader is itself at work."""
        if may_be_open and isinstance(given, int):
            given = _path_of(given)
        if getattr(self._busy, "now", False) or not isinstance(given, str | bytes | os.PathLike):
            return None
        path = os.fsdecode(given)
        if ".." in path:  # After a link, it leads elsewhere than `abspath` takes it to.
            path = os.path.join(os.getcwd(), path)
            return None if "/__pycache__" in path else path
        path = os.path.abspath(path)  # noqa: PTH100
        return None if self._is_skipped(path) or path in self._written else path

    def _is_file(self, path: str) -> bool:
        self._explained[Use.LOOK, path] += 1
        try:
            return not stat.S_ISDIR(_STAT(path).st_mode)
        except (OSError, ValueError):
            return False

    def _is_module(self, path: str) -> bool:
        return path.endswith(".py") and self._setup.owns(path)

    def _add(self, kind: str, name: str) -> None:
        if (input := f"{kind}:{name}") not in self.found:
            self._busy.now = True
            try:
                self.found[input] = inputs.fingerprint(
                    input, self._environment, self._hashes, sandbox.real
                )
            finally:
                self._busy.now = False

    def _is_importing_a_library(self) -> bool:
        """Whether the innermost import is not the project's. Libraries probe the machine then."""
        for frame in callers.stack():
            if self._setup.owns(frame.f_code.co_filename):
                return False
            if frame.f_code.co_name == "<module>":
                return not is_plugin_file(frame.f_code.co_filename)
        return False


def _is_opened_to_run() -> bool:
    """Whether the plugin is opening a file, or `linecache` is, whose lines are followed apart."""
    for frame in callers.stack():
        module = frame.f_globals
        if callers.module_of(module) == "linecache":
            return True
        if module is not globals() and not callers.is_python(module):
            return callers.is_plugin(module) and _caller().package == callers.PLUGIN
    return False


class _Caller(NamedTuple):
    #: Its top-level package. The search for modules and their metadata counts as `importlib`.
    package: str
    #: The function of Python's library that it called, or "" if it called the hooked one itself.
    through: str


def _caller() -> _Caller:
    """The innermost caller outside Python's library."""
    through = ""
    for frame in callers.stack():
        if frame.f_globals is globals():
            continue
        if callers.module_of(frame.f_globals).startswith(_IMPORT_SYSTEM):
            return _Caller("importlib", through)
        is_path = callers.module_of(frame.f_globals).startswith(_PYTESTS_PATHS)
        if not is_path and not callers.is_python(frame.f_globals):
            return _Caller(callers.package_of(frame.f_globals), through)
        through = frame.f_code.co_name
    return _Caller("", through)
