"""Works out from the command line the operator modules, selected kernels and eligible drivers."""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_triton_sim.discovery.digests import CodeDigests
from pytest_triton_sim.discovery.drivers import Eligible
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.marker import suggest
from pytest_triton_sim.discovery.testnames import is_test_file, may_be_test_id
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.plugin.cached_project import CachedProject
from pytest_triton_sim.plugin.file_walker import FileWalker
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class Scope:
    """The files and kernels that one run is about."""

    project: CachedProject
    #: Every Python file of the project.
    files: tuple[Path, ...]
    #: The operator modules: the files in which kernels are looked for.
    modules: frozenset[Path]
    #: Every kernel of those modules.
    kernels: tuple[Kernel, ...]
    #: The ids of the kernels that the arguments pick.
    selected: frozenset[str]
    #: The files that may run as drivers.
    eligible: Eligible
    #: The tests that the arguments name, by file. A file that is not here may run any test.
    only: dict[str, tuple[str, ...]]
    #: A message for each module that does not parse, and each conftest that does not load.
    problems: tuple[str, ...]
    #: Whether `modules` are only those that the chosen drivers import.
    follows_drivers: bool
    #: Whether the arguments name drivers, so that no others run.
    restricts_drivers: bool

    @functools.cached_property
    def digests(self) -> CodeDigests:
        return CodeDigests(self.project)

    @property
    def summary(self) -> list[object]:
        """All that it holds besides the project, as data in a fixed order."""
        eligible = self.eligible.tests, self.eligible.scripts, self.eligible.generated
        sets = [sorted(map(str, each)) for each in (self.files, self.modules, *eligible)]
        flags = self.follows_drivers, self.restricts_drivers
        return [sets, self.kernels, self.only, flags, self.package_roots, self.project.outer_tests]

    @property
    def package_roots(self) -> tuple[str, ...]:
        """The folders from which the packages that hold kernels are imported."""
        roots = map(self.project.package_root, _files_of(self.kernels, self.project))
        return tuple(sorted({str(root) for root in roots if root}))


@dataclass(frozen=True)
class _Argument:
    """One argument of the command line, which reads `path` or `path::inside`."""

    path: Path
    #: The kernel or the test that it names in that file, if any.
    inside: str
    #: The Python files at or below the path.
    files: tuple[Path, ...]


def resolve(session: pytest.Session, settings: Settings, outlines: Path | None) -> Scope:
    """Find the kernels and the eligible drivers of a session. It may cache `outlines` there."""
    config = session.config
    paths, outer_tests = config.getini("pythonpath"), _outer_tests(config)
    project = CachedProject(config.rootpath, paths, outer_tests, outlines)
    walker = FileWalker(session, project, settings.folder)
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    arguments = [_read_argument(text, config, project, walker) for text in given]
    configured = walker.files(settings.modules, "--triton-sim-modules")
    named = sorted({file for argument in arguments for file in argument.files})
    searched = [project.root, *_testpaths(config, project.root), *project.outer_tests]
    files = sorted({*walker.files(searched, "rootdir"), *named, *configured})
    tests = {file for file in files if is_test_file(file, config.getini("python_files"))}

    # Each argument names either drivers or kernels.
    in_named = find_kernels(named, project, files)
    for_drivers = [a for a in arguments if _names_drivers(a, in_named.kernels, tests, project)]
    for_kernels = [each for each in arguments if each not in for_drivers]
    driver_files = {each.path for each in for_drivers if each.path.is_file()}

    if settings.modules:
        modules = configured
    elif not arguments:
        modules = files
    else:  # A driver stands for the modules that it imports.
        entries = tests.intersection(named) | driver_files
        modules = sorted(set(named).union(*map(project.closure, entries)))
    found = in_named if modules == named else find_kernels(modules, project, files)
    operators = _files_of(found.kernels, project)

    # Naming the whole project restricts no driver, and invites no script to run.
    whole_project = (project.root, config.invocation_params.dir)
    narrowing = [each for each in arguments if each.path not in whole_project]
    chosen = {file for each in narrowing if each in for_drivers for file in each.files}
    restricts_drivers = bool(chosen & tests or driver_files)
    allowed = frozenset(chosen if restricts_drivers else files)
    only = _test_ids_by_file(for_drivers)
    with_test_ids = set(map(Path, only))
    # A package's `__init__.py` runs code to set the package up, and is no script.
    in_folders = {file for each in narrowing for file in each.files if file.name != "__init__.py"}
    scripts = (operators | in_folders | driver_files) - with_test_ids
    return Scope(
        project=project,
        files=tuple(files),
        modules=frozenset(modules),
        kernels=found.kernels,
        selected=_select_kernels(for_kernels, found.kernels, project, bool(settings.modules)),
        eligible=Eligible(
            tests=allowed & (tests | with_test_ids), scripts=allowed & scripts, generated=allowed
        ),
        only=only,
        problems=(*found.errors, *walker.load_conftests(operators, allowed)),
        follows_drivers=restricts_drivers and not settings.modules and not for_kernels,
        restricts_drivers=restricts_drivers,
    )


