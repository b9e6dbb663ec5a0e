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

    # Budgets for interpreting a schedule, in operations.
    #: A launch that needs no more than this is interpreted whole.
    whole_launch: int = 50_000
    #: The same if it has atomics, whose sums no sample of programs can show.
    accumulating_launch: int = 400_000
    #: Of a larger launch, the first and the last program each get at least this many.
    sampled_program: int = 4_000
    #: A program that has stored no result by then may go on up to this many.
    until_output: int = 150_000

    #: Another order of sums may move a result by this many units of its last place ...
    rounding_units: int = 4
    #: ... and, in float32, by this part of it.
    least_rounding: float = 1e-4


LIMITS = TuneLimits()
