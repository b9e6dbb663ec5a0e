"""Ends the descendants of a command, even those that left its process group.

They are known by a tag in their environment. Run as a script, it reads `+TAG GROUP` and `-TAG 0`
lines from its parent, and when the parent is gone it ends whatever is still listed.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Collection
from pathlib import Path

TAG = "TRITON_SIM_PROCESS_TAG"


def signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def end(tag: str, group: int, spared: Collection[int] = ()) -> None:
    if group:
        signal_group(group, signal.SIGKILL)
    # A process may fork between being listed and being killed.
    for _ in range(100):
        survivors = tagged(tag).difference(spared)
        if not survivors:
            return
        for pid in survivors:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def tagged(tag: str) -> set[int]:
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if tag.encode() in (folder / "environ").read_bytes():
                found.add(int(folder.name))
    return found


def _watch() -> None:
    os.closerange(3, 1024)  # Holding the parent's pipes open would keep its own parent waiting.
    running: dict[str, int] = {}
    for line in sys.stdin:
        tag, group = line[1:].split()
        if line[0] == "+":
            running[tag] = int(group)
        else:
            running.pop(tag, None)
    for tag, leader in running.items():
        end(tag, leader)


if __name__ == "__main__":
    _watch()
