"""Finds the control values: those that a loop bound, a branch or a size depends on.

Little else changes what a block issues, so the walk can leave most values uncomputed.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Module, Op

_LOAD = "memref.load"
_FLAGS = ("set_flag", "wait_flag", "sync_block_set", "sync_block_wait")
_TRANSFERS = ("load_gm_to", "store_ubuf_to_gm", "nd2nz", "nz2nd", "fixpipe")
_ADDITIVE = ("arith.addi", "arith.subi", "arith.index_cast", "affine.apply", "arith.constant")


@dataclass(frozen=True)
class LoopFacts:
    """What decides whether, and how, a loop can be summarised."""

    #: It takes its flags in turn, as it does for double buffers.
    rotates_flags: bool
    #: It signals another core or waits for it.
    couples_cores: bool
    #: How often it does so may differ between its rounds.
    signals_differ: bool
    #: One round may do other work than the next.
    rounds_differ: bool
    #: It loads control values.
    reads_data: bool
    #: It loads them from other addresses in each round.
    reads_new_data: bool
    #: For each carried value, whether it is only added to, as a pointer is, and so is predictable.
    is_induction: list[bool]


class Dataflow:
    """Says which values of a module the walk must compute.

    If `addresses` is set, addresses in global memory count as control values too.
    """

    def __init__(self, module: Module, addresses: bool = False) -> None:
        self._module, self.addresses = module, addresses
        #: The values that each value is computed from.
        self._sources: defaultdict[int, list[int]] = defaultdict(list)
        ops = list(module.root.inside())
        variables = {op.results[0] for op in ops if op.name == "memref.alloca"}
        for op in ops:
            for value, sources in _defined_values(op):
                self._sources[value] += sources
            if op.name == "memref.store" and op.operands[1] in variables:
                self._sources[op.operands[1]].append(op.operands[0])
        self._control = control = self._control_values(ops)
        defining = [op for op in ops if not control.isdisjoint(op.results)]
        loads = [op for op in defining if op.name == _LOAD]
        self._loaded = {op.results[0] for op in loads}
        memrefs = [types.memref(module.types[op.operands[0]]) for op in loads]
        spaces = {memref.space if memref else "gm" for memref in memrefs}
        stores = [op for op in ops if op.word("callee").startswith("store_ubuf")]
        read = self._backward_slice((op.operands[0] for op in loads), "memref")
        written = self._backward_slice((op.operands[1] for op in stores), "memref")
        #: Whether control values come from tiles that the kernel computes.
        self.reads_tiles = "ub" in spaces or bool(read & written)
        #: Whether they come from any memory.
        self.reads_memory = self.reads_tiles or "gm" in spaces
        own = self._control_values([op for op in ops if not is_grid_loop(op)])
        indices = (op.results[0] for op in ops if op.name == "hivm.hir.get_block_idx")
        reads_index = not own.isdisjoint(indices)
        #: Whether two blocks may issue different operations.
        self.varies_by_block = self.reads_tiles or reads_index
        flags = (value for op in ops if op.name.endswith(_FLAGS) for value in op.operands)
        #: The walk cannot do without these values.
        self.needed = control | self._backward_slice(flags)
        # Whether a tile is aligned in UB decides how it is stored, and which unit computes on it.
        slices = [op.results[0] for op in ops if op.name == "memref.subview"]
        placed = [each for each in slices if "address_space<ub>" in module.types[each]]
        placed += (op.operands[0] for op in stores)
        self._evaluated = self.needed | self._backward_slice(placed)

    def is_worth_computing(self, op: Op) -> bool:
        """Whether a scalar result may matter. Through memory, any may become a control value."""
        return self.reads_memory or not self._evaluated.isdisjoint(op.results)

    def makes_needed_value(self, op: Op) -> bool:
        """Whether an op defines one of the `needed` values, or stores to one that is a variable."""
        made = op.operands[1:2] if op.name == "memref.store" else op.results
        return not self.needed.isdisjoint(made)

    def is_control_load(self, op: Op) -> bool:
        return op.name == _LOAD and op.results[0] in self._loaded

    @functools.cached_property
    def control_from_data(self) -> set[int]:
        """The control values that are computed from what memory holds."""
        return {v for v in self._control if self._loaded & self._backward_slice([v])}

    @functools.cached_property
    def decisions(self) -> set[int]:
        """The conditions of branches and the sizes of tiles."""
        ops = (op for op in self._module.root.inside() if op.name != "scf.for")
        return {value for op in ops for value in _control_operands(op)}

    def loop_facts(self, loop: Op) -> LoopFacts:
        ops, arguments = list(loop.inside()), loop.regions[0][0].arguments
        loaded = [op.results[0] for op in ops if op.name == _LOAD]
        addresses = (value for op in ops if self.is_control_load(op) for value in op.operands)
        inner = {value: op for op in ops for value in op.results}
        coupling = [op for op in ops if op.regions and any(map(_is_signal, op.inside()))]
        return LoopFacts(
            rotates_flags=any(map(_has_dynamic_flag, ops)),
            couples_cores=any(map(_is_signal, ops)),
            signals_differ=not self._control_values(coupling).isdisjoint([*arguments, *loaded]),
            rounds_differ=not self._control_values(ops).isdisjoint([*arguments, *loaded]),
            reads_data=not self.needed.isdisjoint(loaded),
            reads_new_data=not self._backward_slice(addresses).isdisjoint(arguments),
            is_induction=[self._is_induction(loop, i, inner) for i in range(len(loop.results))],
        )

    def _is_induction(self, loop: Op, position: int, inner: dict[int, Op]) -> bool:
        """Whether the loop only adds to the carried value at that position, and not its counter."""
        body = loop.regions[0][0]
        pending, seen = [body.ops[-1].operands[position]], set()
        while pending:
            value = pending.pop()
            if value == body.arguments[0] or (value in inner and not self._adds(inner[value])):
                return False
            if value not in seen:
                seen.add(value)
                if value in inner:
                    pending += inner[value].operands
                elif value in body.arguments:
                    pending.append(body.ops[-1].operands[body.arguments.index(value) - 1])
        return True

    def _adds(self, op: Op) -> bool:
        formula = self._module.aliases.get(op.attribute("map") or "", "")
        return op.name in _ADDITIVE and "mod" not in formula and "div" not in formula

    def _control_values(self, ops: list[Op]) -> set[int]:
        values = [value for op in ops for value in _control_operands(op)]
        if self.addresses:
            values += (value for op in ops for value in address_operands(op, self._module))
        return self._backward_slice(values)

    def _backward_slice(self, values: Iterable[int], kind: str = "") -> set[int]:
        """All that the values are computed from, through values whose type starts with `kind`."""
        found, pending = set(), list(values)
        while pending:
            value = pending.pop()
            if value not in found and self._module.types[value].startswith(kind):
                found.add(value)
                pending += self._sources[value]
        return found


def address_operands(op: Op, module: Module) -> tuple[int, ...]:
    """The view of global memory that an op reads or writes, and then a scalar access's indices."""
    match op.name:
        case "memref.load":
            candidates = [op.operands]
        case "memref.store":
            candidates = [op.operands[1:]]
        case "func.call" if op.word("callee").removeprefix("_mlir_ciface_").startswith(_TRANSFERS):
            candidates = [(each,) for each in op.operands[:2]]
        case _:
            return ()
    return next((each for each in candidates if "address_space<gm>" in module.types[each[0]]), ())


