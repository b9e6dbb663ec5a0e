"""Runs a single program on values, to see whether a suspect access changes a result.

Integers are the recorded ones. Floats are random, so that values which are equal only by chance in
a test's data do not hide a fault. A loop runs only the rounds in question, unless each of its
rounds needs the one before.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pytest_triton_sim.accesses import addresses, operations, tiles
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.kernel import Type
from pytest_triton_sim.accesses.limits import LIMITS, TooLarge, TooLong
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array, Integers, Mask, Tile, Value
from pytest_triton_sim.accesses.walk import Loop, Scope, Walk
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.hazards.overlaps import Touch, spread
from pytest_triton_sim.interpreter.memory import address_of, buffer_of

#: Another order of sums moves a float64 by far less than this part of it.
_ROUNDING = 1e-9
#: The rounds of a loop that are run because they write the bytes in question.
_WRITING_ROUNDS = 4


@dataclass(frozen=True)
class Change:
    """Other contents for some bytes of a storage, as the program finds them."""

    storage: int
    spans: Spans
    #: What their elements hold, except for the `places` that have `values`.
    fill: float
    places: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    values: Array = field(default_factory=lambda: np.zeros(0))
    #: The one load that sees the change, if not all do.
    only_for: Op | None = None

    def apply(self, places: Integers, found: Array) -> Array:
        found = np.where(self.spans.holds(places), self.fill, found)
        return _overwritten(places, found, self.places, self.values)


class _Store(NamedTuple):
    op: Op
    storage: int
    #: The first byte of each active lane's element, or None if they are unknown.
    places: Integers | None = None
    #: What each lane stores, or None if that is unknown.
    values: Array | None = None


class Trials:
    """Runs the trials for one launch, which share a budget."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._steps_left = LIMITS.steps

    @property
    def has_run_out(self) -> bool:
        return self._steps_left <= 0

    def run(self, touch: Touch, shared: Spans | None = None, change: Change | None = None) -> Trial:
        """Runs a program in the rounds of a `touch`, and in those that write the `shared` bytes."""
        rounds: dict[Op, set[int]] = defaultdict(set)
        for access, row in (touch, *(self._writes(touch, shared) if shared else ())):
            for loop, numbers in access.rows.rounds.items():
                rounds[loop].add(int(numbers[row]))
        trial = Trial(self._account, rounds, change)
        trial.steps_left = self._steps_left
        with contextlib.suppress(TooLarge, TooLong):
            trial.run(np.array([touch.program]))
            trial.has_ended = True
        self._steps_left = trial.steps_left
        return trial

    def _writes(self, touch: Touch, shared: Spans) -> list[Touch]:
        found = []
        for access, boxes in self._account.certain():
            if access.writes and access.storage == touch.access.storage and access.rows.rounds:
                own = boxes.take(access.rows.programs[boxes.rows] == touch.program)
                rows = np.unique(own.within(shared).rows)
                found += [Touch(access, int(rows[n])) for n in spread(len(rows), _WRITING_ROUNDS)]
        return found


