"""Keeps what the compiler made during a session, so that launches that compile alike share it."""

from __future__ import annotations

import contextlib
import io
import shutil
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from pytest_triton_sim.compiler import fitting, frontend, triton_ir
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.frontend import Lowered
from pytest_triton_sim.compiler.patience import Patience, was_disturbed
from pytest_triton_sim.compiler.releases import NEWEST, RELEASES, Release
from pytest_triton_sim.compiler.triton_ir import TritonIr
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
    #: The commands that ran, and what they printed.
    log: str = ""


class _Tee(io.StringIO):
    """Keeps what is printed, and passes it on at once, as a timeout may end the process."""

    def __init__(self, other: TextIO) -> None:
        super().__init__()
        self._other = other

    def write(self, text: str) -> int:
        self._other.write(text)
        return super().write(text)


def compile_once(
    launch: Launch, soc: str, release: Release, store: Path, needs_files: bool, patience: Patience
) -> tuple[Lowered, Compiled]:
    """As `fitting.compile_launch` in the current folder, unless the `store` has the result.

    With `needs_files`, the compiler's files end up in the current folder in either case.
    """
    folder = store / _key(launch, soc, release.name, patience.seconds)
    if (folder / _ENTRY).exists():
        entry = codec.loads(_Entry, (folder / _ENTRY).read_bytes())
        if needs_files or entry.refusal:
            print("An earlier launch compiled alike. Its log and its files follow.")
            print(entry.log)
            shutil.copytree(folder / _FILES, Path(), dirs_exist_ok=True)
    else:
        entry = _compile(launch, soc, release, patience)
        if not was_disturbed():
            _save(entry, folder)
        if entry.made:
            _keep(entry.made[0].source, store / f"{_key(launch, soc)}.json")
    if entry.refusal:
        raise Refusal(entry.refusal)
    assert entry.made is not None
    return entry.made


def triton_ir_once(launch: Launch, soc: str, store: Path, timeout: float) -> TritonIr:
    """A launch's Triton IR in its generic form, from the `store` if that has it.

    It is the same for every release that takes the kernel, and the newest takes most.
    """
    path = store / f"{_key(launch, soc)}.json"
    if path.exists():
        return codec.loads(TritonIr, path.read_bytes())
    with Patience(launch, timeout, store).compiling():
        ir = triton_ir.in_generic_form(frontend.parse(launch, soc, RELEASES[NEWEST]).ir)
    with contextlib.suppress(OSError):
        write_atomically(path, codec.dumps(ir))
    return ir


def _keep(ir: TritonIr, path: Path) -> None:
    """Saves Triton's IR, so that looking for hazards need not run the front end again."""
    with contextlib.suppress(OSError, Refusal):
        if not path.exists():
            write_atomically(path, codec.dumps(triton_ir.in_generic_form(ir)))


def _compile(launch: Launch, soc: str, release: Release, patience: Patience) -> _Entry:
    with contextlib.redirect_stdout(_Tee(sys.stdout)) as log:
        try:
            made = fitting.compile_launch(launch, soc, release, Path(), patience)
        except Refusal as refusal:
            traceback.print_exc(file=log)
            return _Entry(refusal=refusal.reason, log=log.getvalue())
    return _Entry(made, log=log.getvalue())


def _key(launch: Launch, *settings: object) -> str:
    """Identifies a compile. The functions' places are part of it, as the IR names them."""
    parts = [launch.functions, launch.symbol, launch.specialization(), *settings]
    return codec.digest(*parts)


def _save(entry: _Entry, folder: Path) -> None:
    """Writes the entry last, so that it stands only beside whole files."""
    with contextlib.suppress(OSError):  # Without it, the next launch is compiled again.
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(Path(), folder / _FILES, ignore=hidden, dirs_exist_ok=True)
        write_atomically(folder / _ENTRY, codec.dumps(entry))
