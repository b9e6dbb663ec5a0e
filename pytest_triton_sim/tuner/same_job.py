"""Decides from their accounts whether two schedules of a launch do the same job.

They must touch the same bytes, and leave the same values: in every element if that is affordable,
and else in some of each kind of program.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from pytest_triton_sim.accesses import spans, trial
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.limits import Budget
from pytest_triton_sim.accesses.overlaps import Touch
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array, Integers
from pytest_triton_sim.accesses.trial import Conditions, Rounds, Store
from pytest_triton_sim.model import SameJob
from pytest_triton_sim.tuner import samples
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.sameness import NotShown, Sameness

#: The atomics whose order does not matter, by `atomic_rmw_op`.
_UPDATES: dict[str | None, np.ufunc] = {"4": np.add, "5": np.add, "6": np.maximum, "7": np.minimum}
#: The ranges of floats that are tried. Zero as padding shows in a maximum only among negative
#: ones, and in a minimum only among positive ones.
_FLOATS = ((-2, 2), (0.125, 2.125), (-2.125, -0.125))
#: One more is tried if a result is NaN in all of those. Few functions give NaN between 0 and 1.
_TAME_FLOATS = (0.125, 0.875)
#: By storage: the elements that a launch writes among some bytes, and what it leaves in them.
Results = dict[int, tuple[Integers, Array]]


def compare(before: Account, after: Account) -> Sameness:
    for number in range(len(before.kernel.launch.storages)):
        for writes in (True, False):
            if not _touch_alike(before, after, number, writes):
                return Sameness(False, why=f"it moves another part of {_name(before, number)}")
    is_small = all(x.is_whole and x.operations <= LIMITS.whole_launch for x in (before, after))
    extent: SameJob = "whole" if is_small else "sample"
    if _longest_half_sum(after) > _longest_half_sum(before):
        return Sameness(False, why="it adds up more values in float16, which may overflow")
    try:
        wanted = None if is_small else samples.of_each_kind(before, after)
        if (storage := _differing_storage(before, after, wanted)) is not None:
            return Sameness(False, why=f"it gives other values in {_name(before, storage)}")
    except NotShown as error:
        return Sameness(False, why=f"its values could not be compared, as {error}")
    return Sameness(True, extent)


def _differing_storage(
    before: Account, after: Account, wanted: dict[int, Spans] | None
) -> int | None:
    """The first storage in whose `wanted` bytes two launches leave other values."""
    sides = [(each, _to_run(each, wanted)) for each in (before, after)]
    #: By storage: the elements that have been NaN so far, and so have shown nothing.
    hidden: dict[int, Integers] = {}
    for floats in (*_FLOATS, _TAME_FLOATS):
        conditions = Conditions(floats=floats, trusts_integers=True, runs_other_loops=True)
        old, new = (_results(*side, wanted, conditions) for side in sides)
        for storage, (places, values) in old.items():
            if not _are_close(places, values, *new[storage]):
                return storage
            hidden[storage] = np.intersect1d(hidden.get(storage, places), places[np.isnan(values)])
        if floats == _FLOATS[-1] and not any(map(len, hidden.values())):
            break
    for storage, places in hidden.items():
        if len(places):
            raise NotShown(
                f"some in {_name(before, storage)} are NaN for all inputs that were tried"
            )
    return None


def _longest_half_sum(account: Account) -> int:
    """The most values that one reduction or scan adds up or multiplies in float16."""
    kernel, lengths = account.kernel, [0]
    for op in kernel.ops:
        grows = any(each.name in ("arith.addf", "arith.mulf") for each in op.inside())
        if op.name in ("tt.reduce", "tt.scan") and grows:
            kind = kernel.type_of(op.operands[0])
            lengths.append(kind.shape[op.integers("axis")[0]] if kind.element == "f16" else 0)
    return max(lengths)


def _name(account: Account, storage: int) -> str:
    tensors = account.kernel.launch.tensors
    return next(name for name, tensor in tensors.items() if tensor.storage == storage)


def _touch_alike(before: Account, after: Account, storage: int, writes: bool) -> bool:
    """Whether two launches read, or write, the same bytes. Of a sample, only the ends count."""
    sides = [
        [each for each in account.accesses if (each.storage, each.writes) == (storage, writes)]
        for account in (before, after)
    ]
    if any(each.boxes is None for side in sides for each in side):
        return True  # Only their values can tell.
    kernels = before.kernel, after.kernel
    loaded = [
        k.type_of(x.op.results[0])
        for k, side in zip(kernels, sides, strict=True)
        for x in side
        if not writes
    ]
    if loaded and not any(each.shape or each.is_float for each in loaded):
        return True  # Fewer programs load fewer single integers. What they choose is compared.
    (old, is_old_exact), (new, is_new_exact) = map(_bytes_of, sides)
    if is_old_exact and is_new_exact:
        return old.same_as(new)
    return [*old.starts[:1], *old.ends[-1:]] == [*new.starts[:1], *new.ends[-1:]]


def _bytes_of(accesses: list[Access]) -> tuple[Spans, bool]:
    found = [each.boxes.spans() for each in accesses if each.boxes is not None]
    is_exact = all(exact for _, exact in found) and all(each.rows.is_whole for each in accesses)
    return spans.union(each for each, _ in found), is_exact


def _results(
    account: Account,
    programs: dict[int, Rounds],
    wanted: dict[int, Spans] | None,
    conditions: Conditions,
) -> Results:
    """Runs some programs, and gives what they leave in the `wanted` bytes, or else in all."""
    budget = Budget(LIMITS.compared_steps, LIMITS.compared_elements, LIMITS.compared_steps)
    stores: list[Store] = []
    for program, rounds in programs.items():
        if (own := trial.run_program(account, program, rounds, conditions, budget)) is None:
            raise NotShown("that is too much work")
        stores += own
    return {
        storage: _left_by([x for x in stores if x.storage == storage], wanted, account)
        for storage in sorted(account.kernel.written_storages)
    }


def _to_run(account: Account, wanted: dict[int, Spans] | None) -> dict[int, Rounds]:
    """The programs and rounds that write the `wanted` bytes, or else all programs."""
    if wanted is None:
        return {program: {} for program in range(int(np.prod(account.kernel.launch.grid)))}
    touches: dict[int, list[Touch]] = defaultdict(list)
    for access in account.accesses:
        if access.writes and access.boxes and access.storage in wanted:
            for row in np.unique(access.boxes.within(wanted[access.storage]).rows):
                touch = Touch(access, int(row))
                touches[touch.program].append(touch)
    return {program: trial.rounds_of(own) for program, own in touches.items()}


def _left_by(
    stores: list[Store], wanted: dict[int, Spans] | None, account: Account
) -> tuple[Integers, Array]:
    """The elements that some stores to one storage write, and what they leave in them."""
    parts = []
    for op, storage, places, values in stores:
        if places is None or values is None:
            raise NotShown(f"it stores what cannot be followed to {_name(account, storage)}")
        is_wanted = slice(None) if wanted is None else wanted[storage].holds(places)
        parts.append((op, storage, places[is_wanted], values[is_wanted]))
    elements = np.unique(np.concatenate([np.zeros(0, np.int64), *(part[2] for part in parts)]))
    has_floats = any(values.dtype.kind == "f" for *_, values in parts)
    left = np.zeros(len(elements), np.float64 if has_floats else np.int64)
    is_set = np.zeros(len(elements), bool)
    for op, storage, places, values in parts:
        indices = np.searchsorted(elements, places)
        if op.name == "tt.store":
            left[indices] = values
        elif op.attribute("atomic_rmw_op") in _UPDATES:
            update, is_first = _UPDATES[op.attribute("atomic_rmw_op")], ~is_set[indices]
            if update is not np.add:  # A maximum or a minimum starts from one of its values.
                left[indices[is_first]] = values[is_first]
            update.at(left, indices, values)
        else:
            raise NotShown(f"its atomics on {_name(account, storage)} depend on their order")
        is_set[indices] = True
    return elements, left


def _are_close(old_places: Integers, old: Array, new_places: Integers, new: Array) -> bool:
    if not np.array_equal(old_places, new_places):
        return False
    if old.dtype.kind != "f":
        return np.array_equal(old, new)
    typical = np.abs(old[np.isfinite(old)]).mean() if np.isfinite(old).any() else 0
    return np.allclose(old, new, LIMITS.rounding, LIMITS.rounding * typical, equal_nan=True)
