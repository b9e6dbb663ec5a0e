"""Which values steer a kernel: those that a loop bound, a branch or a size depends on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pytest_triton_sim.backends.offline.ir import types
from pytest_triton_sim.backends.offline.ir.reader import Module, Op

_LOADS = ("memref.load", "hivm.hir.load_scalar")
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
        steering = self._behind(value for op in ops for value in self._controls(op))
        makers = [self._makers[value] for value in steering if value in self._makers]
        spaces = {self._space(op) for op in makers if op.name in _LOADS}
        self.reads_tiles = "ub" in spaces
        self.reads_memory = self.reads_tiles or "gm" in spaces
        self.varies_by_block = self.reads_tiles or any(
            op.name == "hivm.hir.get_block_idx" for op in makers
        )
        flags = (value for op in ops if op.name.endswith(_FLAGS) for value in op.operands)
        #: The walk cannot do without these values.
        self.needed = steering | self._behind(flags)

    def rounds_differ(self, loop: Op) -> bool:
        """Whether one round of a loop may do other work than the next."""
        body = list(loop.inside())
        steering = self._behind(value for op in body for value in self._controls(op))
        changing = {*loop.regions[0][0].arguments}
        changing.update(op.results[0] for op in body if op.name in _LOADS)
        return not steering.isdisjoint(changing)

    def reads_data(self, loop: Op) -> bool:
        """Whether a loop loads values that steer."""
        return any(op.name in _LOADS and op.results[0] in self.needed for op in loop.inside())

    def advances_evenly(self, loop: Op, position: int) -> bool:
        """Whether a carried value is only added to, as a pointer is, and so can be foreseen."""
        body = loop.regions[0][0]
        inner = {value: op for op in loop.inside() for value in op.results}
        pending, seen = [body.ops[-1].operands[position]], set()
        while pending:
            value = pending.pop()
            if value == body.arguments[0] or (
                value in inner and inner[value].name not in _ADDITIVE
            ):
                return False
            if value not in seen:
                seen.add(value)
                if value in inner:
                    pending += inner[value].operands
                elif value in body.arguments:
                    pending.append(body.ops[-1].operands[body.arguments.index(value) - 1])
        return True

    def _behind(self, values: Iterable[int]) -> set[int]:
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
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
