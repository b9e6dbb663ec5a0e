"""How much work goes into one launch's account. Work is counted, so results repeat."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class AccountLimits:
    #: Programs that are followed. A device takes fewer, unless the compiler loops over the grid.
    programs: int = 2**18
    #: Rows in a loop. Beyond it each program keeps its first and last rounds, where an affine
    #: address has its extremes.
    rows: int = 2**16
    #: The same for a loop that stores, when the tuner needs to know all that is written.
    storing_rows: int = 2**20
    #: Numbers in one value, or boxes in one access. Only addresses that are not affine get near
    #: it. Beyond it the walk starts again with fewer rows.
    elements: int = 2**20
    #: The same for all the values of a walk, which are kept until it ends.
    elements_in_all: int = 2**25
    #: Rounds of a loop that are run one after another, as each needs the one before.
    dependent_rounds: int = 64
    #: Operations in one walk.
    steps: int = 100_000
    #: A count of one tensor's bytes leaves nothing out. It takes so many rows at a time, or fewer
    #: if a value would have more numbers than `counting_value`.
    counting_rows: int = 2**14
    counting_value: int = 2**17
    #: Its operations, and the numbers in all its values. Either takes a few seconds.
    counting_steps: int = 2**18
    counting_elements: int = 2**28
    #: The earliest runs of a storage's accesses, which show where cores meet. Later ones are
    #: taken to be like them.
    requests: int = 2**15
    #: The lanes that are put through a core's cache, which are many times what it holds.
    cached_lanes: int = 2**13


LIMITS = AccountLimits()


class TooLarge(Exception):
    """A value would have `factor` times as many numbers as it may."""

    def __init__(self, factor: float) -> None:
        super().__init__(factor)
        self.factor = factor


class TooLong(Exception):
    """A walk has run out of steps."""


@dataclass
class Budget:
    """What some walks may still do."""

    steps: int = LIMITS.steps
    elements: int = LIMITS.elements_in_all
    dependent_rounds: int = LIMITS.dependent_rounds

    def spend(self, steps: int = 0, elements: int = 0) -> None:
        self.steps -= steps
        self.elements -= elements
        if self.steps < 0:
            raise TooLong
        if self.elements < 0:
            raise TooLarge(4)


def check_size(elements: int) -> None:
    if elements > LIMITS.elements:
        raise TooLarge(elements / LIMITS.elements)
