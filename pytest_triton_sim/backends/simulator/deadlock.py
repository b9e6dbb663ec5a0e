"""Says which launches hang msprof's parser on this host."""

from __future__ import annotations

import os

from pytest_triton_sim.chips import Chip


def parser_threads() -> int:
    """The size of the tool's parser pool. A launch on exactly so many cores hangs it."""
    return int(0.6 * (os.cpu_count() or 0))


def when_parser_hangs() -> str:
    threads = parser_threads()
    if not threads:
        return "It always hangs on a host with one CPU: use a larger host."
    return (
        f"It hangs when the cores of a launch number exactly {threads} (0.6 x this host's "
        f"{os.cpu_count()} CPUs): use a host with another CPU count, a chip with another number "
        "of cores, or a grid that takes another number of them."
    )


def fatal_full_grid(chip: Chip) -> str | None:
    """The kind of kernel that hangs the parser whenever its grid fills the chip, if any."""
    kinds = {
        chip.vector_cores: "Vector",
        chip.cube_cores: "Cube",
        chip.cube_cores + chip.vector_cores: "Cube + Vector",
    }
    return kinds.get(parser_threads())
