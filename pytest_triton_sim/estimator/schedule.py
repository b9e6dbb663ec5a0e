"""Schedules the traces of one block on its cores, whose pipes wait for each other as the IR says.

The scalar unit issues in order and does not wait for the other pipes. Each of them works through
its own queue. The block has the chip to itself; `sharing` adds what other blocks cost it.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_triton_sim.chips import Architecture
from pytest_triton_sim.estimator import operations, steady
from pytest_triton_sim.estimator.costs import CostModel, price
from pytest_triton_sim.estimator.limits import DEFAULT_LIMITS, WalkLimits
from pytest_triton_sim.estimator.operations import InstructionTrace, Operation, TraceLoop
from pytest_triton_sim.estimator.steady import Checkpoint, LoopRun

#: The cycles at which an operation takes its pipe, and at which it has landed.
BusyInterval = tuple[int, int, Operation]


class Repeat(NamedTuple):
    """Rounds of a loop that were skipped because they repeat earlier ones."""

    #: The cycle at which the skipped rounds begin.
    start: int
    #: The cycles before `start` that repeat.
    period: int
    #: How often they repeat.
    times: int


@dataclass(frozen=True)
class CoreSchedule:
    """When each pipe of one core is busy, in cycles from the start of its block."""

    #: The busy times, except during the `repeats`.
    intervals: list[BusyInterval]
    repeats: list[Repeat]
    #: The cycle at which all pipes are done.
    elapsed: int
    #: The cycles of each operation, repeats included. No cycle of a pipe counts twice. A wait for a
    #: signal has the time for which the whole core idles. An unlock has the time under the lock.
    spent: Counter[Operation]
    #: Whether it waited for a signal that no core sends.
    has_unmatched_wait: bool


def schedule_block(
    traces: Sequence[InstructionTrace],
    costs: CostModel,
    count_steps: Callable[[int], None],
    limits: WalkLimits = DEFAULT_LIMITS,
) -> list[CoreSchedule]:
    """Schedules each trace. Of several, the first is Cube's and the others are its Vectors'."""
    pricing = functools.cache(functools.partial(price, costs))
    cores = [
        _CoreScheduler(trace, costs.architecture, pricing, count_steps, limits.longest_period)
        for trace in traces
    ]
    for vector in cores[1:]:
        vector.partners.append(cores[0])
        cores[0].partners.append(vector)
        cores[0].leads = True
    while running := [core for core in cores if core.stack]:
        moved = [core.run() for core in running]
        if not any(moved):
            running[0].deadlocked = True
    return [
        CoreSchedule(c.intervals, c.repeats, c.drained("ALL"), c.spent, c.unmatched) for c in cores
    ]


class _CoreScheduler:
    """Plays one core's trace, and keeps a clock for each of its pipes."""

    def __init__(
        self,
        trace: InstructionTrace,
        arch: Architecture,
        price: Callable[[Operation], tuple[int, int]],
        count_steps: Callable[[int], None],
        longest_period: int,
    ) -> None:
        self.price, self.count_steps, self.longest_period = price, count_steps, longest_period
        #: The loops that it is in, outermost first. The whole trace counts as a loop of one round.
        self.stack = [LoopRun(trace, 1)]
        #: When each pipe can start its next instruction.
        self.free = dict.fromkeys(arch.pipes, 0)
        #: When all that each pipe has started will have landed.
        self.done = dict.fromkeys(arch.pipes, 0)
        #: When each flag or signal that nobody has waited for yet was raised.
        self.raised: defaultdict[object, deque[int]] = defaultdict(deque)
        self.raised[operations.L0_FREE].extend([0] * arch.l0_parts)
        #: Each pipe's last operation, and the cycles that it was charged.
        self.latest: dict[str, tuple[Operation, int]] = {}
        self.intervals: list[BusyInterval] = []
        self.repeats: list[Repeat] = []
        self.spent: Counter[Operation] = Counter()
        #: The cores that it exchanges signals with.
        self.partners: list[_CoreScheduler] = []
        #: Whether it is the one that looks for the steady state of loops shared with its partners.
        self.leads = False
        #: Set when every core waits, so that this one gives up its wait.
        self.deadlocked = False
        #: Whether it has had to give one up.
        self.unmatched = False
        #: When it last took the lock.
        self.locked_at = 0

    def run(self) -> bool:
        """Goes on until the end, or a wait for a signal not yet sent. Returns whether it moved."""
        moved = False
        while self.stack:
            run = self.stack[-1]
            began = run.position
            stopped_at = self._issue(run)
            self.count_steps(run.position - began)
            moved |= run.position > began
            if isinstance(stopped_at, Operation):
                break
            if stopped_at is not None:
                self.stack.append(LoopRun(stopped_at.body, stopped_at.times, stopped_at.coupled))
            else:
                moved = True
                run.position, run.left = 0, run.left - 1
            self._skip_steady_rounds(self.stack[-1])
            if not self.stack[-1].left:
                self.stack.pop()
        return moved

    def _issue(self, run: LoopRun) -> Operation | TraceLoop | None:
        """Issues the rest of a round. Returns the inner loop or the wait that it stops at."""
        free, done, raised, body = self.free, self.done, self.raised, run.body
        price, spent = self.price, self.spent
        for position in range(run.position, len(body)):
            op = body[position]
            if isinstance(op, TraceLoop):
                run.position = position + 1
                return op
            kind, pipe = op.kind, op.pipe
            # Half of all operations are flags. They cost nothing, and looking that up is slow.
            cycles, latency = (0, 0) if kind in ("set_flag", "wait_flag") else price(op)
            if cycles:
                start = max(free[pipe], free["SCALAR"])
                free[pipe] = start + cycles
                if (landed := start + cycles + latency) > done[pipe]:
                    start = max(start, done[pipe])
                    self.intervals.append((start, landed, op))
                    spent[op] += landed - start
                    done[pipe], self.latest[pipe] = landed, (op, landed - start)
            elif kind == "set_flag":
                raised[op.flag].append(self.drained(pipe))
            elif kind == "wait_flag":
                if times := raised[op.flag]:
                    free[pipe] = max(free[pipe], times.popleft())
            elif kind == "barrier":
                self._barrier(op, early=latency)
            elif kind == "wait_signal":
                if not self._wait_signal(op):
                    run.position = position
                    return op
            elif kind in ("signal", "signal_self"):
                for core in self.partners if kind == "signal" else [self]:
                    core.raised[self, op.flag].append(self.drained(pipe) + latency)
            elif kind == "lock":
                self.locked_at = free["SCALAR"]
            elif kind == "unlock":
                self.spent[op] += free["SCALAR"] - self.locked_at
        run.position = len(body)
        return None

    def drained(self, pipe: str) -> int:
        """When all that has been issued to a pipe will have landed."""
        if pipe == "ALL":
            return max(*self.free.values(), *self.done.values())
        return max(self.done[pipe], self.free[pipe], self.free["SCALAR"])

    def _barrier(self, op: Operation, early: int) -> None:
        """Holds a pipe until that many cycles before all that it has started has landed."""
        free, drained = self.free, self.drained(op.pipe) - early
        if op.pipe == "ALL":
            free.update(dict.fromkeys(free, drained))
        elif (lost := drained - max(free["SCALAR"], free[op.pipe])) > 0:
            # The latency that the next instruction would have hidden is the barrier's cost.
            last, charged = self.latest[op.pipe]
            self.spent[last] -= min(lost, charged)
            self.spent[op] += min(lost, charged)
            free[op.pipe] = drained

    def _wait_signal(self, op: Operation) -> bool:
        """Takes the signal from every core that must send it. Returns False if one has not yet."""
        own = self.raised[self, op.flag]
        queues = [own] if own else [self.raised[core, op.flag] for core in self.partners]
        if not (all(queues) or self.deadlocked):
            return False
        self.unmatched |= not all(queues)
        self.deadlocked = False
        arrival = max((queue.popleft() for queue in queues if queue), default=0)
        self.spent[op] += max(0, arrival - self.drained("ALL"))
        self.free["SCALAR"] = max(self.free["SCALAR"], arrival)
        return True

    def _skip_steady_rounds(self, run: LoopRun) -> None:
        """Is called between two rounds of a loop. Once their timing repeats, it skips ahead."""
        shared = run.coupled and bool(self.partners)
        if not run.left or (shared and not self.leads) or run.left + len(run.history) < 2:
            return
        cores = [self, *self.partners] if shared else [self]
        for partner in cores[1:]:
            partner.run()
        run.history.append([core._checkpoint() for core in cores])
        if found := steady.find_period(run.history, self.longest_period):
            earlier, times = found
            for core, before, now in zip(cores, earlier, run.history[-1], strict=True):
                core._repeat(before, now, times)
            run.history.clear()

    def _checkpoint(self) -> Checkpoint:
        queued = {flag: len(times) for flag, times in self.raised.items() if times}
        times = [time for flag in queued for time in self.raised[flag]]
        clocks = (*self.free.values(), *self.done.values(), *times)
        positions, left = [run.position for run in self.stack], [run.left for run in self.stack]
        latest = {pipe: op for pipe, (op, _) in self.latest.items()}
        return Checkpoint(
            tuple(self.stack), positions, left, latest, queued, clocks, self.spent.copy()
        )

    def _repeat(self, before: Checkpoint, now: Checkpoint, times: int) -> None:
        """Repeats all that happened between two checkpoints, that many times."""
        start = self.drained("ALL")
        clocks: Iterator[int] = (
            new + times * (new - old) for old, new in zip(before.clocks, now.clocks, strict=True)
        )
        for pipes in (self.free, self.done):
            pipes.update({pipe: next(clocks) for pipe in pipes})
        for flag, length in now.queued.items():
            self.raised[flag] = deque(next(clocks) for _ in range(length))
        for op, cycles in now.spent.items():
            self.spent[op] += times * max(0, cycles - before.spent[op])
        for run, rounds in zip(self.stack, steady.rounds_between(before, now), strict=True):
            run.left -= times * rounds
        self.repeats.append(Repeat(start, (self.drained("ALL") - start) // times, times))
