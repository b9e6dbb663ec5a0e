"""The tracer's process: points each system call that names a file at the right copy of it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import json
import os
import shutil
import signal
import socket
import sys
from dataclasses import dataclass

from pytest_triton_sim.sandbox import linux
from pytest_triton_sim.sandbox.looks import Looks
from pytest_triton_sim.sandbox.overlay import Answered, Overlay
from pytest_triton_sim.sandbox.syscalls import SYSCALLS, Operand, Use
from pytest_triton_sim.sandbox.zones import Zones

#: Opening a name in this folder, which does not exist, asks the tracer something.
REQUESTS = "/proc/triton-sim/"
#: Reading through this prefix, which the kernel takes for `/`, gives the real file.
REAL = "/proc/self/root"
_CURRENT_FOLDER = -100
_UNIX_FAMILY = socket.AF_UNIX.to_bytes(2, sys.byteorder)
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


@dataclass(frozen=True)
class _View:
    """The files as a process and its children see them."""

    #: The process whose end discards the overlay.
    owner: int
    overlay: Overlay
    looks: Looks

    def use(self, path: str, operand: Operand, pid: int) -> str | None:
        """Notes a use of a path, and returns where to send the call, unless it can go as it is."""
        use, overlay = operand.use, self.overlay
        if not use.changes:
            meant, target = overlay.locate(path, use, operand.follows, pid)
            if not overlay.is_private(meant):
                self.looks.note_reading(meant if target == meant else path, use)
            return target
        if not overlay.is_private(path):
            self.looks.note_change(path, use, overlay.zones.is_writable(os.path.normpath(path)))
        return overlay.locate(path, use, operand.follows, pid)[1]


@dataclass(frozen=True)
class _Changed:
    """A running system call whose arguments the tracer has replaced."""

    #: Its own arguments, to put back when it returns.
    arguments: list[int]
    #: The result that it should seem to give, if the tracer has answered it.
    result: int | None


class Tracer:
    def __init__(self, pid: int, overlay: Overlay) -> None:
        self._calls = linux.traced_calls()
        self._views = {pid: _View(pid, overlay, Looks())}
        self._changed: dict[int, _Changed] = {}
        #: New threads that were reported before their parent was, and wait for its view.
        self._early: set[int] = set()

    def run(self) -> None:
        """Serves the traced processes until all have ended."""
        while self._views:
            try:
                pid, status = os.waitpid(-1, linux.WAIT_FOR_ALL)
            except ChildProcessError:
                return
            if not os.WIFSTOPPED(status):
                self._end(pid)
                continue
            with contextlib.suppress(ProcessLookupError):  # It may be killed at any time.
                self._stopped(pid, os.WSTOPSIG(status), status >> 16)

    def _end(self, pid: int) -> None:
        self._changed.pop(pid, None)
        if (view := self._views.pop(pid, None)) and view.owner == pid:
            view.overlay.discard()

    def _stopped(self, pid: int, stop_signal: int, event: int) -> None:
        if pid not in self._views:
            self._early.add(pid)
        elif event == linux.EVENT_SECCOMP:
            self._before_call(linux.StoppedThread(pid))
        elif stop_signal == linux.RETURN_SIGNAL:
            thread, changed = linux.StoppedThread(pid), self._changed.pop(pid)
            # Compiled code counts on a system call to keep the registers of its arguments.
            thread.set(
                changed.arguments, thread.result if changed.result is None else changed.result
            )
            linux.resume(pid)
        elif event in (linux.EVENT_FORK, linux.EVENT_VFORK, linux.EVENT_CLONE):
            child = linux.new_child(pid)
            self._views[child] = self._views[pid]
            linux.resume(pid)
            if child in self._early:
                self._early.remove(child)
                linux.resume(child)
        elif event == linux.EVENT_STOP and stop_signal in _STOPPING:
            linux.resume(pid, linux.LISTEN)
        elif event:
            self._changed.pop(pid, None)  # After an exec, the old arguments mean nothing.
            linux.resume(pid)
        else:
            linux.resume(pid, signal=stop_signal)

    def _before_call(self, thread: linux.StoppedThread) -> None:
        arguments, result = list(thread.arguments), None
        try:
            call = self._calls[thread.number]
            if call is SYSCALLS["getcwd"]:
                result = self._tell_current_folder(thread)
            for operand in call.operands(thread.arguments):
                target = self._target(thread, operand)
                if target and operand.path is not None:
                    data = os.fsencode(target) + b"\0"
                    if operand.is_socket:
                        data = _UNIX_FAMILY + data
                        arguments[2] = len(data)
                    arguments[operand.path] = thread.push(data)
        except Answered as answer:
            result = -answer.error
        except OSError as error:
            result = -(error.errno or errno.EIO)
        if result is not None:
            arguments = [-1] * len(arguments)  # No call can do anything with these.
        if arguments == thread.arguments:
            linux.resume(thread.pid)
            return
        self._changed[thread.pid] = _Changed(thread.arguments, result)
        thread.set(arguments)
        linux.resume(thread.pid, linux.RUN_TO_RETURN)

    def _tell_current_folder(self, thread: linux.StoppedThread) -> int | None:
        """Answers `getcwd` in a private folder, whose own path the kernel would give."""
        stored = os.readlink(f"/proc/{thread.pid}/cwd")
        if (path := self._views[thread.pid].overlay.visible(stored)) == stored:
            return None
        data, (address, room, *_) = os.fsencode(path) + b"\0", thread.arguments
        if len(data) > room:
            raise Answered(errno.ERANGE)
        thread.write(address, data)
        return len(data)

    def _target(self, thread: linux.StoppedThread, operand: Operand) -> str | None:
        """The path that a call gets in place of its own, if any."""
        view, use = self._views[thread.pid], operand.use
        given = _given_path(thread, operand)
        if given.startswith(REQUESTS):
            return self._answer(thread.pid, given.removeprefix(REQUESTS))
        if given.startswith(REAL) and not use.changes:
            return None
        if not given:
            if use is Use.LABEL and not view.overlay.may_label(_start(thread, operand)):
                raise Answered(0)
            return None
        stored = given if given[0] == "/" else f"{_start(thread, operand).rstrip('/')}/{given}"
        path = view.overlay.visible(stored)
        target = view.use(path, operand, thread.pid)
        if target is None and path != stored:
            target = path  # It starts from a shadow, which has only placeholders of real files.
        return f"{target}/" if target and given.endswith("/") else target

    def _answer(self, pid: int, request: str) -> str:
        """Carries out a request of `client.py`, and returns the path of the answer."""
        view = self._views[pid]
        answer: object = None
        if request == "branch":
            answer = _open_copies(pid, view.overlay)
            view = self._views[pid] = _View(pid, view.overlay.copy(), view.looks.copy())
        elif request == "forget":
            view.overlay.discard()
            empty = Overlay(os.path.dirname(view.overlay.folder), view.overlay.zones)
            view = self._views[pid] = _View(pid, empty, Looks())
        elif request == "changes":
            answer = view.overlay.changes()
        elif request == "looks":
            counts, stamps = view.looks.counts.items(), view.looks.stamps
            answer = [(use.name, path, count, stamps[path]) for (use, path), count in counts]
        path = f"{view.overlay.folder}/answer.json"
        with open(path, "w", encoding="ascii") as file:
            json.dump(answer, file)
        return path


def _open_copies(pid: int, overlay: Overlay) -> list[tuple[int, str]]:
    """A process's descriptors of private copies, each with the path that it knows the file by."""
    folder = f"/proc/{pid}/fd"
    links = {int(name): os.readlink(f"{folder}/{name}") for name in os.listdir(folder)}
    paths = {descriptor: overlay.visible(link) for descriptor, link in links.items()}
    return [(descriptor, path) for descriptor, path in paths.items() if path != links[descriptor]]


