"""Which values steer a kernel: those that a loop bound, a branch or a size depends on."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Module, Op

_LOAD = "memref.load"
_FLAGS = ("set_flag", "wait_flag", "sync_block_set", "sync_block_wait")
_ADDITIVE = ("arith.addi", "arith.subi", "arith.index_cast", "affine.apply", "arith.constant")


class Steering:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._sources: defaultdict[int, list[int]] = defaultdict(list)
        self._makers: dict[int, Op] = {}
        ops = list(module.root.inside())
        stored: defaultdict[int, list[int]] = defaultdict(list)
        for op in ops:
            for value, sources in _flow(op):
                self._sources[value] += sources
            self._makers.update(dict.fromkeys(op.results, op))
            if op.name == "memref.store":
                stored[op.operands[1]].append(op.operands[0])
        for op in ops:
            if op.name == "memref.alloca":
                self._sources[op.results[0]] += stored[op.results[0]]
        self._steering = steering = self._behind(v for op in ops for v in self._controls(op))
        makers = [self._makers[value] for value in steering if value in self._makers]
        loads = [op for op in makers if op.name == _LOAD]
        self._loaded = {op.results[0] for op in loads}
        spaces = {self._space(op) for op in loads}
        stores = [op for op in ops if op.word("callee").startswith("store_ubuf")]
        read = self._memory_behind(op.operands[0] for op in loads)
        reads_own_stores = read & self._memory_behind(op.operands[1] for op in stores)
        self.reads_tiles = "ub" in spaces or bool(reads_own_stores)
        self.reads_memory = self.reads_tiles or "gm" in spaces
        self.varies_by_block = self.reads_tiles or any(
            op.name == "hivm.hir.get_block_idx" for op in makers
        )
        flags = (value for op in ops if op.name.endswith(_FLAGS) for value in op.operands)
        #: The walk cannot do without these values.
        self.needed = steering | self._behind(flags)
        # Whether a tile is aligned in UB decides how it is stored.
        self._evaluated = self.needed | self._behind(op.operands[0] for op in stores)

    def matters(self, op: Op) -> bool:
        """Whether a scalar result is worth computing. Through memory, any of them may steer."""
        return self.reads_memory or not self._evaluated.isdisjoint(op.results)

    def is_load(self, op: Op) -> bool:
        """Whether an op loads a value that steers."""
        return op.name == _LOAD and op.results[0] in self._loaded

    @functools.cached_property
    def from_data(self) -> set[int]:
        """The values that steer and are computed from what memory holds."""
        return {v for v in self._steering if not self._loaded.isdisjoint(self._behind([v]))}

    @functools.cached_property
    def decisions(self) -> set[int]:
        """The conditions of branches and the sizes of tiles."""
        ops = (op for op in self._module.root.inside() if op.name != "scf.for")
        return {value for op in ops for value in self._controls(op)}

    def rotates_flags(self, loop: Op) -> bool:
        """Whether a loop takes its flags in turn, as it does for double buffers."""
        return any(
            op.word("callee").startswith("mma_tile")
            or (op.name.endswith(_FLAGS) and "static_" not in op.attributes)
            for op in loop.inside()
        )

    def rounds_differ(self, loop: Op) -> bool:
        """Whether one round of a loop may do other work than the next."""
        body = list(loop.inside())
        steering = self._behind(value for op in body for value in self._controls(op))
        changing = {*loop.regions[0][0].arguments}
        changing.update(op.results[0] for op in body if op.name == _LOAD)
        return not steering.isdisjoint(changing)

    def reads_data(self, loop: Op) -> bool:
        """Whether a loop loads values that steer."""
        return any(op.name == _LOAD and op.results[0] in self.needed for op in loop.inside())

    def reads_anew(self, loop: Op) -> bool:
        """Whether a loop loads values that steer from other addresses in each round."""
        addresses = (value for op in loop.inside() if self.is_load(op) for value in op.operands)
        return not self._behind(addresses).isdisjoint(loop.regions[0][0].arguments)

    def advances_evenly(self, loop: Op, position: int) -> bool:
        """Whether a carried value is only added to, as a pointer is, and so can be foreseen."""
        body = loop.regions[0][0]
        inner = {value: op for op in loop.inside() for value in op.results}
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

    def _memory_behind(self, views: Iterable[int]) -> set[int]:
        return self._behind(views, kind="memref")

    def _behind(self, values: Iterable[int], kind: str = "") -> set[int]:
        """All that the values are computed from, through values whose type starts with `kind`."""
        found, pending = set(), list(values)
        while pending:
            value = pending.pop()
            if value not in found and self._module.types[value].startswith(kind):
                found.add(value)
                pending += self._sources[value]
        return found

    def _space(self, load: Op) -> str:
        memref = types.memref(self._module.types[load.operands[0]])
        return memref.space if memref else "gm"

    def _controls(self, op: Op) -> tuple[int, ...]:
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


def _flow(op: Op) -> Iterator[tuple[int, Iterable[int]]]:
    """Each value that an op defines, with those that it is computed from."""
    ends = [region[-1].ops[-1].operands for region in op.regions if region and region[-1].ops]
    if op.name == "scf.for":
        index, *carried = op.regions[0][0].arguments
        yield index, (op.operands[0], op.operands[2])
        for inner, result, *given in zip(
            carried, op.results, op.operands[3:], ends[0], strict=True
        ):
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
