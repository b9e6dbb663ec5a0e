"""Plays the traces of one block on its cores, whose pipes wait for each other as the IR says.

The scalar unit issues in order and does not wait for the other pipes. Each of them works through
its own queue.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pytest_triton_sim.estimator import costs
from pytest_triton_sim.estimator.trace import L0_FREE, Event, Kind, Repeat, Trace, count

_CUBE_PIPES = ("MTE2", "MTE1", "CUBE", "FIXP")
_PIPES = ("SCALAR", "VECTOR", "MTE3", *_CUBE_PIPES)
_BETWEEN_CORES = (Kind.SIGNAL_PARTNER, Kind.AWAIT_SIGNAL)
#: A loop whose pace has not settled after this many rounds goes on at its latest pace.
_ROUNDS_TO_SETTLE = 24


@dataclass(frozen=True)
class Played:
    """`stalls` are the cycles lost at barriers, at waits for another core and in cold loads."""

    elapsed: int
    stalls: Counter[Event]
    unanswered: bool


def play(traces: Sequence[Trace], spend: Callable[[int], None]) -> list[Played]:
    """With several traces, the first is Cube's and the others are its Vector cores'."""
    cores = [_Core(spend) for _ in traces]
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
            next(iter(running)).give_up = True
    return [Played(core.finish(), core.stalls, core.unanswered) for core in cores]


def length(trace: Trace) -> int:
    """About how many events playing a trace takes."""
    repeats = [each for each in trace if isinstance(each, Repeat)]
    return len(trace) + sum(length(r.body) * (r.times if _is_coupled(r) else 3) for r in repeats)


def _is_coupled(repeat: Repeat) -> bool:
    """A loop that signals another core or waits for it has no pace of its own."""
    return any(
        _is_coupled(each) if isinstance(each, Repeat) else each.kind in _BETWEEN_CORES
        for each in repeat.body
    )


class _Core:
    def __init__(self, spend: Callable[[int], None]) -> None:
        self.spend = spend
        #: When each pipe can start its next instruction, and when all that it started has landed.
        self.free = dict.fromkeys(_PIPES, 0)
        self.done = dict.fromkeys(_PIPES, 0)
        self.flags: defaultdict[object, deque[tuple[int, str]]] = defaultdict(deque)
        self.flags[L0_FREE].extend([(0, "CUBE")] * 2)
        self.stalls: Counter[Event] = Counter()
        self.warm: set[int] = set()
        self.partners: list[_Core] = []
        self.signals: defaultdict[tuple[_Core, object], deque[int]] = defaultdict(deque)
        self.signals_passed = 0
        self.is_cube = self.give_up = self.unanswered = False

    def finish(self) -> int:
        return max(*self.free.values(), *self.done.values())

    def run(self, trace: Trace) -> Iterator[None]:
        """Yields while it waits for a signal that no partner has sent yet."""
        self.spend(len(trace))
        free, done = self.free, self.done
        for event in trace:
            if isinstance(event, Repeat):
                yield from self._repeat(event)
                continue
            kind, pipe = event.kind, event.pipe
            if kind is Kind.RUN:
                free[pipe] = end = max(free[pipe], free["SCALAR"]) + event.busy
                done[pipe] = max(done[pipe], end + event.latency)
            elif kind is Kind.SET:
                self.flags[event.flag].append((self._drained(pipe), pipe))
            elif kind is Kind.WAIT:
                if raised := self.flags[event.flag]:
                    free[pipe] = max(free[pipe], raised.popleft()[0])
            elif kind is Kind.BARRIER:
                self._barrier(event)
            elif kind is Kind.GLOBAL_LOAD:
                self._load(event)
            elif kind is Kind.AWAIT_SIGNAL:
                yield from self._await(event)
            else:
                self.signals_passed += 1
                for core in self.partners if kind is Kind.SIGNAL_PARTNER else [self]:
                    core.signals[self, event.flag].append(self._drained(pipe))

    def _drained(self, pipe: str) -> int:
        if pipe == "ALL":
            return self.finish()
        return max(self.done[pipe], self.free[pipe], self.free["SCALAR"])

    def _barrier(self, event: Event) -> None:
        # A barrier is charged for the overlap that it prevents, not for the work ahead of it.
        pipes = _PIPES if event.pipe == "ALL" else (event.pipe,)
        ready = max(self.free["SCALAR"], *(self.free[pipe] for pipe in pipes))
        drained = self._drained(event.pipe)
        self.stalls[event] += drained - ready
        self.free.update(dict.fromkeys(pipes, drained))

    def _load(self, event: Event) -> None:
        self.free["SCALAR"] += event.busy
        if event.site not in self.warm:
            self.warm.add(event.site)
            self.stalls[event] += costs.SCALAR_COLD_LOAD - costs.SCALAR_LOAD
            self.free["SCALAR"] += costs.SCALAR_COLD_LOAD - costs.SCALAR_LOAD

    def _await(self, event: Event) -> Iterator[None]:
        own = self.signals[self, event.flag]
        queues = [own] if own else [self.signals[core, event.flag] for core in self.partners]
        while not all(queues) and not self.give_up:
            yield
        self.unanswered |= not all(queues)
        self.give_up = False
        self.signals_passed += 1
        arrival = max((queue.popleft() for queue in queues if queue), default=0)
        # Work is summed over pipes, so Cube's wait is too: it counts on each pipe that runs dry.
        starved = [max(0, arrival - self._drained(pipe)) for pipe in _CUBE_PIPES if self.is_cube]
        self.stalls[event] += max(0, arrival - self.free["SCALAR"], sum(starved))
        self.free["SCALAR"] = max(self.free["SCALAR"], arrival)

    def _repeat(self, repeat: Repeat) -> Iterator[None]:
        if self.partners and _is_coupled(repeat):
            for _ in range(repeat.times):
                yield from self.run(repeat.body)
            return
        pace = None
        for played in range(1, repeat.times + 1):
            free, done, stalls = dict(self.free), dict(self.done), self.stalls.copy()
            yield from self.run(repeat.body)
            previous, pace = pace, (_gains(self.free, free), _gains(self.done, done))
            if pace == previous or played == _ROUNDS_TO_SETTLE:
                self._skip(repeat.times - played, *pace, self.stalls - stalls, repeat.body)
                return

    def _skip(
        self,
        rounds: int,
        free: dict[str, int],
        done: dict[str, int],
        stalls: Counter[Event],
        body: Trace,
    ) -> None:
        before = {pipe: self._drained(pipe) for pipe in _PIPES}
        for pipe in _PIPES:
            self.free[pipe] += rounds * free[pipe]
            self.done[pipe] += rounds * done[pipe]
        for event, lost in stalls.items():
            self.stalls[event] += rounds * lost
        for flag in {event.flag for event in count(body) if event.kind is Kind.SET}:
            self.flags[flag] = deque(
                (time + self._drained(pipe) - before[pipe], pipe) for time, pipe in self.flags[flag]
            )


def _gains(now: dict[str, int], before: dict[str, int]) -> dict[str, int]:
    return {pipe: now[pipe] - before[pipe] for pipe in now}
