"""Reads what Triton's IR says of a launch without running it: types, dataflow and places."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Block, Module, Op
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Spot

ATOMICS = ("tt.atomic_rmw", "tt.atomic_cas")
ACCESSES = ("tt.load", "tt.store", *ATOMICS)
#: A barrier or a signal between blocks.
BLOCK_SYNC = "tt.custom"
#: These have no result, and write nothing through a pointer that they are given.
_HARMLESS = ("tt.annotation", "tt.print", "tt.return", "tt.call", "scf.", "cf.")
#: The operations by which a loop may step a value.
_STEPS = ("arith.addi", "arith.subi", "tt.addptr", "tt.advance")
#: The operations whose float32 result is the same everywhere.
_EXACT = ("arith.", "math.floor", "math.ceil", "tt.splat", "tt.broadcast", "tt.expand_dims")
#: The position of each access's mask among its operands.
_MASKS = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}


class Type(NamedTuple):
    """The type of a value. For a block pointer, it is that of its tile of pointers."""

    shape: tuple[int, ...]
    #: The type of its elements, or of what they point to, as in `f32`.
    element: str
    is_pointer: bool

    @property
    def is_float(self) -> bool:
        return types.is_float(self.element) and not self.is_pointer

    @property
    def bits(self) -> int:
        """The width of an element, or of what it points to."""
        return types.bits(self.element)


@functools.cache
def _read_type(text: str) -> Type:
    sizes = re.search(r"tensor<((?:\d+x)+)", text)
    shape = tuple(map(int, sizes[1].split("x")[:-1])) if sizes else ()
    if text.count("!tt.ptr") > 1:
        return Type(shape, "i64", is_pointer=True)  # It points to addresses.
    element = re.search(r"(index|b?f\d\w*|i\d+)[>,]|^(\w+)$", text)
    return Type(shape, element[1] or element[2] if element else "", "!tt." in text)


def mask_of(access: Op) -> int | None:
    position = _MASKS.get(access.name, len(access.operands))
    return access.operands[position] if position < len(access.operands) else None


def yielded(block: Block) -> tuple[int, ...]:
    return block.ops[-1].operands


class Kernel:
    """A launch with its kernel's IR. `parameters` are those that specialization has left."""

    def __init__(self, module: Module, parameters: Sequence[str], launch: Launch) -> None:
        self.launch = launch
        self.module = module
        #: The number of every value.
        self.values = range(len(module.types))
        self.ops = list(module.root.inside())
        functions = [op for op in self.ops if op.name == "tt.func"]
        self.entry = next(op for op in functions if op.word("sym_visibility") != "private")
        names = Counter(op.word("sym_name") for op in functions)
        self._functions = {name: op for op in functions if names[name := op.word("sym_name")] == 1}
        #: The name of each of the kernel's arguments.
        self.arguments = dict(zip(self.entry.regions[0][0].arguments, parameters, strict=True))
        #: The operation that defines each value, if it is no argument of a block.
        self.makers = {value: op for op in self.ops for value in op.results}
        self._sources: dict[int, list[int]] = defaultdict(list)
        self._tensors: dict[int, list[str]] = {}
        self._spots: dict[str, tuple[Spot, ...]] = {}
        for op in self.ops:
            self._link(op)

    def type_of(self, value: int) -> Type:
        return _read_type(self.module.types[value])

    def callee(self, call: Op) -> Op | None:
        return self._functions.get(call.word("callee"))

    def spots(self, op: Op) -> tuple[Spot, ...]:
        """The statement of the user's that an operation is from, and then those that call it."""
        if op.location not in self._spots:
            found = (self.launch.spot(*frame) for frame in self.module.frames(op))
            self._spots[op.location] = tuple(filter(None, found))
        return self._spots[op.location]

    def spot(self, op: Op) -> Spot:
        return next(iter(self.spots(op)), Spot(0, 1))

    def feeding(
        self, values: Iterable[int], may_pass: Callable[[int], bool] = lambda value: True
    ) -> set[int]:
        """Some values and all that they are computed from, as far as `may_pass` lets it go."""
        found, waiting = set[int](), list(values)
        while waiting:
            if (value := waiting.pop()) not in found:
                found.add(value)
                waiting += self._sources[value] if may_pass(value) else ()
        return found

    def tensors_behind(self, pointer: int) -> list[str]:
        """The parameters that a pointer may point into. One made from a number may be any."""
        if pointer not in self._tensors:
            found = self.feeding([pointer], lambda value: self.type_of(value).is_pointer)
            makers = {self.makers[value].name for value in found if value in self.makers}
            named = (
                self.launch.tensors if "tt.int_to_ptr" in makers else map(self.arguments.get, found)
            )
            self._tensors[pointer] = sorted(self.launch.tensors.keys() & named)
        return self._tensors[pointer]

    def storages_behind(self, pointer: int) -> set[int]:
        return {self.launch.tensors[name].storage for name in self.tensors_behind(pointer)}

    def written_pointers(self, op: Op) -> list[int]:
        """The pointers that an operation may write through, even if it is an unknown one."""
        if op.name in ACCESSES:
            return [] if op.name == "tt.load" else [op.operands[0]]
        is_unknown_call = op.name == "tt.call" and self.callee(op) is None
        if not is_unknown_call and (op.results or op.name.startswith(_HARMLESS)):
            return []
        return [value for value in op.operands if self.type_of(value).is_pointer]

    @functools.cached_property
    def written_storages(self) -> set[int]:
        pointers = (each for op in self.ops for each in self.written_pointers(op))
        return set().union(*map(self.storages_behind, pointers))

    @functools.cached_property
    def steering(self) -> set[int]:
        """The values that addresses, masks and the control flow are computed from, if knowable."""
        return self.steering_of({op for op in self.ops if op.name in ACCESSES})

    def steering_of(self, accesses: set[Op]) -> set[int]:
        """The same, for the addresses and masks of only some accesses."""
        used: list[int] = []
        for op in self.ops:
            if op in accesses:
                used += [each for each in (op.operands[0], mask_of(op)) if each is not None]
            elif op.name == "scf.for":
                used += op.operands[:3]
            elif op.name in ("scf.if", "scf.condition", "cf.cond_br"):
                used.append(op.operands[0])
        return self.knowable(used)

    def knowable(self, values: Iterable[int]) -> set[int]:
        """Some values and those that they are computed from, short of floats that are not exact."""
        return set(filter(self.is_exact, self.feeding(values, self.is_exact)))

    def is_exact(self, value: int) -> bool:
        """Whether a value is no float, or one that any device computes alike from arguments."""
        return not self.type_of(value).is_float or value not in self._inexact

    @functools.cached_property
    def _inexact(self) -> set[int]:
        waiting = [
            value
            for op in self.ops
            for value in op.results
            if (kind := self.type_of(value)).is_float
            and not (kind.element == "f32" and op.name.startswith(_EXACT))
        ]
        users: dict[int, list[int]] = defaultdict(list)
        for value, sources in list(self._sources.items()):
            for source in sources:
                users[source].append(value)
        found = set[int]()
        while waiting:
            if (value := waiting.pop()) not in found:
                found.add(value)
                waiting += users[value]
        return found

    @functools.cached_property
    def combining(self) -> set[Op]:
        """The operations in the functions of reductions and scans."""
        outer = (op for op in self.ops if op.name in ("tt.reduce", "tt.scan"))
        return {inner for op in outer for inner in op.inside()}

    def awaited_storages(self, loop: Op) -> set[int]:
        """The storages that a `while` loop watches for what other programs write."""
        condition = yielded(loop.regions[0][0])[0]
        makers = (self.makers.get(value) for value in self.feeding([condition]))
        reads = (op for op in makers if op and op.name in ACCESSES)
        read = set[int]().union(*(self.storages_behind(op.operands[0]) for op in reads))
        return read & self.written_storages

    def steps_of(self, loop: Op, position: int) -> list[Op] | None:
        """The operations that step a loop's variable, if they add the same in every round."""
        body = loop.regions[0][0]
        counter, variable = body.arguments[0], body.arguments[position + 1]
        steps, value = [], yielded(body)[position]
        while value != variable:
            op = self.makers.get(value)
            if op is None or op.name not in _STEPS:
                return None
            # Values are numbered in order, so those from before the loop are below its counter.
            inner = [each for each in op.operands if each >= counter]
            if len(inner) != 1 or (op.name != "arith.addi" and inner[0] != op.operands[0]):
                return None
            steps.append(op)
            value = inner[0]
        return steps[::-1]

    def _link(self, op: Op) -> None:
        """Notes the sources of the values that an operation defines or passes on."""

        def flow(targets: Sequence[int], *origins: Sequence[int]) -> None:
            for origin in origins:
                for target, source in zip(targets, origin, strict=True):
                    self._sources[target].append(source)

        blocks = list(op.blocks())
        if op.name == "scf.for":
            flow(blocks[0].arguments[1:], op.operands[3:], yielded(blocks[0]))
            flow(op.results, blocks[0].arguments[1:])
            self._sources[blocks[0].arguments[0]] += op.operands[:3]
        elif op.name == "scf.while":
            flow(blocks[0].arguments, op.operands, yielded(blocks[1]))
            flow(blocks[1].arguments, yielded(blocks[0])[1:])
            flow(op.results, blocks[1].arguments)
        elif op.name == "scf.if":
            flow(op.results, *map(yielded, blocks))
        elif op.name == "tt.func":
            labelled = {block.label: block for block in blocks}
            for branch in (block.ops[-1] for block in blocks):
                for label, passed in zip(branch.successors, passed_on(branch), strict=False):
                    flow(labelled[label].arguments, passed)
        elif op.name == "tt.call" and (callee := self.callee(op)):
            flow(callee.regions[0][0].arguments, op.operands)
            flow(op.results, *(yielded(b) for b in callee.blocks() if not b.ops[-1].successors))
        else:
            # A reduction's region may use constants from outside it.
            used = [value for inner in (op, *op.inside()) for value in inner.operands]
            for result in op.results:
                self._sources[result] += used


def passed_on(branch: Op) -> list[tuple[int, ...]]:
    """The values that a branch gives to each of its successors."""
    return branch.segments()[1:] if branch.name == "cf.cond_br" else [branch.operands]
