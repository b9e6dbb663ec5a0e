"""The state of a walk: values, memory, the trace so far, and what could not be resolved."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.limits import WalkLimits
from pytest_triton_sim.estimator.operations import Operation, TraceLoop
from pytest_triton_sim.estimator.values import Buffer, Unknown, View
from pytest_triton_sim.estimator.walk.dataflow import Dataflow
from pytest_triton_sim.launch.spec import Storage
from pytest_triton_sim.model import Reason

#: Storages get addresses that no recorded pointer can have, this far apart.
_FIRST_ADDRESS, _ADDRESS_STEP = 1 << 60, 1 << 48

#: Gives the recorded bytes of a storage, or None if they were not kept.
ReadStorage = Callable[[Storage], bytes | None]
#: Runs one op, whose operands and results are in `IrMachine.values`.
OpRunner = Callable[[], None]
#: Runs a region on its arguments, and gives what it yields.
RegionRunner = Callable[[Sequence[Any]], list[Any]]
#: What had to be guessed, for want of a value.
Guess = Literal["loop-bound", "size", "branch"]


class StepCounter:
    """Counts the estimator's own effort, and refuses a launch that takes too much."""

    def __init__(self, most_steps: int, steps: int = 0) -> None:
        self.most_steps, self.steps = most_steps, steps

    def count_steps(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.most_steps:
            detail = (
                f"the launch takes over {self.most_steps:,} IR steps, "
                "the limit of the offline back end; drive it with a smaller shape"
            )
            raise Refusal(Reason("estimating", detail))


class IrMachine(StepCounter):
    """The state that the runners of all ops share.

    It computes addresses in global memory only if `addresses` is set, as they change no cost.
    """

    def __init__(
        self,
        module: Module,
        storages: Sequence[Storage],
        read: ReadStorage,
        chip: Chip,
        limits: WalkLimits,
        addresses: bool = False,
    ) -> None:
        super().__init__(limits.most_steps)
        self.module, self.chip, self.limits = module, chip, limits
        self._recorded, self._read = storages, read
        self.dataflow = Dataflow(module, addresses)
        #: Each SSA value, by its number.
        self.values: list[Any] = [Unknown.VALUE] * len(module.types)
        #: What the running core has issued so far.
        self.trace: list[Operation | TraceLoop] = []
        #: What the IR's `get_block_idx` and its like return.
        self.block_idx = self.block_num = self.sub_block_idx = self.sub_block_num = 0
        #: Which round is run of the compiler's loop over the grid, if there is one.
        self.grid_round = 0
        #: Under a lock, global memory holds whatever the other blocks have left there.
        self.locked = False
        #: Each guess that was made, and why its value was unknown.
        self.guesses: dict[tuple[Op, Guess], Unknown] = {}
        #: The first op of each name that the walk has no model of.
        self.unknown_ops: dict[str, Op] = {}
        #: The loops of which only a sample of rounds was walked, as an ordered set.
        self.sampled_loops: dict[Op, None] = {}
        #: Sampled loops whose skipped rounds would have read recorded control values.
        self.unread_loops: dict[Op, None] = {}
        #: How many known control values have been loaded.
        self.known_reads = 0
        #: Whether one of them came through UB, or from the kernel's own stores.
        self.reads_copies = False
        # Contents are followed only where they can change what the kernel does.
        self.storages = [
            Buffer("gm", read(each) if self.dataflow.reads_memory else None)
            if each.reliable
            else Buffer("gm", default=Unknown.UNRELIABLE)
            for each in storages
        ]
        for number, buffer in enumerate(self.storages):
            buffer.storage = number
        self._spaces = {"ub": Buffer("ub", chip.ub_bytes if self.dataflow.reads_tiles else None)}
        self._locals: list[Buffer] = []

    def fresh(self, addresses: bool = False) -> IrMachine:
        """Makes a machine for the same launch, as it was at the start."""
        limits = self.limits.for_addresses() if addresses else self.limits
        return IrMachine(self.module, self._recorded, self._read, self.chip, limits, addresses)

    def note_known_read(self, buffer: Buffer) -> None:
        if buffer.space != "stack":
            self.known_reads += 1
            self.reads_copies |= buffer.space != "gm" or bool(buffer.written)

    def operands(self, op: Op) -> list[Any]:
        return [self.values[slot] for slot in op.operands]

    def assign(self, op: Op, results: Sequence[Any]) -> None:
        for slot, value in zip(op.results, results, strict=True):
            self.values[slot] = value

    def note_guess(self, op: Op, what: Guess, why: Unknown) -> None:
        if self.guesses.get((op, what)) is not Unknown.UNRELIABLE:
            self.guesses[op, what] = why

    def space(self, name: str) -> Buffer:
        """The buffer of an address space, such as `ub`."""
        if name not in self._spaces:
            self._spaces[name] = Buffer(name)
        return self._spaces[name]

    def local(self, size: int) -> Buffer:
        """Makes a variable on the scalar unit's stack."""
        self._locals.append(Buffer("stack", size))
        return self._locals[-1]

    def address(self, view: View) -> int | Unknown:
        if view.buffer.storage is not None:
            return _FIRST_ADDRESS + view.buffer.storage * _ADDRESS_STEP + view.base
        return Unknown.VALUE if view.buffer.space == "gm" else view.base

    def at_address(self, address: int) -> tuple[Buffer, int]:
        """The storage that an address in global memory lies in, and the offset there."""
        index, offset = divmod(address - _FIRST_ADDRESS, _ADDRESS_STEP)
        known = 0 <= index < len(self.storages)
        return (self.storages[index], offset) if known else (self.space("gm"), 0)

    @property
    def buffers(self) -> list[Buffer]:
        """The buffers whose contents are followed."""
        return [each for each in (*self.storages, self._spaces["ub"], *self._locals) if each.data]

    @property
    def known_writes(self) -> int:
        return sum(buffer.known_writes for buffer in self.buffers)

    @contextlib.contextmanager
    def watching_writes(self) -> Iterator[Callable[[], None]]:
        """Gives a function that invalidates all that the skipped rounds of a loop may write."""
        earlier = {buffer: buffer.written for buffer in self.buffers}
        for buffer in earlier:
            buffer.written = set()

        def invalidate() -> None:
            for buffer in earlier:
                buffer.invalidate_around_writes()

        yield invalidate
        for buffer, views in earlier.items():
            buffer.written |= views

    def end_core(self) -> None:
        """Invalidates what a core wrote. The next has its own UB, and may run before or after."""
        for buffer in self.buffers:
            for view in list(buffer.written):
                buffer.invalidate(view)
            buffer.written.clear()
        self.locked = False
