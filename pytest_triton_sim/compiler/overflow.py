"""Reads the compiler's message that tiles do not fit an on-chip buffer."""

from __future__ import annotations

import re

from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.model import Overflow

_MESSAGE = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits available")
_BUFFER_NAMES = {"ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}


def parse(output: str) -> tuple[Overflow, list[Place]] | None:
    """The first overflow in the compiler's output, and the source lines that it names."""
    if (found := _MESSAGE.search(output)) is None:
        return None
    overflow = Overflow(int(found[2]) // 8, int(found[3]) // 8, buffer_name(found[1]))
    return overflow, locations.frames(output[: found.start()].rpartition("\n")[2])


def buffer_name(space: str) -> str:
    """The name that Huawei's manuals give to one of the compiler's address spaces."""
    return _BUFFER_NAMES.get(space.lower(), space.upper())
