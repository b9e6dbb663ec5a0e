"""Keeps the changes that a process makes to files in a private folder, and shows them to it.

Before a name in a real folder is changed, it is *adopted*: its file is copied to that folder's
*shadow*, and from then on every call that names it, or anything below it, goes there. A shadow also
has an empty placeholder for each of the folder's other names, so that listing it shows them all.
"""

from __future__ import annotations

import errno
import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator

from pytest_triton_sim.sandbox.ownership import is_within
from pytest_triton_sim.sandbox.syscalls import Use
from pytest_triton_sim.sandbox.zones import Zones

#: Linux gives up on a path after so many links.
_MAX_LINKS = 40
_DROPS_CONTENTS = (Use.REPLACE, Use.REMOVE, Use.REMOVE_FOLDER)


class Answered(Exception):
    """The call is not to be made. It fails with `error`, or seems to succeed if that is 0."""

    def __init__(self, error: int) -> None:
        self.error = error


class Overlay:
    """One process's view of the files.

    A path is as the process sees it. One that is called `stored` is where the file really lies.
    """

    def __init__(self, parent: str, zones: Zones) -> None:
        self.folder = tempfile.mkdtemp(dir=parent)
        self.zones = zones
        #: The name of each real folder's shadow, and the other way round.
        self._shadows: dict[str, str] = {}
        self._shadowed: dict[str, str] = {}
        self._adopted: set[str] = set()

    def copy(self) -> Overlay:
        """An overlay that starts with these changes, and shares no later ones."""
        twin = Overlay(os.path.dirname(self.folder), self.zones)
        twin._shadows, twin._shadowed = dict(self._shadows), dict(self._shadowed)
        twin._adopted = set(self._adopted)
        for name in self._shadowed:
            source, target = f"{self.folder}/{name}", f"{twin.folder}/{name}"
            shutil.copytree(source, target, symlinks=True, copy_function=_copy_file)
        return twin

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def visible(self, stored: str) -> str:
        """The path as the process sees it, of one that the kernel gave."""
        if not stored.startswith(f"{self.folder}/"):
            return stored
        name, slash, rest = stored[len(self.folder) + 1 :].partition("/")
        return self._shadowed[name] + slash + rest if name in self._shadowed else stored

    def is_private(self, path: str) -> bool:
        return self._adopted_above(path) is not None

    def locate(self, path: str, use: Use, follows: bool, pid: int) -> tuple[str, str | None]:
        """The file that a call means, and where to send the call, unless it can go as it is."""
        if not self._shadows and not use.changes:
            return path, None
        meant, is_diverted = self._resolve(path, follows, pid)
        # A link in the project may lead to the user's files in the temporary folder.
        is_writable = all(map(self.zones.is_writable, (meant, os.path.normpath(path))))
        if use is Use.MOVE and self.zones.any_within(meant):
            raise Answered(errno.EBUSY)
        if use.changes and not is_writable and not self.is_private(meant):
            self._prepare_change(meant, use)
        if self.is_private(meant):
            return meant, self._stored(meant)
        if meant in self._shadows and use in (Use.LOOK, Use.READ, Use.LIST):
            return meant, self._shadow_of(meant)
        return (meant, meant) if is_diverted else (path, None)

    def may_label(self, stored: str) -> bool:
        """Whether the mode or the times of an open file may be changed."""
        return not stored.startswith("/") or self.zones.is_writable(stored)

    def changes(self) -> list[str]:
        """The files that would have been made, changed or deleted."""
        found = (path for top in self._adopted for path in _differences(top, self._stored(top)))
        return sorted({path for path in found if "/__pycache__" not in path})

    def _resolve(self, path: str, follows: bool, pid: int) -> tuple[str, bool]:
        """The path without links, and whether the way to it leads through a private file."""
        done, waiting, links, is_diverted = "", path.split("/")[::-1], 0, False
        while waiting:
            name = waiting.pop()
            if name == "..":
                os.stat(f"{self._stored(done)}/.")  # Raises as the call would, if it is no folder.
                done = done.rpartition("/")[0]
            if name in ("", ".", ".."):
                continue
            entry = f"{done}/{name}"
            if entry in ("/proc/self", "/proc/thread-self"):
                entry = f"/proc/{pid}"
            is_diverted |= entry in self._adopted
            target = self._link_target(entry) if waiting or follows else None
            if target is None:
                done = entry
                continue
            links += 1
            if links > _MAX_LINKS:
                raise Answered(errno.ELOOP)
            if target.startswith("/"):
                done = ""
            waiting += target.split("/")[::-1]
        return done or "/", is_diverted

    def _link_target(self, path: str) -> str | None:
        try:
            target = os.readlink(self._stored(path))
        except OSError:
            return None
        # An open pipe or deleted file has a link in /proc that only the kernel can follow.
        is_opaque = path.startswith("/proc/") and not os.path.lexists(target)
        return None if is_opaque else self.visible(target)

    def _adopted_above(self, path: str) -> str | None:
        """The adopted path that is this one or holds it."""
        while self._adopted and path:
            if path in self._adopted:
                return path
            path = path.rpartition("/")[0]
        return None

    def _stored(self, path: str) -> str:
        if (top := self._adopted_above(path)) is None:
            return path
        folder = os.path.dirname(top)
        return f"{self._shadow_of(folder)}/{path[len(folder) :].lstrip('/')}"

    def _prepare_change(self, path: str, use: Use) -> None:
        """Adopts a real path, unless the call is answered or harmless without that."""
        try:
            mode = os.lstat(path).st_mode
        except FileNotFoundError:
            self._adopt(path, keeps_contents=False)
            return
        is_folder = stat.S_ISDIR(mode)
        if use is Use.CREATE:
            raise Answered(errno.EEXIST)
        if use is Use.LABEL and not stat.S_ISREG(mode):
            raise Answered(0)
        if use is Use.REMOVE and is_folder:
            raise Answered(errno.EISDIR)
        if use is Use.REMOVE_FOLDER and not is_folder:
            raise Answered(errno.ENOTDIR)
        if use is Use.REMOVE_FOLDER and os.listdir(self._listed(path)):
            raise Answered(errno.ENOTEMPTY)
        is_opening = use in (Use.WRITE, Use.UPDATE, Use.REPLACE)
        if is_opening and not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return  # A pipe or a device holds no data to lose, and the kernel refuses a folder.
        self._adopt(path, keeps_contents=use not in _DROPS_CONTENTS)

    def _adopt(self, path: str, keeps_contents: bool) -> None:
        folder, name = os.path.split(path)
        stored = f"{self._make_shadow(folder)}/{name}"
        if os.path.lexists(stored):
            remove = os.rmdir if _is_folder(stored) else os.unlink
            remove(stored)
        if os.path.lexists(path) and keeps_contents:
            self._copy_tree(path, stored)
        elif os.path.lexists(path):
            _make_placeholder(path, stored)
            if not os.path.islink(path):
                shutil.copymode(path, stored)
        if _is_folder(path):  # Its copy has all that was changed in it.
            self._adopted = {each for each in self._adopted if not is_within(each, path)}
            self._shadows = {k: v for k, v in self._shadows.items() if not is_within(k, path)}
        self._adopted.add(path)

    def _copy_tree(self, path: str, target: str) -> None:
        """Copies a file or a folder as the process sees it."""
        if path in self._adopted:
            os.rename(self._stored(path), target)  # It may be open, and must stay the same file.
        elif _is_folder(path):
            os.mkdir(target)
            for name in os.listdir(self._listed(path)):
                self._copy_tree(f"{path}/{name}", f"{target}/{name}")
        else:
            _copy_file(path, target)

    def _listed(self, folder: str) -> str:
        return self._shadow_of(folder) if folder in self._shadows else self._stored(folder)

    def _shadow_of(self, folder: str) -> str:
        return f"{self.folder}/{self._shadows[folder]}"

    def _make_shadow(self, folder: str) -> str:
        if folder not in self._shadows:
            names = os.listdir(folder)
            shadow = tempfile.mkdtemp(dir=self.folder)
            for name in names:
                _make_placeholder(os.path.join(folder, name), f"{shadow}/{name}")
            self._shadows[folder] = os.path.basename(shadow)
            self._shadowed[os.path.basename(shadow)] = folder
        return self._shadow_of(folder)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _make_placeholder(real: str, stored: str) -> None:
    """Makes an empty entry of the real one's type, as a listing shows types too."""
    if os.path.islink(real):
        os.symlink(os.readlink(real), stored)
    elif os.path.isdir(real):
        os.mkdir(stored)
    else:
        os.close(os.open(stored, os.O_CREAT | os.O_WRONLY, 0o644))


def _copy_file(source: str, target: str) -> None:
    if stat.S_ISREG(os.lstat(source).st_mode):
        shutil.copy2(source, target)
    else:
        _make_placeholder(source, target)


def _differences(real: str, stored: str) -> Iterator[str]:
    """The real paths at or below `real` that its private copy differs from."""
    folders = [each for each in (real, stored) if _is_folder(each)]
    if names := {name for folder in folders for name in os.listdir(folder)}:
        for name in names:
            yield from _differences(f"{real}/{name}", f"{stored}/{name}")
    elif os.path.isfile(real) and os.path.isfile(stored):
        if not filecmp.cmp(real, stored, shallow=False):
            yield real
    elif os.path.lexists(real) != os.path.lexists(stored):
        yield real
