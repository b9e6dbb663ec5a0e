"""Reads where the compiler has placed each tile in the on-chip buffers."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.compiler import overflow
from pytest_triton_sim.compiler.ir import types


@dataclass(frozen=True)
class Allocation:
    """The room for one tile."""

    #: The on-chip buffer that it is in, such as UB.
    buffer: str
    #: The bytes of one copy.
    size: int
    #: Where each copy starts. Multi-buffering makes more than one.
    offsets: list[int]
    #: The first and the last position in the IR at which it is in use.
    life: tuple[int, int]
    #: The MLIR location of the op that makes it.
    location: str
    #: Its shape and type, if they could be read.
    tile: types.MemRef | None
    #: Whether it is working room for a library call.
    is_scratch: bool = False

    @property
    def end(self) -> int:
        """Where its highest copy ends."""
        return max(self.offsets, default=0) + self.size


def read_allocations(folder: Path) -> list[Allocation]:
    """Reads the files that `--enable-memory-display` leaves in a folder."""
    found = []
    for path in sorted(folder.glob("memory_info_*.json")):
        try:
            records = json.loads(path.read_bytes()).get("Record") or ()
        except ValueError:  # Cut short by a crash.
            continue
        for record in records:
            for entry in record.get("memory_info_array") or ():
                space = re.search(r"address_space<(\w+)>", entry["buffer"])
                if space is None:
                    continue
                allocation = Allocation(
                    buffer=overflow.buffer_name(space[1]),
                    size=entry["extent"] // 8,
                    offsets=entry["offset"],
                    life=tuple(entry["life_time_in_ir"]),
                    location=entry["source_location"],
                    tile=types.memref(entry["buffer"].rpartition(" : ")[2]),
                    is_scratch=entry.get("is_tmpbuf", False),
                )
                found.append(allocation)
    return found


def most_live_bytes(allocations: list[Allocation]) -> int:
    """The most bytes of one buffer that are in use at once."""
    return max((_live_bytes(allocations, each.life[0]) for each in allocations), default=0)


def _live_bytes(allocations: list[Allocation], time: int) -> int:
    """The bytes in use at one time.

    A tile with several copies is always in use. Of tiles that share an offset, the largest counts.
    """
    sizes: dict[int, int] = {}
    for each in allocations:
        first, last = each.life
        if len(each.offsets) > 1 or first <= time <= last:
            for offset in each.offsets:
                sizes[offset] = max(sizes.get(offset, 0), each.size)
    return sum(sizes.values())
