"""Compares the operators of two runs, and says where work has moved between their steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pytest_triton_sim.gate.comparison import total
from pytest_triton_sim.model import (
    Case,
    Change,
    Driver,
    Operator,
    OperatorChange,
    StepKind,
    StepTotal,
)

#: A smaller fall in a step's work may come from another tile, and need not have gone anywhere.
_SMALLEST_FALL = 0.05
#: Work that has moved may be counted this many times more, or less, in its new kernel.
_RECOUNT = 2


@dataclass(frozen=True)
class Pair:
    """One driver's calls of an operator, in an earlier run and in this one."""

    old: Sequence[Operator]
    new: Sequence[Operator]
    change: OperatorChange
    #: The cycles of each kernel that the total stands for, before and now.
    moved: dict[str, tuple[int, int]]


@dataclass
class _Steps:
    """All of an operator's steps with one name, over all the driver's calls."""

    kind: StepKind
    name: str
    count: int = 0
    cycles: int = 0
    unknown: int = 0
    arithmetic: int | None = 0
    #: The tensors that they use, each with the number of its call.
    tensors: set[tuple[int, int]] = field(default_factory=set)


def pair_operators(
    old: Sequence[Operator], new: Sequence[Operator], renamed: Mapping[str, str]
) -> list[Pair]:
    """Pairs the operators of each driver. `renamed` has the new id of each kernel that has one."""
    earlier, pairs = _by_run(old), []
    by_test = {key: run for run, own in earlier.items() for key in _keys(own[0])}
    for later in _by_run(new).values():
        run = next((by_test[key] for key in _keys(later[0]) if key in by_test), None)
        before = earlier.pop(run, []) if run is not None else []
        shared = {each.id for each in before} & {each.id for each in later}
        # Those that are left on both sides have been renamed, split or joined.
        for ids in (*({id} for id in sorted(shared)), {x.id for x in (*before, *later)} - shared):
            sides = [x for x in before if x.id in ids], [x for x in later if x.id in ids]
            if all(sides):
                pairs.append(_compare(*sides, renamed))
    return pairs


class MovedWork:
    """Says of which kernels an operator's total is the judge."""

    def __init__(self, pairs: Sequence[Pair] = ()) -> None:
        #: By a kernel's id and the earlier run: its cycles in such operators, before and now.
        self._cycles: dict[tuple[str, str], tuple[int, int]] = {}
        for pair in pairs:
            for kernel, (before, now) in pair.moved.items():
                so_far = self._cycles.get((kernel, pair.old[0].driver), (0, 0))
                self._cycles[kernel, pair.old[0].driver] = so_far[0] + before, so_far[1] + now

    def has_taken_all(self, kernel: str, old: Case) -> bool:
        """Whether other steps now do all that a kernel did in an earlier case."""
        if (kernel, old.run_id) not in self._cycles:
            return False
        before, now = self._cycles[kernel, old.run_id]
        return not now and before >= (total(old) or 0) * (1 - _SMALLEST_FALL)

    def mark(self, change: Change, old: Case, kernel: str, allowed: float = 0) -> Change:
        """Marks a change as moved, unless the kernel's other launches are slower than `allowed`."""
        if self.has_taken_all(kernel, old):
            return Change(old.cycles, None, "other steps of its operator do its work", moved=True)
        moved = self._cycles.get((kernel, old.run_id))
        if moved is None or change.before is None or change.now is None:
            return change
        if (change.now - moved[1]) - (change.before - moved[0]) > change.before * allowed / 100:
            return change
        # It is no surprise that such a kernel moves other tensors than it did.
        flags = tuple(flag for flag in change.flags if flag.part is None)
        return replace(change, moved=True, flags=flags)


def _by_run(operators: Sequence[Operator]) -> dict[str, list[Operator]]:
    runs = defaultdict(list)
    for operator in sorted(operators, key=lambda each: (each.driver, each.id, each.number)):
        runs[operator.driver].append(operator)
    return runs


def _keys(operator: Operator) -> Iterator[object]:
    """Yields what a driver's run is known by: its id and parameters, or else its code."""
    origin = operator.origin or Driver(operator.driver, "test")
    parameters = tuple(sorted(origin.parameters.items()))
    yield origin.id, parameters, operator.driver
    yield origin.id, parameters
    if origin.digest:
        yield origin.digest, parameters


