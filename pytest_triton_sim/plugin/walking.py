"""Lists Python files under pytest's own ignore rules, loading the conftests that have a say."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import pytest

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.sources import python_files
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.workspace.folders import Workspace

_OUR_HOOKS = (b"pytest_triton_sim_findings", b"pytest_triton_sim_report")


class Walker:
    def __init__(self, session: pytest.Session, project: Project, workspace: Path) -> None:
        self._session = session
        self._config = session.config
        self._project = project
        self._scratch = Workspace.scratch_folders(workspace)
        self._problems: dict[str, None] = {}

    def files(self, paths: Iterable[Path], given_as: str) -> list[Path]:
        spelt = [self._project.spell(path) for path in paths]
        for path in spelt:
            if not path.exists():
                raise UserError(f"file or directory not found: {path} (from {given_as})")
        return python_files(spelt, self._is_ignored)

    def load_conftests(self, operators: Iterable[Path], drivers: Iterable[Path]) -> list[str]:
        """Those above operator modules, as pytest would; above drivers, those with our hooks."""
        above = {
            folder for parent in {f.parent for f in drivers} for folder in (parent, *parent.parents)
        }
        hooked = {folder for folder in above if _conftest_says(folder, _OUR_HOOKS)}
        for folder in sorted({file.parent for file in operators} | hooked):
            self._load_conftest(folder)
        return list(self._problems)

    def _is_ignored(self, path: Path) -> bool:
        hooks = self._session.gethookproxy(path.parent)
        if path in self._scratch or hooks.pytest_ignore_collect(
            collection_path=path, config=self._config
        ):
            return True
        # Conftests of unrelated tests may import anything, so load only those that ignore files.
        if _conftest_says(path, (b"collect_ignore", b"ignore_collect")):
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


def _conftest_says(folder: Path, words: tuple[bytes, ...]) -> bool:
    try:
        text = (folder / "conftest.py").read_bytes()
    except OSError:
        return False
    return any(word in text for word in words)
