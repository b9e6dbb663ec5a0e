"""Turns a function of the IR into Python closures, once, so that walking each block is quick."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.backends.offline.ir import types
from pytest_triton_sim.backends.offline.ir.reader import Block, Op
from pytest_triton_sim.backends.offline.timing import costs
from pytest_triton_sim.backends.offline.timing.trace import Event, Kind, Measure
from pytest_triton_sim.backends.offline.walk import library, scalars, tiles
from pytest_triton_sim.backends.offline.walk.loops import Body, Loop
from pytest_triton_sim.backends.offline.walk.machine import Machine, Step
from pytest_triton_sim.backends.offline.walk.memory import contents_of
from pytest_triton_sim.backends.offline.walk.sync import compile_sync
from pytest_triton_sim.backends.offline.walk.values import Unknown, View, blur, doubt, unknown
from pytest_triton_sim.backends.offline.walk.views import compile_view, element_at, placeholder

#: These only rename a value.
_RENAMES = ("memref.cast", "memref.memory_space_cast")
#: These make no instruction.
_DECLARATIONS = ("annotation.mark", "memref.assume_alignment", "llvm.intr.assume")
#: One scalar instruction each, with no effect on the walk.
_SETTINGS = ("set_mask_norm", "set_ffts_base_addr", "set_ctrl", "set_atomic", "dcci", "get_sys_cnt")
_POSITIONS = {
    "hivm.hir.get_block_idx": "block",
    "hivm.hir.get_block_num": "blocks",
    "hivm.hir.get_sub_block_idx": "sub_block",
    "hivm.hir.get_sub_block_num": "sub_blocks",
}
#: Following the contents of tiles takes about as long as this many plain steps.
_TILE_STEPS, _ELEMENT_STEPS = 20, 6


def compile_region(region: list[Block], machine: Machine) -> Body:
    if not region:
        return lambda arguments: []
    if len(region) == 1:
        return _block(region[0], machine)
    blocks = {block.label: (block, _block(block, machine)) for block in region}

    def run(arguments: Sequence[Any]) -> list[Any]:
        block, body = blocks[region[0].label]
        while True:
            passed, jump = body(arguments), block.ops[-1]
            if not jump.successors:
                return passed
            label, arguments = jump.successors[0], passed
            if jump.name == "cf.cond_br":
                weights = [_weight([blocks[each][0]]) for each in jump.successors]
                taken = _decide(jump, passed[0], weights[0] >= weights[1], machine)
                split = 1 + len(jump.segments()[1])
                label, arguments = (
                    (label, passed[1:split]) if taken else (jump.successors[1], passed[split:])
                )
            block, body = blocks[label]

    return run


def _block(block: Block, machine: Machine) -> Body:
    *ops, end = block.ops
    values = machine.values
    steps: list[Step] = []
    # Address arithmetic is charged at the start of its block: one event for each source location.
    arithmetic: dict[str, tuple[int, int]] = {}
    for op in ops:
        step, cycles = _compile(op, machine)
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


def _compile(op: Op, machine: Machine) -> tuple[Step | None, int]:
    """An op's step, and the cycles of scalar arithmetic that it stands for."""
    values, module = machine.values, machine.module
    if op.name == "arith.constant":
        values[op.results[0]] = scalars.constant(op, module.types[op.results[0]])
        return None, 0
    if op.name in _DECLARATIONS:
        return None, 0
    if op.name in _RENAMES:
        source, result = op.operands[0], op.results[0]
        return lambda: values.__setitem__(result, values[source]), 0
    if op.name.removeprefix("hivm.hir.") in _SETTINGS:
        return None, costs.SCALAR_ALU
    if op.name in _POSITIONS:
        field = _POSITIONS[op.name]
        return lambda: values.__setitem__(op.results[0], getattr(machine, field)), costs.SCALAR_ALU
    if op.name in _CONTROL:
        return _CONTROL[op.name](op, machine), costs.SCALAR_ALU
    if function := scalars.function(op, module):
        return _scalar(op, function, machine), scalars.cycles(op)
    if step := compile_view(op, machine):
        moves = op.name in ("memref.subview", "memref.reinterpret_cast")
        return step, costs.SCALAR_ALU if moves else 0
    return compile_sync(op, machine) or _unknown(op, op.name, machine), 0


