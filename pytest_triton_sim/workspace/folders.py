"""The folder for captures, logs and the cache, kept within bounds.

It may hold the user's own files too, so only what is provably the plugin's is ever removed.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import folder_name, unwritable, write_atomically
from pytest_triton_sim.workspace import cache

MAX_PROFILE_BYTES = 8 * 1024**3
_SESSIONS_KEPT = 3
#: No session runs this long, so older recordings are not in use even if nobody closed them.
_ABANDONED_SECONDS = 2 * 24 * 3600
#: Each folder that the plugin makes for a session or a profile holds a file of this name.
STAMP = ".made-by-triton-sim"

T = TypeVar("T")


@dataclass(frozen=True)
class Workspace:
    """One session's view of the folder, which other workers and sessions may be using too."""

    root: Path
    session: str

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def memos(self) -> Path:
        """The part of the cache that changes no result, such as bytecode."""
        return self.cache / "memos"

    @property
    def recordings(self) -> Path:
        return self.root / "recordings" / self.session

    @property
    def compiled(self) -> Path:
        """Where launches that compile alike share their IR, until the session ends."""
        return self.recordings / "compiled"

    def entries(self, use_cache: bool) -> Path:
        """Where results are kept that a session asks for again, even if it uses no cache."""
        return self.cache if use_cache else self.compiled

    @staticmethod
    def scratch_folders(root: Path) -> tuple[Path, ...]:
        """Where drivers and tools write, and so where no source file is looked for."""
        return root / "recordings", root / "profiles"

    def prepare(self) -> None:
        try:
            make_root(self.root)
            self.recordings.mkdir(parents=True, exist_ok=True)
            (self.recordings / STAMP).touch()
            with tempfile.TemporaryFile(dir=self.recordings, buffering=0) as probe:
                probe.write(b"\0")
        except OSError as error:
            raise unwritable(self.root, error) from None

    def lock(self, name: str) -> FileLock:
        """A lock that this session's workers share."""
        return FileLock(self.compiled / f"{name}.lock")

    def note_unrepeatable(self, kernel: str) -> None:
        """Tells all workers that a launch of a kernel might fare otherwise in another session."""
        write_atomically(self._mark_of(kernel), "")

    def is_repeatable(self, kernel: str) -> bool:
        return not self._mark_of(kernel).exists()

    def _mark_of(self, kernel: str) -> Path:
        return self.compiled / f"{folder_name(kernel)}.unrepeatable"

    def once(self, name: str, kind: type[T], compute: Callable[[], T], waits: bool = True) -> T:
        """The value of `compute`, which only the first worker to ask calls.

        While that one is at it, another worker that does not wait gets filelock's `Timeout`.
        """
        path = self.recordings / f"{name}.json"
        with FileLock(f"{path}.lock", timeout=-1 if waits else 0):
            if not path.exists():
                write_atomically(path, codec.dumps(compute()))
        return codec.loads(kind, path.read_bytes())

    @contextlib.contextmanager
    def profile_folder(self, name: str) -> Iterator[Path]:
        """An empty private folder. Its name repeats from run to run, and so do reports."""
        folder = self.root / "profiles" / name
        folder.parent.mkdir(exist_ok=True)
        with FileLock(f"{folder}.lock"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
            (folder / STAMP).touch()
            yield folder

    def discard_profile(self, folder: Path) -> None:
        """Removes a folder that `profile_folder` gave."""
        shutil.rmtree(folder, ignore_errors=True)
        Path(f"{folder}.lock").unlink(missing_ok=True)

    def close(self) -> None:
        """Drops this session's IR and large tensors, once no worker needs them. Its logs stay."""
        shutil.rmtree(self.compiled, ignore_errors=True)
        with contextlib.suppress(OSError):
            for blob in self.recordings.glob("*/*.bin"):
                if blob.stat().st_size > 1024**2:
                    blob.unlink()
            (self.recordings / "closed").touch()

    def discard_session(self) -> None:
        """Removes this session's folder, so that it takes the place of none that has logs."""
        shutil.rmtree(self.recordings, ignore_errors=True)

    def drop_old_sessions(self) -> None:
        with contextlib.suppress(OSError):
            for folder in _oldest_first(_stamped(self.recordings.parent))[:-_SESSIONS_KEPT]:
                if (folder / "closed").exists() or _age(folder) > _ABANDONED_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)

    def tidy(self, started: float) -> None:
        self.drop_old_sessions()
        with contextlib.suppress(OSError):
            for entry in _over_limit(cache.entries(self.cache), cache.MAX_BYTES):
                cache.discard(entry)
        with contextlib.suppress(OSError):
            for folder in _over_limit(_stamped(self.root / "profiles"), MAX_PROFILE_BYTES):
                if folder.stat().st_mtime < started:
                    self.discard_profile(folder)


def make_root(root: Path) -> None:
    """Makes the working folder, unless it is there, and keeps it out of git."""
    if not root.exists():
        write_atomically(root / ".gitignore", "*\n")


def _stamped(parent: Path) -> list[Path]:
    return [stamp.parent for stamp in parent.glob(f"*/{STAMP}")]


def _over_limit(entries: Iterable[Path], limit: int) -> Iterator[Path]:
    """The oldest entries, without which the rest fit."""
    sizes = {entry: _size(entry) for entry in entries}
    excess = sum(sizes.values()) - limit
    for entry in _oldest_first(sizes) if excess > 0 else ():
        if excess <= 0:
            return
        yield entry
        excess -= sizes[entry]


def _oldest_first(entries: Iterable[Path]) -> list[Path]:
    return sorted(entries, key=lambda entry: entry.stat().st_mtime)


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _size(path: Path | os.DirEntry[str]) -> int:
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode):
        return found.st_size
    with os.scandir(path) as entries:
        return sum(map(_size, entries))