class Trial(Walk):
    """One run of one program, with the stores that it made."""

    dependent_rounds = 4 * LIMITS.dependent_rounds

    def __init__(
        self, account: Account, rounds: Mapping[Op, Collection[int]], change: Change | None
    ) -> None:
        super().__init__(account.kernel, account.kernel.values)
        self.has_ended = False
        self._account, self._rounds, self._change = account, rounds, change
        self._stores: list[_Store] = []

    def left_in(self, storage: int, spans: Spans) -> tuple[Integers, Array]:
        """The elements among some bytes whose last value is known, in order, and those values."""
        places, values = np.zeros(0, np.int64), np.zeros(0)
        for store in self._stores if self.has_ended else ():
            if store.storage != storage:
                continue
            is_kept = np.zeros(len(places), bool)
            if store.places is not None:
                is_kept = ~np.isin(places, store.places)
            places, values = places[is_kept], values[is_kept]
            if store.places is not None and store.values is not None and _is_plain(store):
                inside = spans.holds(store.places)
                places = np.append(places, store.places[inside])
                values = np.append(values, store.values[inside])
        places, firsts = np.unique(places, return_index=True)
        return places, values[firsts]

    def clash_in(self, access: Access) -> int | None:
        """The first byte of an element to which two lanes of a store give different values."""
        for op, storage, places, values in self._stores:
            if (op, storage) != (access.op, access.storage) or places is None or values is None:
                continue
            order = np.argsort(places, kind="stable")
            places, values = places[order], values[order]
            clashes = (places[1:] == places[:-1]) & are_apart(values[1:], values[:-1])
            if clashes.any():
                return int(places[clashes.argmax()])
        return None

    def store_unlike(self, other: Trial) -> Op | None:
        """The first store whose lasting effect differs from that in another run of the program."""
        if not (self.has_ended and other.has_ended):
            return None
        for number, (own, theirs) in enumerate(zip(self._stores, other._stores, strict=False)):
            if own.places is None or theirs.places is None:
                continue
            if own.op is not theirs.op or not np.array_equal(own.places, theirs.places):
                return own.op
            if own.values is None or theirs.values is None:
                continue
            differs = are_apart(own.values, theirs.values)
            differs &= ~(self._puts_back(own) & other._puts_back(theirs))
            if self._lasts(own.places[differs], own.storage, self._stores[number + 1 :]):
                return own.op
        longer, shorter = sorted((self._stores, other._stores), key=len, reverse=True)
        return next((each.op for each in longer[len(shorter) :] if each.values is not None), None)

    def _puts_back(self, store: _Store) -> Array:
        """The lanes of a store that leave a changed element as they found it."""
        assert store.places is not None and store.values is not None
        change = self._change
        if change is None or change.only_for is None or change.storage != store.storage:
            return np.array(False)
        return change.spans.holds(store.places) & ~are_apart(store.values, np.array(change.fill))

    def _lasts(self, places: Integers, storage: int, later: list[_Store]) -> bool:
        """Whether the program leaves some of these elements as they are now."""
        for store in later if len(places) else ():
            if store.storage == storage and _is_plain(store):
                if store.places is None:
                    return False
                places = places[~np.isin(places, store.places)]
        return bool(len(places))

    def run_rounds(self, loop: Loop) -> None:
        trips = int(loop.trips[0])
        for number in sorted(self._rounds.get(loop.op) or {0, trips - 1}):
            if 0 <= number < trips:
                loop.run_together(np.array([0]), np.array([number]))

    def passes(self, op: Op, scope: Scope) -> None:
        for pointer in self.kernel.written_pointers(op):
            self._stores += [_Store(op, each) for each in self.kernel.storages_behind(pointer)]

    def access(self, op: Op, scope: Scope, address: Tile | None, mask: Mask) -> Value:
        if address is None:
            self.passes(op, scope)
        elif op.name == "tt.load":
            return addresses.load(
                op, scope.get, self.kernel, address, mask, lambda *asked: self._read(op, *asked)
            )
        else:
            self._store(op, scope, address, mask)
        return None

    def _store(self, op: Op, scope: Scope, address: Tile, mask: Mask) -> None:
        shape = self.kernel.type_of(op.operands[0]).shape
        places = operations.in_full(address.dense(), shape)
        is_active, storages = np.broadcast_to(mask.dense(), places.shape), buffer_of(places)
        values = None
        if mask.is_known and scope.rows.is_certain:
            values = tiles.to_array(scope.get(op.operands[1]), len(shape))
        for storage in sorted(self.kernel.storages_behind(op.operands[0])):
            own = is_active & (storages == storage)
            stored = None if values is None else operations.in_full(values, shape)[own]
            self._stores.append(_Store(op, storage, places[own] - address_of(storage, 0), stored))

    def _read(self, op: Op, storage: int, places: Integers, kind: Type) -> Array | None:
        """What the program finds in memory: what was there at first, or what it has stored."""
        found, change = self._at_first(storage, places, kind), self._change
        if change and change.storage == storage and change.only_for in (None, op):
            if found is None and change.spans.holds(places).all():
                found = np.zeros(len(places))
            found = None if found is None else change.apply(places, found)
        for store in self._stores:
            if store.storage != storage or found is None:
                continue
            if store.places is None:
                return None
            if store.values is not None and _is_plain(store):
                found = _overwritten(places, found, store.places, store.values)
            elif np.isin(places, store.places).any():
                return None
        return found

    def _at_first(self, storage: int, places: Integers, kind: Type) -> Array | None:
        if kind.is_float:
            return np.asarray(_random(places + address_of(storage, 0)) * 4 + 0.25)
        if not self.kernel.launch.storages[storage].reliable:
            return None
        data = self._account.contents(storage)
        if data is None:  # Integers that are too many to keep are data, and steer nothing.
            return (_random(places + address_of(storage, 0)) * 100).astype(np.int64)
        return addresses.integers_at(data, places, kind)


def are_apart(one: Array, other: Array) -> Array:
    return ~np.isclose(one, other, _ROUNDING, 0, equal_nan=True)


def _is_plain(store: _Store) -> bool:
    return store.op.name == "tt.store"


def _overwritten(places: Integers, found: Array, written: Integers, values: Array) -> Array:
    """What is `found` at some places, after `values` have gone to the `written` ones."""
    if not len(written) or written.max() < places.min() or written.min() > places.max():
        return found
    order = np.argsort(written, kind="stable")
    nearest = order[np.maximum(np.searchsorted(written[order], places, "right") - 1, 0)]
    return np.where(written[nearest] == places, values[nearest], found)


def _random(keys: Integers) -> Array:
    """A number from 0 to 1 for each key, which is the same whenever that key is asked for."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed >> np.uint64(11)) / 2.0**53)