def is_grid_loop(op: Op) -> bool:
    """Whether it is the compiler's loop over the grid, each round of which is a program."""
    return op.name == "scf.for" and "autoblockify.subloop" in op.attributes


def _is_signal(op: Op) -> bool:
    return op.name.endswith(("sync_block_set", "sync_block_wait"))


def _has_dynamic_flag(op: Op) -> bool:
    is_dynamic = op.name.endswith(_FLAGS) and "static_" not in op.attributes
    return is_dynamic or op.word("callee").startswith("mma_tile")


def _control_operands(op: Op) -> tuple[int, ...]:
    """The operands of an op that are loop bounds, conditions or sizes."""
    match op.name:
        case "scf.for":
            return op.operands[:3]
        case "scf.if" | "scf.condition" | "cf.cond_br":
            return op.operands[:1]
        case "memref.subview" | "memref.reinterpret_cast":
            _, _, sizes, strides = op.segments()
            return sizes + strides
        case "hivm.hir.pointer_cast":
            return op.segments()[1]
        case "memref.view":
            return op.operands[2:]
        case "memref.expand_shape":
            return op.operands[1:]
        case "func.call" if op.word("callee").startswith("mma_tile"):
            return op.operands[3:6]
    return ()


def _defined_values(op: Op) -> Iterator[tuple[int, Iterable[int]]]:
    """Each value that an op defines, with those that it is computed from."""
    ends = [region[-1].ops[-1].operands for region in op.regions if region and region[-1].ops]
    if op.name == "scf.for":
        index, *carried = op.regions[0][0].arguments
        yield index, (op.operands[0], op.operands[2])
        initial = op.operands[3:]
        for inner, result, *given in zip(carried, op.results, initial, ends[0], strict=True):
            yield inner, given
            yield result, (inner, *op.operands[:3])
    elif op.name == "scf.if":
        for position, result in enumerate(op.results):
            yield result, (op.operands[0], *(end[position] for end in ends))
    else:
        # Rarer control flow is taken to mix all that passes through it.
        jumps = [block.ops[-1] for block in op.blocks() if block.ops]
        passed = (*op.operands, *(value for jump in jumps for value in jump.operands))
        entered = (value for block in op.blocks() for value in block.arguments)
        for value in (*op.results, *entered):
            yield value, passed
