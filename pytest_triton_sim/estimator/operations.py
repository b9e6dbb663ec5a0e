"""Unpriced operations, and the traces that list them: what one core issues for one block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

#: The flag by which MMAD hands one part of L0A and L0B back to MTE1.
L0_FREE = ("CUBE", "MTE1", "L0")

#: A `chained_vector` is one whose result the next instruction needs.
TileKind = Literal["transfer", "mmad", "vector", "chained_vector"]
#: A `call` is the scalar code with which a template sets up its instructions. `global_bytes` is
#: what scalar accesses move: it is no instruction, and makes no row.
ScalarKind = Literal["arithmetic", "call", "load", "store", "global_bytes", "unknown"]
SyncKind = Literal[
    "set_flag", "wait_flag", "barrier", "signal", "signal_self", "wait_signal", "lock", "unlock"
]


class Operation(NamedTuple):
    """The work of one instruction. Equal work gives equal tuples, so they can be counted."""

    kind: TileKind | ScalarKind | SyncKind
    #: The number of the IR op that it comes from.
    site: int
    #: The simulator's name for the instruction. It is empty if there is no instruction.
    instr: str
    #: The pipe that runs it.
    pipe: str
    #: From where to where it moves data, as in `gm_to_ub`.
    route: str = ""
    #: The bytes that it moves.
    size: int = 0
    #: The number of contiguous pieces in which it moves them.
    bursts: int = 0
    #: The number of the launch's storage at the global end. The compiler's workspace has none.
    storage: int | None = None
    #: Vector repeats, steps of Cube, scalar instructions, or the axes of a call's tiles.
    repeats: int = 0
    #: The type of its elements, as in `f32`.
    element: str = ""
    #: The elements that it computes, or moves through UB. For Cube, the multiply-adds.
    elements: int = 0
    #: How many of the scalar instructions multiply, divide or work on floats.
    multiplies: int = 0
    #: How often it is issued. That is more than once where a library call loops.
    calls: int = 1
    #: What pairs a flag or a signal with the wait for it.
    flag: object = None
    #: Whether a transfer's bursts are cut only by gaps in UB, and lie together in global memory.
    padded: bool = False
    #: The rows, depth and columns of a multiply.
    shape: tuple[int, ...] = ()
    #: The bytes in global memory from the start of one burst to that of the next.
    pitch: int = 0
    #: The part of a scalar load's runs that miss the core's cache.
    missed: float = 1

    @property
    def reads_global(self) -> bool:
        return self.route.startswith("gm")

    @property
    def writes_global(self) -> bool:
        return self.route.endswith("gm")


class TraceLoop(NamedTuple):
    """Rounds of a loop that all do the same work, listed once."""

    #: The number of rounds.
    times: int
    #: The work of one round.
    body: InstructionTrace
    #: Whether it signals another core or waits for one, so that its pace depends on that core.
    coupled: bool = False
    #: Whether it is one program: a round of the loop that the compiler made of the grid.
    is_program: bool = False


#: What one core issues for one block, in order.
InstructionTrace = tuple["Operation | TraceLoop", ...]
#: Gives another operation in the place of one, or None to leave it out.
Rewrite = Callable[[Operation], Operation | None]


def scalar_load(site: int, space: str, times: int = 1) -> Operation:
    return Operation("load", site, "LD_XD_XN", "SCALAR", f"{space}_to_scalar", calls=times)


def scalar_store(site: int, space: str, times: int = 1) -> Operation:
    return Operation("store", site, "ST_XD_XN", "SCALAR", f"scalar_to_{space}", calls=times)


def global_bytes(access: Operation, size: int, storage: int | None) -> Operation:
    """Records the bytes of global memory that a scalar load or store moves."""
    return Operation("global_bytes", access.site, "", "SCALAR", access.route, size, 0, storage)


def call(site: int, axes: int) -> Operation:
    return Operation("call", site, "CALL", "SCALAR", repeats=axes)


def barrier(site: int, pipe: str) -> Operation:
    return Operation("barrier", site, "BAR", pipe)


def hand_over(site: int, source: str, target: str) -> list[Operation]:
    """The flag by which a template makes one pipe wait for another."""
    return [set_flag(site, source, target, "library"), wait_flag(site, source, target, "library")]


def set_flag(site: int, source: str, target: str, number: Any) -> Operation:
    return Operation("set_flag", site, "SET_FLAG", source, flag=(source, target, number))


def wait_flag(site: int, source: str, target: str, number: Any) -> Operation:
    return Operation("wait_flag", site, "WAIT_FLAG", target, flag=(source, target, number))


def count_operations(trace: InstructionTrace) -> Counter[Operation]:
    """How often each operation runs, loops included."""
    counts: Counter[Operation] = Counter()
    for item, occurrences in Counter(trace).items():
        if isinstance(item, Operation):
            counts[item] += occurrences
        else:
            for operation, inner in count_operations(item.body).items():
                counts[operation] += inner * item.times * occurrences
    return counts


def rewrite_trace(trace: InstructionTrace, rewrite: Rewrite) -> InstructionTrace:
    rewritten: list[Operation | TraceLoop] = []
    for item in trace:
        if isinstance(item, TraceLoop):
            body = rewrite_trace(item.body, rewrite)
            signals = (e.coupled if isinstance(e, TraceLoop) else "signal" in e.kind for e in body)
            rewritten.append(item._replace(body=body, coupled=item.coupled and any(signals)))
        elif new := rewrite(item):
            rewritten.append(new)
    return tuple(rewritten)


def rewrite_counts(counts: Counter[Operation], rewrite: Rewrite) -> Counter[Operation]:
    rewritten: Counter[Operation] = Counter()
    for op, times in counts.items():
        if new := rewrite(op):
            rewritten[new] += times
    return rewritten


def scheduling_steps(trace: InstructionTrace) -> int:
    """About how many steps the scheduler takes for a trace. Most loops settle in three rounds."""
    loops = [each for each in trace if isinstance(each, TraceLoop)]
    return len(trace) + sum(scheduling_steps(loop.body) * min(loop.times, 3) for loop in loops)
