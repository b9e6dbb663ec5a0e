"""Unpriced operations, and the traces that list them: what one core issues for one block."""

from __future__ import annotations

from collections import Counter
from typing import Any, Literal, NamedTuple

#: UB is addressed in blocks of this many bytes.
UB_BLOCK_BYTES = 32
#: The flag by which MMAD hands one of the two halves of L0A and L0B back to MTE1.
L0_FREE = ("CUBE", "MTE1", "L0")

#: A `chained_vector` is one whose result the next instruction needs.
TileKind = Literal["transfer", "mmad", "vector", "chained_vector", "set_mask"]
#: `global_bytes` is what scalar accesses move. It is no instruction, and makes no row.
ScalarKind = Literal["arithmetic", "load", "store", "global_bytes", "unknown"]
SyncKind = Literal["set_flag", "wait_flag", "barrier", "signal", "signal_self", "wait_signal"]


class Operation(NamedTuple):
    """One instruction's work, from the IR op numbered `site`. Equal work gives equal tuples."""

    kind: TileKind | ScalarKind | SyncKind
    site: int
    instr: str
    pipe: str
    #: From where to where, as in `gm_to_ub`. A transfer moves `size` bytes in contiguous `bursts`.
    route: str = ""
    size: int = 0
    bursts: int = 0
    #: Vector repeats, steps of Cube, or scalar instructions.
    repeats: int = 0
    #: The type and the number of the elements computed. Cube's are multiply-adds.
    element: str = ""
    elements: int = 0
    #: How many of the scalar instructions multiply, divide or work on floats.
    multiplies: int = 0
    #: More than one where a library call loops.
    calls: int = 1
    flag: object = None


class TraceLoop(NamedTuple):
    """Rounds of a loop that all do the same work, listed once."""

    times: int
    body: Trace


Trace = tuple["Operation | TraceLoop", ...]


def scalar_load(site: int, space: str, times: int = 1) -> Operation:
    return Operation("load", site, "LD_XD_XN", "SCALAR", f"{space}_to_scalar", calls=times)


def scalar_store(site: int, space: str, times: int = 1) -> Operation:
    return Operation("store", site, "ST_XD_XN", "SCALAR", f"scalar_to_{space}", calls=times)


def global_bytes(access: Operation, size: int) -> Operation:
    return Operation("global_bytes", access.site, "", "SCALAR", access.route, size)


def set_flag(site: int, source: str, target: str, number: Any) -> Operation:
    return Operation("set_flag", site, "SET_FLAG", source, flag=(source, target, number))


def wait_flag(site: int, source: str, target: str, number: Any) -> Operation:
    return Operation("wait_flag", site, "WAIT_FLAG", target, flag=(source, target, number))


def count_operations(trace: Trace) -> Counter[Operation]:
    """How often each operation runs, loops included."""
    counts: Counter[Operation] = Counter()
    for item, occurrences in Counter(trace).items():
        if isinstance(item, Operation):
            counts[item] += occurrences
        else:
            for operation, inner in count_operations(item.body).items():
                counts[operation] += inner * item.times * occurrences
    return counts


def couples_cores(loop: TraceLoop) -> bool:
    """Whether a loop signals another core or waits for it. If so, it has no pace of its own."""
    kinds = ("signal", "wait_signal")
    return any(couples_cores(x) if isinstance(x, TraceLoop) else x.kind in kinds for x in loop.body)


def scheduling_steps(trace: Trace) -> int:
    """About how many steps the scheduler takes for a trace. Most loops settle in three rounds."""
    loops = [each for each in trace if isinstance(each, TraceLoop)]
    inner = (scheduling_steps(x.body) * (x.times if couples_cores(x) else 3) for x in loops)
    return len(trace) + sum(inner)


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)
