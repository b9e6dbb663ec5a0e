"""Notes what the running launch does, besides its values: its coverage, and what may differ."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Literal, NamedTuple

from pytest_triton_sim.launch.values import is_triton_name

#: The namespace of each running jit function has this name.
MARK = "__interpreted__"
#: What a device may compute in another way: a cast of a float that its new type cannot hold, the
#: rounding of a tie, and a sum of booleans.
Doubt = Literal["cast", "tie", "booleans"]


class Covered(NamedTuple):
    """A `CoveragePoint`, by its place in a file.

    For `programs` the line is the grid's axis, and for a `flag` the file is its name and value.
    """

    kind: str
    file: str
    line: int


@dataclass
class Observations:
    #: Whether each `Doubt` is computed in the other way that a device might take.
    takes_other_way: bool = False
    coverage: set[Covered] = field(default_factory=set)
    #: The file and line of the first of each doubt.
    doubts: dict[Doubt, tuple[str, int]] = field(default_factory=dict)
    #: The relative size of the last place of the coarsest type that a value was rounded to.
    epsilon: float = 0
    #: The number of the running program, counting from 1, and the statements that it has run.
    program: int = 0
    statements: set[Covered] = field(default_factory=set)

    def start_launch(self, grid: tuple[int, ...]) -> None:
        self.coverage = {Covered("programs", "", axis) for axis in range(3) if grid[axis] > 1}
        self.doubts, self.epsilon, self.program = {}, 0, 0

    def start_program(self) -> None:
        self.program += 1
        self.statements = set()

    def note_statement(self, file: str, line: int) -> None:
        first = Covered("line", file, line)
        self.coverage.add(first._replace(kind="again") if first in self.statements else first)
        self.statements.add(first)

    def note_round(self, file: str, line: int, earlier: int) -> int:
        """Counts a round of the loop on a line."""
        if earlier == 1:
            self.coverage.add(Covered("round", file, line))
        return earlier + 1

    def note_partial_mask(self) -> None:
        self.coverage.add(Covered("mask", *_users_line()))

    def doubt(self, kind: Doubt) -> bool:
        """Notes a doubtful operation. Returns whether to compute it in the other way."""
        self.doubts.setdefault(kind, _users_line())
        return self.takes_other_way


seen = Observations()


def is_users(frame: FrameType) -> bool:
    """Whether a frame is that of a jit function that is not Triton's own."""
    return MARK in frame.f_globals and not is_triton_name(frame.f_globals["__name__"])


def _users_line() -> tuple[str, int]:
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
