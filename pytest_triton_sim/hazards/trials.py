"""Runs suspect programs on values, to see whether an access changes a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pytest_triton_sim.accesses import trial
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.limits import LIMITS, Budget
from pytest_triton_sim.accesses.overlaps import Touch, spread
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array, Integers
from pytest_triton_sim.accesses.trial import Change, Conditions, Store
from pytest_triton_sim.compiler.ir.reader import Op

#: Another order of sums moves a float64 by far less than this part of it.
_ROUNDING = 1e-9
#: The rounds of a loop that are run because they write the bytes in question.
_WRITING_ROUNDS = 4
#: The suspects of one statement, or one pair, that are tried. Most are alike, and each takes a few
#: trials.
_SUSPECTS = 3


class Trials:
    """Runs the trials for one launch, which share a budget."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._budget = Budget(LIMITS.steps, 4 * LIMITS.elements_in_all, dependent_rounds=256)
        #: Whether a suspect was left untried, or what a program stores could not be worked out.
        self.is_partial = False

    def pick(self, count: int) -> Iterator[int]:
        """Yields the indices to try among so many suspects. Stop at the first that is a hazard."""
        yield from spread(count, _SUSPECTS)
        self.is_partial |= count > _SUSPECTS

    def run(
        self, touch: Touch, shared: Spans | None = None, conditions: Conditions | None = None
    ) -> Run:
        """Runs a program in the rounds of a `touch`, and in those that write the `shared` bytes."""
        rounds = trial.rounds_of([touch, *(self._writes(touch, shared) if shared else ())])
        conditions = conditions or Conditions()
        stores = trial.run_program(self._account, touch.program, rounds, conditions, self._budget)
        self.is_partial |= stores is None or any(each.values is None for each in stores)
        return Run(stores or (), conditions.change)

    def store_changed_by(
        self, read: Touch, before: Change | None, after: Change, shared: Spans | None = None
    ) -> Op | None:
        """The store whose effect depends on what a load finds, whatever the other floats are.

        A `tl.where` on those may drop the value in the real data, so each way is tried.
        """
        found, comparisons = None, self._comparisons_beside(read.access.op)
        ways = [dict.fromkeys(comparisons, each) for each in (True, False) if comparisons]
        for outcomes in ({}, *ways):
            one, other = (
                self.run(read, shared, Conditions(change, outcomes=outcomes))
                for change in (after, before)
            )
            if (store := one.store_unlike(other)) is None:
                return None
            found = found or store
        return found

    def _comparisons_beside(self, load: Op) -> list[Op]:
        """The comparisons of floats from memory that do not depend on a load."""
        kernel = self._account.kernel
        return [
            op
            for op in kernel.ops
            if op.name == "arith.cmpf"
            and not all(map(kernel.is_exact, op.operands))
            and op not in kernel.combining
            and load.results[0] not in kernel.feeding(op.operands)
        ]

    def _writes(self, touch: Touch, shared: Spans) -> list[Touch]:
        found = []
        for access, boxes in self._account.certain():
            if access.writes and access.storage == touch.access.storage and access.rows.rounds:
                own = boxes.take(access.rows.programs[boxes.rows] == touch.program)
                rows = np.unique(own.within(shared).rows)
                found += [Touch(access, int(rows[n])) for n in spread(len(rows), _WRITING_ROUNDS)]
        return found


@dataclass(frozen=True)
class Run:
    """What one program stored. It has no stores if it could not be run to its end."""

    stores: Sequence[Store]
    change: Change | None

    def left_in(self, storage: int, spans: Spans) -> tuple[Integers, Array]:
        """The elements among some bytes whose last value is known, in order, and those values."""
        places, values = np.zeros(0, np.int64), np.zeros(0)
        for store in (each for each in self.stores if each.storage == storage):
            is_kept = np.zeros(len(places), bool)
            if store.places is not None:
                is_kept = ~np.isin(places, store.places)
            places, values = places[is_kept], values[is_kept]
            if store.places is not None and store.values is not None and store.is_plain:
                inside = spans.holds(store.places)
                places = np.append(places, store.places[inside])
                values = np.append(values, store.values[inside])
        places, firsts = np.unique(places, return_index=True)
        return places, values[firsts]

    def clash_in(self, access: Access) -> int | None:
        """The first byte of an element to which two lanes of a store give different values."""
        for op, storage, places, values in self.stores:
            if (op, storage) != (access.op, access.storage) or places is None or values is None:
                continue
            order = np.argsort(places, kind="stable")
            places, values = places[order], values[order]
            clashes = (places[1:] == places[:-1]) & are_apart(values[1:], values[:-1])
            if clashes.any():
                return int(places[clashes.argmax()])
        return None

    def store_unlike(self, other: Run) -> Op | None:
        """The first store whose lasting effect differs from that in another run of the program."""
        for number, (own, theirs) in enumerate(zip(self.stores, other.stores, strict=False)):
            if own.places is None or theirs.places is None:
                return None  # What follows may not be comparable.
            if own.values is None or theirs.values is None:
                continue
            if own.op is not theirs.op or not np.array_equal(own.places, theirs.places):
                return own.op
            differs = are_apart(own.values, theirs.values)
            differs &= ~(self._puts_back(own) & other._puts_back(theirs))
            if _lasts(own.places[differs], own.storage, self.stores[number + 1 :]):
                return own.op
        longer, shorter = sorted((self.stores, other.stores), key=len, reverse=True)
        extra = longer[len(shorter) :] if shorter else ()
        return next((each.op for each in extra if each.values is not None), None)

    def _puts_back(self, store: Store) -> Array:
        """The lanes of a store that leave an unwritten element as they found it."""
        assert store.places is not None and store.values is not None
        change = self.change
        if change is None or change.only_for is None or change.storage != store.storage:
            return np.array(False)
        return change.spans.holds(store.places) & ~are_apart(store.values, np.array(change.fill))


def are_apart(one: Array, other: Array) -> Array:
    return ~np.isclose(one, other, _ROUNDING, 0, equal_nan=True)


def _lasts(places: Integers, storage: int, later: Sequence[Store]) -> bool:
    """Whether the `later` stores leave some of these elements as they are."""
    for store in later if len(places) else ():
        if store.storage == storage and store.is_plain:
            if store.places is None:
                return False
            places = places[~np.isin(places, store.places)]
    return bool(len(places))
