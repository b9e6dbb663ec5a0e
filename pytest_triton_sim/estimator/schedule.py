"""Schedules the traces of one block on its cores, whose pipes wait for each other as the IR says.

The scalar unit issues in order and does not wait for the other pipes. Each of them works through
its own queue.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from pytest_triton_sim.estimator import operations
from pytest_triton_sim.estimator.costs import CostModel, price
from pytest_triton_sim.estimator.operations import Operation, Trace, TraceLoop

_CUBE_PIPES = ("MTE2", "MTE1", "CUBE", "FIXP")
_PIPES = ("SCALAR", "VECTOR", "MTE3", *_CUBE_PIPES)
#: A loop whose pace has not settled after this many rounds goes on at its latest pace.
_ROUNDS_TO_SETTLE = 24

#: The cycles at which an operation takes its pipe and leaves it.
BusyInterval = tuple[int, int, Operation]
PipeIntervals = list["BusyInterval | BusyLoop"]


class BusyLoop(NamedTuple):
    """Equal rounds on one pipe, `period` cycles apart. `body` counts from the start of a round."""

    start: int
    period: int
    times: int
    body: PipeIntervals


@dataclass(frozen=True)
class CoreSchedule:
    """When each pipe of one core is busy, in cycles from the start of its block.

    `stalls` are the cycles lost at barriers, at waits for another core and in cold loads.
    """

    busy: dict[str, PipeIntervals]
    elapsed: int
    stalls: Counter[Operation]
    has_unmatched_wait: bool


def schedule_block(
    traces: Sequence[Trace], costs: CostModel, count_steps: Callable[[int], None]
) -> list[CoreSchedule]:
    """A schedule for each trace. Of several, the first is Cube's and the others its Vectors'."""
    cores = [_CoreScheduler(costs, count_steps) for _ in traces]
    for vector in cores[1:]:
        vector.partners.append(cores[0])
        cores[0].partners.append(vector)
        cores[0].is_cube = True
    running = {core: core.run(trace) for core, trace in zip(cores, traces, strict=True)}
    while running:
        before = sum(core.signals_passed for core in cores), len(running)
        for core, steps in list(running.items()):
            if next(steps, "finished") == "finished":
                del running[core]
        if before == (sum(core.signals_passed for core in cores), len(running)):
            next(iter(running)).deadlocked = True
    return [CoreSchedule(dict(c.busy), c.drained("ALL"), c.stalls, c.unmatched) for c in cores]


def unroll(busy: PipeIntervals, origin: int = 0) -> Iterator[BusyInterval]:
    """Every interval of a pipe, in order. It is lazy, as a loop may have millions of rounds."""
    for each in busy:
        if isinstance(each, BusyLoop):
            for number in range(each.times):
                yield from unroll(each.body, origin + each.start + number * each.period)
        else:
            yield origin + each[0], origin + each[1], each[2]


class _CoreScheduler:
    def __init__(self, costs: CostModel, count_steps: Callable[[int], None]) -> None:
        self.price, self.count_steps = functools.cache(functools.partial(price, costs)), count_steps
        self.cold_penalty = costs.cold_load_cycles - costs.scalar_load_cycles
        #: When each pipe can start its next instruction, and when all that it started has landed.
        self.free, self.done = dict.fromkeys(_PIPES, 0), dict.fromkeys(_PIPES, 0)
        #: Each pipe's intervals in the current round, and the time from which they count.
        self.busy: defaultdict[str, PipeIntervals] = defaultdict(list)
        self.origin = dict(self.free)
        self.flags: defaultdict[object, deque[tuple[int, str]]] = defaultdict(deque)
        self.flags[operations.L0_FREE].extend([(0, "CUBE")] * 2)
        self.stalls: Counter[Operation] = Counter()
        self.warm_sites: set[int] = set()
        self.partners: list[_CoreScheduler] = []
        self.signals: defaultdict[tuple[_CoreScheduler, object], deque[int]] = defaultdict(deque)
        self.signals_passed = 0
        self.is_cube = self.deadlocked = self.unmatched = False

    def run(self, trace: Trace) -> Iterator[None]:
        """Schedules a trace. It yields while it waits for a signal that no partner has sent yet."""
        self.count_steps(len(trace))
        free, done, busy, origin = self.free, self.done, self.busy, self.origin
        for op in trace:
            if isinstance(op, TraceLoop):
                yield from self._loop(op)
                continue
            kind, pipe = op.kind, op.pipe
            if kind == "set_flag":
                self.flags[op.flag].append((self.drained(pipe), pipe))
            elif kind == "wait_flag":
                if raised := self.flags[op.flag]:
                    free[pipe] = max(free[pipe], raised.popleft()[0])
            elif kind == "barrier":
                self._barrier(op)
            elif kind == "wait_signal":
                yield from self._wait_signal(op)
            elif kind in ("signal", "signal_self"):
                self.signals_passed += 1
                for core in self.partners if kind == "signal" else [self]:
                    core.signals[self, op.flag].append(self.drained(pipe))
            else:
                cycles, latency = self.price(op)
                free[pipe] = end = max(free[pipe], free["SCALAR"]) + cycles
                if cycles:
                    busy[pipe].append((end - cycles - origin[pipe], end - origin[pipe], op))
                if kind != "load" or op.route != "gm_to_scalar":
                    done[pipe] = max(done[pipe], end + latency)
                elif op.site not in self.warm_sites:
                    self.warm_sites.add(op.site)
                    self.stalls[op] += self.cold_penalty
                    free[pipe] += self.cold_penalty

    def drained(self, pipe: str) -> int:
        """When all that has been issued to a pipe will have landed."""
        if pipe == "ALL":
            return max(*self.free.values(), *self.done.values())
        return max(self.done[pipe], self.free[pipe], self.free["SCALAR"])

    def _barrier(self, op: Operation) -> None:
        # A barrier is charged for the overlap that it prevents, not for the work ahead of it.
        free, drained = self.free, self.drained(op.pipe)
        if op.pipe == "ALL":
            self.stalls[op] += drained - max(free.values())
            free.update(dict.fromkeys(_PIPES, drained))
        else:
            self.stalls[op] += drained - max(free["SCALAR"], free[op.pipe])
            free[op.pipe] = drained

    def _wait_signal(self, op: Operation) -> Iterator[None]:
        own = self.signals[self, op.flag]
        queues = [own] if own else [self.signals[core, op.flag] for core in self.partners]
        while not all(queues) and not self.deadlocked:
            yield
        self.unmatched |= not all(queues)
        self.deadlocked = False
        self.signals_passed += 1
        arrival = max((queue.popleft() for queue in queues if queue), default=0)
        # Work is summed over pipes, so Cube's wait is too: it counts on each pipe that runs dry.
        starved = [max(0, arrival - self.drained(pipe)) for pipe in _CUBE_PIPES if self.is_cube]
        self.stalls[op] += max(0, arrival - self.free["SCALAR"], sum(starved))
        self.free["SCALAR"] = max(self.free["SCALAR"], arrival)

    def _loop(self, loop: TraceLoop) -> Iterator[None]:
        """Schedules rounds until their pace settles, and extrapolates the rest."""
        if self.partners and operations.couples_cores(loop):
            for _ in range(loop.times):
                yield from self._round(loop.body)
            return
        free, done, pace = self.free, self.done, None
        for rest in reversed(range(loop.times)):
            was_free, was_done, stalls = dict(free), dict(done), self.stalls.copy()
            busy_pipes = yield from self._round(loop.body)
            previous = pace
            pace = {p: (free[p] - was_free[p], done[p] - was_done[p]) for p in _PIPES}
            if pace == previous or loop.times - rest == _ROUNDS_TO_SETTLE:
                for pipe in busy_pipes:
                    start, period, times, body = cast("BusyLoop", self.busy[pipe].pop())
                    self.busy[pipe].append(BusyLoop(start, period, times + rest, body))
                for op, lost in (self.stalls - stalls).items():
                    self.stalls[op] += rest * lost
                self._advance(loop.body, rest, pace)
                return

    def _round(self, body: Trace) -> Generator[None, None, list[str]]:
        """Schedules one round. Returns the pipes that it kept busy, each ending in a `BusyLoop`."""
        outer, origin, began = self.busy, self.origin, dict(self.free)
        self.busy, self.origin = defaultdict(list), began
        yield from self.run(body)
        inner, self.busy, self.origin = self.busy, outer, origin
        for pipe, intervals in inner.items():
            start, period = began[pipe] - origin[pipe], self.free[pipe] - began[pipe]
            _append_round(outer[pipe], start, period, intervals)
        return list(inner)

    def _advance(self, body: Trace, rounds: int, pace: dict[str, tuple[int, int]]) -> None:
        """Moves each pipe's clocks on by so many rounds, and with them the flags of the loop."""
        before = {pipe: self.drained(pipe) for pipe in _PIPES}
        for pipe, (free, done) in pace.items():
            self.free[pipe] += rounds * free
            self.done[pipe] += rounds * done
        for flag in {op.flag for op in operations.count_operations(body) if op.kind == "set_flag"}:
            self.flags[flag] = deque(
                (time + self.drained(pipe) - before[pipe], pipe) for time, pipe in self.flags[flag]
            )


def _append_round(busy: PipeIntervals, start: int, period: int, body: PipeIntervals) -> None:
    """Appends a round, or counts it with the rounds before if it goes on in the same way."""
    if busy and isinstance(last := busy[-1], BusyLoop):
        end = last.start + last.period * last.times
        if (end, last.period, last.body) == (start, period, body):
            busy[-1] = BusyLoop(last.start, period, last.times + 1, body)
            return
    busy.append(BusyLoop(start, period, 1, body))
