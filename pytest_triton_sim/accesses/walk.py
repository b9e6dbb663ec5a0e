"""Runs a kernel's IR for many programs at once, and hands each access to a subclass."""

from __future__ import annotations

import abc
import math
from collections.abc import Collection, Sequence

import numpy as np

from pytest_triton_sim.accesses import addresses, operations, reductions, tiles
from pytest_triton_sim.accesses.kernel import ACCESSES, Kernel, passed_on, yielded
from pytest_triton_sim.accesses.limits import Budget
from pytest_triton_sim.accesses.loops import Loop, Part
from pytest_triton_sim.accesses.scopes import Rows, Scope
from pytest_triton_sim.accesses.tiles import Integers, Mask, Tile, Value
from pytest_triton_sim.compiler.ir.reader import Block, Op


class Walk(abc.ABC):
    """One run of a kernel. It computes only the `needed` values, and takes others as unknown."""

    def __init__(
        self, kernel: Kernel, needed: Collection[int], budget: Budget, widens: bool = False
    ) -> None:
        self.kernel, self.budget = kernel, budget
        #: The operations whose int32 result did not fit, in order, each with its largest.
        self.wrapped: dict[Op, int] = {}
        self._needed = needed
        #: Whether int32 results are kept whole, as if the kernel computed them in int64.
        self._widens = widens

    @abc.abstractmethod
    def access(self, op: Op, scope: Scope, address: Tile | None, mask: Mask) -> Value:
        """Handles a load, a store or an atomic, and returns what it reads."""

    @abc.abstractmethod
    def run_rounds(self, loop: Loop) -> None:
        """Runs some or all rounds of a loop in which none needs the one before."""

    def enter(self, block: Block, scope: Scope) -> None:  # noqa: B027
        """Is told of each block that some rows come to."""

    def passes(self, op: Op, scope: Scope) -> None:  # noqa: B027
        """Is told of each operation that is no access, before it is run."""

    def run(self, programs: Integers) -> None:
        launch = self.kernel.launch
        scope = Scope(Rows(programs, weight=math.prod(launch.grid) / len(programs)))
        given = [addresses.argument(launch, name) for name in self.kernel.arguments.values()]
        with np.errstate(all="ignore"):  # Masked lanes may hold anything.
            self._function(self.kernel.entry, self.kernel.entry.regions[0][0], scope, given)

    def is_needed(self, value: int) -> bool:
        return value in self._needed

    def run_block(self, block: Block, scope: Scope, given: Sequence[Value] = ()) -> list[Value]:
        """Runs a block on its arguments, and returns the operands of its last operation."""
        self.enter(block, scope)
        scope.values.update(zip(block.arguments, given, strict=False))
        for op in block.ops[:-1]:
            scope.values.update(zip(op.results, self._run_op(op, scope), strict=False))
        return [scope.get(value) if value in self._needed else None for value in yielded(block)]

    def compute(self, op: Op, given: Sequence[Value]) -> list[Value]:
        """The results of an operation that touches no memory."""
        self.budget.spend(steps=1)
        try:
            if op.regions:
                results = reductions.compute(op, given, self.kernel, self.compute)
            else:
                results = operations.compute(op, given, self.kernel)
        except IndexError:  # A slice or a gather leaves its tile.
            return [None] * len(op.results)
        return [self._wrap(op, *pair) for pair in zip(op.results, results, strict=True)]

    def _wrap(self, op: Op, number: int, value: Value) -> Value:
        """Cuts an integer result down to its width."""
        if not isinstance(value, Tile):
            return value
        self.budget.spend(elements=sum(term.size for term in value.terms))
        kind = self.kernel.type_of(number)
        half = 2 ** (kind.bits - 1)
        is_free = kind.is_float or kind.is_pointer or (self._widens and kind.bits == 32)
        if is_free or (-half <= value.bounds[0] and value.bounds[1] < half):
            return value
        whole = value.dense()
        cut = whole.astype(f"int{kind.bits}").astype(np.int64)
        if kind.bits == 32 and (cut != whole).any():
            self.wrapped[op] = max(int(whole.max()), int(whole.min()), key=abs)
        return Tile((cut,))

    def _run_op(self, op: Op, scope: Scope) -> Sequence[Value]:
        if op.name in ACCESSES:
            return [self.access(op, scope, *addresses.lanes(op, scope.get, self.kernel))]
        self.passes(op, scope)
        match op.name:
            case "scf.for":
                return Loop(self, op, scope).run()
            case "scf.while":
                return self._while(op, scope)
            case "scf.if":
                arms = zip(self._arms(op.operands[0], scope), op.regions, strict=True)
                ran = [(arm, self.run_block(b[0], arm)) for arm, b in arms if arm and b]
                return self._joined(ran, scope, op.results)
            case "tt.call" if callee := self.kernel.callee(op):
                given = scope.get_all(op.operands)
                return self._function(callee, callee.regions[0][0], Scope(scope.rows), given)
        if not any(map(self.is_needed, op.results)):
            return ()
        if op.name in ("tt.get_program_id", "tt.get_num_programs"):
            grid, axis = self.kernel.launch.grid, op.integers("axis")[0]
            if op.name == "tt.get_num_programs":
                return [tiles.constant(grid[axis])]
            ids = addresses.program_ids(scope.rows.programs, grid)[axis]
            return [Tile((ids if grid[axis] > 1 else ids[:1],))]
        return self.compute(op, scope.get_all(op.operands))

    def _function(
        self, function: Op, block: Block, scope: Scope, given: Sequence[Value]
    ) -> Sequence[Value]:
        """Runs a function from one of its blocks to its return. Triton's branches never loop."""
        returned, last = self.run_block(block, scope, given), block.ops[-1]
        if not last.successors:
            return returned
        labelled = {each.label: each for each in function.blocks()}
        arms: list[Scope | None] = [Scope(scope.rows, scope)]
        if last.name == "cf.cond_br":
            arms = self._arms(last.operands[0], scope)
        ran = [
            (arm, self._function(function, labelled[label], arm, arm.get_all(passed)))
            for arm, label, passed in zip(arms, last.successors, passed_on(last), strict=True)
            if arm
        ]
        results = next(yielded(b) for b in function.blocks() if not b.ops[-1].successors)
        return self._joined(ran, scope, results)

    def _arms(self, condition: int, scope: Scope) -> list[Scope | None]:
        """The scopes in which a condition is true and false, or None where it never is."""
        holds = scope.in_each_row(condition)
        if holds is None:
            return [scope.uncertain(), scope.uncertain()]
        arms = (np.flatnonzero(holds), np.flatnonzero(~holds))
        return [scope.inner(rows) if len(rows) else None for rows in arms]

    def _joined(
        self, ran: Sequence[tuple[Scope, Sequence[Value]]], scope: Scope, results: Sequence[int]
    ) -> Sequence[Value]:
        """The results of a branch, given those of its arms."""
        parts = [(arm.origins, values) for arm, values in ran if arm.origins is not None]
        if parts:
            return self.merge(parts, scope, results)
        return ran[0][1] if len(ran) == 1 else [None] * len(results)

    def merge(self, parts: Sequence[Part], scope: Scope, results: Sequence[int]) -> list[Value]:
        return [
            tiles.merged(
                [(rows, values[n]) for rows, values in parts],
                len(scope.rows),
                len(self.kernel.type_of(result).shape),
            )
            for n, result in enumerate(results)
        ]

    def _while(self, op: Op, scope: Scope) -> list[Value]:
        test, body = op.blocks()
        active, carried, ended = np.arange(len(scope.rows)), scope.get_all(op.operands), []
        for number in range(self.budget.dependent_rounds):
            inner = scope.inner(active, op, number)
            passed = self.run_block(test, inner, carried)[1:]
            goes_on = inner.in_each_row(yielded(test)[0])
            if goes_on is None:
                break
            if not goes_on.all():
                done = np.flatnonzero(~goes_on)
                ended.append((active[done], [tiles.in_rows(each, done) for each in passed]))
            if not goes_on.any():
                return self.merge(ended, scope, op.results)
            going = np.flatnonzero(goes_on)
            active, passed = active[going], [tiles.in_rows(each, going) for each in passed]
            carried = self.run_block(body, scope.inner(active, op, number), passed)
        for block in (test, body):
            self.run_block(block, scope.uncertain(op))
        return [None] * len(op.results)
