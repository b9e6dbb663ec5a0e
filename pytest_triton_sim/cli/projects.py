"""Finds the project around a path on the command line."""

# Unlike Path's methods, those of os.path do not raise without permission or a home folder.
# ruff: noqa: PTH110, PTH111

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.sources import ignored_by_default, python_files
from pytest_triton_sim.errors import UserError

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", ".git")


def checked(path: Path) -> Path:
    if not os.path.exists(path):
        raise UserError(f"{path}: no such file or folder")
    if not path.is_dir() and not (path.suffix == ".py" and path.is_file()):
        raise UserError(f"{path}: not a Python file; give a .py file or a folder")
    if not os.access(path, os.R_OK):
        raise UserError(f"{path}: cannot be read: permission denied")
    return Project(Path.cwd()).spell(path)


def files_of(root: Path) -> list[Path]:
    """A project's Python files."""
    return python_files([root], os.path.isdir if root in _shared_folders() else ignored_by_default)


def _shared_folders() -> set[Path]:
    """Folders whose subfolders have nothing to do with each other."""
    return {Path(os.sep), Path(os.path.expanduser("~")), Path(tempfile.gettempdir())}


def project_root(path: Path, here: Path) -> Path:
    """The folder whose other files may launch or call the jit functions in `path`."""
    folder = path if path.is_dir() else path.parent
    lineage = [each for each in (folder, *folder.parents) if each not in _shared_folders()]
    for each in lineage:
        if any(os.path.exists(each / mark) for mark in _PROJECT_MARKS):
            return each
    if here in lineage:
        folder = here
    while folder.parent in lineage and os.path.exists(folder.parent / "__init__.py"):
        folder = folder.parent
    return folder
