"""Counts the bytes that a launch reads and writes of each of its tensors.

An account may leave programs and rounds out. This follows them all, a batch at a time, so that its
answer is exact. Where that is too much work, it says so.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pytest_triton_sim.accesses import addresses, boxes, spans
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.kernel import ACCESSES, Kernel
from pytest_triton_sim.accesses.limits import LIMITS, Budget, TooLarge, TooLong, check_size
from pytest_triton_sim.accesses.loops import Loop
from pytest_triton_sim.accesses.scopes import Scope
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Integers, Mask, Tile, Value
from pytest_triton_sim.accesses.walk import Walk
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.memory import address_of
from pytest_triton_sim.launch.spec import Tensor
from pytest_triton_sim.model import Touched


def count_touched(kernel: Kernel) -> Iterator[Touched]:
    """Yields what all reads, and all writes, touch of each parameter, and then each statement's."""
    accesses = [op for op in kernel.ops if op.name in ACCESSES]
    for name, tensor in kernel.launch.tensors.items():
        own = {op for op in accesses if name in kernel.tensors_behind(op.operands[0])}
        loads = {op for op in own if op.name == "tt.load"}
        for verb, ops in (("writes", own - loads), ("reads", loads)):
            if not ops:
                continue
            blank = Touched(verb, name, None, kernel.launch.storages[tensor.storage].size)
            yield (together := _counted(blank, kernel, ops))
            # One whole pass over a tensor would hide another that stops short.
            spots = sorted(set(map(kernel.spot, ops)))
            for spot in spots if len(spots) > 1 and together.size is not None else ():
                at_spot = {op for op in ops if kernel.spot(op) == spot}
                yield _counted(blank._replace(spot=spot), kernel, at_spot)


def _counted(blank: Touched, kernel: Kernel, ops: set[Op]) -> Touched:
    """Fills in a count, unless that is too much work."""
    budget = Budget(LIMITS.counting_steps, LIMITS.counting_elements, LIMITS.counting_steps)
    tensor, batch = kernel.launch.tensors[blank.parameter], LIMITS.counting_rows
    while True:
        try:
            walk = _CountingWalk(kernel, ops, _bytes_of(tensor, budget), budget, batch)
            return walk.count(blank)
        except TooLong:
            return blank
        except TooLarge as error:
            if batch == 1 or budget.elements < 0:
                return blank
            batch = max(int(batch / max(error.factor, 2)), 1)


class _Settled(Exception):
    """The rest of the walk could not change its answer."""


class _CountingWalk(Walk):
    """Strikes the bytes that some accesses touch out of those of a `whole` tensor."""

    def __init__(
        self, kernel: Kernel, ops: set[Op], whole: Spans, budget: Budget, batch: int
    ) -> None:
        super().__init__(kernel, kernel.steering_of(ops), budget)
        self._ops, self._whole, self._left, self._batch = ops, whole, whole, batch
        #: What is yet to be struck out, and the number of its ranges.
        self._touched: list[Spans] = []
        self._touched_count = 0
        #: The bytes of all the accesses so far, with repeats.
        self._volume = 0

    def count(self, blank: Touched) -> Touched:
        with contextlib.suppress(_Settled):
            for programs in _batches(math.prod(self.kernel.launch.grid), self._batch):
                self.run(programs)
            self._strike_out()
        size = self._whole.size - self._left.size
        return blank._replace(size=size, is_partial=bool(self._left), repeats=self._volume > size)

    def compute(self, op: Op, given: Sequence[Value]) -> list[Value]:
        before = self.budget.elements
        results = super().compute(op, given)
        # A batch keeps all its values until it ends.
        if (size := before - self.budget.elements) > LIMITS.counting_value and self._batch > 1:
            raise TooLarge(size / LIMITS.counting_value)
        return results

    def run_rounds(self, loop: Loop) -> None:
        if not any(op in self._ops or op.name == "tt.call" for op in loop.op.inside()):
            return
        ends = np.cumsum(loop.trips)
        for numbers in _batches(int(ends[-1]), self._batch):
            self.budget.spend(steps=1)
            rows = np.searchsorted(ends, numbers, "right")
            loop.run_together(rows, numbers - (ends - loop.trips)[rows])

    def access(self, op: Op, scope: Scope, address: Tile | None, mask: Mask) -> Value:
        if op not in self._ops:
            return None
        if address is None:
            # Data decides, as with the rows of a table, so any byte may be touched.
            self._left, self._volume = Spans.between(0, 0), 0
            raise _Settled
        # A condition that is unknown may hold, so its lanes count as touched.
        kind = self.kernel.type_of(op.operands[0])
        width = addresses.width_of(kind)
        found = boxes.from_tile(address, mask.conditions, kind.shape, len(scope.rows), width)
        self._volume += int(found.distinct().volumes.sum())
        for each in _exact_spans(found, self.budget):
            self._touched.append(each)
            self._touched_count += len(each)
        if self._touched_count >= len(self._left):  # Striking out costs as much as is left.
            self._strike_out()
        return None

    def _strike_out(self) -> None:
        self.budget.spend(steps=1, elements=len(self._left) + self._touched_count)
        self._left = self._left.without(spans.union(self._touched))
        self._touched, self._touched_count = [], 0
        if not self._left and self._volume > self._whole.size:
            raise _Settled


def _batches(count: int, size: int) -> Iterator[Integers]:
    return (np.arange(first, min(first + size, count)) for first in range(0, count, size))


def _bytes_of(tensor: Tensor, budget: Budget) -> Spans:
    start = address_of(tensor.storage, tensor.offset * tensor.itemsize)
    axes = [
        (stride * tensor.itemsize, np.array([size]))
        for stride, size in zip(tensor.strides, tensor.shape, strict=True)
    ]
    whole = boxes.strided(np.array([0]), np.array([start]), tensor.itemsize, axes)
    return spans.union(_exact_spans(whole, budget))


def _exact_spans(found: Boxes, budget: Budget) -> Iterator[Spans]:
    """The bytes of some boxes. Those that repeat alike are joined first, which keeps them few."""
    found = found.distinct()
    kinds = np.zeros(len(found), np.int64)
    for _, counts in found.axes:
        kinds = kinds * (counts.max(initial=0) + 1) + counts
    for kind in np.unique(kinds):
        budget.spend(steps=1, elements=len(found))
        own = found.take(kinds == kind)
        joined = Spans.of(own.starts, own.starts + own.lengths)
        for stride, repeats in reversed(own.axes):
            check_size(len(joined) * int(repeats[0]))
            budget.spend(elements=len(joined) * int(repeats[0]))
            shifts = stride * np.arange(repeats[0])[:, None]
            joined = Spans.of((shifts + joined.starts).ravel(), (shifts + joined.ends).ravel())
        yield joined
