"""Runs a single program on values, in only those rounds of its loops that are asked for.

Integers are the recorded ones. Floats are random, so that values which are equal only by chance in
a test's data hide nothing, and are computed in float64, so that rounding hides nothing either.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pytest_triton_sim.accesses import addresses, operations, tiles
from pytest_triton_sim.accesses.account import Account
from pytest_triton_sim.accesses.kernel import Type
from pytest_triton_sim.accesses.limits import Budget, TooLarge, TooLong
from pytest_triton_sim.accesses.loops import Loop
from pytest_triton_sim.accesses.overlaps import Touch
from pytest_triton_sim.accesses.scopes import Scope
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array, Integers, Mask, Tile, Value
from pytest_triton_sim.accesses.walk import Walk
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.memory import address_of, buffer_of

#: The rounds to run of some loops.
Rounds = Mapping[Op, Collection[int]]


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


@dataclass(frozen=True)
class Conditions:
    """What a program finds in memory, and how much of it is run."""

    change: Change | None = None
    #: The range of the floats. By default they are positive, which any function takes.
    floats: tuple[float, float] = (0.125, 2.125)
    #: The outcome to give some comparisons of floats, whatever their operands.
    outcomes: Mapping[Op, bool] = field(default_factory=dict)
    #: Whether integers that nobody computed count as they are, and not as unknown.
    trusts_integers: bool = False
    #: Whether a loop for which no rounds are asked runs them all, or only its first and last.
    runs_other_loops: bool = False


class Store(NamedTuple):
    """One run of a store or an atomic."""

    op: Op
    storage: int
    #: The first byte of each active lane's element, or None if they are unknown.
    places: Integers | None = None
    #: What each lane stores, or None if that is unknown.
    values: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.op.name == "tt.store"


def rounds_of(touches: Iterable[Touch]) -> Rounds:
    rounds: dict[Op, set[int]] = defaultdict(set)
    for access, row in touches:
        for loop, numbers in access.rows.rounds.items():
            rounds[loop].add(int(numbers[row]))
    return rounds


def run_program(
    account: Account, program: int, rounds: Rounds, conditions: Conditions, budget: Budget
) -> list[Store] | None:
    """A program's stores in order, or None if the budget does not reach its end."""
    trial = _Trial(account, rounds, conditions, budget)
    with contextlib.suppress(TooLarge, TooLong):
        trial.run(np.array([program]))
        return trial.stores
    return None


def found_at_first(
    account: Account, conditions: Conditions, storage: int, places: Integers, kind: Type
) -> Array | None:
    """What some elements hold before the launch, unless that is unknown."""
    drawn = _random(places + address_of(storage, 0))
    if kind.is_float:
        low, high = conditions.floats
        return np.asarray(low + drawn * (high - low))
    if not (conditions.trusts_integers or account.kernel.launch.storages[storage].reliable):
        return None
    data = account.contents(storage)
    if data is None:  # Integers that are too many to keep are data, and steer nothing.
        return (drawn * 100).astype(np.int64)
    return addresses.integers_at(data, places, kind)


class _Trial(Walk):
    def __init__(
        self, account: Account, rounds: Rounds, conditions: Conditions, budget: Budget
    ) -> None:
        super().__init__(account.kernel, account.kernel.values, budget)
        self.stores: list[Store] = []
        self._account, self._rounds, self._conditions = account, rounds, conditions

    def run_rounds(self, loop: Loop) -> None:
        trips = int(loop.trips[0])
        others = range(trips) if self._conditions.runs_other_loops else sorted({0, trips - 1})
        for number in sorted(self._rounds[loop.op]) if loop.op in self._rounds else others:
            if 0 <= number < trips:
                loop.run_together(np.array([0]), np.array([number]))

    def compute(self, op: Op, given: Sequence[Value]) -> list[Value]:
        if op not in self._conditions.outcomes:
            return super().compute(op, given)
        rank = len(self.kernel.type_of(op.results[0]).shape)
        return [tiles.from_array(np.full((1,) * (rank + 1), self._conditions.outcomes[op]))]

    def passes(self, op: Op, scope: Scope) -> None:
        for pointer in self.kernel.written_pointers(op):
            self.stores += [Store(op, each) for each in self.kernel.storages_behind(pointer)]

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
            self.stores.append(Store(op, storage, places[own] - address_of(storage, 0), stored))

    def _read(self, op: Op, storage: int, places: Integers, kind: Type) -> Array | None:
        """What the program finds in memory: what was there at first, or what it has stored."""
        found = found_at_first(self._account, self._conditions, storage, places, kind)
        change = self._conditions.change
        if change and change.storage == storage and change.only_for in (None, op):
            if found is None and change.spans.holds(places).all():
                found = np.zeros(len(places))
            found = None if found is None else change.apply(places, found)
        for store in self.stores:
            if store.storage != storage or found is None:
                continue
            self.budget.spend(steps=1)
            if store.places is None:
                return None
            if store.values is not None and store.is_plain:
                found = _overwritten(places, found, store.places, store.values)
            elif np.isin(places, store.places).any():
                return None
        return found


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