def _compare(old: Sequence[Operator], new: Sequence[Operator], renamed: Mapping[str, str]) -> Pair:
    earlier, later = _steps_by_name(old, renamed), _steps_by_name(new, {})
    before, now = (sum(each.calls * each.cycles for each in side) for side in (old, new))
    note = _why_not_comparable(old, new, earlier, later)
    moved = [] if note else sorted(_moved_kernels(earlier, later))
    spreads = [each.spread for each in (*old, *new) if each.spread is not None]
    change = OperatorChange(
        before,
        now,
        None if note else 100 * (now - before) / before,
        note,
        _totals(earlier.values()),
        _totals(later.values()),
        tuple(moved),
        max(spreads, default=None),
    )
    cycles = {id: (earlier[id].cycles, later[id].cycles if id in later else 0) for id in moved}
    return Pair(old, new, change, cycles)


def _steps_by_name(operators: Sequence[Operator], renamed: Mapping[str, str]) -> dict[str, _Steps]:
    """A kernel's steps are under its id, and torch's under their name."""
    found: dict[str, _Steps] = {}
    for number, operator in enumerate(operators):
        for step in operator.steps:
            key = renamed.get(step.kernel, step.kernel) if step.kernel else step.name
            own = found.setdefault(key, _Steps(step.kind, step.name))
            own.count += operator.calls
            own.cycles += operator.calls * (step.cycles or 0)
            own.unknown += operator.calls * (step.cycles is None)
            if own.arithmetic is not None and step.arithmetic is not None:
                own.arithmetic += operator.calls * step.arithmetic
            else:
                own.arithmetic = None
            own.tensors.update((number, tensor) for tensor in (*step.reads, *step.writes))
    return found


def _why_not_comparable(
    old: Sequence[Operator],
    new: Sequence[Operator],
    earlier: Mapping[str, _Steps],
    later: Mapping[str, _Steps],
) -> str:
    setups = {each.origin and each.origin.setup_digest for each in (*old, *new)}
    if (len(setups) > 1 or None in setups) and _inputs(old) != _inputs(new):
        return "the test was edited, and the operator's inputs differ"
    # Steps of unknown cost do not matter if both sides have the same.
    unknown = [
        {key: x.unknown for key, x in side.items() if x.unknown} for side in (earlier, later)
    ]
    gaps = [{each.partial for each in side if each.partial} for side in (old, new)]
    if unknown[0] != unknown[1] or gaps[0] != gaps[1]:
        if gaps[1]:
            return f"its total is partial: {min(gaps[1] - gaps[0] or gaps[1])}"
        return f"its total was partial: {min(gaps[0])}"
    kinds = [{x.evidence for each in side for x in each.steps if x.kernel} for side in (old, new)]
    if kinds[0] != kinds[1]:
        return "its kernels were measured in another way"
    return "" if any(each.cycles for each in old) else "it took no cycles"


def _inputs(operators: Sequence[Operator]) -> Counter[object]:
    found = Counter[object]()
    for operator in operators:
        for tensor in operator.inputs:
            found[tensor] += operator.calls
    return found


def _moved_kernels(earlier: Mapping[str, _Steps], later: Mapping[str, _Steps]) -> Iterator[str]:
    """Yields the kernels that have taken over a neighbour's work, or handed over all theirs."""
    has_any_heir = any(
        key not in earlier
        or (own.cycles, own.arithmetic) != (earlier[key].cycles, earlier[key].arithmetic)
        for key, own in later.items()
    )
    for key, own in earlier.items():
        if own.kind != "kernel":
            continue
        if key not in later:
            is_moved = has_any_heir
        else:
            neighbours = (x for x in earlier if x != key and earlier[x].tensors & own.tensors)
            is_moved = any(
                _has_given(earlier[x], later.get(x), own, later[key]) for x in neighbours
            )
        if is_moved:
            yield key


def _has_given(giver: _Steps, giver_now: _Steps | None, taker: _Steps, taker_now: _Steps) -> bool:
    if giver_now is None:
        return True
    if giver.kind == "torch":
        return (
            giver_now.cycles < giver.cycles * (1 - _SMALLEST_FALL) or giver_now.count < giver.count
        )
    if giver.arithmetic is None or giver_now.arithmetic is None:
        return giver_now.count < giver.count
    fall = giver.arithmetic - giver_now.arithmetic
    rise = (taker_now.arithmetic or 0) - (taker.arithmetic or 0)
    return fall > _SMALLEST_FALL * giver.arithmetic and fall / _RECOUNT <= rise <= fall * _RECOUNT


def _totals(steps: Collection[_Steps]) -> tuple[StepTotal, ...]:
    return tuple(StepTotal(x.kind, x.name, x.count, None if x.unknown else x.cycles) for x in steps)
