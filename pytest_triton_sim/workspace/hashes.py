"""Hashes files by their content, and remembers each hash for as long as its file is not touched."""

# ruff: noqa: PTH123
from __future__ import annotations

import functools
import hashlib
import json
import os
import time
from pathlib import Path

from pytest_triton_sim.workspace import cache

#: A file's times are coarse, so one that is younger may be written again without a new stamp.
_SETTLING_NANOSECONDS = 2 * 10**9
#: torch, Triton and transformers together have fewer than 10,000 files that are read.
_MOST_FILES = 50_000
_DIGITS = 32
_KEY = hashlib.sha256(b"hashes").hexdigest()


def stamp(found: os.stat_result) -> str:
    """Changes with every write, even one that puts the time of modification back."""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"


def of_bytes(data: bytes) -> str:
    """The hash that a file with these bytes has."""
    return hashlib.sha256(data).hexdigest()[:_DIGITS]


class FileHashes:
    """The hashes that the processes share through a `folder` of the cache."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        #: Each file's stamp and hash, if this process has had to read it.
        self._new: dict[str, list[str]] = {}
        self._shared = functools.cache(self._load)

    def of(self, path: str, found: os.stat_result) -> str:
        """The hash of a regular file, which has just been `found` in this state."""
        known = self._new.get(path) or self._shared().get(path)
        if known and known[0] == stamp(found):
            return known[1]
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as stream:
            while chunk := stream.read(2**20):
                digest.update(chunk)
        text = digest.hexdigest()[:_DIGITS]
        if time.time_ns() - found.st_ctime_ns > _SETTLING_NANOSECONDS:
            self._new[path] = [stamp(found), text]
        return text

    def save(self) -> None:
        """Shares what this process has found. Afterwards it looks again, for what others have."""
        if self._new:
            latest = list((self._load() | self._new).items())[-_MOST_FILES:]
            cache.write(self._folder, _KEY, json.dumps(dict(latest)).encode())
            self._new.clear()
        self._shared.cache_clear()

    def _load(self) -> dict[str, list[str]]:
        return dict(json.loads(cache.read(self._folder, _KEY) or "{}"))
