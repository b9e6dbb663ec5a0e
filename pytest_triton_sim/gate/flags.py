"""Flags a change that may have bought its time by doing less, or by doing it wrong."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from pytest_triton_sim.gate.pairing import why_another_case
from pytest_triton_sim.model import Case, Flag, Footprint

#: A smaller fall in traffic may be none, as the programs that were not walked are extrapolated.
_SMALLEST_FALL = 0.001


def find_flags(old: Case, new: Case) -> tuple[Flag, ...]:
    """The doubts about the change from one case to the other."""
    return (*_flag_less_work(old, new), *_flag_lost_verification(old, new))


def _flag_less_work(old: Case, new: Case) -> Iterator[Flag]:
    """Flag each tensor of which the kernel now reads or writes less."""
    if not (old.work and new.work and old.reliable and new.reliable) or why_another_case(old, new):
        return
    old_launches = new_launches = 1
    if old.launches_in_all != new.launches_in_all:
        if any(case.launches != case.launches_in_all for case in (old, new)):
            return  # Only one launch's work is known, and the others differ from it.
        old_launches, new_launches = old.launches, new.launches

    for old_names, new_names in _pair_tensors(old.work.footprints, new.work.footprints):
        for verb, is_write in (("reads", False), ("writes", True)):
            moved = {name: _elements_moved(old, name, is_write) for name in old_names}
            before = old_launches * sum(moved.values())
            now = new_launches * sum(_elements_moved(new, name, is_write) for name in new_names)
            if now < before * (1 - _SMALLEST_FALL):
                share = f"{math.floor(1000 * now / before) / 10:g}% as much" if now else "none"
                tensor = ", ".join(name for name in moved if moved[name])
                yield Flag(f"{verb}-less", f"it {verb} {share} of {tensor}", tensor, now / before)


def _pair_tensors(
    before: Mapping[str, Footprint], after: Mapping[str, Footprint]
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the names of earlier tensors, with the names that those tensors have now."""
    if not after:
        return
    needed = [name for name in before if not _is_dropped_scratch(name, before, after)]
    for name in needed:
        if name in after:
            yield [name], [name]
    # Parameters may have been renamed or joined, so all the others count as one tensor.
    gone = [name for name in needed if name not in after]
    yield gone, [name for name in after if name not in before]


def _is_dropped_scratch(
    name: str, before: Mapping[str, Footprint], after: Mapping[str, Footprint]
) -> bool:
    """Whether a tensor only held values on their way to another output, and is now unused."""
    has_output = any(each.written and not each.read for each in before.values())
    was_scratch = has_output and bool(before[name].read and before[name].written)
    is_used = name in after and bool(after[name].read or after[name].written)
    return was_scratch and not is_used


def _elements_moved(case: Case, name: str, is_write: bool) -> float:
    """Count a tensor's elements that one launch moves. In bytes, a narrower type would be less."""
    if case.work is None or name not in case.tensors:
        return 0
    footprint = case.work.footprints[name]
    part = (footprint.written if is_write else footprint.read) / (footprint.size or 1)
    return part * math.prod(case.tensors[name].shape)


def _flag_lost_verification(old: Case, new: Case) -> Iterator[Flag]:
    why = new.verification.reason if new.verification else "run it with --triton-sim-verify"
    if new.verified is False:
        why = f"its results are wrong: {why}"
    if old.verified and not new.verified:
        yield Flag("no-longer-verified", f"it is no longer verified: {why}")
    elif new.verified is False:
        yield Flag("wrong-results", why)