def _outer_tests(config: pytest.Config) -> list[Path]:
    """The test folders between the current folder and a rootdir that pytest found below it.

    A package's own `setup.py` makes its folder the rootdir, and leaves the repository's tests out.
    A `pytest.ini` there is different: it says that the folder is a test suite of its own.
    """
    if config.option.rootdir or config.option.inifilename:
        return []
    if config.inipath and config.inipath.stem in ("pytest", ".pytest"):
        return []
    between = (p for p in config.rootpath.parents if p.is_relative_to(config.invocation_params.dir))
    folders = (folder / name for folder in between for name in ("tests", "test"))
    return [each for each in folders if each.is_dir() and not config.rootpath.is_relative_to(each)]


def _testpaths(config: pytest.Config, root: Path) -> list[Path]:
    """The paths that `testpaths` matches. pytest enters them in spite of `norecursedirs`."""
    patterns = (str(Path(glob.escape(str(root)), each)) for each in config.getini("testpaths"))
    paths = (Path(p) for each in patterns for p in glob.glob(each, recursive=True))  # noqa: PTH207
    return [path for path in paths if path.is_dir() or path.suffix == ".py"]


def _read_argument(
    text: str, config: pytest.Config, project: Project, walker: FileWalker
) -> _Argument:
    name, _, inside = text.partition("::")
    path = config.invocation_params.dir / name
    if config.option.pyargs and not path.exists():
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name)
            if spec and spec.origin:
                path = Path(spec.origin.removesuffix("__init__.py"))
    path = project.spell(path)
    return _Argument(path, inside, tuple(walker.files([path], text)))


def _names_drivers(
    argument: _Argument, kernels: Sequence[Kernel], tests: set[Path], project: Project
) -> bool:
    """Whether an argument names drivers. Any other names kernels."""
    if not argument.inside:
        return argument.path in tests or _files_of(kernels, project).isdisjoint(argument.files)
    file = relative(argument.path, project.root)
    known = [kernel.id.partition("::")[2] for kernel in kernels if kernel.file == file]
    if argument.inside in known:
        return False
    if argument.path in tests or may_be_test_id(argument.inside):
        return True
    raise UserError(f"{file} has no kernel {argument.inside!r}{suggest(argument.inside, known)}")


def _test_ids_by_file(arguments: list[_Argument]) -> dict[str, tuple[str, ...]]:
    """The test ids of each file that is named only through ids."""
    entire = {file for argument in arguments if not argument.inside for file in argument.files}
    return {
        str(file): tuple(argument.inside for argument in arguments if argument.path == file)
        for file in {argument.path for argument in arguments if argument.inside} - entire
    }


def _select_kernels(
    arguments: list[_Argument], kernels: Sequence[Kernel], project: Project, has_modules: bool
) -> frozenset[str]:
    """The ids of the kernels to run. `has_modules` is whether `--triton-sim-modules` is set."""
    ids, whole_files = set(), set[str]()
    for argument in arguments:
        if argument.inside:
            ids.add(f"{relative(argument.path, project.root)}::{argument.inside}")
        else:
            whole_files.update(relative(file, project.root) for file in argument.files)
    every = frozenset(kernel.id for kernel in kernels)
    if not ids and not has_modules:
        return every  # The arguments have chosen the modules already.
    chosen = frozenset(k.id for k in kernels if k.id in ids or k.file in whole_files)
    # A folder of tests may hold kernels of its own, which are outside the configured modules.
    return chosen if chosen or ids else every


def _files_of(kernels: Sequence[Kernel], project: Project) -> set[Path]:
    return {project.spell(project.root / file) for file in {kernel.file for kernel in kernels}}
