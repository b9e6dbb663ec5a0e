"""Wraps ptrace and seccomp, which Python's own library lacks."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_triton_sim.sandbox import syscalls

CONTINUE, RUN_TO_RETURN, LISTEN = 7, 24, 0x4208
EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_SECCOMP, EVENT_STOP = 1, 2, 3, 4, 7, 128
#: The signal that stands for the return of a system call.
RETURN_SIGNAL = 0x85
#: Makes `waitpid` report threads too.
WAIT_FOR_ALL = 0x40000000

_GET_EVENT, _GET_REGISTERS, _SET_REGISTERS, _SEIZE = 0x4201, 0x4204, 0x4205, 0x4206
_MARK_RETURNS, _KILL_WITH_TRACER = 1, 1 << 20
_SET_TRACER, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES, _FILTER_MODE = 0x59616D61, 22, 38, 2
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _TRACE, _REFUSE = 0x7FFF0000, 0x7FF00000, 0x50000 | errno.ENOSYS
_PATH_MAX = 4096
#: A function may use so many bytes below the stack pointer.
_RED_ZONE = 128

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long] * 4
_libc.prctl.argtypes = [ctypes.c_long] * 5


@dataclass(frozen=True)
class _Processor:
    """How system calls are made on one kind of processor."""

    #: Its position in `Syscall.numbers`.
    column: int
    #: The number by which seccomp knows it.
    seccomp_name: int
    register_count: int
    #: The registers that hold a call's number, its arguments, its result and the stack pointer.
    number: int
    arguments: tuple[int, ...]
    result: int
    stack: int


_PROCESSORS = {
    "x86_64": _Processor(0, 0xC000003E, 27, 15, (14, 13, 12, 7, 9, 8), 10, 19),
    "aarch64": _Processor(1, 0xC00000B7, 34, 8, (0, 1, 2, 3, 4, 5), 0, 31),
}
MACHINES = tuple(_PROCESSORS)


def _processor() -> _Processor:
    return _PROCESSORS[os.uname().machine]


def traced_calls() -> dict[int, syscalls.Syscall]:
    """The calls that name a file, by their numbers on this processor."""
    numbered = ((call.numbers[_processor().column], call) for call in syscalls.SYSCALLS.values())
    return {number: call for number, call in numbered if number is not None}


def allow_tracer(pid: int) -> None:
    """Lets a child trace this process. Without Yama it may anyway, and this call fails."""
    _libc.prctl(_SET_TRACER, pid, 0, 0, 0)


def stop_at_traced_calls() -> None:
    """Makes this thread, and all that it starts, wait for the tracer at each traced call."""
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _filter())
    instructions = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    program = ctypes.create_string_buffer(header)
    _checked(_libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    _checked(_libc.prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program), 0, 0))


def _filter() -> list[tuple[int, int, int, int]]:
    """A BPF program. An instruction is an operation, its skips if true and if false, and a value.

    Its input has the call's number at byte 0, the processor at 4, and the arguments from 16.
    """
    allow, trace, refuse = ((_RETURN, 0, 0, verdict) for verdict in (_ALLOW, _TRACE, _REFUSE))
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _processor().seccomp_name), refuse]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, syscalls.FIRST_UNKNOWN), refuse]
    for number in syscalls.REFUSED.values():
        program += [(_IF_EQUAL, 0, 1, number), refuse]
    for number, call in traced_calls().items():
        body = [trace]
        if call.open_file_flags is not None:
            load_flags = (_LOAD, 0, 0, 16 + 8 * call.open_file_flags)
            body = [load_flags, (_IF_ANY_BIT, 0, 1, syscalls.AT_EMPTY_PATH), allow, trace]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    return [*program, allow]


def seize(pid: int) -> None:
    """Traces a process and all that it starts. They die with this one, and never run unwatched."""
    events = EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_SECCOMP
    options = sum(1 << event for event in events) | _MARK_RETURNS | _KILL_WITH_TRACER
    _checked(_libc.ptrace(_SEIZE, pid, 0, options))


def resume(pid: int, how: int = CONTINUE, signal: int = 0) -> None:
    _checked(_libc.ptrace(how, pid, 0, signal))


def new_child(pid: int) -> int:
    """The process or thread that a stopped one has just started."""
    child = ctypes.c_ulong()
    _checked(_libc.ptrace(_GET_EVENT, pid, 0, ctypes.addressof(child)))
    return child.value


class StoppedThread:
    """The registers and the memory of a thread that is stopped in a system call."""

    _processor = _PROCESSORS.get(os.uname().machine, _PROCESSORS["x86_64"])

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._registers = (ctypes.c_long * self._processor.register_count)()
        self._exchange(_GET_REGISTERS)
        self.number: int = self._registers[self._processor.number]
        self.arguments: list[int] = [self._registers[at] for at in self._processor.arguments]
        self.result: int = self._registers[self._processor.result]
        self._free_stack: int = self._registers[self._processor.stack] - _RED_ZONE

    def set(self, arguments: Sequence[int], result: int | None = None) -> None:
        for at, value in zip(self._processor.arguments, arguments, strict=True):
            self._registers[at] = value
        if result is not None:
            self._registers[self._processor.result] = result
        self._exchange(_SET_REGISTERS)

    def read(self, address: int) -> bytes:
        """The bytes from an address on, as many as a path may have."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, _PATH_MAX, address)
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, data, address)
        finally:
            os.close(memory)

    def push(self, data: bytes) -> int:
        """Writes to the unused part of the thread's stack, and returns the address."""
        self._free_stack -= len(data)
        self.write(self._free_stack, data)
        return self._free_stack

    def _exchange(self, request: int) -> None:
        span = ctypes.addressof(self._registers), ctypes.sizeof(self._registers)
        vector = (ctypes.c_ulong * 2)(*span)
        _checked(_libc.ptrace(request, self.pid, 1, ctypes.addressof(vector)))


def _checked(result: int) -> None:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
