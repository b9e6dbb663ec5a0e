"""Caps a driver's memory, and hands out address space that the cap leaves out."""

from __future__ import annotations

import mmap
import re
import resource
from pathlib import Path

_MAP_NORESERVE = 0x4000
#: The limit moves in such steps, as a loop's tensors come and go too often for a call each.
_STEP = 32 << 20
#: The bytes of address space that are handed out, the cap without them, and the limit in force.
_state = {"hollow": 0, "cap": resource.RLIM_INFINITY, "limit": 0}


class Hollow(mmap.mmap):
    """Zeros that take no memory until they are written."""

    size_bytes = 0

    def __del__(self) -> None:
        _add(-self.size_bytes)


def cap(allowance: int) -> None:
    """Makes allocations fail after this many more bytes, as the stand-in's tensors take RAM."""
    in_use = re.search(rb"VmData:\s+(\d+) kB", Path("/proc/self/status").read_bytes())
    _state["cap"] = allowance + (int(in_use[1]) * 1024 if in_use else 0) - _state["hollow"]
    _add(0)


def hollow(size: int) -> Hollow:
    _add(size)
    try:
        zeros = Hollow(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    except OSError:
        _add(-size)
        raise MemoryError from None
    zeros.size_bytes = size
    return zeros


def _add(size: int) -> None:
    _state["hollow"] += size
    needed = _state["cap"] + _state["hollow"]
    if _state["cap"] != resource.RLIM_INFINITY and not 0 <= _state["limit"] - needed <= 2 * _STEP:
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = _state["limit"] = needed + _STEP
        is_allowed = hard == resource.RLIM_INFINITY or limit < hard
        resource.setrlimit(resource.RLIMIT_DATA, (limit if is_allowed else hard, hard))
