"""Runs orders in forks of processes that have done their imports already. See `forks.py`.

The processes form a tree. The root is a command, and each *stage* below it is a fork that has
warmed up further and then waits in its turn. An order runs in a fork of a stage, so that it leaves
nothing behind for the next, and a crash or a timeout costs only that fork.
"""

from __future__ import annotations

import contextlib
import json
import select
import signal
import socket
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.system import forks, process, reaper
from pytest_triton_sim.system.process import Exit, Output

#: Starting Python, torch and Triton is not an order's fault, however short its timeout.
STARTUP_SECONDS = 120.0
#: Each waiting process holds memory, so beyond this many the least recently used is ended.
_MAX_WAITING = 8
#: A warm process answers at once, unless it is stuck.
_REPLY_SECONDS = 30
#: The time that a stage gets to finish by itself.
_CLOSING_SECONDS = 5

#: What a warm-up is known by, and the order that brings it about.
Stage = tuple[Hashable, Any]
_Path = tuple[Hashable, ...]


@dataclass(eq=False)
class _Process:
    """A process of the tree."""

    pid: int
    #: The socket on which it takes orders.
    link: socket.socket
    #: Gives its exit code, once it has one.
    poll: Callable[[], int | None]
    #: Whether it can be forked safely. If not, it carries out one order itself.
    may_fork: bool = False
    #: What its warm-up printed.
    output: bytes = b""


