"""Caps a driver's memory, and hands out address space that the cap leaves out."""

from __future__ import annotations

import mmap
import re
import resource
from dataclasses import dataclass
from pathlib import Path

_MAP_NORESERVE = 0x4000
#: The limit moves in such steps, as a loop's tensors come and go too often for a call each.
_STEP = 32 << 20


@dataclass
class _Account:
    #: The bytes of `LazyZeros` that are alive. Linux counts them, although they take no memory.
    lazy: int = 0
    #: The most bytes that the process may have besides those, once it is capped.
    cap: int | None = None
    #: The limit that Linux was last given.
    limit: int = 0


_account = _Account()


class LazyZeros(mmap.mmap):
    """Zeros that take no memory until they are written."""

    size_bytes = 0

    def __del__(self) -> None:
        _add_lazy_bytes(-self.size_bytes)


def cap(allowance: int) -> None:
    """Makes allocations fail after this many more bytes, as the stand-in's tensors take RAM."""
    found = re.search(rb"VmData:\s+(\d+) kB", Path("/proc/self/status").read_bytes())
    in_use = int(found[1]) * 1024 if found else 0
    _account.cap = allowance + in_use - _account.lazy
    _update_limit()


def map_zeros(size: int) -> LazyZeros:
    _add_lazy_bytes(size)
    try:
        zeros = LazyZeros(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    except OSError:
        _add_lazy_bytes(-size)
        raise MemoryError from None
    zeros.size_bytes = size
    return zeros


def _add_lazy_bytes(size: int) -> None:
    _account.lazy += size
    _update_limit()


def _update_limit() -> None:
    if _account.cap is None:
        return
    needed = _account.cap + _account.lazy
    if needed <= _account.limit <= needed + 2 * _STEP:
        return
    _account.limit = needed + _STEP
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    is_allowed = hard == resource.RLIM_INFINITY or _account.limit < hard
    resource.setrlimit(resource.RLIMIT_DATA, (_account.limit if is_allowed else hard, hard))
