"""Branches and loops, and what is assumed where they cannot be resolved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.reader import Block, Op
from pytest_triton_sim.estimator.walk.loops import Body, Loop
from pytest_triton_sim.estimator.walk.machine import Machine, Step
from pytest_triton_sim.estimator.walk.values import Unknown, blur


def with_jumps(region: list[Block], bodies: list[Body], machine: Machine) -> Body:
    """A region of several blocks, as an early `return` makes."""
    blocks = {block.label: (block, body) for block, body in zip(region, bodies, strict=True)}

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


def _weight(region: list[Block]) -> int:
    return sum(1 + len(list(op.inside())) for block in region for op in block.ops)


def _decide(op: Op, condition: Any, otherwise: bool, machine: Machine) -> bool:
    if type(condition) is not Unknown:
        return bool(condition)
    machine.guess(op, "branch", condition)
    return otherwise


def _if(op: Op, bodies: list[Body], machine: Machine) -> Step:
    then, otherwise = bodies
    likely = "hivm.unlikely_condition" not in op.attributes
    guess = likely and _weight(op.regions[0]) >= _weight(op.regions[1])

    def step() -> None:
        condition = machine.values[op.operands[0]]
        results = (then if _decide(op, condition, guess, machine) else otherwise)(())
        if type(condition) is Unknown:
            results = [blur(each, condition) for each in results]
        machine.assign(op, results)

    return step


def _for(op: Op, bodies: list[Body], machine: Machine) -> Step:
    return Loop(op, bodies[0], machine)


def _while(op: Op, bodies: list[Body], machine: Machine) -> Step:
    test, body = bodies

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
        machine.assign(op, carried)

    return step


def _scope(op: Op, bodies: list[Body], machine: Machine) -> Step:
    (body,) = bodies
    return lambda: machine.assign(op, body(()))


OPS: dict[str, Callable[[Op, list[Body], Machine], Step]] = {
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "scf.execute_region": _scope,
    "scope.scope": _scope,
}
