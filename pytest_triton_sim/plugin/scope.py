"""What the command line means: operator modules, selected kernels and eligible drivers."""

from __future__ import annotations

import fnmatch
import importlib.util
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_triton_sim.discovery.drivers import Eligible
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.sources import python_files
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.files import relative
from pytest_triton_sim.marker import suggest
from pytest_triton_sim.model import Kernel
from pytest_triton_sim.plugin.settings import Settings


@dataclass(frozen=True)
class Scope:
    """`kernels` are all those of the operator `modules`, and `selected` the ids that the arguments
    pick. `files` are the whole project's. `only` has the test ids named in each file."""

    project: Project
    files: tuple[Path, ...]
    modules: frozenset[Path]
    kernels: tuple[Kernel, ...]
    selected: frozenset[str]
    eligible: Eligible
    only: dict[str, tuple[str, ...]]
    problems: tuple[str, ...]


@dataclass(frozen=True)
class _Argument:
    path: Path
    inside: str
    files: tuple[Path, ...]


def resolve(session: pytest.Session, settings: Settings) -> Scope:
    config = session.config
    project = Project(config.rootpath, config.getini("pythonpath"))
    walker = _Walker(session, project, settings.folder)
    arguments = [walker.argument(text) for text in _given_arguments(config)]
    configured = walker.files(settings.modules, "--triton-sim-modules")
    named = [file for argument in arguments for file in argument.files]
    files = sorted({*walker.files([project.root], "rootdir"), *named, *configured})
    tests = {file for file in files if _is_test(file, config)}

    # An argument names either kernels, or drivers; a driver stands for the modules it imports.
    own = find_kernels(named, project, files)
    holders = {project.spell(project.root / kernel.file) for kernel in own.kernels}
    driving = [
        argument
        for argument in arguments
        if not _kernel_ids(argument, own.kernels, project)
        and (argument.path in tests or argument.inside or holders.isdisjoint(argument.files))
    ]
    entries = [file for file in named if file in tests]
    entries += [argument.path for argument in driving if argument.path.is_file()]
    imported = [module for file in entries for module in project.closure(file)]
    modules = (
        configured if settings.modules else sorted({*named, *imported}) if arguments else files
    )
    found = own if modules == named else find_kernels(modules, project, files)
    operators = {project.spell(project.root / kernel.file) for kernel in found.kernels}

    # Files in a named folder may be scripts, but naming the whole project names none of them.
    broad = (project.root, config.invocation_params.dir)
    scripts = {file for a in arguments if a.path not in broad for file in a.files}
    allowed = {
        file for argument in driving for file in argument.files if argument.path not in broad
    }
    if not (allowed & tests or any(argument.path.is_file() for argument in driving)):
        allowed = set(files)
    only: dict[str, tuple[str, ...]] = {}
    for argument in driving:
        if argument.inside:
            _check_test_id(argument, tests, own.kernels, project)
            only[str(argument.path)] = (*only.get(str(argument.path), ()), argument.inside)
    return Scope(
        project,
        tuple(files),
        frozenset(modules),
        found.kernels,
        _selected([a for a in arguments if a not in driving], found.kernels, project, settings),
        Eligible(
            tests=frozenset(tests & allowed),
            scripts=frozenset((scripts | operators) & allowed - set(map(Path, only))),
            generated=frozenset(allowed),
        ),
        only,
        (*found.errors, *walker.load_conftests(operators)),
    )


def _selected(
    arguments: list[_Argument], kernels: tuple[Kernel, ...], project: Project, settings: Settings
) -> frozenset[str]:
    if not any(argument.inside or settings.modules for argument in arguments):
        return frozenset(kernel.id for kernel in kernels)
    whole = {relative(file, project.root) for a in arguments if not a.inside for file in a.files}
    chosen = {id for argument in arguments for id in _kernel_ids(argument, kernels, project)}
    chosen.update(kernel.id for kernel in kernels if kernel.file in whole)
    # Kernels outside the configured modules, as in a folder of tests, select nothing.
    return frozenset(chosen if chosen or not whole else (kernel.id for kernel in kernels))


def _kernel_ids(argument: _Argument, kernels: Iterable[Kernel], project: Project) -> list[str]:
    id = f"{relative(argument.path, project.root)}::{argument.inside}"
    return [id for kernel in kernels if kernel.id == id]


def _check_test_id(
    argument: _Argument, tests: set[Path], kernels: Iterable[Kernel], project: Project
) -> None:
    if argument.path not in tests and "test" not in argument.inside.lower():
        file = relative(argument.path, project.root)
        known = [kernel.id.partition("::")[2] for kernel in kernels if kernel.file == file]
        raise UserError(
            f"{file} has no kernel {argument.inside!r}{suggest(argument.inside, known)}"
        )


def _given_arguments(config: pytest.Config) -> list[str]:
    return config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []


def _is_test(file: Path, config: pytest.Config) -> bool:
    return any(
        fnmatch.fnmatch(str(file), f"*/{pattern}")
        if "/" in pattern
        else fnmatch.fnmatch(file.name, pattern)
        for pattern in config.getini("python_files")
    )


class _Walker:
    """Lists Python files under pytest's own ignore rules."""

    def __init__(self, session: pytest.Session, project: Project, workspace: Path) -> None:
        self._session = session
        self._config = session.config
        self._project = project
        self._workspace = workspace
        self._problems: dict[str, None] = {}

    def argument(self, text: str) -> _Argument:
        name, _, inside = text.partition("::")
        path = Path(os.path.normpath(self._config.invocation_params.dir / name))
        if self._config.option.pyargs and not path.exists():
            spec = importlib.util.find_spec(name)
            path = Path(spec.origin) if spec and spec.origin else path
            path = path.parent if path.name == "__init__.py" else path
        path = self._project.spell(path)
        return _Argument(path, inside, tuple(self.files([path], text)))

    def files(self, paths: Iterable[Path], given_as: str) -> list[Path]:
        spelt = [self._project.spell(path) for path in paths]
        for path in spelt:
            if not path.exists():
                raise UserError(f"file or directory not found: {path} (from {given_as})")
        return python_files(spelt, self._is_ignored)

    def load_conftests(self, files: Iterable[Path]) -> list[str]:
        """Those above operator modules, as pytest would for the files that it collects."""
        for folder in sorted({file.parent for file in files}):
            self._load_conftest(folder)
        return list(self._problems)

    def _is_ignored(self, path: Path) -> bool:
        hooks = self._session.gethookproxy(path.parent)
        if path == self._workspace or hooks.pytest_ignore_collect(
            collection_path=path, config=self._config
        ):
            return True
        # Conftests of unrelated tests may import anything, so load only those that ignore files.
        conftest = path / "conftest.py"
        if conftest.is_file() and any(
            w in conftest.read_bytes() for w in (b"collect_ignore", b"ignore_collect")
        ):
            self._load_conftest(path)
        return False

    def _load_conftest(self, folder: Path) -> None:
        config = self._config
        try:
            config.pluginmanager._loadconftestmodules(
                folder,
                config.getoption("importmode"),
                config.rootpath,
                consider_namespace_packages=config.getini("consider_namespace_packages"),
            )
        except pytest.skip.Exception:
            pass
        except Exception as error:
            self._problems[f"a conftest does not load: {error}"] = None
