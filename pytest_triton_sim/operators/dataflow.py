"""Follows the values that an operator's steps hand to each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_triton_sim.model import Use
from pytest_triton_sim.operators.steps import PricedStep


@dataclass(eq=False)
class Value:
    """What one step has written into one tensor. Steps are known by their numbers."""

    writer: int
    use: Use
    readers: list[int] = field(default_factory=list)
    #: The step that writes all of it anew, if one does.
    overwriter: int | None = None
    #: Whether something needs it after the forward or backward pass that has written it.
    is_output: bool = False
    #: Whether a later kernel writes over it in part, and other inputs may leave other parts.
    shows_through: bool = False


class Read(NamedTuple):
    use: Use
    #: The values in it. There are none in an input of the operator.
    sources: list[Value]


class Dataflow:
    def __init__(self, steps: Sequence[PricedStep], lasting: Collection[int]) -> None:
        """`lasting` are the storages that outlast the call: those that are given or kept."""
        self.steps = steps
        #: For each step: what it reads, and what it writes.
        self.reads: list[list[Read]] = []
        self.writes: list[list[Value]] = []
        #: For each step: the steps that must come before it, and those that must come after it.
        #: Each set is a number with a bit for each step.
        self._before = [0] * len(steps)
        self._after = [0] * len(steps)
        current: dict[int, list[Value]] = defaultdict(list)
        for number in range(len(steps)):
            self._add(number, current)
        for number in reversed(range(len(steps))):
            self._add_to_sources(number)
            for value in self.writes[number]:
                value.is_output = self._is_output(value, lasting)

    def has_step_between(self, group: Collection[int]) -> bool:
        """Whether another step needs a result of a group's, and gives the group one in turn."""
        before = after = own = 0
        for number in group:
            before |= self._before[number]
            after |= self._after[number]
            own |= 1 << number
        return bool(before & after & ~own)

    def crossing(self, group: Collection[int]) -> list[Use]:
        """What some steps would still read and write if they were one."""
        uses = []
        for number in group:
            for use, sources in self.reads[number]:
                own = sum(value.use.size for value in sources if value.writer in group)
                is_own = sources and all(value.writer in group for value in sources)
                if own < use.size and not is_own:
                    uses.append(use._replace(size=use.size - own))
            uses += (each.use for each in self.writes[number] if not self.stays_in(each, group))
        return uses

    def stays_in(self, value: Value, group: Collection[int]) -> bool:
        """Whether only these steps need a value."""
        return not value.is_output and all(reader in group for reader in value.readers)

    def _add(self, number: int, current: dict[int, list[Value]]) -> None:
        step = self.steps[number]
        reads = [
            Read(use, [each for each in current[use.storage] if each.use.overlaps(use)])
            for use in step.reads
        ]
        for value in {value for read in reads for value in read.sources}:
            value.readers.append(number)
            self._before[number] |= self._before[value.writer] | 1 << value.writer
        for use in step.writes:
            for value in current[use.storage]:
                if use.parameter in step.may_skip:
                    value.shows_through |= value.use.overlaps(use)
                elif _covers(use, value.use):
                    value.overwriter = number
            current[use.storage] = [x for x in current[use.storage] if x.overwriter is None]
        self.reads.append(reads)
        self.writes.append([Value(number, use) for use in step.writes])
        for value in self.writes[-1]:
            current[value.use.storage].append(value)

    def _add_to_sources(self, number: int) -> None:
        for writer in {value.writer for read in self.reads[number] for value in read.sources}:
            self._after[writer] |= self._after[number] | 1 << number

    def _is_output(self, value: Value, lasting: Collection[int]) -> bool:
        def is_in_other_pass(number: int) -> bool:
            one, other = self.steps[number].action, self.steps[value.writer].action
            return one.is_backward != other.is_backward

        if value.shows_through or any(map(is_in_other_pass, value.readers)):
            return True
        if value.overwriter is not None and not is_in_other_pass(value.overwriter):
            return False
        # What no step reads was written for somebody.
        return value.use.storage in lasting or not value.readers


def _covers(write: Use, earlier: Use) -> bool:
    """Whether a write leaves nothing of an earlier one."""
    is_dense = write.size == write.end - write.start
    is_around = write.start <= earlier.start and earlier.end <= write.end
    is_same = (write.start, write.end, write.size) == (earlier.start, earlier.end, earlier.size)
    return is_same or (is_dense and is_around)
