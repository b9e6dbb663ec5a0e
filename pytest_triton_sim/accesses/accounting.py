"""Walks all the programs of a launch, and fills in its account."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pytest_triton_sim.accesses import addresses, boxes, tiles
from pytest_triton_sim.accesses.account import Access, Account, Contents, Sync
from pytest_triton_sim.accesses.boxes import Boxes
from pytest_triton_sim.accesses.kernel import ATOMICS, BLOCK_SYNC, Kernel, Type
from pytest_triton_sim.accesses.limits import LIMITS, Budget, TooLarge, TooLong
from pytest_triton_sim.accesses.loops import Loop
from pytest_triton_sim.accesses.scopes import Scope
from pytest_triton_sim.accesses.tiles import Array, Integers, Mask, Tile, Value
from pytest_triton_sim.accesses.walk import Walk
from pytest_triton_sim.compiler.ir.reader import Block, Op
from pytest_triton_sim.interpreter.memory import address_of, buffer_of
from pytest_triton_sim.model import CoveragePoint


def take_account(
    kernel: Kernel,
    contents: Contents,
    most_rows: int = LIMITS.programs,
    widens: bool = False,
    for_tuning: bool = False,
    keeps_addresses: bool = False,
) -> Account:
    """The account of a launch, in as many rows as its addresses allow.

    If it `widens`, int32 arithmetic does not wrap. `for_tuning`, it follows the loops that store
    further, and gives their `choices`. If it `keeps_addresses`, each access has its `address`.
    """
    while True:
        account = Account(kernel, contents, most_rows=most_rows)
        walk = _AccountWalk(account, widens, for_tuning, keeps_addresses)
        try:
            walk.run(walk.choose_programs())
            account.has_ended = True
        except TooLong:
            account.is_whole = False
        except TooLarge as error:
            account.is_whole = False
            most_rows = int(min(most_rows, walk.peak_rows) / max(error.factor, 2))
            if most_rows > 1:
                continue
        account.wrapped = walk.wrapped
        return account


class _AccountWalk(Walk):
    """Fills in an account."""

    def __init__(
        self, account: Account, widens: bool, for_tuning: bool, keeps_addresses: bool
    ) -> None:
        kernel = account.kernel
        stores = [op for op in kernel.ops if op.name in ("tt.store", *ATOMICS) and for_tuning]
        self._choices = {op: _single_integers(op, kernel) for op in stores}
        chosen = kernel.knowable(v for values in self._choices.values() for v in values)
        super().__init__(kernel, kernel.steering | chosen, Budget(), widens)
        self.peak_rows = 1
        self._account, self._keeps_addresses = account, keeps_addresses
        self._entered: set[Block] = set()

    def choose_programs(self) -> Integers:
        """All programs, or else the first, the last and some neighbours in between."""
        grid, most = self.kernel.launch.grid, self._account.most_rows
        count, most = math.prod(grid), min(most, LIMITS.programs)
        self._account.coverage.update(
            CoveragePoint("programs", axis=n) for n in range(3) if grid[n] > 1
        )
        if count <= most:
            return np.arange(count)
        self._account.is_whole = False
        ends, between = (
            np.arange(max(most // 4, 1)),
            np.linspace(0, count - 2, most // 4, dtype=int),
        )
        return np.unique(np.concatenate([ends, count - 1 - ends, between, between + 1]))

    def enter(self, block: Block, scope: Scope) -> None:
        self.peak_rows = max(self.peak_rows, len(scope.rows))
        if not scope.rows.is_certain:
            return
        operations = sum(bool(op.results) for op in block.ops if op.name != "arith.constant")
        self._account.operations += round(len(scope.rows) * scope.rows.weight * operations)
        for loop, rounds in scope.rows.rounds.items():
            if block is loop.regions[-1][0] and rounds.any():
                self._account.coverage.add(CoveragePoint("round", self.kernel.spot(loop)))
        if block not in self._entered:
            self._entered.add(block)
            self._account.coverage.update(_lines_of(block, self.kernel))

    def compute(self, op: Op, given: Sequence[Value]) -> list[Value]:
        results = super().compute(op, given)
        if not self.kernel.type_of(op.results[0]).is_float:
            return results
        return [tiles.rearranged(each, _in_float32) for each in results]

    def passes(self, op: Op, scope: Scope) -> None:
        account, loops = self._account, frozenset(scope.rows.rounds)
        if op.name == BLOCK_SYNC:
            account.syncs.append(Sync("barrier", self._order, loops))
        elif op.name == "scf.while" and (awaited := self.kernel.awaited_storages(op)):
            account.syncs.append(Sync("spin", self._order, loops, frozenset(awaited)))
        elif not op.results or op.name == "tt.call":
            for pointer in self.kernel.written_pointers(op):
                self._add_unknown(op, pointer, scope)

    def run_rounds(self, loop: Loop) -> None:
        # Loops inside it need rows too.
        most = min(self._account.most_rows, LIMITS.rows) // 4 ** _depth(loop.op)
        if any(op in self._choices for op in loop.op.inside()):
            most = self._account.most_rows
        kept = loop.trips
        if kept.sum() > most:
            kept = np.minimum(kept, max(most // np.count_nonzero(kept), 2))
        weight = loop.trips.sum() / kept.sum() if kept.any() else 1
        self._account.is_whole &= bool(weight == 1)
        rows, rounds = tiles.counting(kept)
        is_late = rounds >= (kept[rows] + 1) // 2
        loop.run_together(rows, rounds + is_late * (loop.trips - kept)[rows], weight)

    def access(self, op: Op, scope: Scope, address: Tile | None, mask: Mask) -> Value:
        if address is None:
            self._add_unknown(op, op.operands[0], scope)
            return None
        kind, count = self.kernel.type_of(op.operands[0]), len(scope.rows)
        width, is_certain = addresses.width_of(kind), scope.rows.is_certain and mask.is_known
        found = boxes.from_tile(address, mask.conditions, kind.shape, count, width)
        if is_certain and found.volumes.sum() < count * width * math.prod(kind.shape):
            self._account.coverage.add(CoveragePoint("mask", self.kernel.spot(op)))
        for storage, own in self._by_storage(op, found):
            if own is not None:
                own = replace(own, starts=own.starts - address_of(storage, 0))
            made = Access(op, storage, scope.rows, self._order, own, is_certain and bool(own))
            if self._keeps_addresses and own is not None:
                made = replace(made, address=address)
            self._account.accesses.append(replace(made, choices=self._hash_choices(op, scope)))
        if op.name == "tt.load" and self.is_needed(op.results[0]):
            return addresses.load(op, scope.get, self.kernel, address, mask, self._read)
        return None

    @property
    def _order(self) -> int:
        return len(self._account.accesses) + len(self._account.syncs)

    def _add_unknown(self, op: Op, pointer: int, scope: Scope) -> None:
        for storage in sorted(self.kernel.storages_behind(pointer)):
            self._account.accesses.append(Access(op, storage, scope.rows, self._order))

    def _by_storage(self, op: Op, found: Boxes) -> Iterator[tuple[int, Boxes | None]]:
        """The boxes in each storage. They are unknown if one is in none, as a raw address is."""
        possible = sorted(self.kernel.storages_behind(op.operands[0]))
        numbers = buffer_of(found.starts)
        parts = [(storage, numbers == storage) for storage in possible]
        if sum(is_own.sum() for _, is_own in parts) < len(found):
            yield from ((storage, None) for storage in possible)
            return
        for storage, is_own in parts:
            if is_own.any():
                yield storage, found if is_own.all() else found.take(is_own)

    def _read(self, storage: int, places: Integers, kind: Type) -> Array | None:
        """Recorded integers, unless they are in doubt or the launch itself may change them."""
        if storage in self.kernel.written_storages:
            return None
        is_reliable = self.kernel.launch.storages[storage].reliable
        data = self._account.contents(storage) if is_reliable else None
        return None if data is None else addresses.integers_at(data, places, kind)

    def _hash_choices(self, op: Op, scope: Scope) -> Integers | None:
        if not self._choices.get(op):
            return None
        hashed = np.zeros(len(scope.rows), np.int64)
        for value in self._choices[op]:
            if (known := scope.in_each_row(value)) is not None:
                hashed = hashed * 1_000_003 + known
        return hashed


def _in_float32(term: Array) -> Array:
    return term.astype(np.float32).astype(np.float64)


def _single_integers(store: Op, kernel: Kernel) -> list[int]:
    """The scalars behind a stored value that are loaded, or reduced from what is loaded."""

    def is_from_memory(value: int) -> bool:
        makers = (kernel.makers.get(each) for each in kernel.feeding([value]))
        return any(op and op.name == "tt.load" for op in makers)

    found = []
    for value in sorted(kernel.feeding(store.operands[1:])):
        kind, maker = kernel.type_of(value), kernel.makers.get(value)
        is_single = maker and maker.name in ("tt.load", "tt.reduce", "tensor.extract")
        if is_single and not kind.shape and not kind.is_float and is_from_memory(value):
            found.append(value)
    return found


def _lines_of(block: Block, kernel: Kernel) -> Iterator[CoveragePoint]:
    """The statements that run with a block. One that is there twice is in an unrolled loop."""
    seen = set()
    for op in block.ops[:-1]:
        if op.name != "arith.constant":
            yield from (CoveragePoint("line", each) for each in kernel.spots(op) if each.line > 1)
        if op.name in ("tt.load", "tt.store", *ATOMICS):
            if op.location in seen:
                yield CoveragePoint("again", kernel.spot(op))
            seen.add(op.location)


def _depth(op: Op) -> int:
    """How deep the loops inside an operation are nested."""
    inner = (each for block in op.blocks() for each in block.ops if each.regions)
    return max((_depth(each) + (each.name == "scf.for") for each in inner), default=0)
