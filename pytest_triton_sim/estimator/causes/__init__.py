"""Finds what a launch loses time to, by replaying its schedule without each cause in turn.

`replay` does the replaying. Each other module has the causes of one kind, and gives a finding with
figures and a gain. `diagnosis` decides which are worth telling, and words them.
"""

from __future__ import annotations

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.estimator.causes import accesses, arithmetic, grid, tiles, waits
from pytest_triton_sim.estimator.causes.replay import Replay
from pytest_triton_sim.model import Finding

#: Of equal gains the earlier goes first, so the more specific causes lead.
_CAUSES = (
    grid.idle_cores,
    grid.imbalance,
    arithmetic.scalar_lowering,
    accesses.scattered_access,
    arithmetic.masked_work,
    grid.program_overhead,
    tiles.small_transfers,
    accesses.repeated_loads,
    waits.cube_waits_for_vector,
    waits.barrier_overhead,
    arithmetic.compute_bound,
    accesses.memory_bound,
    arithmetic.vector_bound,
)


def find_causes(replay: Replay) -> tuple[tuple[Finding, ...], bool]:
    """The causes, and whether every replay ran to its end."""
    found, is_whole = list(accesses.out_of_bounds(replay.walked)), True
    for cause in _CAUSES:
        try:
            found += filter(None, [cause(replay)])
        except Refusal:
            is_whole = False
    return tuple(found), is_whole
