"""Finds an `uninitialized-read`: a value that nothing has written reaches a result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pytest_triton_sim.accesses import boxes
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.overlaps import Touch
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.trial import Change
from pytest_triton_sim.hazards import figures
from pytest_triton_sim.hazards.trials import Trials
from pytest_triton_sim.interpreter.accesses import GARBAGE
from pytest_triton_sim.model import Hazard, Spot, View

#: What such memory may hold, besides zero. NaN outlasts a product, and a large number a maximum.
_FLOAT_GARBAGE = (math.nan, 1e30, -1e30)


def bytes_of(view: View) -> Spans:
    """The bytes of a tensor. If they lie in very many runs, it takes in their gaps too."""
    if 0 in view.shape:
        return Spans.between(0, 0)
    sizes = zip(view.strides, view.shape, strict=True)
    axes = [(stride * view.itemsize, np.array([size])) for stride, size in sizes]
    start = np.array([view.offset * view.itemsize])
    return boxes.strided(np.array([0]), start, view.itemsize, axes).spans()[0]


def find(account: Account, unwritten: Mapping[int, Spans], trials: Trials) -> Iterator[Hazard]:
    for storage, empty in unwritten.items():
        own = [each for each in account.accesses if each.storage == storage and len(empty)]
        fills = [each for each in own if not each.uses_old_value]
        tried: set[Spot] = set()
        for access in own:
            spot = account.kernel.spot(access.op)
            if not _surely_reads(access, empty, account):
                continue
            if spot in tried:
                trials.is_partial = trials.is_partial or any(
                    _suspects(access, fills, empty, account)
                )
                continue
            for runs in _suspects(access, fills, empty, account):
                tried.add(spot)
                if hazard := _confirm(access, runs, account, trials):
                    yield hazard
                    break


def _surely_reads(access: Access, empty: Spans, account: Account) -> bool:
    if not access.uses_old_value or not access.boxes:
        return False
    # An atomic maximum of floats is two atomics, whose masks go by the signs and so are unknown.
    whole = account.all_of(access.storage)
    is_update_of_nothing = access.is_atomic and access.rows.is_certain and empty.same_as(whole)
    return access.is_certain or is_update_of_nothing


def _suspects(
    read: Access, fills: Sequence[Access], empty: Spans, account: Account
) -> Iterator[Boxes]:
    """Yields runs that an access reads before anything has written them."""
    assert read.boxes is not None
    has_waited, loops = account.has_waited(read), read.rows.rounds
    earlier = [each for each in fills if has_waited or each.order < read.order]
    # A later store in the same loop comes first, but for the first round.
    looped = [each for each in fills if each not in earlier and loops.keys() & each.rows.rounds]
    at_first = empty.without(account.bytes_of(read.storage, earlier))
    if not len(at_first):
        return
    ever = at_first.without(account.bytes_of(read.storage, looped))
    if runs := read.boxes.within(ever):
        yield runs
    if shared := {loop for each in looped for loop in each.rows.rounds if loop in loops}:
        is_first = np.all([loops[loop] == 0 for loop in shared], axis=0)
        if runs := read.boxes.take(is_first[read.boxes.rows]).within(at_first):
            yield runs


def _confirm(read: Access, runs: Boxes, account: Account, trials: Trials) -> Hazard | None:
    """The hazard, if some of these runs change a result."""
    kernel = account.kernel
    is_float = kernel.type_of(read.op.results[0]).is_float
    for index in trials.pick(len(runs)):
        touch = Touch(read, int(runs.rows[index]))
        seen = figures.of_access(kernel, *touch, runs.starts[index]) | {"storage": read.storage}
        if read.is_atomic:
            return Hazard(
                "uninitialized-read", kernel.spot(read.op), None, seen | {"kind": "atomic"}
            )
        own = runs.take(runs.rows == touch.row).spans()[0]
        zeros = Change(read.storage, own, 0, only_for=read.op)
        for value in _FLOAT_GARBAGE if is_float else (GARBAGE,):
            if store := trials.store_changed_by(touch, zeros, replace(zeros, fill=value)):
                return Hazard("uninitialized-read", kernel.spot(read.op), kernel.spot(store), seen)
    return None
