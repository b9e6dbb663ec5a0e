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

    # Comparing the values of two schedules.
    #: A launch of no more operations than this is compared whole.
    whole_launch: int = 50_000
    #: Of a larger one, some elements of each kind of program are, if there are no more kinds.
    kinds: int = 64
    #: The operations, and the numbers in their results, that running one side may take.
    compared_steps: int = 400_000
    compared_elements: int = 2**30
    #: Another order of sums may move a float64 by this part of it.
    rounding: float = 1e-7


LIMITS = TuneLimits()