class WarmTree:
    """The warm processes of one command. It runs one order at a time."""

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self._argv, self._cwd, self._env = argv, cwd, env
        self._command: process.Command | None = None
        #: By the keys of their stages, the least recently used first.
        self._waiting: dict[_Path, _Process] = {}
        self._failed: dict[_Path, Exit] = {}
        #: The root, if it has been started ahead of the first order.
        self._early: _Process | None = None

    def start(self) -> None:
        """Starts the command without waiting for it."""
        if self._command is None:
            self._early = self._start()

    def interrupt(self) -> None:
        """Kills all the processes. Another thread's `run` then returns as after a crash."""
        if command := self._command:
            reaper.end(command.tag, command.child.pid)

    def run(
        self,
        order: Any,
        stages: Sequence[Stage] = (),
        *,
        timeout: float,
        log: Path,
        extend: Callable[[], float | None] = lambda: None,
    ) -> Exit:
        """Runs an order after these stages, and ends all that it started, as `process.run` does.

        If a stage does not come up, the result is how it ended. It is not tried again.
        """
        output = Output()
        try:
            found = self._warm_up(stages, max(timeout, STARTUP_SECONDS))
            if isinstance(found, Exit):
                output = Output(found.output.encode())
                return found
            output = Output(found.output)
            ended = self._wait(self._give(found, order), output, timeout, extend)
            assert ended is not None
            return ended
        except BaseException:
            self._end(output)
            raise
        finally:
            output.save(log)

    def close(self) -> None:
        """Lets the stages finish, the deepest first, and ends what remains."""
        for path in sorted(self._waiting, key=len, reverse=True):
            self._dismiss(path)
        self._end(Output())

    def _warm_up(self, stages: Sequence[Stage], seconds: float) -> _Process | Exit:
        """Returns the process that waits after these stages, or how one of them ended."""
        path = tuple(key for key, _ in stages)
        if failure := self._failed.get(path):
            return failure
        found = self._waiting.get(path)
        if found and found.poll() is None:
            self._waiting[path] = self._waiting.pop(path)
            return found
        self._forget(path)
        if not stages:
            new, output, self._early = self._early or self._start(), Output(), None
        else:
            above = self._warm_up(stages[:-1], seconds)
            if isinstance(above, Exit):
                return above
            new, output = self._give(above, stages[-1][1]), Output(above.output)
        if ended := self._wait(new, output, seconds):
            return self._failed.setdefault(path, ended)
        new.output = output.kept()
        self._waiting[path] = new
        assert self._command is not None
        # If it started helper processes, they are ended with the first order. So it takes only one.
        new.may_fork &= reaper.tagged(self._command.tag) <= self._pids()
        leaves = [p for p in self._waiting if p != path and len(self._below(p)) == 1]
        if len(self._waiting) > _MAX_WAITING and leaves:
            self._dismiss(leaves[0])
        return new

    def _start(self) -> _Process:
        self._end(Output())
        ours, theirs = _socket_pair()
        with theirs:
            env = {**self._env, forks.LINK_VARIABLE: str(theirs.fileno())}
            self._command = process.Command(self._argv, self._cwd, env, [theirs.fileno()])
        return _Process(self._command.child.pid, ours, self._command.child.poll)

    def _give(self, warm: _Process, order: Any) -> _Process:
        """Gives an order to a new fork, or else to the warm process itself, and returns that."""
        if not warm.may_fork:
            self._waiting = {path: p for path, p in self._waiting.items() if p is not warm}
            with contextlib.suppress(OSError):  # If it has died, waiting for it shows how.
                warm.link.send(json.dumps(["run", order]).encode())
            return replace(warm)
        ours, theirs = _socket_pair()
        with theirs:
            pid = _ask(warm.link, "fork", order, theirs.fileno())
        code: int | None = pid if pid < 0 else None

        def poll() -> int | None:
            nonlocal code
            code = _ask(warm.link, "poll", pid) if code is None else code
            return code

        return _Process(max(pid, 0), ours, poll)

    def _wait(
        self,
        busy: _Process,
        output: Output,
        seconds: float,
        extend: Callable[[], float | None] = lambda: None,
    ) -> Exit | None:
        """Waits for a process. Returns how it ended, or None if it now waits for orders."""
        assert self._command is not None
        pipe, link, answers = self._command.pipe, busy.link.fileno(), []

        def is_over() -> bool:
            ready = select.select([pipe, link], [], [], process.POLL_SECONDS)[0]
            if pipe in ready and output.read(pipe, 0) and link not in ready:
                return busy.poll() is not None
            with contextlib.suppress(OSError):
                if link in ready and (answer := busy.link.recv(forks.MESSAGE_BYTES)):
                    answers.append(json.loads(answer))
                    return True
            time.sleep(0.001)  # It has closed its socket, and is about to end.
            return busy.poll() is not None

        finished = process.wait_until(is_over, seconds, extend)
        if answers:
            busy.may_fork = answers[0]
            output.drain(pipe)
            return None
        code = self._kill(busy)
        output.drain(pipe)
        return Exit(code, not finished, output.text())

    def _kill(self, ended: _Process) -> int:
        """Ends a process and all others that are not waiting, and returns its exit code."""
        assert self._command is not None
        reaper.end(self._command.tag, ended.pid, spared=self._pids())
        while (code := ended.poll()) is None:
            time.sleep(0.001)
        ended.link.close()
        return code

    def _dismiss(self, path: _Path) -> None:
        warm = self._waiting.pop(path)
        with contextlib.suppress(OSError):
            warm.link.shutdown(socket.SHUT_WR)
        self._wait(warm, Output(), _CLOSING_SECONDS)

    def _forget(self, path: _Path) -> None:
        for below in self._below(path):
            self._waiting.pop(below).link.close()

    def _below(self, path: _Path) -> list[_Path]:
        return [each for each in self._waiting if each[: len(path)] == path]

    def _pids(self) -> set[int]:
        return {each.pid for each in self._waiting.values()}

    def _end(self, output: Output) -> None:
        self._forget(())
        if self._early is not None:
            self._early.link.close()
            self._early = None
        if command := self._command:
            self._command = None
            command.end(output)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.settimeout(_REPLY_SECONDS)
    return ours, theirs


def _ask(link: socket.socket, verb: str, argument: Any, *descriptors: int) -> Any:
    """A warm process's answer. If it has been killed, its forks count as killed too."""
    try:
        socket.send_fds(link, [json.dumps([verb, argument]).encode()], descriptors)
        return json.loads(link.recv(forks.MESSAGE_BYTES))
    except (OSError, ValueError):
        return -signal.SIGKILL
