"""Decides whether the size of a tile is a part of what a kernel computes.

A size is free if the kernel gives the same results however its data is cut into tiles. That fails
in two ways. The kernel may combine the lanes of a tile and keep that result, as a block-wise norm
does. Or it may use the number of a tile, or a place within it, as a block-wise scale does.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass

from pytest_triton_sim.launch.facts import graph, memory, shapes
from pytest_triton_sim.launch.facts.graph import Graph, Loop, Node, origins, origins_until, summands
from pytest_triton_sim.launch.facts.steps import Step, carried_state, grid_axis, inductions

_SUMS = ("+", "-", "dot", "dot_scaled", "atomic_add")
_EXTREMES = ("maximum", "minimum", "<", "<=", ">", ">=", "|", "&", "atomic_max", "atomic_min")
#: The operations that join the results of two tiles into the result of both. A reduction that is
#: not listed, such as one with the user's own function, may be joined by any.
_JOINS = {
    **dict.fromkeys(("sum", "cumsum", "histogram", *shapes.PRODUCTS), _SUMS),
    **dict.fromkeys(("max", "min"), _EXTREMES),
    **dict.fromkeys(("softmax", "sort", "flip", "gather", "get_element"), ()),
}
_SLICES = ("extract_slice", "insert_slice")
#: The result of a tile may pass through these on its way to such a join.
_LINEAR = graph.PASSING | {
    *_SUMS,
    *_SLICES,
    "*",
    "/",
    "sum",
    "where",
    graph.MERGE,
    graph.LOOP_RESULT,
}


@dataclass(frozen=True)
class Tiling:
    """How a kernel cuts its data into tiles of one `size`."""

    kernel: Graph
    shapes: shapes.Shapes
    size: str
    #: The steps by that size.
    steps: list[Step]

    @functools.cached_property
    def positions(self) -> frozenset[Node]:
        return frozenset(step.node for step in self.steps)

    @functools.cached_property
    def loops(self) -> frozenset[Loop]:
        """The loops that go from tile to tile."""
        return frozenset(loop for step in self.steps for loop in step.loops)

    @functools.cached_property
    def aranges(self) -> frozenset[Node]:
        found = self.kernel.find("arange")
        return frozenset(node for node in found if self.size in self.shapes[node][0])

    @functools.cached_property
    def moved_accesses(self) -> list[Node]:
        """The accesses whose addresses advance by tiles, or are loaded by one that does."""
        moved: list[Node] = []
        for access in memory.accesses(self.kernel):
            if self.positions.union(moved) & memory.location(access):
                moved.append(access)
        return moved

    def changes_results(self) -> bool:
        if not self.steps:  # The tile holds all that there is, so there are no cuts.
            return False
        return (
            self._uses_cuts()
            or any(map(self._is_kept_apart, self._combinations))
            or self._singles_out_tiles()
            or any(map(self._is_one_for_each_tile, self.moved_accesses))
            or any(map(self._permutes_lanes, self.moved_accesses))
            or self._stores_running_lanes()
            or self._pairs_places()
            or self._has_result_for_each_span()
        )

    def _is_one_for_each_tile(self, access: Node) -> bool:
        """Whether an access takes a single element of each tile, such as its first."""
        address, location = memory.address(access), memory.location(access)
        if not self.aranges or address is None or self.shapes[address]:
            return False
        inner = [loop for loop in access.loops if loop not in self.loops]
        goes_through = any(location & {loop.counter, *loop.carried} for loop in inner)
        return bool(self.positions & location) and not goes_through

    def _permutes_lanes(self, access: Node) -> bool:
        """Whether an address reorders the lanes of each tile, as `B - 1 - lanes` does."""
        for node in memory.location(access):
            if node.op in ("-", "%", "^") and len(node.inputs) == 2:
                lanes, amount = sorted(node.inputs, key=graph.is_fixed)
                if node.op == "-" and lanes is node.inputs[0]:
                    continue  # That shifts all lanes alike.
                own = [each for each in summands(lanes) if each in self.aranges]
                is_by_size = graph.is_fixed(amount) and graph.parameters(amount) == {self.size}
                if is_by_size and any(self.shapes[each][0] == {self.size} for each in own):
                    return True
        return False

    def _stores_running_lanes(self) -> bool:
        """Whether a loop stores, tile by tile, what each lane has gathered from earlier tiles."""
        for write in filter(memory.is_write, self.moved_accesses):
            for loop in self.loops.intersection(write.loops):
                for state in carried_state(loop) & origins(memory.written_value(write)):
                    has_lanes = any(self.size in axis for axis in self.shapes[state])
                    if has_lanes and state in origins(state.inputs[-1]):
                        return True
        return False

    def _pairs_places(self) -> bool:
        """Whether a loop over the places of a tile writes a whole tile for each of them."""
        counters = {
            loop.counter
            for loop in self.kernel.loops
            if any(each.name == self.size for each in summands(loop.stop)) and not loop.step
        }
        writes = filter(memory.is_write, self.kernel.nodes)
        return any(each & counters and each & self.aranges for each in map(memory.location, writes))

    def _has_result_for_each_span(self) -> bool:
        """Whether the size is that of a span, and what a loop adds up over one span is stored."""
        if any(self.size in axis for shape in self.shapes.values() for axis in shape):
            return False
        stored = [origins(memory.written_value(each)) for each in self.kernel.find("store")]
        for loop in self.kernel.loops:
            if self.size in graph.parameters(loop.stop) - graph.divisors(loop.stop):
                # What an outer loop carries on from span to span is the result of them all.
                outer = {node for each in self.loops - {loop} for node in carried_state(each)}
                own = {node for node in carried_state(loop) if not outer & origins(node.inputs[0])}
                if any(own & sources for sources in stored):
                    return True
        return False

    # The number of a tile, and the places within it

    def _uses_cuts(self) -> bool:
        tiled = {base for access in self.moved_accesses for base in _bases(access)}
        for access in memory.accesses(self.kernel):
            address, bases = memory.address(access), _bases(access)
            has_lanes = address and any(self.size in axis for axis in self.shapes[address])
            if has_lanes and not bases & tiled:
                return True  # Every tile uses the same elements of this tensor.
            if not bases & self._written and self._has_number(address):
                return True
            if memory.is_write(access) and self._has_cuts(memory.written_value(access)):
                return True
        return any(map(self._picks_places, self.moved_accesses)) and not self._carried_scans

    def _picks_places(self, access: Node) -> bool:
        """Whether a mask or a value treats the same lanes of every tile in a way of their own."""
        for node in {each for argument in access.arguments for each in origins(argument)}:
            if node.op in graph.COMPARISONS:
                lanes, limit = sorted(node.inputs, key=graph.is_fixed)
                terms = [each for each in summands(lanes) if not graph.is_fixed(each)]
                are_places = self.aranges.issuperset(terms) and not self.positions & origins(lanes)
                if terms and graph.is_fixed(limit) and are_places:
                    return True
        return False

    def _singles_out_tiles(self) -> bool:
        """Whether a condition picks tiles by their numbers, as `i % 2` and `i < 4` do.

        A test for the first tile, or against the number of tiles, suits any size.
        """
        deciding = set[Node]().union(*self._influences.values())
        conditions = {guard for node in deciding for guard in node.guards}
        conditions.update(node for node in deciding if node.op in graph.COMPARISONS)
        counting = {each for step in self.steps for each in origins(step.index)}
        for node in {each for condition in conditions for each in origins(condition)} - counting:
            if node.op in ("%", "&", *graph.COMPARISONS):
                number, other = sorted(node.inputs, key=graph.is_fixed)
                is_literal = other.op == graph.CONSTANT and other.constant not in (0, None)
                is_period = node.op == "%" and self.size not in graph.parameters(other)
                if (is_literal or is_period) and self._has_number(number):
                    return True
        return False

    def _has_number(self, address: Node | None) -> bool:
        """Whether an address has the number of a tile in it, other than as a position."""
        return bool(origins_until(address, self._rescaled) & self._numbers)

    def _has_cuts(self, value: Node | None) -> bool:
        """Whether a value has in it the size, a tile's number, or a place within a tile."""
        totals = self.kernel.find(graph.LOOP_RESULT)
        used = origins_until(value, self._rescaled.union(totals))
        if used & self._numbers or (used & self.aranges and not used & self.positions):
            return True
        return any(each.op == graph.PARAMETER and each.name == self.size for each in used)

    @functools.cached_property
    def _numbers(self) -> set[Node]:
        """The values that count tiles: `i` in `i * B`, `start // B`, and `k` in `k += 1`."""
        terms = [term for step in self.steps for term in summands(step.index)]
        # In `i - i // n * n` it is the remainder that counts tiles, and not `i`.
        scaled = {each for term in terms if term.op == "*" for each in origins(term)}
        numbers = {term for term in terms if term not in scaled and not graph.is_fixed(term)}
        axes = {grid_axis(term) for term in numbers if term.op == "program_id"}
        numbers.update(node for node in self.kernel.find("program_id") if grid_axis(node) in axes)
        for node in self.kernel.find("//", "%"):
            dividend, divisor = node.inputs
            if divisor.name == self.size and self.positions & origins(dividend):
                numbers.add(node)
        for loop in self.loops:
            numbers.update(node for node, added in inductions(loop).items() if added)
        numbers -= self.positions
        return numbers

    @functools.cached_property
    def _rescaled(self) -> frozenset[Node]:
        """The values that use a tile's number together with its size, as `pid // cdiv(n, B)`."""
        quotients = self.kernel.find("//", "%")
        return self.positions.union(
            node for node in quotients if self.size in graph.parameters(node.inputs[1])
        )

    # Lanes that are combined

    @functools.cached_property
    def _combinations(self) -> list[Node]:
        """The reductions, scans and products that see only one tile of their axis."""
        return [
            node
            for node in self.kernel.nodes
            if self.size in shapes.combined_sizes(node, self.shapes) and self._sees_one_tile(node)
        ]

    def _sees_one_tile(self, combination: Node) -> bool:
        """It sees more if its input is a tile that a finished loop has filled from all tiles."""
        finished = [loop for loop in self.loops if loop not in combination.loops]
        totals = {node for loop in finished for node in carried_state(loop)}
        sources = origins(combination)
        if any(self.size in axis for total in totals & sources for axis in self.shapes[total]):
            return False
        return bool(self.positions & sources or sources.intersection(self.moved_accesses))

    def _is_kept_apart(self, combination: Node) -> bool:
        """Whether the result of one tile is written before it is joined with the others'."""
        loops = [loop for loop in combination.loops if loop in self.loops]
        joining = [loop for loop in loops if self._joins(combination, carried_state(loop))]
        if self._carried_scans and (joining or self._carried_scans & origins(combination)):
            return False
        # One that only counts lanes may steer, as a test for an empty tile does.
        has_data = any(each.is_read for each in origins(combination))
        for write, influences in self._influences.items():
            direct = origins(memory.written_value(write)) | memory.location(write)
            if combination not in (influences if has_data else direct):
                continue
            is_after_join = any(
                loop not in write.loops or _is_carried_in_memory(write, loop) for loop in joining
            )
            if not is_after_join and not self._joins_in_memory(combination, write):
                return True
        return False

    @functools.cached_property
    def _carried_scans(self) -> set[Node]:
        """The scans that go on where that of the tile before ended."""
        return {
            node
            for node in self._combinations
            if node.op in shapes.SCANS
            and any(
                self._joins(node, carried_state(x)) for x in self.loops.intersection(node.loops)
            )
        }

    def _joins_in_memory(self, combination: Node, write: Node) -> bool:
        """Whether the tiles of a loop, or of the grid, add up their results at one address."""
        loops = self.loops.intersection(write.loops)
        stays_in_a_loop = any(_stays_in_place(write, loop) for loop in loops)
        moves = write in self.moved_accesses or self._has_number(memory.address(write))
        if moves and not stays_in_a_loop:
            return False
        if write.is_atomic:
            return write in self._joins_of(combination)
        loads = {node for node in self.kernel.find("load") if _bases(node) & _bases(write)}
        return self._joins(combination, loads)

    def _joins(self, combination: Node, earlier: set[Node]) -> bool:
        """Whether a result is joined with one that comes from these `earlier` values."""
        for join in self._joins_of(combination):
            # A product joins only with its accumulator, which follows its two factors.
            others = join.arguments[2:] if join.op in shapes.PRODUCTS else join.arguments
            if any(earlier & origins(other) for other in others if other is not combination):
                return True
        return False

    def _joins_of(self, combination: Node) -> list[Node]:
        """The operations that may join a result with those of other tiles."""
        joins = _JOINS.get(combination.op)

        def following(node: Node) -> list[Node]:
            passes = joins is None or node.op in _LINEAR or node.op in graph.COMPARISONS
            users = self._users[node] if passes or node is combination else []
            return [user for user in users if is_linear(user, node)]

        def is_linear(user: Node, node: Node) -> bool:
            if user.op == "*":
                return not all(each is node for each in user.inputs)
            return user.op != "/" or user.inputs[0] is node

        reached = graph.walk(combination, following)
        if joins is None:
            return [node for node in reached if node is not combination]
        return [node for node in reached if node.op in joins]

    @functools.cached_property
    def _users(self) -> dict[Node, list[Node]]:
        users = defaultdict(list)
        for node in self.kernel.nodes:
            # The next round is left out, so that a result does not meet itself there.
            for argument in node.arguments if node.op != graph.CARRIED else ():
                users[argument].append(node)
        return users

    @functools.cached_property
    def _influences(self) -> dict[Node, set[Node]]:
        """For each write, all that may decide what it does."""
        writes = filter(memory.is_write, self.kernel.nodes)
        return {write: graph.influences(write) for write in writes}

    @functools.cached_property
    def _written(self) -> set[str]:
        return {
            base for node in filter(memory.is_write, self.kernel.nodes) for base in _bases(node)
        }


def _is_carried_in_memory(write: Node, loop: Loop) -> bool:
    """Whether each round of a loop updates the same elements, as it would a variable."""
    sources = origins(memory.written_value(write))
    reads_back = any(each.is_read and _bases(each) & _bases(write) for each in sources)
    return reads_back and _stays_in_place(write, loop)


def _stays_in_place(access: Node, loop: Loop) -> bool:
    """Whether an access has the same address in every round of a loop."""
    # A variable is carried unchanged if the only branch that assigns it is ruled out.
    changing = [each for each in loop.carried if each.inputs[-1] is not each]
    return memory.location(access).isdisjoint([loop.counter, *changing])


def _bases(access: Node) -> frozenset[str]:
    return memory.bases(memory.address(access))
