"""Flags a change that may have bought its time by doing less, or by doing it wrong."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from pytest_triton_sim.gate.comparison import why_another_case
from pytest_triton_sim.model import Case, Flag, Footprint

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
    # Parameters may have been renamed or joined, so those without a namesake count as one.
    pairs = [([name], [name]) for name in before if name in after]
    pairs.append(([x for x in before if x not in after], [x for x in after if x not in before]))
    for names, successors in pairs if after else ():
        names = [name for name in names if not _was_scratch(name, before, after)]
        for verb, writes in (("reads", False), ("writes", True)):
            moved = {name: n for name in names if (n := _elements(old, name, writes))}
            then = sum(moved.values()) * (1 if is_split_alike else old.launches)
            left = sum(_elements(new, name, writes) for name in successors)
            left *= 1 if is_split_alike else new.launches
            if left < then * (1 - _LEAST_FALL):
                share = f"{math.floor(1000 * left / then) / 10:g}% as much" if left else "none"
                tensor = ", ".join(moved)
                yield Flag(f"{verb}-less", f"it {verb} {share} of {tensor}", tensor, left / then)


def _was_scratch(
    name: str, before: Mapping[str, Footprint], after: Mapping[str, Footprint]
) -> bool:
    """Whether a round trip through a tensor is gone, from a launch that has another output."""
    now, then = after.get(name), before[name]
    has_output = any(each.written and not each.read for each in before.values())
    return bool(has_output and then.read and then.written) and not (
        now and (now.read or now.written)
    )


def _elements(case: Case, name: str, writes: bool) -> float:
    """A tensor's elements that one launch moves. Not bytes: a narrower type leaves out nothing."""
    if case.work is None or name not in case.tensors:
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
