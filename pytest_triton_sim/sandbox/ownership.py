"""Says whose a file is: the project's, an installed library's, or neither's.

It goes by the path alone. It runs inside hooks on file access, so it must not look at the disk.
"""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable

PYTHON_FOLDER = f"{sysconfig.get_path('stdlib')}/"
PLUGIN_FOLDER = f"{os.path.dirname(os.path.dirname(__file__))}/"


def is_within(path: str, folder: str) -> bool:
    """Whether a path is a folder itself, or lies below it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_installed(path: str) -> bool:
    """Whether a path belongs to Python, to an installed package or to this plugin."""
    path = f"{path}/"
    is_in_packages = "/site-packages/" in path or "/dist-packages/" in path
    return is_in_packages or path.startswith((PYTHON_FOLDER, PLUGIN_FOLDER))


def is_plugin_file(path: str) -> bool:
    return path.startswith(PLUGIN_FOLDER)


def belongs_to_project(path: str, folders: Iterable[str]) -> bool:
    """Whether a path is in one of a project's folders, and not in a virtual environment there."""
    return not is_installed(path) and any(is_within(path, folder) for folder in folders)