def _given_path(thread: linux.StoppedThread, operand: Operand) -> str:
    """The path that a call names, if it has one."""
    address = 0 if operand.path is None else thread.arguments[operand.path]
    if not address:
        return ""
    if not operand.is_socket:
        return os.fsdecode(thread.read(address).partition(b"\0")[0])
    # A socket's address is its family and then its path. Its size is the next argument.
    data = thread.read(address)[: ctypes.c_int(thread.arguments[2]).value]
    is_path = data.startswith(_UNIX_FAMILY)
    return os.fsdecode(data[len(_UNIX_FAMILY) :].partition(b"\0")[0]) if is_path else ""


def _start(thread: linux.StoppedThread, operand: Operand) -> str:
    """The stored path of the folder or open file from which an operand's path starts."""
    descriptor = _CURRENT_FOLDER
    if operand.descriptor is not None:
        descriptor = ctypes.c_int(thread.arguments[operand.descriptor]).value
    link = "cwd" if descriptor == _CURRENT_FOLDER else f"fd/{descriptor}"
    try:
        return os.readlink(f"/proc/{thread.pid}/{link}")
    except FileNotFoundError:
        raise Answered(errno.EBADF) from None


def main() -> None:
    """Reads its orders, says whether it could start to trace, and serves."""
    pid, folder, protected, writable = json.loads(sys.stdin.readline())
    try:
        linux.seize(pid)
    except OSError as error:
        print(f"ptrace: {error.strerror}", flush=True)
    else:
        print(flush=True)
        Tracer(pid, Overlay(folder, Zones(protected, writable))).run()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
