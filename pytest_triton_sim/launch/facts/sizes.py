"""Finds how a kernel uses each parameter that may be the size of a tile, or of a program's span."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_triton_sim.launch.facts import graph, memory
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
from pytest_triton_sim.launch.facts.results import Tiling
from pytest_triton_sim.launch.facts.shapes import BLOCK_POINTERS, Shapes, block_shape
from pytest_triton_sim.launch.facts.steps import Step, scaled_values


@dataclass(frozen=True)
class Size:
    """How a kernel uses one parameter. The examples call it `B`."""

    #: Whether it is the length of an arange, or of an axis of a block pointer's block.
    is_length: bool
    #: Whether lanes are multiplied by it, or a block pointer has it in its shape or strides.
    is_stride: bool
    #: Whether lanes are compared with it, as in `columns < B`.
    is_bound: bool
    #: Whether another value would change the results, even with a grid and loops to match.
    changes_results: bool
    #: The axes of the grid along which a position advances by it.
    grid_axes: frozenset[int]
    #: Whether a position advances by it in a loop.
    steps_in_loop: bool
    #: Whether a position is a loaded index times it.
    steps_by_table: bool
    #: Whether the number of steps follows from it, as in `range(0, n, B)` or `pid % cdiv(n, B)`.
    sets_step_count: bool
    #: Where each loop ends whose number of rounds follows from it: at a parameter, or else None.
    loop_ends: frozenset[str | None]
    #: The same for masks and block pointers that cut those positions off, as `n` in `at < n`.
    mask_ends: frozenset[str | None]
    #: The parameters from which the ends of those loops are computed.
    within: frozenset[str]
    #: The parameters whose steps its own are added to, as `BT` in `i * BT + j * B`.
    enclosing: frozenset[str]
    #: The parameters that count the rounds of a loop that steps by it, as in `range(COUNT)`.
    round_counts: frozenset[str]
    #: The pointers whose addresses advance by it.
    tensors: frozenset[str]
    #: Those of them along whose innermost axis its lanes lie.
    innermost: frozenset[str]


def find_sizes(kernel: Graph, shapes: Shapes, steps: list[Step]) -> dict[str, Size]:
    """The sizes, in the order of the kernel's parameters."""
    lengths = _parameters_of(_lengths(kernel))
    strides = _parameters_of(_strides(kernel, shapes))
    limits = list(_limits(kernel))
    bounds = {_sole_parameter(limit) for position, limit in limits if shapes[position]}
    stops = {name for loop in kernel.loops for name in parameters(loop.stop) - divisors(loop.stop)}

    def describe(name: str) -> Size:
        tiling = Tiling(kernel, shapes, name, [step for step in steps if name in step.sizes])
        indices = [step.index for step in tiling.steps]
        counted = [loop for loop in tiling.loops if _count_follows(loop, name)]
        moved = [memory.address(access) for access in tiling.moved_accesses]
        return Size(
            is_length=name in lengths,
            is_stride=name in strides,
            is_bound=name in bounds,
            changes_results=tiling.changes_results(),
            grid_axes=frozenset(axis for step in tiling.steps for axis in step.axes),
            steps_in_loop=bool(tiling.loops),
            steps_by_table=any(each.is_read for index in indices for each in origins(index)),
            sets_step_count=bool(counted) or any(name in divisors(index) for index in indices),
            loop_ends=frozenset(_loop_end(loop, name) for loop in counted),
            mask_ends=frozenset(_mask_ends(tiling, limits)),
            within=frozenset(_parameters_of(loop.stop for loop in counted) - {name}),
            enclosing=frozenset(_enclosing(tiling, steps)),
            round_counts=frozenset(filter(None, map(_round_count, tiling.loops))) - {name},
            tensors=frozenset(base for each in moved for base in memory.bases(each)),
            innermost=frozenset(
                base
                for each in moved
                if tiling.aranges.intersection(summands(each))
                for base in memory.bases(each)
            ),
        )

    spans = stops & {name for step in steps if step.axes for name in step.sizes}
    names = [node.name for node in kernel.find(graph.PARAMETER)]
    return {name: describe(name) for name in names if name in lengths or name in spans}


def _parameters_of(nodes: Iterator[Node | None]) -> set[str]:
    return {name for node in nodes for name in parameters(node)}


def _lengths(kernel: Graph) -> Iterator[Node | None]:
    for node in kernel.find("arange"):
        yield from node.arguments
    yield from map(block_shape, kernel.find(*BLOCK_POINTERS))


def _strides(kernel: Graph, shapes: Shapes) -> Iterator[Node]:
    for _, varying, fixed in scaled_values(kernel):
        if shapes[varying]:
            yield fixed
    for node in kernel.find(*BLOCK_POINTERS):
        for listed in filter(None, [node.argument(1, "shape"), node.argument(2, "strides")]):
            yield from filter(is_fixed, listed.inputs)


def _limits(kernel: Graph) -> Iterator[tuple[Node, Node]]:
    """Yields each value that is held to a limit, with that limit."""
    for node in kernel.find("<", "<=", ">", ">=", "minimum"):
        if len(node.inputs) == 2:
            position, limit = sorted(node.inputs, key=is_fixed)
            yield position, limit
            yield limit, position
    for node in kernel.find("make_block_ptr"):
        shape, offsets = node.argument(1, "shape"), node.argument(3, "offsets")
        if shape and offsets:
            yield from zip(offsets.inputs, shape.inputs, strict=False)


def _mask_ends(tiling: Tiling, limits: list[tuple[Node, Node]]) -> Iterator[str | None]:
    for position, limit in limits:
        is_own = tiling.positions.isdisjoint(origins(limit)) and limit.constant != 0
        if is_own and tiling.positions.intersection(summands(position)):
            yield _sole_parameter(limit)


def _enclosing(tiling: Tiling, steps: list[Step]) -> Iterator[str]:
    # In `i * n * B`, the amount is not `B` alone.
    plain = {
        step.node: name
        for step in steps
        if step.index is None or step.index.op != "*"
        for name in step.sizes
        if len(step.sizes) == 1
    }
    sums = {
        node
        for access in tiling.moved_accesses
        for node in memory.location(access)
        if node.op in ("+", graph.COUNTER)
    }
    # A sum that is a part of another has no term that the other lacks.
    parts = {each for node in sums if node.op == "+" for each in node.inputs if each.op == "+"}
    for total in sums - parts:
        terms = [total, *(term for each in total.inputs for term in summands(each))]
        names = {plain[term] for term in terms if term in plain}
        if tiling.size in names:
            yield from names - {tiling.size}


def _count_follows(loop: Loop, size: str) -> bool:
    is_while = loop.counter is None and loop.stop is not None
    return is_while or size in parameters(loop.step) | divisors(loop.stop)


def _loop_end(loop: Loop, size: str) -> str | None:
    """The parameter that a loop covers: `n` in `range(0, n, B)` and in `range(cdiv(n, B))`."""
    quotient = graph.division(loop.stop) if loop.stop else None
    covered = quotient[0] if quotient and size in parameters(quotient[1]) else loop.stop
    terms = [each for each in summands(covered) if each.op != graph.CONSTANT and each.name != size]
    return _sole_parameter(terms[0]) if len(terms) == 1 else None


def _round_count(loop: Loop) -> str | None:
    return None if loop.step else _sole_parameter(loop.stop)


def _sole_parameter(node: Node | None) -> str | None:
    """The parameter that a node is, whatever type it was given since."""
    terms = summands(node)
    return terms[0].name if len(terms) == 1 and terms[0].op == graph.PARAMETER else None
