"""Runs regions, branches and `while` loops, and guesses where their conditions are not known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.reader import Block, Op
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.values import Unknown, as_unknown
from pytest_triton_sim.estimator.walk.loops import ForLoop
from pytest_triton_sim.estimator.walk.machine import IrMachine, OpRunner, RegionRunner

#: The runners of a block's ops, and the operations to list each time that it is entered.
CompiledOps = tuple[list[OpRunner], list[Operation]]
CompileOps = Callable[[list[Op], IrMachine], CompiledOps]


def compile_region(region: list[Block], machine: IrMachine, compile: CompileOps) -> RegionRunner:
    bodies = [_compile_block(block, machine, compile) for block in region]
    if len(bodies) > 1:
        return _compile_jumps(region, bodies, machine)
    return bodies[0] if bodies else lambda arguments: []


def _compile_block(block: Block, machine: IrMachine, compile: CompileOps) -> RegionRunner:
    *ops, end = block.ops
    runners, operations = compile(ops, machine)
    values, slots, yielded = machine.values, block.arguments, end.operands
    steps = len(runners) + 1

    def run(arguments: Sequence[Any]) -> list[Any]:
        machine.count_steps(steps)
        machine.trace += operations
        if slots:
            for slot, argument in zip(slots, arguments, strict=True):
                values[slot] = argument
        for runner in runners:
            runner()
        return [values[slot] for slot in yielded] if yielded else []

    return run


def _compile_jumps(
    region: list[Block], bodies: list[RegionRunner], machine: IrMachine
) -> RegionRunner:
    """Runs a region of several blocks, as an early `return` makes."""
    blocks = {block.label: (block, body) for block, body in zip(region, bodies, strict=True)}

    def run(arguments: Sequence[Any]) -> list[Any]:
        block, body = blocks[region[0].label]
        while True:
            passed, jump = body(arguments), block.ops[-1]
            if not jump.successors:
                return passed
            label, arguments = jump.successors[0], passed
            if jump.name == "cf.cond_br":
                sizes = [_op_count([blocks[each][0]]) for each in jump.successors]
                split = 1 + len(jump.segments()[1])
                if _is_taken(jump, passed[0], sizes[0] >= sizes[1], machine):
                    arguments = passed[1:split]
                else:
                    label, arguments = jump.successors[1], passed[split:]
            block, body = blocks[label]

    return run


def _op_count(region: list[Block]) -> int:
    """The size of one side of a branch. Where the condition is unknown, the larger is taken."""
    return sum(1 + len(list(op.inside())) for block in region for op in block.ops)


def _is_taken(op: Op, condition: Any, guess: bool, machine: IrMachine) -> bool:
    if type(condition) is not Unknown:
        return bool(condition)
    machine.note_guess(op, "branch", condition)
    return guess


def _compile_if(op: Op, bodies: list[RegionRunner], machine: IrMachine) -> OpRunner:
    then, otherwise = bodies
    likely = "hivm.unlikely_condition" not in op.attributes
    guess = likely and _op_count(op.regions[0]) >= _op_count(op.regions[1])

    def run() -> None:
        condition = machine.values[op.operands[0]]
        results = (then if _is_taken(op, condition, guess, machine) else otherwise)(())
        if type(condition) is Unknown:
            results = [as_unknown(each, condition) for each in results]
        machine.assign(op, results)

    return run


def _compile_while(op: Op, bodies: list[RegionRunner], machine: IrMachine) -> OpRunner:
    test, body = bodies

    def run() -> None:
        condition, *carried = test(machine.operands(op))
        rounds = 0
        while type(condition) is not Unknown and condition:
            condition, *carried = test(body(carried))
            rounds += 1
        if type(condition) is Unknown:
            machine.note_guess(op, "loop-bound", condition)
            carried = carried if rounds else test(body(carried))[1:]
            carried = [as_unknown(each, condition) for each in carried]
        machine.assign(op, carried)

    return run


def _compile_scope(op: Op, bodies: list[RegionRunner], machine: IrMachine) -> OpRunner:
    (body,) = bodies
    return lambda: machine.assign(op, body(()))


OPS: dict[str, Callable[[Op, list[RegionRunner], IrMachine], OpRunner]] = {
    "scf.for": ForLoop,
    "scf.if": _compile_if,
    "scf.while": _compile_while,
    "scf.execute_region": _compile_scope,
    "scope.scope": _compile_scope,
}
