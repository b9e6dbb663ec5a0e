"""Lists the Python files that pytest would not ignore, and loads the conftests that matter."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path

import pytest
from _pytest.config import ConftestImportFailure

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.sources import python_files
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.plugin.conftest_errors import describe_error
from pytest_triton_sim.system.files import relative
from pytest_triton_sim.workspace.folders import Workspace

_OUR_HOOKS = (b"pytest_triton_sim_findings", b"pytest_triton_sim_report")


class FileWalker:
    """Walks the folders of one session, listing and judging each only once."""

    def __init__(self, session: pytest.Session, project: Project, workspace: Path) -> None:
        self._session = session
        self._config = session.config
        self._project = project
        self._scratch = Workspace.scratch_folders(workspace)
        self._ignored = functools.cache(self._is_ignored)
        self._problems: dict[str, None] = {}

    def files(self, paths: Iterable[Path], given_as: str) -> list[Path]:
        """List the Python files at or below `paths`. An error says that they were `given_as`."""
        spelt = [self._project.spell(path) for path in paths]
        for path in spelt:
            if not path.exists():
                raise UserError(f"file or directory not found: {path} (from {given_as})")
        return python_files(spelt, self._ignored, self._project.listing)

    def load_conftests(self, operators: Iterable[Path], drivers: Iterable[Path]) -> list[str]:
        """Load the conftests above operator modules, and above drivers those with our hooks.

        Returns a message for each conftest that has failed to load.
        """
        above: set[Path] = set()
        for folder in {file.parent for file in drivers}:
            above.update((folder, *folder.parents))
        hooked = {folder for folder in above if self._conftest_mentions(folder, _OUR_HOOKS)}
        for folder in sorted({file.parent for file in operators} | hooked):
            self._load_conftest(folder)
        return list(self._problems)

    def _is_ignored(self, path: Path) -> bool:
        hooks = self._session.gethookproxy(path.parent)
        if path in self._scratch:
            return True
        if hooks.pytest_ignore_collect(collection_path=path, config=self._config):
            return True
        # Conftests of unrelated tests may import anything, so load only those that ignore files.
        if self._conftest_mentions(path, (b"collect_ignore", b"ignore_collect")):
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
        except ConftestImportFailure as error:
            name = relative(error.path, config.rootpath)
            self._problems[f"{name} does not load: {describe_error(error.cause)}"] = None
        except (Exception, SystemExit) as error:
            self._problems[f"a conftest does not load: {describe_error(error)}"] = None

    def _conftest_mentions(self, folder: Path, words: tuple[bytes, ...]) -> bool:
        return any(word in self._project.source(folder / "conftest.py").data for word in words)
