"""What each access of a launch touches, in each of its programs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_triton_sim.accesses import addresses, boxes, spans
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.kernel import ATOMICS, Kernel
from pytest_triton_sim.accesses.limits import LIMITS
from pytest_triton_sim.accesses.scopes import Rows
from pytest_triton_sim.accesses.spans import Spans
from pytest_triton_sim.accesses.tiles import Array, Integers, Tile
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.interpreter.memory import address_of
from pytest_triton_sim.model import CoveragePoint

#: Gives the recorded bytes of a storage, by its number, if they were kept.
Contents = Callable[[int], Array | None]
#: `atomic_rmw_op` of an exchange, whose result does not depend on what was there.
_EXCHANGE = "10"


@dataclass(frozen=True, eq=False)
class Access:
    """What one load, store or atomic does to one storage, in all the rows that make it."""

    op: Op
    storage: int
    rows: Rows
    #: Its position in the walk, among accesses and `Sync`s.
    order: int
    #: The bytes that it touches, or None if its addresses are unknown.
    boxes: Boxes | None = None
    #: False if an unknown condition or mask may keep it from touching some of them.
    is_certain: bool = False
    #: In each row, a hash of the single integers from memory that a stored value depends on.
    choices: Integers | None = None
    #: The address of every lane, masked or not. Only an account for an estimate keeps it.
    address: Tile | None = None

    @property
    def writes(self) -> bool:
        return self.op.name != "tt.load"

    @property
    def is_atomic(self) -> bool:
        return self.op.name in ATOMICS

    @property
    def uses_old_value(self) -> bool:
        is_update = self.is_atomic and self.op.attribute("atomic_rmw_op") != _EXCHANGE
        return is_update or not self.writes


@dataclass(frozen=True)
class Sync:
    """A place where a program waits for others."""

    kind: Literal["barrier", "spin"]
    order: int
    loops: frozenset[Op]
    #: The storages that a spin watches.
    storages: frozenset[int] = frozenset()


@dataclass(eq=False)
class Account:
    """The accesses of one launch."""

    kernel: Kernel
    contents: Contents
    accesses: list[Access] = field(default_factory=list)
    syncs: list[Sync] = field(default_factory=list)
    #: What the launch certainly does, for a verifying run to do too.
    coverage: set[CoveragePoint] = field(default_factory=set)
    #: The operations whose int32 result did not fit, in order, each with its largest.
    wrapped: dict[Op, int] = field(default_factory=dict)
    #: The most rows that the walk could take.
    most_rows: int = LIMITS.programs
    #: False if some programs or rounds were left out.
    is_whole: bool = True
    #: Whether the walk came to the kernel's end.
    has_ended: bool = False
    #: About how many operations all the programs certainly run.
    operations: int = 0

    def certain(self) -> Iterator[tuple[Access, Boxes]]:
        """The accesses that are known to be made, each with its boxes."""
        for access in self.accesses:
            if access.is_certain and access.boxes:
                yield access, access.boxes

    def tile_bytes(self, access: Access) -> int:
        """The bytes of all of an access's lanes in one row."""
        kind = self.kernel.type_of(access.op.operands[0])
        return math.prod(kind.shape) * addresses.width_of(kind)

    def unmasked_boxes(self, access: Access) -> Boxes | None:
        """What an access would touch without its mask, if its address was kept."""
        if access.address is None:
            return None
        kind = self.kernel.type_of(access.op.operands[0])
        width = addresses.width_of(kind)
        found = boxes.from_tile(access.address, (), kind.shape, len(access.rows), width)
        return replace(found, starts=found.starts - address_of(access.storage, 0))

    def watched_storages(self) -> set[int]:
        """The storages of the locks and flags that programs wait on."""
        return {storage for sync in self.syncs for storage in sync.storages}

    def all_of(self, storage: int) -> Spans:
        return Spans.between(0, self.kernel.launch.storages[storage].size)

    def has_waited(self, access: Access) -> bool:
        """Whether a program may have waited for another one before it makes an access."""
        loops = access.rows.rounds.keys()
        return any(sync.order < access.order or loops & sync.loops for sync in self.syncs)

    def bytes_of(self, storage: int, accesses: list[Access]) -> Spans:
        """All the bytes that some accesses to a storage may touch, in any row."""
        known = [x.boxes for x in accesses if x.boxes is not None and x.rows.is_whole]
        if len(known) < len(accesses):
            return self.all_of(storage)
        return spans.union(each.spans()[0] for each in known)

    def may_write(self, storage: int) -> Spans:
        # A row that was left out may reach a store that none of the others does.
        if not self.is_whole and not self._has_seen_all_stores(storage):
            return self.all_of(storage)
        writes = [each for each in self.accesses if each.storage == storage and each.writes]
        return self.bytes_of(storage, writes)

    def _has_seen_all_stores(self, storage: int) -> bool:
        seen = {each.op for each in self.accesses if each.storage == storage and each.rows.is_whole}
        return self.has_ended and all(
            op in seen
            for op in self.kernel.ops
            for pointer in self.kernel.written_pointers(op)
            if storage in self.kernel.storages_behind(pointer)
        )
