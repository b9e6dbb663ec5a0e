"""Applies every hazard's rule to one launch."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_triton_sim.accesses.account import Account
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.hazards import bounds, races, uninitialized
from pytest_triton_sim.hazards.trials import Trials
from pytest_triton_sim.model import Checked, Hazard


def check(account: Account, unwritten: Mapping[int, Spans]) -> Checked:
    """`unwritten` has, by storage, the bytes that nothing has written since `torch.empty`."""
    trials = Trials(account)
    found = [
        *bounds.find(account),
        *races.find(account, trials),
        *uninitialized.find(account, unwritten, trials),
    ]
    firsts: dict[object, Hazard] = {}
    for hazard in found:
        # An access outside its storage often meets another there, which tells nothing new.
        if hazard.rule != "race" or ("out-of-bounds", hazard.spot) not in firsts:
            firsts.setdefault((hazard.rule, hazard.spot), hazard)
    is_known = all(access.is_certain for access in account.accesses)
    return Checked(
        tuple(firsts.values()),
        tuple(sorted(account.coverage)),
        account.is_whole and is_known and not trials.is_partial,
        account.operations,
    )
