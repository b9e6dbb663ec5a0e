"""How much of a capture is read."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CaptureLimits:
    #: A simulator's table has a row for each instruction address. Real ones are under 1 MiB.
    simulator_table_bytes: int = 64 * 1024**2
    #: A device's table has a row for each launch, and a whole model makes many.
    device_table_bytes: int = 512 * 1024**2
    #: A header is looked for in this many lines, as users put titles above it.
    header_lines: int = 10
    #: It is looked for in this much of a file. The longest real header has under 2 KiB.
    header_bytes: int = 8192
    #: A trace is streamed, so its size costs no memory, but it does cost time.
    trace_bytes: int = 32 * 1024**3
    #: The runs of instructions that are kept for one core. More are thinned, to bound memory.
    trace_runs: int = 100_000
    #: Of a long log, this much of each end is read. The tool reports at the start and the end.
    log_end_bytes: int = 16 * 1024**2


LIMITS = CaptureLimits()
