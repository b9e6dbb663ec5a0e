"""Picks the elements on which two large schedules are compared: some of each kind of program.

Programs differ in kind if they make other accesses or mask other lanes, in any round. Two that
write the same element differ too if a single integer from memory, such as an expert's number, is
not the same for both.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pytest_triton_sim.accesses import overlaps, spans
from pytest_triton_sim.accesses.account import Access, Account
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.overlaps import Runs
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Integers
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.sameness import NotShown

#: The bytes that are compared at each end of a run.
_BYTES = 64


def of_each_kind(before: Account, after: Account) -> dict[int, Spans]:
    """The bytes to compare, by storage."""
    found: dict[int, list[Spans]] = {storage: [] for storage in before.kernel.written_storages}
    for account in (before, after):
        kinds = _kinds_of_programs(account)
        for access, boxes in _stores(account):
            chosen = boxes.take(_one_box_of_each_kind(access, boxes, kinds))
            found[access.storage].append(_corners(chosen))
    for storage, own in found.items():
        own += _where_choices_differ(before, after, storage)
    return {storage: spans.union(own) for storage, own in found.items()}


def _stores(account: Account) -> Iterator[tuple[Access, Boxes]]:
    for access in account.accesses:
        if access.writes and (access.boxes is None or not access.rows.is_whole):
            raise NotShown("not all of its stores are known")
        if access.writes and access.boxes:
            yield access, access.boxes


def _kinds_of_programs(account: Account) -> Integers:
    """A hash for each program: of whether it makes each access once, or more, and in full."""
    count = int(np.prod(account.kernel.launch.grid))
    hashed = np.zeros(count, np.int64)
    for access in account.accesses:
        made = np.bincount(access.rows.programs, minlength=count)
        hashed = hashed * 31 + np.minimum(made, 2)
        if boxes := access.boxes:
            volumes = np.bincount(boxes.rows, boxes.volumes, len(access.rows))
            for is_trimmed in (volumes < volumes.max(), volumes == 0):
                has_any = np.bincount(access.rows.programs, is_trimmed, count) > 0
                hashed = hashed * 31 + has_any
    return hashed


def _one_box_of_each_kind(access: Access, boxes: Boxes, kinds: Integers) -> Integers:
    """The first and last box of each kind of program, for full and trimmed tiles and each round."""
    traits = kinds[access.rows.programs[boxes.rows]] * 2 + (boxes.volumes < boxes.volumes.max())
    for rounds in access.rows.rounds.values():
        traits = traits * 2 + (rounds[boxes.rows] > 0)
    firsts = np.unique(traits, return_index=True)[1]
    _check_count(len(firsts))
    return np.unique([*firsts, len(boxes) // 2, len(boxes) - 1])


def _corners(boxes: Boxes) -> Spans:
    """Both ends of the first, the middle and the last run of each box."""
    middles = boxes.starts + sum((counts // 2 * stride for stride, counts in boxes.axes), 0)
    starts = np.concatenate([boxes.starts, middles, boxes.ends - boxes.lengths])
    lengths = np.tile(boxes.lengths, 3)
    taken = np.minimum(lengths, _BYTES)
    ends = starts + lengths
    return Spans.of(np.append(starts, ends - taken), np.append(starts + taken, ends))


def _where_choices_differ(before: Account, after: Account, storage: int) -> list[Spans]:
    """Some bytes for each way in which the two launches choose otherwise for one element."""
    old, new = ([x for x in _stores(each) if x[0].storage == storage] for each in (before, after))
    found = []
    for op in dict.fromkeys(before.kernel.spots(access.op) for access, _ in old):
        own = [x for x in old if before.kernel.spots(x[0].op) == op and x[0].choices is not None]
        theirs = [x for x in new if after.kernel.spots(x[0].op) == op and x[0].choices is not None]
        if not own or not theirs or any(access.is_atomic for access, _ in own):
            continue
        runs = overlaps.telling_runs([boxes for _, boxes in (*own, *theirs)])
        parts = [(access, each) for (access, _), each in zip((*own, *theirs), runs, strict=True)]
        one, other = _by_choice(parts[: len(own)]), _by_choice(parts[len(own) :])
        i, j = overlaps.meetings(one, other)
        firsts = np.unique([one.owners[i], other.owners[j]], axis=1, return_index=True)[1]
        _check_count(len(firsts))
        starts = np.maximum(one.starts[i], other.starts[j])[firsts]
        ends = np.minimum(one.ends[i], other.ends[j])[firsts]
        found.append(Spans.of(starts, np.minimum(ends, starts + _BYTES)))
    return found


def _by_choice(parts: list[tuple[Access, Boxes]]) -> Runs:
    """The runs of some stores, each owned by its row's choices in place of its program."""
    runs = Runs.of(parts)
    owners = np.zeros(len(runs.starts), np.int64)
    for number, (access, _) in enumerate(parts):
        assert access.choices is not None
        owners[runs.numbers == number] = access.choices[runs.rows[runs.numbers == number]]
    return replace(runs, owners=owners)


def _check_count(kinds: int) -> None:
    if kinds > LIMITS.kinds:
        raise NotShown(f"it has over {LIMITS.kinds} kinds of program")
