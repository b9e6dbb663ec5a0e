"""Runs a kernel's IR for many programs at once, and hands each access to a subclass."""

from __future__ import annotations

import abc
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_triton_sim.accesses import addresses, operations, reductions, tiles
from pytest_triton_sim.accesses.kernel import ACCESSES, Kernel, passed_on, yielded
from pytest_triton_sim.accesses.limits import LIMITS, TooLarge, TooLong
from pytest_triton_sim.accesses.tiles import Array, Integers, Mask, Tile, Value
from pytest_triton_sim.compiler.ir.reader import Block, Op

#: Some of a scope's rows, with the values that they end up with.
Part = tuple[Integers, Sequence[Value]]


@dataclass(frozen=True, eq=False)
class Rows:
    """The programs that reach some code. In a loop, a program has a row for each round."""

    #: The number of each row's program, with the grid's first axis counting fastest.
    programs: Integers
    #: Each row's round in each loop around the code.
    rounds: dict[Op, Integers] = field(default_factory=dict)
    #: False under a condition that is unknown, where they only may reach it.
    is_certain: bool = True

    def __len__(self) -> int:
        return len(self.programs)

    def take(self, chosen: Integers) -> Rows:
        rounds = {loop: each[chosen] for loop, each in self.rounds.items()}
        return Rows(self.programs[chosen], rounds, self.is_certain)


@dataclass(eq=False)
class Scope:
    """The values of a block, in some rows."""

    rows: Rows
    parent: Scope | None = None
    #: The parent's row for each of these, unless they are the same.
    origins: Integers | None = None
    values: dict[int, Value] = field(default_factory=dict)

    def get(self, value: int) -> Value:
        if value not in self.values:
            found = self.parent.get(value) if self.parent else None
            self.values[value] = (
                found if self.origins is None else tiles.in_rows(found, self.origins)
            )
        return self.values[value]

    def get_all(self, values: Sequence[int]) -> list[Value]:
        return [self.get(value) for value in values]

    def inner(self, chosen: Integers, loop: Op | None = None, rounds: Array | int = 0) -> Scope:
        """A scope for some of these rows, which are then in these `rounds` of a `loop`."""
        rows = self.rows.take(chosen)
        if loop:
            rows.rounds[loop] = np.broadcast_to(rounds, len(chosen))
        return Scope(rows, self, chosen)

    def uncertain(self, loop: Op | None = None) -> Scope:
        inner = self.inner(np.arange(len(self.rows)), loop)
        return Scope(replace(inner.rows, is_certain=False), self)

    def in_each_row(self, value: int) -> Array | None:
        """A scalar's value in each row, unless it is unknown."""
        array = tiles.to_array(self.get(value), 0)
        return None if array is None else np.broadcast_to(array, len(self.rows))


class Walk(abc.ABC):
    """One run of a kernel. It computes only the `needed` values, and takes others as unknown."""

    #: The most rounds of a loop that are run one after another.
    dependent_rounds = LIMITS.dependent_rounds

    def __init__(self, kernel: Kernel, needed: Collection[int], widens: bool = False) -> None:
        self.kernel = kernel
        #: The operations whose int32 result did not fit, in order, each with its largest.
        self.wrapped: dict[Op, int] = {}
        self.steps_left = LIMITS.steps
        self._needed = needed
        #: Whether int32 results are kept whole, as if the kernel computed them in int64.
        self._widens = widens
        self._elements = 0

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
        scope, launch = Scope(Rows(programs)), self.kernel.launch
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
        self.steps_left -= 1
        if self.steps_left < 0:
            raise TooLong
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
        self._elements += sum(term.size for term in value.terms)
        if self._elements > LIMITS.elements_in_all:
            raise TooLarge(4)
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
        for number in range(self.dependent_rounds):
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


class Loop:
    """One `for` loop, in the rows that come to it."""

    def __init__(self, walk: Walk, op: Op, scope: Scope) -> None:
        self.op, self.scope = op, scope
        #: The number of rounds in each row.
        self.trips: Integers = np.zeros(len(scope.rows), np.int64)
        self._walk, self._body = walk, op.regions[0][0]
        #: The operations that step each needed variable, or None if it changes in another way.
        self._steps = {
            position: walk.kernel.steps_of(op, position)
            for position, variable in enumerate(self._body.arguments[1:])
            if walk.is_needed(variable)
        }

    def run(self) -> list[Value]:
        walk, scope = self._walk, self.scope
        start, end, step = map(scope.in_each_row, self.op.operands[:3])
        if start is None or end is None or step is None or (step <= 0).any():
            walk.run_block(self._body, scope.uncertain(self.op))
            return [None] * len(self.op.results)
        self.trips = np.maximum(-((start - end) // step), 0)
        if self.trips.max() <= walk.dependent_rounds and self._has_dependent_rounds():
            return self._run_in_turn()
        walk.run_rounds(self)
        return self._stepped(scope, self.trips, self.op.results)

    def run_together(self, rows: Integers, rounds: Integers) -> None:
        """Runs some rounds of some rows at once."""
        if len(rows):
            inner = self.scope.inner(rows, self.op, rounds)
            variables = self._stepped(inner, rounds, self._body.arguments[1:])
            self._walk.run_block(self._body, inner, [self._counter(inner, rounds), *variables])

    def _has_dependent_rounds(self) -> bool:
        """Whether a variable needs the round before, and could be known if that were run."""
        kernel, walk = self._walk.kernel, self._walk
        variables = (self._body.arguments[n + 1] for n, s in self._steps.items() if s is None)
        return any(all(map(walk.is_needed, kernel.feeding([each]))) for each in variables)

    def _run_in_turn(self) -> list[Value]:
        active, ended = np.arange(len(self.trips)), []
        carried = self.scope.get_all(self.op.operands[3:])
        for number in range(self.trips.max() + 1):
            goes_on = self.trips[active] > number
            if not goes_on.all():
                done, going = np.flatnonzero(~goes_on), np.flatnonzero(goes_on)
                ended.append((active[done], [tiles.in_rows(each, done) for each in carried]))
                active, carried = active[going], [tiles.in_rows(each, going) for each in carried]
            if len(active):
                inner = self.scope.inner(active, self.op, number)
                given = [self._counter(inner, np.array([number])), *carried]
                carried = self._walk.run_block(self._body, inner, given)
        return self._walk.merge(ended, self.scope, self.op.results)

    def _counter(self, scope: Scope, rounds: Integers) -> Value:
        start, step = scope.get(self.op.operands[0]), scope.get(self.op.operands[2])
        assert isinstance(start, Tile) and isinstance(step, Tile)
        return start + step * Tile((rounds,))

    def _stepped(self, scope: Scope, rounds: Integers, names: Sequence[int]) -> list[Value]:
        """The loop's variables after some rounds. Those that are not stepped evenly are unknown."""
        variables: list[Value] = [None] * len(names)
        for position, steps in self._steps.items():
            if steps is not None and self._walk.is_needed(names[position]):
                value = scope.get(self.op.operands[3 + position])
                for op in steps:
                    given = [self._operand(each, value, scope, rounds) for each in op.operands]
                    value = self._walk.compute(op, given)[0]
                variables[position] = value
        return variables

    def _operand(self, number: int, variable: Value, scope: Scope, rounds: Integers) -> Value:
        """An operand of a step that is taken `rounds` times at once."""
        if number >= self._body.arguments[0]:
            return variable
        step = scope.get(number)
        if not isinstance(step, Tile):
            return None
        return step * Tile((rounds.reshape(-1, *[1] * (step.terms[0].ndim - 1)),))