def _scalar(op: Op, function: scalars.Function, machine: Machine) -> Step:
    values, operands, (result, *more) = machine.values, op.operands, op.results

    def step() -> None:
        given = [values[operand] for operand in operands]
        try:
            values[result] = function(*given)
        except (TypeError, ValueError, ArithmeticError):
            why = unknown(given)
            # A choice between two buffers still has a shape.
            values[result] = given[-1]._replace(offset=why) if type(given[-1]) is View else why

    def step_with_two_results() -> None:
        step()
        both = values[result]
        values[result], values[more[0]] = both if type(both) is tuple else (both, both)

    return step_with_two_results if more else step


def _assign(op: Op, results: Sequence[Any], machine: Machine) -> None:
    for slot, value in zip(op.results, results, strict=True):
        machine.values[slot] = value


def _weight(region: list[Block]) -> int:
    return sum(1 + len(list(op.inside())) for block in region for op in block.ops)


def _decide(op: Op, condition: Any, otherwise: bool, machine: Machine) -> bool:
    if type(condition) is not Unknown:
        return bool(condition)
    machine.guess(op, "branch", condition)
    return otherwise


def _if(op: Op, machine: Machine) -> Step:
    then, otherwise = (compile_region(region, machine) for region in op.regions)
    likely = "hivm.unlikely_condition" not in op.attributes
    guess = likely and _weight(op.regions[0]) >= _weight(op.regions[1])

    def step() -> None:
        condition = machine.values[op.operands[0]]
        results = (then if _decide(op, condition, guess, machine) else otherwise)(())
        if type(condition) is Unknown:
            results = [blur(each, condition) for each in results]
        _assign(op, results, machine)

    return step


def _for(op: Op, machine: Machine) -> Step:
    return Loop(op, compile_region(op.regions[0], machine), machine)


def _while(op: Op, machine: Machine) -> Step:
    test, body = (compile_region(region, machine) for region in op.regions)

    def step() -> None:
        condition, *carried = test([machine.values[operand] for operand in op.operands])
        rounds = 0
        while type(condition) is not Unknown and condition:
            condition, *carried = test(body(carried))
            rounds += 1
        if type(condition) is Unknown:
            machine.guess(op, "loop bound", condition)
            carried = carried if rounds else test(body(carried))[1:]
            carried = [blur(each, condition) for each in carried]
        _assign(op, carried, machine)

    return step


def _scope(op: Op, machine: Machine) -> Step:
    body = compile_region(op.regions[0], machine)
    return lambda: _assign(op, body(()), machine)


def _access(op: Op, machine: Machine) -> Step:
    """A scalar load or store."""
    values, stores = machine.values, op.name == "memref.store"
    place, *indices = op.operands[stores:]
    memref = types.memref(machine.module.types[place])
    assert memref is not None
    events = [(library.scalar_store if stores else library.scalar_load)(op.index, memref.space)]
    if memref.space == "gm":
        measure: Measure = "bytes_written" if stores else "bytes_read"
        events.append(
            library.scalar_traffic(op.index, measure, -(-types.bits(memref.element) // 8))
        )
    elif not memref.space:  # A variable, which ends up in a register.
        events = [Event(Kind.RUN, op.index, "ALU", "SCALAR", costs.SCALAR_ALU)]

    def step() -> None:
        machine.trace += events
        view = values[place]
        buffer = view.buffer
        if buffer.data and not (machine.locked and buffer.space == "gm" and not stores):
            machine.steps += _ELEMENT_STEPS
            element = element_at(view, [values[index] for index in indices])
            if stores:
                buffer.write(element, contents_of(values[op.operands[0]]))
            else:
                values[op.results[0]] = buffer.load(element)
        elif not stores:
            values[op.results[0]] = buffer.otherwise

    return step


def _call(op: Op, machine: Machine) -> Step:
    name = op.word("callee")
    if (model := library.model(name)) is None or op.results:
        return _unknown(op, name, machine)
    values, operands, site = machine.values, op.operands, op.index
    effect = tiles.effect(name) if machine.steering.reads_memory else None
    locks = {"sync_block_lock": True, "sync_block_unlock": False}.get(name.partition("_with")[0])

    def step() -> None:
        args = [values[operand] for operand in operands]
        machine.trace += model(site, args)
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
        _assign(op, results, machine)

    return step


_CONTROL: dict[str, Callable[[Op, Machine], Step]] = {
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "scf.execute_region": _scope,
    "scope.scope": _scope,
    "memref.load": _access,
    "memref.store": _access,
    "func.call": _call,
}
