"""Finds where a kernel advances by a fixed amount, from round to round or program to program."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_triton_sim.launch.facts.graph import (
    Graph,
    Loop,
    Node,
    divisors,
    is_fixed,
    origins,
    parameters,
    summands,
)
from pytest_triton_sim.launch.facts.shapes import Shapes


@dataclass(frozen=True)
class Step:
    """A position that advances: `i * B`, the variable of `range(0, n, B)`, or `p` in `p += B`."""

    #: The position.
    node: Node
    #: The parameters that the amount is a multiple of.
    sizes: frozenset[str]
    #: The parameters that the amount is divided by, as `CORES` in `i * (n // CORES)`.
    divisors: frozenset[str]
    #: What counts the steps, as `i` in `i * B`. Only a product has one.
    index: Node | None
    #: The loops in whose rounds it advances.
    loops: frozenset[Loop]
    #: The axes of the grid along which it advances.
    axes: frozenset[int]


@dataclass(frozen=True)
class GridAxis:
    #: Whether the kernel asks which program it is along this axis.
    is_used: bool
    #: Whether it asks how many programs there are.
    is_counted: bool
    #: Whether a loop starts at the program's id and runs to an end that all programs share.
    is_strided: bool
    #: The parameters that may hold the number of programs: it divides the work by them, or such a
    #: loop steps by them.
    counts: frozenset[str]


def find_steps(kernel: Graph, shapes: Shapes) -> list[Step]:
    steps = []
    for node, index, amount in scaled_values(kernel):
        if not shapes[index]:
            moving = origins(index)
            loops = [loop for loop in kernel.loops if moving & {loop.counter, *inductions(loop)}]
            sizes = parameters(amount) - divisors(amount)
            steps.append(Step(node, sizes, divisors(amount), index, frozenset(loops), _axes(index)))
    for loop in kernel.loops:
        amounts = inductions(loop)
        if loop.counter and loop.step:
            amounts[loop.counter] = [loop.step]
        for node, added in amounts.items():
            sizes = frozenset(name for each in added for name in parameters(each))
            steps.append(Step(node, sizes, frozenset(), None, frozenset([loop]), frozenset()))
    return steps


def scaled_values(kernel: Graph) -> Iterator[tuple[Node, Node, Node]]:
    """Yields each product of a value that varies and one that is fixed, and then those two."""
    for node in kernel.find("*"):
        varying, fixed = sorted(node.inputs, key=is_fixed)
        if is_fixed(fixed) and not is_fixed(varying):
            yield node, varying, fixed


def carried_state(loop: Loop) -> set[Node]:
    """The variables in which a loop carries results, and not just positions."""
    return set(loop.carried) - inductions(loop).keys()


def inductions(loop: Loop) -> dict[Node, list[Node]]:
    """The variables to which a loop adds only fixed amounts, and those amounts."""
    found = {}
    for node in loop.carried:
        terms = summands(node.inputs[-1], stop=node)
        added = [each for each in terms if each is not node]
        if node in terms and all(map(is_fixed, added)):
            found[node] = added
    return found


def find_grid_axes(kernel: Graph, steps: list[Step]) -> tuple[GridAxis, ...]:
    def describe(axis: int) -> GridAxis:
        strided = [loop for loop in kernel.loops if axis in _axes(loop.counter) - _axes(loop.stop)]
        counts = {name for step in steps if axis in step.axes for name in step.divisors}
        counts &= {name for loop in kernel.loops for name in divisors(loop.stop)}
        counts.update(name for loop in strided for name in parameters(loop.step))
        return GridAxis(
            is_used=axis in map(grid_axis, kernel.find("program_id")),
            is_counted=axis in map(grid_axis, kernel.find("num_programs")),
            is_strided=bool(strided),
            counts=frozenset(counts),
        )

    return tuple(map(describe, range(3)))


def grid_axis(call: Node) -> int:
    """The axis that a call of `program_id` or `num_programs` asks for."""
    given = call.argument(0, "axis")
    return next((axis for axis in (1, 2) if given and given.constant == axis), 0)


def _axes(node: Node | None) -> frozenset[int]:
    return frozenset(grid_axis(each) for each in origins(node) if each.op == "program_id")
