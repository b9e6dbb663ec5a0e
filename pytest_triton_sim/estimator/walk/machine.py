"""The state of a walk: values, memory, the trace so far, and what could not be resolved."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.trace import Event, Repeat
from pytest_triton_sim.estimator.walk.memory import Buffer
from pytest_triton_sim.estimator.walk.steering import Steering
from pytest_triton_sim.estimator.walk.values import Unknown
from pytest_triton_sim.launch import spec
from pytest_triton_sim.launch.spec import Launch, Storage
from pytest_triton_sim.model import Reason

#: The most IR operations and scheduled instructions that one launch may take.
MAX_STEPS = 10_000_000
#: Storages get addresses that no recorded pointer can have, this far apart.
_FIRST_ADDRESS, _ADDRESS_STEP = 1 << 60, 1 << 48

Step = Callable[[], None]
Guess = Literal["loop bound", "size", "branch"]


class Machine:
    def __init__(self, module: Module, launch: Launch, launch_path: Path, ub_bytes: int) -> None:
        self.module = module
        #: Makes a machine for the same launch, as it was at the start.
        self.fresh = functools.partial(Machine, module, launch, launch_path, ub_bytes)
        self.steering = Steering(module)
        self.values: list[Any] = [Unknown.VALUE] * len(module.types)
        self.trace: list[Event | Repeat] = []
        self.block = self.blocks = self.sub_block = self.sub_blocks = 0
        self.steps = 0
        #: Under a lock, global memory holds whatever the other blocks have left there.
        self.locked = False
        self.guesses: dict[tuple[Op, Guess], Unknown] = {}
        self.unknown_ops: dict[str, Op] = {}
        self.sampled_loops: dict[Op, None] = {}
        #: Sampled loops whose skipped rounds would have read recorded values that steer.
        self.unread_loops: dict[Op, None] = {}
        #: How many known values have been loaded that steer.
        self.known_reads = 0
        #: Whether one of them came through UB, or from the kernel's own stores.
        self.reads_copies = False
        # Contents are followed only where they can change what the kernel does.
        self.storages = [
            _storage(each, launch_path, self.steering.reads_memory) for each in launch.storages
        ]
        self._spaces = {"ub": Buffer("ub", ub_bytes if self.steering.reads_tiles else None)}
        self._locals: list[Buffer] = []

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            detail = (
                f"the launch takes over {MAX_STEPS:,} IR steps, the limit of the offline back end; "
                "drive it with a smaller shape"
            )
            raise Refusal(Reason("estimating", detail))

    def note_known_read(self, buffer: Buffer) -> None:
        if buffer.space != "stack":
            self.known_reads += 1
            self.reads_copies |= buffer.space != "gm" or bool(buffer.written)

    def assign(self, op: Op, results: Sequence[Any]) -> None:
        for slot, value in zip(op.results, results, strict=True):
            self.values[slot] = value

    def guess(self, op: Op, what: Guess, why: Unknown) -> None:
        if self.guesses.get((op, what)) is not Unknown.UNRELIABLE:
            self.guesses[op, what] = why

    def space(self, name: str) -> Buffer:
        if name not in self._spaces:
            self._spaces[name] = Buffer(name)
        return self._spaces[name]

    def local(self, size: int) -> Buffer:
        """A variable on the scalar unit's stack."""
        self._locals.append(Buffer("stack", size))
        return self._locals[-1]

    def address(self, buffer: Buffer) -> int | Unknown:
        if buffer in self.storages:
            return _FIRST_ADDRESS + self.storages.index(buffer) * _ADDRESS_STEP
        return Unknown.VALUE if buffer.space == "gm" else 0

    def at_address(self, address: int) -> tuple[Buffer, int]:
        index, offset = divmod(address - _FIRST_ADDRESS, _ADDRESS_STEP)
        return (
            (self.storages[index], offset)
            if 0 <= index < len(self.storages)
            else (self.space("gm"), 0)
        )

    @property
    def buffers(self) -> list[Buffer]:
        """Those whose contents are followed."""
        return [each for each in (*self.storages, self._spaces["ub"], *self._locals) if each.data]

    @property
    def known_writes(self) -> int:
        return sum(buffer.known_writes for buffer in self.buffers)

    @contextlib.contextmanager
    def watching_writes(self) -> Iterator[Callable[[], None]]:
        """Gives a function to call when rounds are skipped: it forgets all that they may write."""
        earlier = {buffer: buffer.written for buffer in self.buffers}
        for buffer in earlier:
            buffer.written = set()

        def forget() -> None:
            for buffer in earlier:
                buffer.forget_around_writes()

        yield forget
        for buffer, views in earlier.items():
            buffer.written |= views

    def end_core(self) -> None:
        """The next core has a UB of its own, and may run before or after this one's stores."""
        for buffer in self.buffers:
            for view in list(buffer.written):
                buffer.forget(view)
            buffer.written.clear()
        self.locked = False


def _storage(storage: Storage, launch_path: Path, followed: bool) -> Buffer:
    if not storage.reliable:
        return Buffer("gm", otherwise=Unknown.UNRELIABLE)
    blob = spec.blob_path(launch_path, storage)
    return Buffer("gm", blob.read_bytes() if blob and followed else None)
