"""How far the tuner searches."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class TuneLimits:
    #: Compiles for one case. Each takes about a second.
    compiles: int = 40
    #: The best schedules that are reported, and confirmed with the real tool.
    finalists: int = 3
    #: The least gain that counts as a step uphill. After a smaller one the other neighbours are
    #: tried too, or the search would drift on a plateau.
    least_gain: float = 1.01


LIMITS = TuneLimits()
