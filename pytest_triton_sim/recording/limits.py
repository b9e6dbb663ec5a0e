"""How much of a driver's calls of operators is traced."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class TraceLimits:
    #: The launches and torch operators that are logged for one call. More come from a long loop,
    #: such as a reference's, and logging them would slow it down.
    events: int = 4000
    #: The calls of one run that are logged. More come from a benchmark's or a training loop.
    calls: int = 1000
    #: The distinct ones among them that are reported.
    distinct_calls: int = 64
    #: A copy to or from the host of up to this many bytes, such as a list of lengths, is part of
    #: the host's own time, which no total has. A larger one is a step of unknown cost.
    small_transfer_bytes: int = 2**16
    #: How deep tensors are looked for in the containers and objects that a function returns.
    nesting: int = 4


LIMITS = TraceLimits()
