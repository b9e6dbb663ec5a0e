"""Turns a function of the IR into Python closures, once, so that walking each block is quick."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Block, Op
from pytest_triton_sim.estimator import costs, library
from pytest_triton_sim.estimator.library.common import scalar_load, scalar_store, scalar_traffic
from pytest_triton_sim.estimator.trace import Event, Kind, Measure
from pytest_triton_sim.estimator.walk import control, scalars, tiles
from pytest_triton_sim.estimator.walk.loops import Body
from pytest_triton_sim.estimator.walk.machine import Machine, Step
from pytest_triton_sim.estimator.walk.sync import compile_sync
from pytest_triton_sim.estimator.walk.values import Unknown, View, doubt, unknown
from pytest_triton_sim.estimator.walk.views import compile_view, placeholder

#: These only rename a value.
_RENAMES = ("memref.cast", "memref.memory_space_cast")
#: These make no instruction.
_DECLARATIONS = (
    "annotation.mark",
    "memref.assume_alignment",
    "llvm.intr.assume",
    "llvm.mlir.addressof",
)
#: One scalar instruction each, with no effect on the walk.
_SETTINGS = ("set_mask_norm", "set_ffts_base_addr", "set_ctrl", "set_atomic", "dcci", "get_sys_cnt")
_POSITIONS = {
    "hivm.hir.get_block_idx": "block",
    "hivm.hir.get_block_num": "blocks",
    "hivm.hir.get_sub_block_idx": "sub_block",
    "hivm.hir.get_sub_block_num": "sub_blocks",
}
#: Following the contents of tiles takes about as long as this many plain steps.
_TILE_STEPS, _ELEMENT_STEPS = 20, 2


def compile_region(region: list[Block], machine: Machine) -> Body:
    bodies = [_block(block, machine) for block in region]
    if len(bodies) > 1:
        return control.with_jumps(region, bodies, machine)
    return bodies[0] if bodies else lambda arguments: []


def _block(block: Block, machine: Machine) -> Body:
    *ops, end = block.ops
    values = machine.values
    steps: list[Step] = []
    # Address arithmetic is charged at the start of its block: one event for each source location.
    arithmetic: dict[str, tuple[int, int]] = {}
    for op in ops:
        step, cycles = compile_op(op, machine)
        if step is not None:
            steps.append(step)
        if cycles:
            site, earlier = arithmetic.get(op.location, (op.index, 0))
            arithmetic[op.location] = site, earlier + cycles
    events = [Event(Kind.RUN, site, "ALU", "SCALAR", busy) for site, busy in arithmetic.values()]
    slots, yielded, size = block.arguments, end.operands, len(steps) + 1

    def run(arguments: Sequence[Any]) -> list[Any]:
        machine.spend(size)
        machine.trace += events
        for slot, argument in zip(slots, arguments, strict=True):
            values[slot] = argument
        for step in steps:
            step()
        return [values[slot] for slot in yielded]

    return run


def compile_op(op: Op, machine: Machine) -> tuple[Step | None, int]:
    """An op's step, and the cycles of scalar arithmetic that it stands for."""
    values, module = machine.values, machine.module
    if op.name in ("arith.constant", "llvm.mlir.constant"):
        values[op.results[0]] = scalars.constant(op, module.types[op.results[0]])
        return None, 0
    if op.name in _DECLARATIONS:
        return None, 0
    if op.name in _RENAMES:
        source, result = op.operands[0], op.results[0]
        return lambda: values.__setitem__(result, values[source]), 0
    if op.name.removeprefix("hivm.hir.") in _SETTINGS or op.name == "llvm.getelementptr":
        return None, costs.SCALAR_ALU
    if op.name in _POSITIONS:
        field = _POSITIONS[op.name]
        return lambda: values.__setitem__(op.results[0], getattr(machine, field)), costs.SCALAR_ALU
    if op.name in control.OPS:
        bodies = [compile_region(region, machine) for region in op.regions]
        return control.OPS[op.name](op, bodies, machine), costs.SCALAR_ALU
    if op.name in ("memref.load", "memref.store"):
        return _access(op, machine), costs.SCALAR_ALU
    if op.name == "func.call":
        return _call(op, machine), costs.SCALAR_ALU
    if function := scalars.function(op, module):
        wanted = machine.steering.matters(op) or types.memref(module.types[op.results[0]])
        return _scalar(op, function, machine) if wanted else None, scalars.cycles(op)
    if step := compile_view(op, machine):
        moves = op.name in ("memref.subview", "memref.reinterpret_cast")
        return step, costs.SCALAR_ALU if moves else 0
    return compile_sync(op, machine) or _unknown(op, op.name, machine), 0


