"""Bounds the time that a kernel's compiles take, and remembers a kernel that was too slow.

The compiler's time grows faster than the square of a kernel's length, most of all where it places
the tiles in UB. It is counted in seconds of CPU, so that a busy machine gives the same results.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import resource
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from pytest_triton_sim.compiler import unrolling
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Reason, SlowCompile, SlowCompileKind
from pytest_triton_sim.system import codec


@dataclass(frozen=True)
class CompileLimits:
    #: The seconds that a compile gets. Most take one or two.
    seconds: float = 30
    #: It gets this part of the timeout if that is more, so that a user can choose to wait.
    least_of_timeout: float = 1 / 20
    #: It never gets more than this part, as a process that the timeout ends cannot say why.
    most_of_timeout: float = 3 / 4
    #: On a busy machine, it is stopped at this part of the timeout by the clock.
    most_by_the_clock: float = 0.9
    #: A launch with more operations is not tried. A sorting network of 1,000 takes 20 s, and so
    #: does a plain sum of 6,000. With other seconds, this goes by their root.
    operations: int = 4000
    #: With more, a compile may take 20 s, so another kernel's item does not wait for it.
    long_operations: int = 800
    #: A compile that takes over this part of its seconds is slow, though it ends.
    slow_part: float = 1 / 3
    #: A kernel's slow compiles may together take this many times the seconds of one.
    slow_total: float = 4
    #: After that, or once one has run out of time, only launches this short are compiled.
    short_operations: int = 600
    #: And each of those gets only this many seconds.
    short_seconds: float = 5

    def seconds_within(self, timeout: float) -> int:
        """The seconds that a compile gets under a timeout."""
        usual = min(self.seconds, timeout * self.most_of_timeout)
        return max(1, int(max(usual, timeout * self.least_of_timeout)))


LIMITS = CompileLimits()
_disturbances: list[str] = []


class OutOfTime(BaseException):
    """A compile has had its time. Triton would catch an `Exception`, and blame the kernel."""

    def __init__(self, kind: SlowCompileKind) -> None:
        self.kind = kind


@dataclass(frozen=True)
class _SlowOne:
    """One of a kernel's slow compiles in this session."""

    #: The seconds that it had, and those that it took, or None if it was stopped.
    limit: int
    taken: float | None
    operations: int | None


def check_exit(code: int) -> None:
    """Raises `OutOfTime` if one of the compiler's programs was ended for its use of the CPU."""
    if code == -signal.SIGKILL:
        _disturbances.append("killed")
    if code == -signal.SIGXCPU:
        raise OutOfTime("stopped")


def was_disturbed() -> bool:
    """Whether a busy machine has cut a compile of this process short, or one ran out of memory."""
    return bool(_disturbances)


def remember(store: Path, launch: Launch, slow: SlowCompile) -> None:
    """Tells the session's other compiles of a kernel that one has run out of time."""
    if slow.kind in ("stopped", "starved"):
        _append(_journal(store, launch), _SlowOne(slow.seconds, None, slow.operations))


