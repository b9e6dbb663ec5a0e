"""Finds what a launch loses time to, by asking of each cause what the time would be without it.

Such a question is a what-if: the launch is scheduled again with some operations rewritten, or its
cure is compiled. `what_if.py` answers it, and `settings.py` tries sizes. Each other module has the
causes of one kind, and gives a finding with figures and, if there is a cure, a gain. `diagnosis`
decides which findings are worth telling, and words them.
"""

from __future__ import annotations

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.estimator.causes import (
    accesses,
    arithmetic,
    elements,
    grid,
    hand_offs,
    tiles,
    vector,
    waits,
)
from pytest_triton_sim.estimator.causes.settings import without_repeats
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.model import Finding, Note

#: Of equal gains the earlier goes first, so the more specific causes lead.
_CAUSES = (
    grid.idle_cores,
    grid.imbalance,
    elements.element_loop,
    arithmetic.scalar_lowering,
    hand_offs.avoidable_hand_off,
    accesses.scattered_access,
    arithmetic.masked_work,
    grid.program_overhead,
    tiles.small_transfers,
    accesses.repeated_loads,
    waits.cube_waits_for_vector,
    waits.barrier_overhead,
    arithmetic.compute_bound,
    accesses.memory_bound,
    vector.vector_bound,
)


def find_causes(what_if: WhatIf) -> tuple[tuple[Finding, ...], tuple[Note, ...]]:
    """The causes, and a note for each way in which the search for them was cut short."""
    found, kinds = list(accesses.masked_reads(what_if.walked)), set()
    for cause in _CAUSES:
        try:
            if finding := cause(what_if):
                found.append(finding)
        except Refusal as refusal:
            is_late = refusal.reason.kind == "timeout"
            kinds.add("cures-out-of-time" if is_late else "what-if-too-long")
    return tuple(without_repeats(found)), tuple(map(Note, sorted(kinds)))
