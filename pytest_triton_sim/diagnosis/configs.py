"""Chooses among the autotune configs of one launch."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis.cases import blocker
from pytest_triton_sim.model import Attempt, Case, LaunchCost, TensorInfo


def used_before(
    labels: Sequence[str | None], tensors: Mapping[str, TensorInfo], earlier: Sequence[Case]
) -> int:
    """The index of the config that the baseline used for such a launch, else 0."""
    used: list[Case | LaunchCost] = [*earlier]
    used += (each for old in earlier if old.spent for each in old.spent.distinct)
    settings = [set((label or "").split(", ")) for label in labels]
    for old in sorted(used, key=lambda old: old.tensors != tensors):
        before = set((old.config or "").split(", "))
        # A label names only the options in which the configs differ, so a new one may change it.
        for is_same in (operator.eq, operator.le, operator.ge):
            for index, now in enumerate(settings):
                if is_same(before, now):
                    return index
    return 0


def pinned(tried: list[Case]) -> Case:
    """The first config that compiled; if none did, the one that came nearest to fitting."""
    chosen = tried[-1]
    if chosen.status == "failed":
        needs = [(found.value or 0, i) for i, case in enumerate(tried) if (found := blocker(case))]
        chosen = tried[min(needs)[1] if needs else 0]
    if len(tried) > 1 and chosen.status == "failed":
        chosen = replace(
            chosen, reason=f"{chosen.reason} (all {len(tried)} autotune configs failed)"
        )
    return replace(chosen, attempts=tuple(attempt(c) for c in tried if c.config != chosen.config))


def ranked(cases: list[Case]) -> list[Case]:
    timed = [case for case in cases if case.cycles is not None and case.config is not None]
    ranks = {id(c): rank for rank, c in enumerate(sorted(timed, key=lambda c: c.cycles or 0), 1)}
    return [replace(case, rank=ranks.get(id(case))) for case in cases]


def attempt(case: Case) -> Attempt:
    return Attempt(case.status, case.reason, case.shape, case.config)
