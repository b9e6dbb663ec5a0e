"""Finds the specializations that the compiler or a device refuses, and did not in the baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_triton_sim.gate.pairing import are_same_tensors, distinct_launches, is_same_driver
from pytest_triton_sim.model import Case, LaunchCost


def new_rejections(cases: Sequence[Case], earlier: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    """Yield one case for each such specialization, with the reason why it is refused."""
    now = [(case, each) for case in cases for each in distinct_launches(case) if each.rejected]
    before = [
        (old, each)
        for old in earlier
        for each in distinct_launches(old)
        if each.evidence is None and each.cycles is None
    ]
    failing = {_specialization(launch) for _, launch in now}
    known = {_specialization(launch) for _, launch in before}
    # A launch that failed and was given another tile, in vain, is no new failure.
    replaced = [(old, launch) for old, launch in before if _specialization(launch) not in failing]
    for case, launch in now:
        is_retried = any(
            is_same_driver(old, case) and are_same_tensors(its.tensors, launch.tensors)
            for old, its in replaced
        )
        if _specialization(launch) not in known and not is_retried:
            known.add(_specialization(launch))
            yield case, launch.reason


def _specialization(launch: LaunchCost) -> str:
    """A launch's constants and dtypes. Its parameters may have been renamed."""
    return repr([list(launch.constexprs.values()), [t.dtype for t in launch.tensors.values()]])
