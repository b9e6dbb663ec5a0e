"""What a kernel's source says about it. This is the only analysis of that source.

`reader` turns a kernel and the helpers that it calls into one dataflow `graph`. The other modules
each ask that graph one kind of question, so no answer depends on what the user called something:

- `memory`: which parameters it reads and writes, and which hold indices.
- `shapes`: which parameters give each axis of a tile its length.
- `steps`: by which parameters its loops and its grid advance.
- `sizes`: how it uses each parameter that may be the size of a tile.
- `results`: whether another value of such a size would change what it computes.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

from pytest_triton_sim.launch.facts import graph, memory, shapes, sizes, steps
from pytest_triton_sim.launch.facts.graph import Node
from pytest_triton_sim.launch.facts.reader import Definition, Source, read

__all__ = ["Definition", "KernelFacts", "Source", "kernel_facts"]


@functools.lru_cache(maxsize=256)
def kernel_facts(source: Source) -> KernelFacts:
    return KernelFacts(source)


class KernelFacts:
    """The facts of one kernel. Each is worked out when it is first asked for.

    A statement is given as the number of its function in the `Source`, and a line of that
    function, on which the `def` is line 1.
    """

    def __init__(self, source: Source) -> None:
        self._graph = read(source)

    @functools.cached_property
    def effects(self) -> memory.Effects:
        """The parameters through which it may read and write memory."""
        return memory.find_effects(self._graph)

    @functools.cached_property
    def used_parameters(self) -> frozenset[str]:
        """The parameters that it does anything with."""
        used = {argument for node in self._graph.nodes for argument in node.arguments}
        return frozenset(node.name for node in used if node.op == graph.PARAMETER)

    @functools.cached_property
    def pointers(self) -> frozenset[str]:
        """The parameters that it uses as pointers."""
        return memory.find_pointers(self._graph)

    @functools.cached_property
    def indices(self) -> frozenset[str]:
        """The pointers whose values it uses as integers: in addresses, loop bounds and the like."""
        return memory.find_indices(self._graph)

    @functools.cached_property
    def written_by_values(self) -> frozenset[str]:
        """The pointers for which loaded values decide which elements are written."""
        return memory.find_written_by_values(self._graph)

    @functools.cached_property
    def sizes(self) -> dict[str, sizes.Size]:
        """How it uses each parameter that sizes a tile, or by which something advances."""
        return sizes.find_sizes(self._graph, self._shapes, self._steps)

    @functools.cached_property
    def grid(self) -> tuple[steps.GridAxis, ...]:
        """How it uses each of the three axes of its grid."""
        return steps.find_grid_axes(self._graph, self._steps)

    @functools.cached_property
    def multiplies(self) -> bool:
        """Whether it has a matrix multiply."""
        return bool(self._graph.find(*shapes.PRODUCTS))

    @functools.cached_property
    def has_atomics(self) -> bool:
        return any(node.is_atomic for node in self._graph.nodes)

    @functools.cached_property
    def is_elementwise(self) -> bool:
        """Whether no lane's result depends on another lane, another round or an index."""
        combining = (*shapes.PRODUCTS, *shapes.REDUCTIONS, *shapes.SCANS, *shapes.ALONG_AN_AXIS)
        # Python's `min` and `max` of two numbers have the same names as the reductions.
        if any(
            self._shapes[x]
            for node in self._graph.find(*combining, "gather")
            for x in node.arguments[:1]
        ):
            return False
        if any(memory.is_indexed(each, self._shapes) for each in memory.accesses(self._graph)):
            return False
        if memory.reads_at_several_places(self._graph):
            return False
        carried = {node for loop in self._graph.loops for node in steps.carried_state(loop)}
        stored = (graph.origins(memory.written_value(each)) for each in self._graph.find("store"))
        return not self.has_atomics and not any(carried & origins for origins in stored)

    @functools.cached_property
    def has_one_axis(self) -> bool:
        """Whether none of its tiles has more than one axis."""
        return all(len(shape) <= 1 for shape in self._shapes.values())

    @property
    def program_id_statement(self) -> tuple[int, int] | None:
        """The first statement that asks which program it is in."""
        asking = (node.statement for node in self._graph.find("program_id"))
        return min(((each.function, each.lines.start) for each in asking), default=None)

    def operations_at(self, function: int, line: int) -> set[str]:
        """Triton's functions and Python's operators that a statement applies, as `load` or `%`."""
        return {node.op for node in self._nodes_at(function, line)}

    def gathers_at(self, function: int, line: int) -> bool:
        """Whether a statement takes its addresses from a tile that was loaded.

        The compiler may place an access on a nearby line. So for a statement that makes no access,
        the answer is that of the whole kernel.
        """
        accesses = memory.accesses(self._graph)
        there = set(self._nodes_at(function, line)).intersection(accesses)
        return any(memory.is_indexed(access, self._shapes) for access in there or accesses)

    def is_recurrent_at(self, function: int, line: int) -> bool:
        """Whether the innermost loop around a statement stores a value that it carries along.

        Each round then needs the one before, so rounds cannot be joined.
        """
        loops = {node.loops[-1] for node in self._nodes_at(function, line) if node.loops}
        return any(
            steps.carried_state(loop) & graph.origins(memory.written_value(write))
            for loop in loops
            for write in self._graph.find("store")
            if loop in write.loops
        )

    def _nodes_at(self, function: int, line: int) -> Iterator[Node]:
        for node in self._graph.nodes:
            if node.statement.function == function and line in node.statement.lines:
                yield node

    @functools.cached_property
    def _shapes(self) -> shapes.Shapes:
        return shapes.find_shapes(self._graph)

    @functools.cached_property
    def _steps(self) -> list[steps.Step]:
        return steps.find_steps(self._graph, self._shapes)
