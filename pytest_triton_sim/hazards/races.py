"""Finds a `race`: a result that depends on the order of programs, or of a store's lanes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pytest_triton_sim.accesses import overlaps
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.overlaps import Overlap, Runs, Touch
from pytest_triton_sim.accesses.trial import Change
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.hazards import figures
from pytest_triton_sim.hazards.trials import Trials, are_apart
from pytest_triton_sim.interpreter.accesses import GARBAGE
from pytest_triton_sim.model import Hazard, Spot


class _Role(NamedTuple):
    """What accesses share if a race with one of them would be a race with any."""

    spot: Spot
    writes: bool
    is_atomic: bool
    #: Whether its program may have waited for another before it, and may signal to one after it.
    has_waited: bool
    will_signal: bool

    def may_be_ordered_with(self, other: _Role) -> bool:
        is_one_first = self.will_signal and other.has_waited
        is_other_first = other.will_signal and self.has_waited
        return is_one_first or is_other_first or (self.is_atomic and other.is_atomic)


def find(account: Account, trials: Trials) -> Iterator[Hazard]:
    by_storage: dict[int, list[tuple[Access, Boxes]]] = defaultdict(list)
    # Locks and flags are there to be shared.
    may_race = account.kernel.written_storages - account.watched_storages()
    for access, boxes in account.certain():
        if access.storage in may_race:
            by_storage[access.storage].append((access, boxes))
    for parts in by_storage.values():
        yield from _between_lanes(parts, account, trials)
        if max(account.kernel.launch.grid) > 1:
            yield from _between_programs(parts, account, trials)


def _between_lanes(
    parts: Sequence[tuple[Access, Boxes]], account: Account, trials: Trials
) -> Iterator[Hazard]:
    tried: set[Op] = set()
    for access, boxes in parts:
        if access.op.name != "tt.store":
            continue
        rows = overlaps.rows_with_repeats(boxes)
        if access.op in tried:
            trials.is_partial |= bool(len(rows))
            continue
        for index in trials.pick(len(rows)):
            tried.add(access.op)
            touch = Touch(access, int(rows[index]))
            if (place := trials.run(touch).clash_in(access)) is not None:
                seen = figures.of_access(account.kernel, *touch, place) | {"kind": "lanes"}
                yield Hazard("race", account.kernel.spot(access.op), None, seen)
                break


def _between_programs(
    parts: Sequence[tuple[Access, Boxes]], account: Account, trials: Trials
) -> Iterator[Hazard]:
    groups: dict[_Role, list[tuple[Access, Boxes]]] = defaultdict(list)
    telling = overlaps.telling_runs([boxes for _, boxes in parts])
    for (access, _), runs in zip(parts, telling, strict=True):
        groups[_role(access, account)].append((access, runs))
    # Of a pair, the first is then the one to change: a plain store, or else an atomic.
    roles = sorted(groups, key=lambda role: (not role.writes, role.is_atomic))
    all_runs = {role: Runs.of(groups[role]) for role in roles}
    racing: set[Spot] = set()
    for one, other in itertools.combinations_with_replacement(roles, 2):
        if not one.writes or one.spot in racing or one.may_be_ordered_with(other):
            continue
        own, theirs = overlaps.meetings(all_runs[one], all_runs[other])
        for pair in trials.pick(len(own)):
            overlap = all_runs[one].overlap(own[pair], all_runs[other], theirs[pair])
            if (place := _place_of_race(overlap, trials)) is not None:
                kind = "atomic" if other.is_atomic else "writes" if other.writes else "reads"
                seen = figures.of_access(account.kernel, *overlap.one, place) | {"kind": kind}
                seen["other_program"] = figures.program_name(account.kernel, *overlap.other)
                racing.add(one.spot)
                yield Hazard("race", one.spot, other.spot, seen)
                break


def _role(access: Access, account: Account) -> _Role:
    loops = access.rows.rounds.keys()
    watched = account.watched_storages()
    signals = [(sync.order, sync.loops) for sync in account.syncs if sync.kind == "barrier"]
    signals += (
        (each.order, frozenset(each.rows.rounds))
        for each in (account.accesses if watched else ())
        if each.writes and each.storage in watched
    )
    return _Role(
        account.kernel.spot(access.op),
        access.writes,
        access.is_atomic,
        account.has_waited(access),
        will_signal=any(order > access.order or loops & own for order, own in signals),
    )


def _place_of_race(overlap: Overlap, trials: Trials) -> int | None:
    """The first byte of an element at which the order of two programs changes a result."""
    writer, other, shared = overlap
    storage = writer.access.storage
    if other.access.is_atomic:
        return int(shared.starts[0])
    places, values = trials.run(writer, shared).left_in(storage, shared)
    if other.access.writes:
        theirs, their_values = trials.run(other, shared).left_in(storage, shared)
        both, own, its = np.intersect1d(places, theirs, return_indices=True)
        differing = both[are_apart(values[own], their_values[its])]
        return int(differing[0]) if len(differing) else None
    # The reader runs before the writer, and then after it.
    change = Change(storage, shared, GARBAGE, places, values)
    if trials.store_changed_by(other, None, change, shared):
        return int(shared.starts[0])
    return None
