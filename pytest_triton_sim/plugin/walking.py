"""Lists Python files under pytest's own ignore rules, loading the conftests that have a say."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import pytest

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.sources import python_files
from pytest_triton_sim.errors import UserError


class Walker:
    def __init__(self, session: pytest.Session, project: Project, workspace: Path) -> None:
        self._session = session
        self._config = session.config
        self._project = project
        self._workspace = workspace
        self._problems: dict[str, None] = {}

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
