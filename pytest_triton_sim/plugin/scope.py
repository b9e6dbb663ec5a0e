"""Works out from the command line the operator modules, selected kernels and eligible drivers."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_triton_sim.discovery.drivers import Eligible
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.marker import suggest
from pytest_triton_sim.discovery.testnames import is_test_file, may_be_test_id
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.plugin.file_walker import FileWalker
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class Scope:
    """The files and kernels that one run is about."""

    project: Project
    files: tuple[Path, ...]  # The whole project's.
    modules: frozenset[Path]  # The operator modules.
    kernels: tuple[Kernel, ...]  # All those of `modules`.
    selected: frozenset[str]  # The ids of the kernels that the arguments pick.
    eligible: Eligible
    only: dict[str, tuple[str, ...]]  # The test ids named in each file.
    problems: tuple[str, ...]
    follows_drivers: bool  # Whether `modules` are just those that the chosen drivers import.

    @property
    def package_roots(self) -> tuple[str, ...]:
        """The folders from which the packages that hold kernels are imported."""
        roots = map(self.project.package_root, _files_of(self.kernels, self.project))
        return tuple(sorted({str(root) for root in roots if root}))


@dataclass(frozen=True)
class _Argument:
    """One `path::inside` of the command line, with the Python files at or below the path."""

    path: Path
    inside: str
    files: tuple[Path, ...]


def resolve(session: pytest.Session, settings: Settings) -> Scope:
    """Find the kernels and the eligible drivers of a session."""
    config = session.config
    project = Project(
        config.rootpath, config.getini("pythonpath"), outer_tests=_outer_tests(config)
    )
    walker = FileWalker(session, project, settings.folder)
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    arguments = [_argument(text, config, project, walker) for text in given]
    configured = walker.files(settings.modules, "--triton-sim-modules")
    named = sorted({file for argument in arguments for file in argument.files})
    searched = [project.root, *_testpaths(config, project.root), *project.outer_tests]
    everywhere = walker.files(searched, "rootdir")
    files = sorted({*everywhere, *named, *configured})
    tests = {file for file in files if is_test_file(file, config.getini("python_files"))}

    own = find_kernels(named, project, files)
    driving = [each for each in arguments if _names_drivers(each, own.kernels, tests, project)]
    if settings.modules or not arguments:
        modules = configured if settings.modules else files
    else:  # A driver stands for the modules that it imports.
        entries = tests.intersection(named) | {each.path for each in driving if each.path.is_file()}
        modules = sorted(set(named).union(*map(project.closure, entries)))
    found = own if modules == named else find_kernels(modules, project, files)
    operators = _files_of(found.kernels, project)

    # Naming the whole project restricts no driver, and invites no script to run.
    whole = (project.root, config.invocation_params.dir)
    narrow = [each for each in arguments if each.path not in whole]
    chosen = {file for each in narrow if each in driving for file in each.files}
    restricts = chosen & tests or any(each.path.is_file() for each in driving)
    allowed = frozenset(chosen if restricts else files)
    only = _test_ids(driving)
    with_test_ids = set(map(Path, only))
    scripts = operators.union(*(each.files for each in narrow)) - with_test_ids
    selecting = [each for each in arguments if each not in driving]
    return Scope(
        project,
        tuple(files),
        frozenset(modules),
        found.kernels,
        _selected(selecting, found.kernels, project, bool(settings.modules)),
        Eligible(
            tests=allowed & (tests | with_test_ids), scripts=allowed & scripts, generated=allowed
        ),
        only,
        (*found.errors, *walker.load_conftests(operators, allowed)),
        follows_drivers=bool(restricts) and not settings.modules and not selecting,
    )


def _outer_tests(config: pytest.Config) -> list[Path]:
    """The test folders between the current folder and a rootdir that pytest found below it.

    A package's own `setup.py` makes its folder the rootdir, and leaves the repository's tests out.
    """
    if config.option.rootdir or config.option.inifilename:
        return []
    between = (p for p in config.rootpath.parents if p.is_relative_to(config.invocation_params.dir))
    folders = (folder / name for folder in between for name in ("tests", "test"))
    return [each for each in folders if each.is_dir() and not config.rootpath.is_relative_to(each)]


def _testpaths(config: pytest.Config, root: Path) -> list[Path]:
    """The paths that `testpaths` matches. pytest enters them in spite of `norecursedirs`."""
    patterns = (str(Path(glob.escape(str(root)), each)) for each in config.getini("testpaths"))
    paths = (Path(p) for each in patterns for p in glob.glob(each, recursive=True))  # noqa: PTH207
    return [path for path in paths if path.is_dir() or path.suffix == ".py"]


def _argument(text: str, config: pytest.Config, project: Project, walker: FileWalker) -> _Argument:
    name, _, inside = text.partition("::")
    path = config.invocation_params.dir / name
    if config.option.pyargs and not path.exists():
        with contextlib.suppress(ImportError, ValueError):
            if (spec := importlib.util.find_spec(name)) and spec.origin:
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


def _test_ids(driving: list[_Argument]) -> dict[str, tuple[str, ...]]:
    """The test ids of each file that is named only through ids."""
    entire = {file for argument in driving if not argument.inside for file in argument.files}
    return {
        str(file): tuple(argument.inside for argument in driving if argument.path == file)
        for file in {argument.path for argument in driving if argument.inside} - entire
    }


def _selected(
    arguments: list[_Argument], kernels: Sequence[Kernel], project: Project, configured: bool
) -> frozenset[str]:
    every = frozenset(kernel.id for kernel in kernels)
    ids = {
        f"{relative(each.path, project.root)}::{each.inside}" for each in arguments if each.inside
    }
    if not (ids or configured):
        return every
    entire = {
        relative(f, project.root) for each in arguments if not each.inside for f in each.files
    }
    chosen = frozenset(kernel.id for kernel in kernels if kernel.id in ids or kernel.file in entire)
    # A folder of tests may hold kernels of its own, which are outside the configured modules.
    return chosen if chosen or ids else every


def _files_of(kernels: Sequence[Kernel], project: Project) -> set[Path]:
    return {project.spell(project.root / file) for file in {kernel.file for kernel in kernels}}
