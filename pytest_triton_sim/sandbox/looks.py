"""Counts the real files that a traced process has read, listed or looked for."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field

from pytest_triton_sim.sandbox.ownership import is_installed
from pytest_triton_sim.sandbox.syscalls import Use

Stamp = list[int] | None


def stamp(path: str) -> Stamp:
    """A value that changes when a file is written, made or deleted. All folders have the same."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if os.path.isdir(path):
        return []
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def normalize(path: str) -> str:
    """An absolute path in one spelling. After a link, `..` leads elsewhere, so it has to stay."""
    return path if "/.." in path else os.path.normpath(path)


@dataclass
class Looks:
    """What a process has done with real files."""

    #: How often each path was used in each way.
    counts: Counter[tuple[Use, str]] = field(default_factory=Counter)
    #: Each path's stamp when it was first used.
    stamps: dict[str, Stamp] = field(default_factory=dict)
    #: What the process has made in the temporary folder, which is no input of it.
    made: set[str] = field(default_factory=set)

    def copy(self) -> Looks:
        return Looks(Counter(self.counts), dict(self.stamps), set(self.made))

    def note_reading(self, path: str, use: Use) -> None:
        # Python looks for modules by the thousand, and knows installed ones by their folders.
        is_import = "/__pycache__" in path or (use is Use.LOOK and is_installed(path))
        if is_import or path.startswith(("/proc/", "/sys/")):
            return
        self._count(normalize(path), Use.LOOK if use is Use.ENTER else use)

    def note_change(self, path: str, use: Use, is_writable: bool) -> None:
        """Notes what a change depends on: that its folder and its file exist, or the old bytes."""
        if use is Use.MOVE and os.path.isdir(path) and not os.path.islink(path):
            self._note_contents(path)
        elif not is_writable:
            self.note_reading(os.path.dirname(path), Use.LOOK)
            if use is not Use.REPLACE:
                self.note_reading(path, use)
        elif use is Use.REPLACE or (use is not Use.WRITE and not os.path.lexists(path)):
            self.made.add(normalize(path))
        elif use in (Use.UPDATE, Use.MOVE):
            self.note_reading(path, use)

    def _note_contents(self, folder: str) -> None:
        """Notes all in a folder, as it may be read under its new name."""
        for top, _, names in os.walk(folder):
            self.note_reading(top, Use.LIST)
            for name in names:
                self.note_reading(f"{top}/{name}", Use.READ)

    def _count(self, path: str, use: Use) -> None:
        above = path
        while self.made and above:
            if above in self.made:
                return
            above = above.rpartition("/")[0]
        if path not in self.stamps:
            self.stamps[path] = stamp(path)
        self.counts[use, path] += 1
