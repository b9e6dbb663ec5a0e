"""The rows that reach a block, and the block's values in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_triton_sim.accesses import tiles
from pytest_triton_sim.accesses.tiles import Array, Integers, Value
from pytest_triton_sim.compiler.ir.reader import Op


@dataclass(frozen=True, eq=False)
class Rows:
    """The programs that reach some code. In a loop, a program has a row for each round."""

    #: The number of each row's program, with the grid's first axis counting fastest.
    programs: Integers
    #: Each row's round in each loop around the code.
    rounds: dict[Op, Integers] = field(default_factory=dict)
    #: False under a condition that is unknown, where they only may reach it.
    is_certain: bool = True
    #: How many rows each stands for. It is over 1 if some programs or rounds were left out.
    weight: float = 1

    @property
    def is_whole(self) -> bool:
        return self.weight == 1

    def __len__(self) -> int:
        return len(self.programs)

    def take(self, chosen: Integers) -> Rows:
        rounds = {loop: each[chosen] for loop, each in self.rounds.items()}
        return Rows(self.programs[chosen], rounds, self.is_certain, self.weight)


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
