"""Finds the tensors of which a launch reads or writes only a part.

An account may leave programs and rounds out. This follows them all, a batch at a time, so that its
answer is exact. Where that is too much work, it says so.
"""

from __future__ import annotations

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
from pytest_triton_sim.model import Untouched


def find_untouched(kernel: Kernel) -> Iterator[Untouched]:
    """Yields each parameter that is read or written in part, or that could not be counted."""
    accesses = [op for op in kernel.ops if op.name in ACCESSES]
    for name, tensor in kernel.launch.tensors.items():
        own = {op for op in accesses if name in kernel.tensors_behind(op.operands[0])}
        loads = {op for op in own if op.name == "tt.load"}
        for verb, ops in (("writes", own - loads), ("reads", loads)):
            if not ops:
                continue
            try:
                if _misses_a_byte(kernel, tensor, ops):
                    yield Untouched(verb, name, is_counted=True)
            except (TooLong, TooLarge):
                yield Untouched(verb, name, is_counted=False)


def _misses_a_byte(kernel: Kernel, tensor: Tensor, ops: set[Op]) -> bool:
    """Whether some accesses miss a byte of a tensor, whatever the data."""
    budget = Budget(LIMITS.counting_steps, LIMITS.counting_elements, LIMITS.counting_steps)
    batch = LIMITS.counting_rows
    while True:
        try:
            walk = _CountingWalk(kernel, ops, _bytes_of(tensor, budget), budget, batch)
            for programs in _batches(math.prod(kernel.launch.grid), batch):
                walk.run(programs)
            walk.strike_out()
        except _NothingMissed:
            return False
        except TooLarge as error:
            if batch == 1 or budget.elements < 0:
                raise
            batch = max(int(batch / max(error.factor, 2)), 1)
        else:
            return True


class _NothingMissed(Exception):
    """Every byte has been touched, or data decides which are, as with the rows of a table."""


class _CountingWalk(Walk):
    """Strikes the bytes that some accesses touch out of those that are `left`."""

    def __init__(
        self, kernel: Kernel, ops: set[Op], left: Spans, budget: Budget, batch: int
    ) -> None:
        super().__init__(kernel, kernel.steering_of(ops), budget)
        self._ops, self._left, self._batch = ops, left, batch
        self._touched: list[Spans] = []
        self._touched_count = 0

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
            raise _NothingMissed
        # A condition that is unknown may hold, so its lanes count as touched.
        kind = self.kernel.type_of(op.operands[0])
        width = addresses.width_of(kind)
        found = boxes.from_tile(address, mask.conditions, kind.shape, len(scope.rows), width)
        for each in _exact_spans(found, self.budget):
            self._touched.append(each)
            self._touched_count += len(each)
        if self._touched_count >= len(self._left):  # Striking out costs as much as is left.
            self.strike_out()
        return None

    def strike_out(self) -> None:
        self.budget.spend(steps=1, elements=len(self._left) + self._touched_count)
        self._left = self._left.without(spans.union(self._touched))
        self._touched, self._touched_count = [], 0
        if not self._left:
            raise _NothingMissed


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
