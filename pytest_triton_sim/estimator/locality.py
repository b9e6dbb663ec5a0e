"""Reads from the account of accesses what a launch's addresses mean for its time.

The account has the accesses of the source, and the walk has the compiler's. They differ where the
compiler drops a mask, or has both Vector cores make one load. The walk's bytes tell which it is.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pytest_triton_sim.accesses import lines
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.limits import TooLarge
from pytest_triton_sim.chips import Architecture
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.sites import Sites
from pytest_triton_sim.launch.spec import Launch


@dataclass(frozen=True)
class Locality:
    """How a launch's accesses lie in one storage. A figure is None if its addresses are unknown."""

    #: The bytes that the launch's tensors span. They may be views of a large pool.
    size: int
    #: The size of all the lines of L2 that it reads, and of those that it writes.
    read_lines: int | None = None
    written_lines: int | None = None
    #: The part of its transfers' requests that wait for each other at a line.
    queued: float | None = None
    #: The size of the lines that its source asks to read, which leaves out masked lanes.
    asked_lines: int | None = None


@dataclass(frozen=True)
class ScalarLoads:
    """How the loads lie that one site makes with the scalar unit."""

    #: The part that misses the core's cache.
    missed: float
    #: The source's access, and its lanes.
    access: Access
    lanes: int

    def reach(self) -> int | None:
        """The most bytes from a row's lowest lane to its highest, if their addresses are known."""
        boxes = lines.as_one_run_a_row(self.access).boxes
        return int(boxes.lengths.max()) if boxes else None

    def queued(self, cores: int, line_bytes: int) -> float:
        """How many requests would wait for each other at a line, if transfers made the loads."""
        joined = lines.as_one_run_a_row(self.access)
        return lines.queued_requests([joined], cores, line_bytes) if joined.boxes else 0


def read_localities(
    launch: Launch,
    account: Account | None,
    totals: Counter[Operation],
    cores: int,
    arch: Architecture,
) -> tuple[Locality, ...]:
    """The locality of each of the launch's storages."""
    localities = []
    for storage, size in enumerate(_reachable_bytes(launch)):
        ops = {op: times for op, times in totals.items() if op.storage == storage}
        if account is None or not account.has_ended or not ops:
            localities.append(Locality(size))
            continue
        accesses = [each for each in account.accesses if each.storage == storage]
        asked, writes = ([x for x in accesses if x.writes == each] for each in (False, True))
        moved = sum(op.size * times for op, times in ops.items() if op.reads_global)
        reads, asked_lines = _as_compiled(asked, moved, account), _bytes_in_lines(asked, arch)
        localities.append(
            Locality(
                size,
                read_lines=asked_lines if reads is asked else _bytes_in_lines(reads, arch),
                written_lines=_bytes_in_lines(writes, arch),
                queued=_queued_part([*reads, *writes], ops, cores, arch),
                asked_lines=asked_lines,
            )
        )
    return tuple(localities)


def line_requests(op: Operation, line_bytes: int) -> int:
    """How many lines a transfer asks for, at least. Scalar accesses go through a cache."""
    return max(op.calls, op.size // line_bytes) if op.kind == "transfer" else 0


def read_scalar_loads(
    account: Account, ops: Iterable[Operation], sites: Sites, arch: Architecture
) -> dict[int, ScalarLoads]:
    """Describes each site of scalar loads from global memory."""
    found, kernel = {}, account.kernel
    for op in ops:
        if op.kind != "global_bytes" or not op.reads_global or op.site in found:
            continue
        loads = [x for x in account.accesses if x.storage == op.storage and not x.writes]
        spot = kernel.launch.spot(*sites.plain[op.site])
        if own := [each for each in loads if kernel.spot(each.op) == spot] or loads:
            missed = lines.missed_part(own[0], arch.scalar_cache_bytes, arch.scalar_line_bytes)
            lanes = math.prod(kernel.type_of(own[0].op.operands[0]).shape)
            found[op.site] = ScalarLoads(missed, own[0], lanes)
    return found


def _reachable_bytes(launch: Launch) -> list[int]:
    spans = [0] * len(launch.storages)
    for tensor in set(launch.tensors.values()):
        spans[tensor.storage] += tensor.extent
    return [min(span, each.size) for span, each in zip(spans, launch.storages, strict=True)]


def _as_compiled(loads: list[Access], moved: int, account: Account) -> list[Access]:
    """The loads without their masks, if the compiler moves as much as their whole tiles."""
    whole = sum(account.tile_bytes(each) * len(each.rows) * each.rows.weight for each in loads)
    if _volume(loads) < whole <= moved:
        with contextlib.suppress(TooLarge):
            return [replace(each, boxes=account.unmasked_boxes(each)) for each in loads]
    return loads


def _volume(accesses: list[Access]) -> float:
    """The bytes of all the lanes whose addresses are known."""
    return sum(float(x.boxes.volumes.sum()) * x.rows.weight for x in accesses if x.boxes)


def _bytes_in_lines(accesses: list[Access], arch: Architecture) -> int | None:
    known = [each.boxes for each in accesses if each.boxes is not None and each.rows.is_whole]
    if not known or len(known) < len(accesses):
        return None
    return lines.bytes_in_lines(known, arch.l2_line_bytes)


def _queued_part(
    accesses: list[Access], ops: dict[Operation, int], cores: int, arch: Architecture
) -> float | None:
    if not accesses or not all(each.boxes for each in accesses):
        return None
    requests = sum(line_requests(op, arch.l2_line_bytes) * times for op, times in ops.items())
    if not requests:
        return 0
    transferred = sum(op.size * times for op, times in ops.items() if op.kind == "transfer")
    queued = lines.queued_requests(accesses, cores, arch.l2_line_bytes)
    return min(1, queued * transferred / _volume(accesses) / requests)
