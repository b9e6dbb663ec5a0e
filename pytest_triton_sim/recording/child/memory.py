"""Bounds a driver's memory on the stand-in, where device tensors take the host's RAM."""

from __future__ import annotations

import re
import resource
from pathlib import Path

ADVICE = "use smaller inputs, or raise --triton-sim-driver-memory"


def cap(allowance: int) -> None:
    """Let the process allocate this many more bytes. Past that, allocations fail at once."""
    in_use = re.search(
        r"VmData:\s+(\d+) kB", Path("/proc/self/status").read_text("utf-8", "replace")
    )
    limit = allowance + (int(in_use[1]) * 1024 if in_use else 0)
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if hard == resource.RLIM_INFINITY or limit < hard:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def ran_out(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "can't allocate memory" in str(error)
