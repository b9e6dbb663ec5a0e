"""Compiles the ops of the IR to Python closures, once, so that walking each block is quick."""

from __future__ import annotations

import functools
import operator

from pytest_triton_sim.compiler.ir import types
from pytest_triton_sim.compiler.ir.reader import Op
from pytest_triton_sim.estimator import library, operations
from pytest_triton_sim.estimator.library import effects
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.values import Unknown, View, unknown_result, worst_unknown
from pytest_triton_sim.estimator.walk import control, scalars, sync
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner
from pytest_triton_sim.estimator.walk.views import compile_view, placeholder
from pytest_triton_sim.system.arithmetic import cdiv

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
#: These read the machine's attribute of the same name.
_POSITIONS = ("get_block_idx", "get_block_num", "get_sub_block_idx", "get_sub_block_num")
#: Following the contents of a tile, or of one element, takes about as long as this many steps.
_TILE_STEPS, _ELEMENT_STEPS = 20, 2


def compile_ops(ops: list[Op], machine: IrMachine) -> control.CompiledOps:
    """Returns the runners of an IR block's ops, and the operations of its scalar arithmetic.

    That arithmetic is mostly for addresses. It is summed into one operation for each location, and
    listed at the start of the block.
    """
    runners = []
    by_location: dict[str, Operation] = {}
    for op in ops:
        runner, is_arithmetic = compile_op(op, machine)
        if runner is not None:
            runners.append(runner)
        if is_arithmetic:
            alu = by_location.get(op.location) or Operation("arithmetic", op.index, "ALU", "SCALAR")
            multiplies = alu.multiplies + 1 if scalars.uses_multiplier(op) else alu.multiplies
            by_location[op.location] = alu._replace(repeats=alu.repeats + 1, multiplies=multiplies)
    return runners, list(by_location.values())


def compile_op(op: Op, machine: IrMachine) -> tuple[OpRunner | None, bool]:
    """An op's runner, if it needs one, and whether it takes an instruction of scalar arithmetic."""
    values, module, name = machine.values, machine.module, op.name.removeprefix("hivm.hir.")
    if name in ("arith.constant", "llvm.mlir.constant"):
        values[op.results[0]] = scalars.constant(op, module.types[op.results[0]])
        return None, False
    if name in _DECLARATIONS:
        return None, False
    if name in _RENAMES:
        source, result = op.operands[0], op.results[0]
        return lambda: values.__setitem__(result, values[source]), False
    if name in _SETTINGS or name == "llvm.getelementptr":
        return None, True
    if name in _POSITIONS:
        field = name.removeprefix("get_")
        return lambda: values.__setitem__(op.results[0], getattr(machine, field)), True
    if name in control.OPS:
        bodies = [control.compile_region(region, machine, compile_ops) for region in op.regions]
        return control.OPS[op.name](op, bodies, machine), True
    if name in ("memref.load", "memref.store"):
        return _compile_access(op, machine), True
    if name == "func.call":
        return _compile_call(op, machine), False
    if function := scalars.function(op, module):
        is_view = types.memref(module.types[op.results[0]])
        wanted = is_view or machine.dataflow.is_worth_computing(op)
        return _compile_scalar(op, function, machine) if wanted else None, True
    if runner := compile_view(op, machine):
        return runner, op.name in ("memref.subview", "memref.reinterpret_cast")
    if name in sync.OPS:
        return sync.compile_sync(op, machine), False
    return _compile_unknown(op, op.name, machine), False


def _compile_scalar(op: Op, function: scalars.ScalarFunction, machine: IrMachine) -> OpRunner:
    values, operands, (result, *more) = machine.values, op.operands, op.results
    # The getter gives a tuple only for two or more, and this is the walk's innermost loop.
    fetch = operator.itemgetter(*operands) if operands[1:] else None

    def run() -> None:
        given = fetch(values) if fetch else [values[operands[0]]] if operands else []
        try:
            values[result] = function(*given)
        except (TypeError, ValueError, ArithmeticError):
            why = unknown_result(given)
            # A choice between two buffers still has a shape.
            values[result] = given[-1]._replace(offset=why) if type(given[-1]) is View else why

    def run_with_two_results() -> None:
        run()
        both = values[result]
        machine.assign(op, both if type(both) is tuple else (both, both))

    return run_with_two_results if more else run


def _compile_access(op: Op, machine: IrMachine) -> OpRunner:
    """Compiles a scalar load or store."""
    values, stores = machine.values, op.name == "memref.store"
    place, *indices = op.operands[1:] if stores else op.operands
    controls = machine.dataflow.is_control_load(op)
    memref = types.memref(machine.module.types[place])
    assert memref is not None
    access = (operations.scalar_store if stores else operations.scalar_load)(op.index, memref.space)
    access = access._replace(element=memref.element)
    if not memref.space:  # A variable, which ends up in a register.
        access = Operation("arithmetic", op.index, "ALU", "SCALAR", repeats=1)
    size = cdiv(types.bits(memref.element), 8)
    moved = functools.cache(functools.partial(operations.global_bytes, access, size))

    def run() -> None:
        view = values[place]
        buffer = view.buffer
        machine.trace.append(access)
        if buffer.space == "gm":
            machine.trace.append(moved(buffer.storage))
        if buffer.data and not (machine.locked and buffer.space == "gm" and not stores):
            machine.steps += _ELEMENT_STEPS
            where = [values[index] for index in indices]
            if stores:
                buffer.store(view, where, values[op.operands[0]])
            else:
                values[op.results[0]] = value = buffer.load(view, where)
                if controls and type(value) is not Unknown:
                    machine.note_known_read(buffer)
        elif not stores:
            values[op.results[0]] = buffer.default

    return run


def _compile_call(op: Op, machine: IrMachine) -> OpRunner:
    name = op.word("callee").removeprefix("_mlir_ciface_")
    if (call := library.lookup(name)) is None or op.results:
        return _compile_unknown(op, name, machine)
    values, operands = machine.values, op.operands
    arch = machine.chip.require_architecture()
    issue = functools.lru_cache(maxsize=16)(functools.partial(call.operations, arch, op.index))
    multiplies, has_effect = name.startswith("mma_tile"), machine.dataflow.reads_memory
    tile_steps = _TILE_STEPS if machine.dataflow.reads_tiles else 0
    locks = {"sync_block_lock": True, "sync_block_unlock": False}.get(name.partition("_with")[0])

    def run() -> None:
        args = tuple([values[operand] for operand in operands])
        machine.trace += issue(args)
        if multiplies and (why := worst_unknown(args[3:6])) is not None:
            machine.note_guess(op, "size", why)
        if locks is not None:
            machine.locked = locks
        elif has_effect:
            machine.steps += tile_steps
            effects.apply(call.compute, call.result, args, machine.locked)

    return run


def _compile_unknown(op: Op, name: str, machine: IrMachine) -> OpRunner:
    """Compiles an op that the walk has no model of. All that it may write becomes unknown."""
    results = [placeholder(machine.module.types[result], machine) for result in op.results]

    def run() -> None:
        args = machine.operands(op)
        machine.unknown_ops.setdefault(name, op)
        elements = library.largest_tile(args)
        machine.trace.append(Operation("unknown", op.index, "UNKNOWN", "SCALAR", elements=elements))
        if op.regions:  # Nothing says how often its body runs.
            machine.note_guess(op, "loop-bound", Unknown.VALUE)
        for view in args:
            if type(view) is View:
                view.buffer.invalidate(view)
        machine.assign(op, results)

    return run
