"""Start, time and end child processes, leaving no survivor."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.system import reaper

#: A log keeps this many bytes from each end of the output.
LOG_END_BYTES = 4 * 1024 * 1024
_POLL_SECONDS = 0.05
_ORIGINALS = "TRITON_SIM_ORIGINAL_VARIABLES"
_OF_THIS_PYTEST = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "COV_CORE_")


@dataclass(frozen=True)
class Exit:
    """How a command ended. `code` is negative for a signal, and `output` includes stderr."""

    code: int
    timed_out: bool
    output: str

    def describe(self) -> str:
        if self.code >= 0:
            return f"exited with status {self.code}"
        if self.code == -signal.SIGKILL:
            return "was killed by SIGKILL (out of memory?)"
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-self.code).name}"
        return f"was killed by signal {-self.code}"


def inherited_environment() -> dict[str, str]:
    """The environment for a child: the user's, without what this pytest or the plugin set."""
    restored = dict(os.environ) | json.loads(os.environ.get(_ORIGINALS, "{}"))
    ours = (_ORIGINALS, *_OF_THIS_PYTEST)
    return {k: v for k, v in restored.items() if v is not None and not k.startswith(ours)}


def set_privately(**variables: str) -> None:
    """Sets environment variables that the children of `run` do not inherit."""
    # The user's values are kept in the environment too, for xdist's workers to find.
    originals = {name: os.environ.get(name) for name in variables}
    originals |= json.loads(os.environ.get(_ORIGINALS, "{}"))
    os.environ.update(variables, **{_ORIGINALS: json.dumps(originals)})


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    extend: Callable[[], float | None] = lambda: None,
    grace: float = 0.0,
) -> Exit:
    """Run a command in a session of its own, and end all that it started before returning.

    `extend` is polled; a number from it restarts the clock with that many seconds. With `grace`,
    a command that runs out of time gets SIGINT, and that long to save its work.
    """
    tag = uuid.uuid4().hex
    environment = dict(inherited_environment() if env is None else env)
    environment[reaper.TAG] = f"{os.environ.get(reaper.TAG, '')}:{tag}"
    output = _Output()
    _tell_reaper(f"+{tag} 0")
    child = subprocess.Popen(
        argv,
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert child.stdout is not None
    try:
        _tell_reaper(f"+{tag} {child.pid}")
        finished = _wait(child, output, timeout, extend)
        if not finished and grace:
            reaper.signal_group(child.pid, signal.SIGINT)
            _wait(child, output, grace, lambda: None)
    finally:
        reaper.end(tag, child.pid)
        child.wait()
        _tell_reaper(f"-{tag} 0")
        drained_by = time.monotonic() + 1
        while output.read(child.stdout.fileno(), 0) and time.monotonic() < drained_by:
            pass
        child.stdout.close()
        if log is not None:
            with contextlib.suppress(OSError):  # The result matters more than its log.
                log.write_bytes(output.kept())
    return Exit(child.returncode, not finished, output.kept().decode("utf-8", "replace"))


class _Output:
    """Both ends of a stream of any length."""

    def __init__(self) -> None:
        self.head, self.tail, self.dropped = bytearray(), bytearray(), 0
        self.closed = False

    def read(self, descriptor: int, wait: float) -> bool:
        if not select.select([descriptor], [], [], wait)[0]:
            return False
        chunk = os.read(descriptor, 1 << 16)
        self.closed = not chunk
        (self.head if len(self.head) < LOG_END_BYTES else self.tail).extend(chunk)
        excess = max(0, len(self.tail) - LOG_END_BYTES)
        self.dropped += excess
        del self.tail[:excess]
        return bool(chunk)

    def kept(self) -> bytes:
        gap = f"\n[{self.dropped} bytes left out]\n".encode() if self.dropped else b""
        return bytes(self.head + gap + self.tail)


def _wait(
    child: subprocess.Popen[bytes],
    output: _Output,
    seconds: float,
    extend: Callable[[], float | None],
) -> bool:
    # The child's exit ends the wait, not its pipe: a grandchild may hold that open for ever.
    assert child.stdout is not None
    deadline = time.monotonic() + seconds
    while child.poll() is None:
        if (more := extend()) is not None:
            deadline = time.monotonic() + more
        if time.monotonic() > deadline:
            return False
        if output.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
        else:
            output.read(child.stdout.fileno(), _POLL_SECONDS)
    return True


def _tell_reaper(line: str) -> None:
    pipe = _reaper(os.getpid())
    with contextlib.suppress(OSError):
        os.write(pipe, f"{line}\n".encode())


@functools.cache
def _reaper(owner: int) -> int:
    """The pipe to the process that cleans up if `owner` is killed too fast to do so itself."""
    read_end, write_end = os.pipe()
    os.posix_spawn(
        sys.executable,
        [sys.executable, "-I", "-S", reaper.__file__],
        {},
        file_actions=[
            (os.POSIX_SPAWN_DUP2, read_end, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ],
        setpgroup=0,
    )
    os.close(read_end)
    return write_end
