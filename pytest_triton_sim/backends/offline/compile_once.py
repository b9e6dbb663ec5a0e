"""Keeps what the compiler made during a session, so that launches that compile alike share it."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.backends.offline import child_result
from pytest_triton_sim.compiler import fitting
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.frontend import Lowered
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Reason
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import write_atomically

_ENTRY, _FILES = "entry.json", "files"


@dataclass(frozen=True)
class _Entry:
    """The outcome of one compile."""

    made: tuple[Lowered, Compiled] | None = None
    refusal: Reason | None = None


def compile_once(
    launch: Launch, soc: str, release: Release, store: Path, needs_files: bool
) -> tuple[Lowered, Compiled]:
    """As `fitting.compile_to_fit` in the current folder, unless the `store` has the result.

    With `needs_files`, the compiler's files end up in the current folder in either case.
    """
    folder = store / _key(launch, soc, release)
    if (folder / _ENTRY).exists():
        entry = codec.loads(_Entry, (folder / _ENTRY).read_bytes())
        if needs_files or entry.refusal:
            print("An earlier launch compiled alike. Its log and its files follow.")
            print((folder / child_result.LOG).read_text(encoding="utf-8", errors="replace"))
            shutil.copytree(folder / _FILES, Path(), dirs_exist_ok=True)
    else:
        try:
            entry = _Entry(fitting.compile_to_fit(launch, soc, release, Path()))
        except Refusal as refusal:
            _save(_Entry(refusal=refusal.reason), folder)
            raise
        _save(entry, folder)
    if entry.refusal:
        raise Refusal(entry.refusal)
    assert entry.made is not None
    return entry.made


def _key(launch: Launch, soc: str, release: Release) -> str:
    """Identifies a compile. The functions' places are part of it, as the IR names them."""
    parts = [launch.functions, launch.symbol, launch.specialization(), soc, repr(release)]
    return hashlib.sha256(codec.dumps(parts, sort_keys=True).encode()).hexdigest()


def _save(entry: _Entry, folder: Path) -> None:
    """Writes the entry last, so that it stands only beside whole files."""
    with contextlib.suppress(OSError):  # Without it, the next launch is compiled again.
        shutil.copytree(Path(), folder / _FILES, ignore=shutil.ignore_patterns(".*"))
        (folder / _FILES / child_result.LOG).rename(folder / child_result.LOG)
        write_atomically(folder / _ENTRY, codec.dumps(entry))
