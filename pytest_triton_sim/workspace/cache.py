"""Stores cache entries, and profiles by the content of their launch.

An entry is whole or absent, and disposable.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.launch.spec import Function, Launch
from pytest_triton_sim.model import (
    Core,
    Finding,
    HandOff,
    LineCycles,
    Note,
    Profile,
    Reason,
    Row,
    UbBuffer,
)
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically

#: A library of 100 kernels takes up to 300 MiB by default, and more with all shapes.
MAX_BYTES = 1024**3
_PROFILING_CODE = (
    "accesses",
    "backends",
    "captures",
    "compiler",
    "diagnosis",
    "estimator",
    "launch",
    "chips.py",
    "model",
)

Located = TypeVar("Located", Row, LineCycles, Note, Finding, Reason, UbBuffer, HandOff)


@dataclass(frozen=True)
class _CachedProfile:
    """A profile, and where its `functions` stood then: an edit above a kernel moves its lines."""

    profile: Profile
    functions: tuple[Function, ...]
    #: The session that measured it.
    session: str = ""


def key(kernel_id: str, launch: Launch, backend: Backend, explains: bool = True) -> str:
    tools = backend.name, backend.soc, backend.toolchain, own_code(*_PROFILING_CODE)
    parts = [kernel_id, launch.digest(), explains, explains and backend.seeks_cures, *tools]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def get(folder: Path, key: str, launch: Launch, session: str = "") -> Profile | None:
    """A profile, which counts as `cached` unless this `session` has measured it."""
    body = read(folder, key)
    try:
        entry = codec.loads(_CachedProfile, body) if body else None
        return replace(_moved(entry, launch), cached=entry.session != session) if entry else None
    except ValueError:
        return None


def put(folder: Path, key: str, launch: Launch, profile: Profile, session: str = "") -> bool:
    """Keeps a profile for later sessions, if it holds for those. Says whether it does."""
    if profile.evidence == "board":
        return False  # It takes seconds, and one unlucky time would stand for good.
    if profile.evidence == "simulator" and not profile.reliable:
        return False  # msprof may have lost events, which it need not do again.
    if any(note.kind == "cures-out-of-time" for note in profile.notes):
        return False  # With a longer timeout, or on an idle machine, it may have more findings.
    incomplete = launch.unbundled or launch.unreplayable or launch.inputs == "unreliable"
    if incomplete and profile.evidence == "simulator":
        return False  # The driver was simulated, so the profile depends on more than the launch.
    write(folder, key, codec.dumps(_CachedProfile(profile, launch.functions, session)).encode())
    return True


def get_failure(folder: Path, key: str, launch: Launch) -> Reason | None:
    if (body := read(folder, _failure_key(key))) is None:
        return None
    reason, functions = codec.loads(tuple[Reason, tuple[Function, ...]], body)
    return _move(reason, functions, launch)


def put_failure(folder: Path, key: str, launch: Launch, reason: Reason) -> None:
    write(folder, _failure_key(key), codec.dumps((reason, launch.functions)).encode())


def _failure_key(key: str) -> str:
    return hashlib.sha256(f"failure {key}".encode()).hexdigest()


def read(folder: Path, key: str) -> bytes | None:
    try:
        body = _verified(path := folder / f"{key}.json")
    except (OSError, ValueError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Pruning drops the least recently used.
    return body


def write(folder: Path, key: str, body: bytes) -> None:
    with contextlib.suppress(OSError):  # A full disk costs only the next run's time.
        write_atomically(folder / f"{key}.json", _checksum(key, body) + b"\n" + body)


def entries(folder: Path) -> list[Path]:
    """The files that are named as entries are."""
    return [path for path in folder.rglob("*.json") if re.fullmatch("[0-9a-f]{64}", path.stem)]


def discard(path: Path) -> None:
    """Remove an entry. Other tools name files by a hash too, so its checksum must prove it ours."""
    with contextlib.suppress(OSError, ValueError):
        _verified(path)
        path.unlink()


def _verified(path: Path) -> bytes:
    """An entry's body. Raises `ValueError` if the file is damaged, or is no entry."""
    checksum, _, body = path.read_bytes().partition(b"\n")
    if checksum != _checksum(path.stem, body):
        raise ValueError(f"{path} has a wrong checksum")
    return body


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()


@functools.cache
def own_code(*parts: str) -> str:
    """A hash of the plugin's code or of `parts` of it, as installs from git share a version."""
    digest = hashlib.sha256()
    package = Path(__file__).parents[1]
    for file in sorted(package.rglob("*.py")):
        if not parts or file.relative_to(package).parts[0] in parts:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _move(item: Located, functions: tuple[Function, ...], launch: Launch) -> Located:
    """The item with its line where the launch has it, and no longer where `functions` had it."""
    for old, new in zip(functions, launch.functions, strict=True):
        if item.line is not None and old.holds(item.file, item.line):
            return replace(item, file=new.file, line=item.line + new.line - old.line)
    return item


def _moved(entry: _CachedProfile, launch: Launch) -> Profile:
    """The entry's profile, with its lines where the launch's functions stand now."""

    def move(item: Located) -> Located:
        return _move(item, entry.functions, launch)

    def move_core(core: Core | None) -> Core | None:
        return core and replace(
            core,
            rows=tuple(map(move, core.rows)),
            inclusive_lines=tuple(map(move, core.inclusive_lines)),
        )

    def move_hand_off(each: HandOff) -> HandOff:
        target = move(Note("", file=each.to_file, line=each.to_line))
        return replace(move(each), to_file=target.file, to_line=target.line)

    profile, ub_map = entry.profile, entry.profile.ub_map
    return replace(
        profile,
        cube=move_core(profile.cube),
        vector=move_core(profile.vector),
        notes=tuple(map(move, profile.notes)),
        causes=tuple(map(move, profile.causes)),
        hand_offs=tuple(map(move_hand_off, profile.hand_offs)),
        ub_map=ub_map and replace(ub_map, buffers=tuple(map(move, ub_map.buffers))),
    )
