"""Puts this process under a tracer, and asks the tracer what it has seen."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.sandbox import linux, tracer
from pytest_triton_sim.sandbox.looks import Stamp
from pytest_triton_sim.sandbox.syscalls import Use

_SYSTEM_FOLDERS = ("/dev", "/proc", "/sys")
#: The tracer, once there is one.
_started: list[subprocess.Popen[str]] = []


class Unavailable(Exception):
    """This host does not let a process be traced. The message has what refused."""


@dataclass(frozen=True)
class Look:
    """One way in which the process has used a real file."""

    use: Use
    path: str
    #: How often it did so.
    count: int
    #: The file's stamp when it was first used.
    stamp: Stamp


def start(protected: Iterable[str], writable: Iterable[str]) -> None:
    """Sends later changes outside the `writable` folders to private copies.

    That holds for this thread and all that it starts. A `protected` folder may lie in a writable
    one, and the other way round.
    """
    if os.uname().machine not in linux.MACHINES:
        raise Unavailable(f"the processor is neither {' nor '.join(linux.MACHINES)}")
    # In the project, a search of its files would find the copies too.
    folder = Path(tempfile.mkdtemp(prefix="triton-sim-")).resolve()
    probe = folder / "probe"
    probe.mkdir()
    protected = [os.path.realpath(each) for each in (*protected, str(probe))]
    writable = [os.path.realpath(each) for each in (*writable, *_SYSTEM_FOLDERS, str(folder))]
    orders = os.getpid(), str(folder), protected, writable
    process = subprocess.Popen(
        [sys.executable, "-S", "-B", "-m", tracer.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
        # Without our tag and group, it outlives the drivers that are ended, and then tidies up.
        env={k: v for k, v in os.environ.items() if k.startswith(("LD_", "LC_", "LANG"))},
        start_new_session=True,
    )
    linux.allow_tracer(process.pid)
    assert process.stdin is not None
    assert process.stdout is not None
    with process.stdin, process.stdout:
        print(json.dumps(orders), file=process.stdin, flush=True)
        if (refusal := process.stdout.readline()) != "\n":
            raise Unavailable(refusal.strip() or "the tracer did not start")
    try:
        linux.stop_at_traced_calls()
    except OSError as error:
        raise Unavailable(f"seccomp: {error.strerror}") from None
    _started.append(process)
    _check(probe / "trial")


def branch() -> None:
    """Makes this fork's later changes its own, unseen by its parent and its siblings."""
    for descriptor, path in _ask("branch") or ():
        with contextlib.suppress(OSError):  # It may have been deleted.
            _open_again(descriptor, path)


def changes() -> list[str]:
    """The files that this process would have made, changed or deleted."""
    return list(_ask("changes") or ())


def looks() -> list[Look]:
    """The real files that this process has used, itself or before it was forked."""
    return [Look(Use[use], *rest) for use, *rest in _ask("looks") or ()]


def real(path: str) -> str:
    """A path by which to read the real file, whatever this process has done to it."""
    return tracer.REAL + path


def _ask(request: str) -> Any:
    if not _started:
        return None
    with open(tracer.REQUESTS + request, "rb") as answer:
        return json.load(answer)


def _open_again(descriptor: int, path: str) -> None:
    """Points a descriptor, such as a log's, from the parent's copy of a file to this fork's."""
    own = os.open(path, fcntl.fcntl(descriptor, fcntl.F_GETFL))
    os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(own, descriptor, os.get_inheritable(descriptor))
    os.close(own)


def _check(probe: Path) -> None:
    """Makes sure that a write is caught, as an emulator may accept the filter and ignore it."""
    probe.touch()
    is_caught = probe.exists() and not os.path.exists(real(str(probe)))
    probe.unlink(missing_ok=True)
    if not is_caught:
        raise Unavailable("a trial write was not caught")
    _ask("forget")
