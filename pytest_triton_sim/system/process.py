"""Starts, times and ends child processes, leaving no survivor."""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import os
import select
import signal
import subprocess
import sys
import time
import tty
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.system import reaper

#: A log keeps this many bytes from each end of the output.
LOG_END_BYTES = 4 * 1024 * 1024
POLL_SECONDS = 0.05
#: No text that is looked for in a command's output is longer.
_LINE_BYTES = 1024
_ORIGINALS = "TRITON_SIM_ORIGINAL_VARIABLES"
_OF_THIS_PYTEST = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "COV_CORE_")


@dataclass(frozen=True)
class Exit:
    """How a command ended."""

    #: Its exit status, or the negative number of the signal that killed it.
    code: int
    #: Whether it was ended because its time ran out.
    timed_out: bool
    #: What it wrote to stdout and stderr.
    output: str

    @property
    def last_line(self) -> str:
        return "".join(self.output.strip().splitlines()[-1:])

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
    stop_at: bytes | None = None,
) -> Exit:
    """Runs a command in a session of its own, and ends all that it started before returning.

    `extend` is polled; a number from it restarts the clock with that many seconds. With `grace`,
    a command that runs out of time gets SIGINT, and that long to save its work. With `stop_at`,
    it is killed as soon as it prints that. It then writes to a terminal, so as not to buffer lines.
    """
    command, output = Command(argv, cwd, env, on_terminal=stop_at is not None), Output()

    def has_ended() -> bool:
        # The child's exit ends the wait, not its pipe: a grandchild may hold that open for ever.
        has_read = not output.closed and output.read(command.pipe, POLL_SECONDS)
        if has_read and stop_at and stop_at in output.recent:
            return True
        with contextlib.suppress(subprocess.TimeoutExpired):
            command.child.wait(POLL_SECONDS if output.closed else 0)
        return command.child.returncode is not None

    try:
        finished = wait_until(has_ended, timeout, extend)
        if not finished and grace:
            reaper.signal_group(command.child.pid, signal.SIGINT)
            wait_until(has_ended, grace)
    finally:
        command.end(output)
        output.save(log)
    return Exit(command.child.returncode, not finished, output.text())


class Command:
    """A running command.

    It and all that it starts have the `tag` in their environment, and write to the `pipe`.
    """

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path | None,
        env: Mapping[str, str] | None,
        pass_fds: Sequence[int] = (),
        on_terminal: bool = False,
    ) -> None:
        self.tag = uuid.uuid4().hex
        environment = dict(inherited_environment() if env is None else env)
        environment[reaper.TAG] = f"{os.environ.get(reaper.TAG, '')}:{self.tag}"
        _tell_reaper(f"+{self.tag} 0")
        self.pipe, write_end = _open_terminal() if on_terminal else os.pipe()
        try:
            self.child = subprocess.Popen(
                argv,
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=write_end,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        except BaseException:
            os.close(self.pipe)
            raise
        finally:
            os.close(write_end)
        _tell_reaper(f"+{self.tag} {self.child.pid}")

    def end(self, output: Output) -> None:
        """Ends it and its descendants, and adds what they have left in the pipe to `output`."""
        reaper.end(self.tag, self.child.pid)
        self.child.wait()
        _tell_reaper(f"-{self.tag} 0")
        output.drain(self.pipe)
        os.close(self.pipe)


def _open_terminal() -> tuple[int, int]:
    """The reading and the writing end of a pseudo-terminal, or of a pipe if the host has none."""
    try:
        ours, theirs = os.openpty()
    except OSError:
        return os.pipe()
    tty.setraw(theirs)  # Its line ends stay as they are.
    return ours, theirs


class Output:
    """Keeps the start and the end of a command's output, however long that is."""

    def __init__(self, start: bytes = b"") -> None:
        self.head, self.tail, self.dropped = bytearray(start), bytearray(), 0
        self.closed = False
        #: The last read, with the end of the one before, where a line may have started.
        self.recent = b""

    def read(self, descriptor: int, wait: float) -> bool:
        if not select.select([descriptor], [], [], wait)[0]:
            return False
        try:
            chunk = os.read(descriptor, 1 << 16)
        except OSError as error:
            if error.errno != errno.EIO:  # A terminal's way to say that its writers are gone.
                raise
            chunk = b""
        self.closed = not chunk
        self.recent = self.recent[-_LINE_BYTES:] + chunk
        (self.head if len(self.head) < LOG_END_BYTES else self.tail).extend(chunk)
        excess = max(0, len(self.tail) - LOG_END_BYTES)
        self.dropped += excess
        del self.tail[:excess]
        return bool(chunk)

    def drain(self, descriptor: int) -> None:
        drained_by = time.monotonic() + 1
        while self.read(descriptor, 0) and time.monotonic() < drained_by:
            pass

    def kept(self) -> bytes:
        gap = f"\n[{self.dropped} bytes left out]\n".encode() if self.dropped else b""
        return bytes(self.head + gap + self.tail)

    def text(self) -> str:
        return self.kept().decode("utf-8", "replace")

    def save(self, log: Path | None) -> None:
        if log is not None:
            with contextlib.suppress(OSError):  # The result matters more than its log.
                log.write_bytes(self.kept())


def wait_until(
    is_over: Callable[[], bool], seconds: float, extend: Callable[[], float | None] = lambda: None
) -> bool:
    """Asks `is_over`, which waits a little itself, until it is true or the time has run out."""
    deadline = time.monotonic() + seconds
    while not is_over():
        if (more := extend()) is not None:
            deadline = time.monotonic() + more
        if time.monotonic() > deadline:
            return False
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
