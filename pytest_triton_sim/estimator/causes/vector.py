"""The cause in Vector's own arithmetic: operations with a cheaper form, or none."""

from __future__ import annotations

from collections import Counter

from pytest_triton_sim.diagnosis.rules import LEAST_GAIN
from pytest_triton_sim.estimator.causes.limits import LIMITS
from pytest_triton_sim.estimator.causes.what_if import WhatIf
from pytest_triton_sim.estimator.costs import price
from pytest_triton_sim.estimator.edits.arithmetic import CURES, Cure
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.model import Figures, Finding


def vector_bound(what_if: WhatIf) -> Finding | None:
    """What if Vector's operations had their cheaper forms? Without one, it says what they are."""
    totals = what_if.walked.totals
    cycles = {op: price(what_if.costs, op)[0] * totals[op] for op in what_if.on_vector}
    cores = what_if.walked.grid.cores.count("vector") * what_if.used_cores
    busy = min(1.0, sum(cycles.values()) / max(what_if.cycles * cores, 1))
    cured = [found for cure in CURES if (found := _try(cure, what_if, cycles, busy))]
    if cured:
        return max(cured, key=lambda found: found.gain or 0)
    if busy < LIMITS.busy_share:
        return None
    by_instr: Counter[str] = Counter()
    for op, spent in cycles.items():
        by_instr[op.instr] += spent
    named = sorted(by_instr, key=lambda instr: (-by_instr[instr], instr))
    named = named[: LIMITS.named_instructions]
    dear = {op: spent for op, spent in cycles.items() if op.instr in named}
    figures: Figures = {
        "kind": "needed",
        "operations": ",".join(named),
        "share": sum(dear.values()) / by_instr.total(),
    }
    return what_if.finding("vector-bound", None, busy, dear, figures)


def _try(cure: Cure, what_if: WhatIf, cycles: dict[Operation, int], busy: float) -> Finding | None:
    """Compiles a cure, if what it saves takes enough of the time."""
    walked, kernel = what_if.walked, what_if.walked.source
    if kernel is None:
        return None
    spots = {kernel.spot(op) for op in kernel.ops if cure.applies(kernel, op)}
    saved = {
        op: spent
        for op, spent in cycles.items()
        if op.instr in cure.saves and walked.launch.spot(*walked.sites.plain[op.site]) in spots
    }
    if not saved or what_if.run(what_if.without(saved)) * LEAST_GAIN > what_if.cycles:
        return None
    trial = what_if.try_edit(cure.edit)
    if trial is None or trial.cycles * LEAST_GAIN > what_if.cycles:
        return None
    figures: Figures = {"kind": cure.kind, "share": sum(saved.values()) / sum(cycles.values())}
    if len(spots) > 1:
        figures["others"] = len(spots) - 1
    return what_if.finding("vector-bound", trial, busy, saved, figures)