class Patience:
    """The time for one launch: its compile, and any trials of smaller tiles.

    It sets this process's limits and signals, so it serves only a process that does nothing else.
    """

    def __init__(self, launch: Launch, timeout: float, store: Path | None = None) -> None:
        self._launch, self._timeout, self._store = launch, timeout, store
        #: The seconds that a compile gets.
        self.seconds = LIMITS.seconds_within(timeout)
        self._by_the_clock = os.times().elapsed + timeout * LIMITS.most_by_the_clock
        self._started = _cpu_seconds()
        self._ttir: str | None = None
        self._too_slow = self._read_too_slow()

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Limits the launch's own compile, and raises `Refusal` if that is too slow."""
        try:
            with self.limited():
                yield
        except OutOfTime as error:
            kind = "like-another" if self._too_slow else error.kind
            self._refuse(kind)
        finally:
            taken = _cpu_seconds() - self._started
            if self._store and taken > self.seconds * LIMITS.slow_part:
                slow = _SlowOne(self.seconds, taken, self._operations)
                _append(_journal(self._store, self._launch), slow)

    @contextlib.contextmanager
    def limited(self) -> Iterator[None]:
        """Raises `OutOfTime` once this process, or a program that it runs, has used the rest."""
        allowed = min(self.seconds, LIMITS.short_seconds) if self._too_slow else self.seconds
        left = allowed - (_cpu_seconds() - self._started)
        if left <= 0:
            raise OutOfTime("stopped")
        before, hard = resource.getrlimit(resource.RLIMIT_CPU)
        soft = round(sum(os.times()[:2]) + max(left, 1))
        signal.signal(signal.SIGXCPU, lambda *_: _stop("stopped"))
        signal.signal(signal.SIGALRM, lambda *_: _stop("starved"))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # That signal would leave a core file.
        if before == resource.RLIM_INFINITY or soft < before:
            resource.setrlimit(resource.RLIMIT_CPU, (soft, hard))
        signal.setitimer(signal.ITIMER_REAL, max(self._by_the_clock - os.times().elapsed, 0.01))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            resource.setrlimit(resource.RLIMIT_CPU, (before, hard))

    def admit(self, ttir: str) -> None:
        """Raises `OutOfTime` if the launch, given as Triton's IR, is not worth waiting for."""
        self._ttir = ttir
        operations = unrolling.count_operations(ttir)
        if operations > LIMITS.operations * math.sqrt(self.seconds / LIMITS.seconds):
            raise OutOfTime("too-long")
        for each in self._too_slow:
            if operations > min(LIMITS.short_operations, (each.operations or math.inf) / 2):
                raise OutOfTime("like-another")

    @property
    def _operations(self) -> int | None:
        return None if self._ttir is None else unrolling.count_operations(self._ttir)

    def _refuse(self, kind: SlowCompileKind) -> NoReturn:
        (file, line), is_unrolled = unrolling.longest_part(self._launch, self._ttir)
        is_short = (self._operations or 0) <= LIMITS.short_operations
        if kind == "starved" and is_short and not is_unrolled:
            # The machine is busy or the timeout is tight. The kernel's length is not the cause.
            detail = f"no result within {self._timeout:g} s"
            raise Refusal(Reason("compiling", detail, "timeout")) from None
        slow = SlowCompile(kind, self.seconds, self._operations, is_unrolled)
        if self._store:
            remember(self._store, self._launch, slow)
        raise Refusal(Reason("compiling", "", "timeout", file, line, slow_compile=slow)) from None

    def _read_too_slow(self) -> list[_SlowOne]:
        """The kernel's compiles that ran out of time, or all its slow ones past their total."""
        journal = self._store and _journal(self._store, self._launch)
        if journal is None or not journal.exists():
            return []
        every = (codec.loads(_SlowOne, line) for line in journal.read_bytes().splitlines())
        slow = [each for each in every if each.limit >= self.seconds]
        if sum(each.taken or 0 for each in slow) > self.seconds * LIMITS.slow_total:
            return slow
        return [each for each in slow if each.taken is None]


def _stop(kind: SlowCompileKind) -> NoReturn:
    if kind == "starved":
        _disturbances.append(kind)
    raise OutOfTime(kind)


def _cpu_seconds() -> float:
    """Those of this process, and of the programs that it has run."""
    return sum(os.times()[:4])


def _journal(store: Path, launch: Launch) -> Path:
    place = codec.dumps([launch.kernel.file, launch.kernel.line])
    return store / f"{hashlib.sha256(place.encode()).hexdigest()}.slow"


def _append(journal: Path, slow: _SlowOne) -> None:
    """Adds a line in one write, as other workers may be adding theirs."""
    with contextlib.suppress(OSError):
        journal.parent.mkdir(parents=True, exist_ok=True)
        with journal.open("ab", buffering=0) as file:
            file.write(f"{codec.dumps(slow)}\n".encode())
