"""Runs one block: finds the kernel's entry points, binds their arguments, and runs each core."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_triton_sim.chips import Architecture
from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Module, Op
from pytest_triton_sim.estimator.operations import InstructionTrace
from pytest_triton_sim.estimator.values import Unknown, View
from pytest_triton_sim.estimator.walk import scalars
from pytest_triton_sim.estimator.walk.control import CompileOps, compile_region
from pytest_triton_sim.estimator.walk.machine import IrMachine, RegionRunner
from pytest_triton_sim.estimator.walk.views import placeholder
from pytest_triton_sim.launch.spec import Tensor
from pytest_triton_sim.model import CoreKind
from pytest_triton_sim.system.arithmetic import cdiv

#: The arguments that are left after specialization, in order, and then the grid.
Arguments = Sequence[Tensor | int | float]


def entry_points(module: Module) -> dict[CoreKind, Op]:
    """The kernel's function for each kind of core, Cube first."""
    entries = {
        function.word("hivm.func_core_type"): function
        for function in module.functions()
        if "hacc.entry" in function.attributes
    }
    kinds: dict[str, CoreKind] = {"AIC": "cube", "AIV": "vector"}
    if not entries or not entries.keys() <= kinds.keys():
        raise ValueError(f"the IR has entry points for {sorted(entries) or 'no core'}")
    return {kinds[name]: entries[name] for name in sorted(entries)}


def argument_lines(module: Module, arch: Architecture) -> int:
    """The cache lines that the kernel's arguments fill, with the compiler's own and the grid."""
    function = next(iter(entry_points(module).values()))
    size = 0
    for slot in function.regions[0][0].arguments:
        kind = module.types[slot]
        if types.memref(kind):
            width = arch.pointer_bytes
        else:
            width = max(types.bits(kind) // 8, arch.word_bytes)
        size = cdiv(size, width) * width + width  # Each is aligned to its own width.
    return cdiv(size, arch.scalar_line_bytes)


class CoreProgram(NamedTuple):
    """What one of a block's cores runs."""

    kind: CoreKind
    #: Its number among the block's cores of that kind.
    number: int
    code: RegionRunner
    arguments: list[Any]


class BlockRunner:
    """The kernel, compiled by `compile` to run any block on a machine."""

    def __init__(self, machine: IrMachine, given: Arguments, compile: CompileOps) -> None:
        self.machine = machine
        entries = entry_points(machine.module)
        # A block on Cube brings that core's Vector cores with it.
        machine.sub_block_num = machine.chip.vectors_per_cube if len(entries) > 1 else 1
        self.programs: list[CoreProgram] = []
        for kind, entry in entries.items():
            code = compile_region(entry.regions[0], machine, compile)
            arguments = self._bind(entry, given)
            copies = machine.sub_block_num if kind == "vector" else 1
            self.programs += [CoreProgram(kind, n, code, arguments) for n in range(copies)]

    def run(self, block: int) -> tuple[InstructionTrace, ...]:
        """Returns the trace of each of the block's cores."""
        return tuple([self.run_core(block, program) for program in self.programs])

    def run_core(self, block: int, program: CoreProgram) -> InstructionTrace:
        machine = self.machine
        machine.block_idx, machine.sub_block_idx = block, program.number
        machine.trace = []
        program.code(program.arguments)
        machine.end_core()
        return tuple(machine.trace)

    def _bind(self, function: Op, given: Arguments) -> list[Any]:
        """An entry point's arguments: the compiler's own, then the user's, then the grid."""
        kinds = [self.machine.module.types[slot] for slot in function.regions[0][0].arguments]
        own = function.attributes.count("hacc.arg_type = ")
        if len(kinds) != own + len(given):
            raise ValueError(f"the IR takes {len(kinds) - own} arguments, not {len(given)}")
        values = [placeholder(kind, self.machine) for kind in kinds[:own]]
        return values + [self._argument(*pair) for pair in zip(given, kinds[own:], strict=True)]

    def _argument(self, value: Tensor | int | float, kind: str) -> Any:
        if not isinstance(value, Tensor):
            return scalars.converter(kind)(value if types.is_float(kind) else int(value))
        if (memref := types.memref(kind)) is None:
            return Unknown.VALUE
        buffer, base = self.machine.storages[value.storage], value.offset * value.itemsize
        return View(buffer, base, 0, (math.prod(value.shape),), (1,), memref.element)
