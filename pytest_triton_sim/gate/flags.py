"""Flags a change that may have bought its time by doing less, or by doing it wrong."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pytest_triton_sim.gate.comparison import why_another_case
from pytest_triton_sim.model import Case, Flag

#: Programs that were not walked are extrapolated, so a smaller fall may be none.
_LEAST_FALL = 0.001


def flags(old: Case, new: Case) -> tuple[Flag, ...]:
    return (*_less_work(old, new), *_lost_verification(old, new))


def _less_work(old: Case, new: Case) -> Iterator[Flag]:
    if not (old.work and new.work and old.reliable and new.reliable) or why_another_case(old, new):
        return
    is_split_alike = old.launches_in_all == new.launches_in_all
    if not is_split_alike and any(case.launches != case.launches_in_all for case in (old, new)):
        return  # Only one launch's work is known, and the others differ from it.
    before, after = old.work.footprints, new.work.footprints
    renamed = (name for name in after if name not in before)
    for name in before if after else ():
        now = name if name in after else next(renamed, None)
        for verb, writes in (("reads", False), ("writes", True)):
            then = _elements(old, name, writes) * (1 if is_split_alike else old.launches)
            left = _elements(new, now, writes) * (1 if is_split_alike else new.launches)
            if left < then * (1 - _LEAST_FALL):
                share = (
                    f"{math.floor(1000 * left / then) / 10:g}% as much of" if left else "none of"
                )
                yield Flag(f"{verb}-less", f"it {verb} {share} {name}", name, left / then)


def _elements(case: Case, name: str | None, writes: bool) -> float:
    """A tensor's elements that one launch moves. Not bytes: a narrower type leaves out nothing."""
    if name is None or case.work is None or name not in case.tensors:
        return 0
    moved = case.work.footprints[name]
    part = (moved.written if writes else moved.read) / (moved.size or 1)
    return part * math.prod(case.tensors[name].shape)


def _lost_verification(old: Case, new: Case) -> Iterator[Flag]:
    why = new.verification.reason if new.verification else "run it with --triton-sim-verify"
    if old.verified and not new.verified:
        how = "its results are wrong: " * (new.verified is False)
        yield Flag("no-longer-verified", f"it is no longer verified: {how}{why}")
    elif new.verified is False:
        yield Flag("wrong-results", f"its results are wrong: {why}")
