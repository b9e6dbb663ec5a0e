"""Says how accesses fall on cache lines: how many they touch, where they meet, and what misses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytest_triton_sim.accesses import spans, tiles
from pytest_triton_sim.accesses.account import Access
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.limits import LIMITS
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Integers


def bytes_in_lines(many: Sequence[Boxes], line_bytes: int) -> int | None:
    """The size of all the lines that some boxes touch, unless they have too many runs."""
    lines = []
    for boxes in many:
        runs = _without_gaps_in_lines(_each_once(boxes.distinct()), line_bytes)
        if _count_runs(runs).sum() > LIMITS.elements:
            return None
        runs = runs.runs()
        lines.append(Spans.of(runs.starts // line_bytes, -(-runs.ends // line_bytes)))
    return spans.union(lines).size * line_bytes


def queued_requests(accesses: Sequence[Access], cores: int, line_bytes: int) -> float:
    """How many requests of some accesses are served one after another, as they meet at a line.

    Cores that each ask once for a line, and go on to the next, fall into step and stop meeting.
    Cores that stay at a line keep taking turns there.
    """
    asked, staying, stand_for = [], 0.0, []
    for access in accesses:
        moments = _moments(access, cores)
        first, weight = _earliest(access, moments, LIMITS.requests // len(accesses), line_bytes)
        rows, lines = _requests(first, line_bytes)
        if not len(rows):
            continue
        stays = _follows_own_request(access.rows.programs[rows], moments[rows], lines)
        staying += weight * _sum_of_longest_queues(moments[rows][stays], lines[stays])
        asked.append(lines)
        stand_for.append(weight)
    if not asked:
        return 0
    _, line_numbers = np.unique(np.concatenate(asked), return_inverse=True)
    weights = np.repeat(stand_for, [len(each) for each in asked])
    return max(staying, float(np.bincount(line_numbers, weights).max()))


def missed_part(access: Access, cache_bytes: int, line_bytes: int) -> float:
    """The part of its lanes that miss a direct-mapped cache, if one program reads them in order."""
    if access.address is None:
        return 1
    rows = np.flatnonzero(access.rows.programs == access.rows.programs[0])
    shape = np.broadcast_shapes(*(term.shape[1:] for term in access.address.terms))
    rows = rows[: max(1, LIMITS.cached_lanes // math.prod(shape))]
    terms = (term[rows] if len(term) > 1 else term for term in access.address.terms)
    lines = sum(terms, np.zeros((len(rows), *shape), np.int64)).ravel() // line_bytes
    by_slot = lines[np.argsort(lines % (cache_bytes // line_bytes), kind="stable")]
    return float(1 + np.count_nonzero(np.diff(by_slot))) / len(lines)


def as_one_run_a_row(access: Access) -> Access:
    """The access as if each of its rows moved all from its first byte to its last."""
    if not access.boxes:
        return access
    boxes = access.boxes.take(np.argsort(access.boxes.rows, kind="stable"))
    rows, firsts = np.unique(boxes.rows, return_index=True)
    starts = np.minimum.reduceat(boxes.starts, firsts)
    ends = np.maximum.reduceat(boxes.ends, firsts)
    return replace(access, boxes=Boxes(rows, starts, ends - starts))


def _each_once(boxes: Boxes) -> Boxes:
    """Leaves out each box that is the same as the one before it, in the order of their starts."""
    boxes = boxes.take(np.argsort(boxes.starts))
    is_new = np.zeros(len(boxes), bool)
    for column in (boxes.starts, boxes.lengths, *(counts for _, counts in boxes.axes)):
        is_new |= np.diff(column, prepend=column[:1] - 1) != 0
    return boxes.take(is_new)


def _without_gaps_in_lines(boxes: Boxes, line_bytes: int) -> Boxes:
    """Joins the runs of a box that leave no line out. Runs that overlap stay apart."""
    while boxes.axes and len(boxes):
        *outer, (stride, counts) = boxes.axes
        if not boxes.lengths.max() <= stride < boxes.lengths.min() + line_bytes:
            break
        boxes = replace(boxes, lengths=boxes.lengths + (counts - 1) * stride, axes=tuple(outer))
    return boxes


def _count_runs(boxes: Boxes) -> Integers:
    return boxes.volumes // boxes.lengths


def _moments(access: Access, cores: int) -> Integers:
    """Numbers an access's rows by when they run: by their wave, and then by their rounds."""
    moments = access.rows.programs // cores
    for rounds in access.rows.rounds.values():
        _, moments = np.unique(moments * (rounds.max() + 1) + rounds, return_inverse=True)
    return moments


def _earliest(
    access: Access, moments: Integers, most_runs: int, line_bytes: int
) -> tuple[Boxes, float]:
    """The boxes of an access's first moments, and how many of all its boxes each stands for."""
    assert access.boxes is not None
    boxes = _without_gaps_in_lines(access.boxes.distinct(), line_bytes)
    order = np.argsort(moments[boxes.rows], kind="stable")
    runs = np.cumsum(_count_runs(boxes)[order])
    kept = max(1, int(np.searchsorted(runs, most_runs, "right")))
    return boxes.take(order[:kept]), access.rows.weight * float(runs[-1] / runs[kept - 1])


def _requests(boxes: Boxes, line_bytes: int) -> tuple[Integers, Integers]:
    """The row and the line of each request. Of a long run, only the two ends can meet others."""
    runs = boxes.runs()
    first, last = runs.starts // line_bytes, (runs.ends - 1) // line_bytes
    owners, is_last = tiles.counting(1 + (last > first))
    return runs.rows[owners], np.where(is_last, last[owners], first[owners])


def _follows_own_request(programs: Integers, moments: Integers, lines: Integers) -> tiles.Array:
    """Whether each request's program asks for the same line at about the same moment too."""
    order = np.lexsort((moments, lines, programs))
    is_pair = np.diff(moments[order]) <= 1
    for column in (programs, lines):
        is_pair &= np.diff(column[order]) == 0
    follows = np.zeros(len(order), bool)
    follows[order[1:][is_pair]] = follows[order[:-1][is_pair]] = True
    return follows


def _sum_of_longest_queues(moments: Integers, lines: Integers) -> int:
    """Adds up the requests for the most wanted line of each moment."""
    if not len(moments):
        return 0
    order = np.lexsort((lines, moments))
    moments, lines = moments[order], lines[order]
    starts = np.flatnonzero(np.diff(moments, prepend=-1) | np.diff(lines, prepend=lines[0]))
    longest = np.zeros(moments[-1] + 1, np.int64)
    np.maximum.at(longest, moments[starts], np.diff(starts, append=len(lines)))
    return int(longest.sum())
