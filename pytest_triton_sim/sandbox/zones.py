"""Says where a traced process may really write."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass

_PYTHON_AND_PLUGIN = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)))


@dataclass(frozen=True)
class Zones:
    """Real paths of folders. Of those that hold a path, the innermost decides.

    A path in none of them is protected.
    """

    protected: list[str]
    writable: list[str]

    def is_writable(self, path: str) -> bool:
        if "/__pycache__" in path and is_installed(path):
            return True  # Else Python would compile its libraries again in every run.
        return _depth(path, self.writable) > _depth(path, self.protected)

    def any_within(self, path: str) -> bool:
        return any(is_within(zone, path) for zone in (*self.protected, *self.writable))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_installed(path: str) -> bool:
    """Whether a path belongs to Python or to an installed package."""
    return "-packages/" in path or path.startswith(_PYTHON_AND_PLUGIN)


def _depth(path: str, folders: Iterable[str]) -> int:
    return max((len(folder) for folder in folders if is_within(path, folder)), default=0)
