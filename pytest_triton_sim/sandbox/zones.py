"""Says where a traced process may really write."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pytest_triton_sim.sandbox.ownership import is_installed, is_within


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


def _depth(path: str, folders: Iterable[str]) -> int:
    return max((len(folder) for folder in folders if is_within(path, folder)), default=0)