def _scalar(op: Op, function: scalars.Function, machine: Machine) -> Step:
    values, operands, (result, *more) = machine.values, op.operands, op.results
    # The getter gives a tuple only for two or more, and this is the walk's innermost loop.
    fetch = operator.itemgetter(*operands) if operands[1:] else None

    def step() -> None:
        given = fetch(values) if fetch else [values[each] for each in operands]
        try:
            values[result] = function(*given)
        except (TypeError, ValueError, ArithmeticError):
            why = unknown(given)
            # A choice between two buffers still has a shape.
            values[result] = given[-1]._replace(offset=why) if type(given[-1]) is View else why

    def step_with_two_results() -> None:
        step()
        both = values[result]
        machine.assign(op, both if type(both) is tuple else (both, both))

    return step_with_two_results if more else step


def _access(op: Op, machine: Machine) -> Step:
    """A scalar load or store."""
    values, stores = machine.values, op.name == "memref.store"
    place, *indices = op.operands[stores:]
    steers = machine.steering.is_load(op)
    memref = types.memref(machine.module.types[place])
    assert memref is not None
    events = [(scalar_store if stores else scalar_load)(op.index, memref.space)]
    if memref.space == "gm":
        measure: Measure = "bytes_written" if stores else "bytes_read"
        events.append(scalar_traffic(op.index, measure, -(-types.bits(memref.element) // 8)))
    elif not memref.space:  # A variable, which ends up in a register.
        events = [Event(Kind.RUN, op.index, "ALU", "SCALAR", costs.SCALAR_ALU)]

    def step() -> None:
        machine.trace += events
        view = values[place]
        buffer = view.buffer
        if buffer.data and not (machine.locked and buffer.space == "gm" and not stores):
            machine.steps += _ELEMENT_STEPS
            where = [values[index] for index in indices]
            if stores:
                buffer.store(view, where, values[op.operands[0]])
            else:
                values[op.results[0]] = value = buffer.load(view, where)
                if steers and type(value) is not Unknown:
                    machine.note_known_read(buffer)
        elif not stores:
            values[op.results[0]] = buffer.otherwise

    return step


def _call(op: Op, machine: Machine) -> Step:
    name = op.word("callee").removeprefix("_mlir_ciface_")
    if (model := library.model(name)) is None or op.results:
        return _unknown(op, name, machine)
    values, operands = machine.values, op.operands
    issue = functools.lru_cache(maxsize=16)(functools.partial(model, op.index))
    effect = tiles.effect(name) if machine.steering.reads_memory else None
    locks = {"sync_block_lock": True, "sync_block_unlock": False}.get(name.partition("_with")[0])

    def step() -> None:
        args = tuple([values[operand] for operand in operands])
        machine.trace += issue(args)
        if name.startswith("mma_tile") and (why := doubt(args[3:6])) is not None:
            machine.guess(op, "size", why)
        if locks is not None:
            machine.locked = locks
        elif effect:
            machine.steps += _TILE_STEPS * machine.steering.reads_tiles
            effect(args, machine.locked)

    return step


def _unknown(op: Op, name: str, machine: Machine) -> Step:
    results = [placeholder(machine.module.types[result], machine) for result in op.results]

    def step() -> None:
        args = [machine.values[operand] for operand in op.operands]
        machine.unknown_ops.setdefault(name, op)
        machine.trace += library.unknown_call(op.index, args)
        if op.regions:  # How often its body runs is anyone's guess.
            machine.guess(op, "loop bound", Unknown.VALUE)
        for view in args:
            if type(view) is View:
                view.buffer.forget(view)
        machine.assign(op, results)

    return step
