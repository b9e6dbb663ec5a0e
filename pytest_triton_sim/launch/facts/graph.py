"""A kernel as a dataflow graph: one node for each value, with the calls of helpers inlined."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

# A node's `op` is the name of one of Triton's functions, a Python operator, or one of these.
PARAMETER = "<parameter>"
CONSTANT = "<constant>"
#: A function that is named, and not yet called: one of the user's, or one of Triton's.
HELPER, BUILTIN = "<helper>", "<builtin>"
#: The call of a function that cannot be followed, such as one that is passed to the kernel.
UNKNOWN_CALL = "<unknown call>"
#: The call of a Python function that is not compiled, and so touches no memory.
HOST_CALL = "<host call>"
TUPLE = "<tuple>"
#: A subscript that adds axes to a tile, as in `x[:, None]`.
NEW_AXES = "<new axes>"
#: The type or the shape of a value.
TYPE = "<type>"
#: One of several values, depending on a branch.
MERGE = "<merge>"
#: The variable of a loop over a range. Its input is the start.
COUNTER = "<counter>"
#: A variable at the start of a round: its value before the loop, or after the round before.
CARRIED = "<carried>"
#: A variable that a loop has assigned, after that loop.
LOOP_RESULT = "<loop result>"
#: Any other expression.
OTHER = "<other>"

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
#: These give their first argument again, with another type or shape or with a hint.
PASSING = frozenset(
    {"to", "cast", "constexpr", "multiple_of", "max_contiguous", "max_constancy"}
    | {NEW_AXES, "expand_dims", "broadcast_to", "reshape", "view", "ravel", "trans", "permute"}
)
#: The values of these are not computed from their arguments, which only say how many there are.
_SOURCES = frozenset({"arange", "zeros", "zeros_like", "program_id", "num_programs", TYPE})
#: These differ between programs, rounds or lanes.
_VARYING = frozenset({"program_id", "arange", COUNTER, CARRIED})
#: The `constant` of a node whose value is not known.
UNKNOWN = object()


class Statement(NamedTuple):
    #: The number of its function in the source.
    function: int
    #: Its lines in that function. Of an `if` or a loop, those of the head.
    lines: range


@dataclass(eq=False, repr=False)
class Node:
    """One value. The owner of a method is its first input, so `x.sum(0)` equals `tl.sum(x, 0)`."""

    op: str
    inputs: list[Node]
    keywords: dict[str, Node]
    statement: Statement
    #: The loops around it, the innermost last.
    loops: tuple[Loop, ...]
    #: The conditions of the branches and `while` loops that decide whether it is reached.
    guards: tuple[Node, ...] = ()
    #: The name of a parameter or of a builtin.
    name: str = ""
    #: Its value, if that is known. That of a helper is the number of its definition.
    constant: object = UNKNOWN
    #: For each index of a subscript that adds axes, whether it is a new one.
    new_axes: tuple[bool, ...] = ()
    #: Its place among the nodes of its graph.
    number: int = 0
    #: Whether it may differ between programs, rounds or lanes.
    varies: bool = False
    #: What `origins` has found.
    known_origins: frozenset[Node] | None = None

    @property
    def arguments(self) -> list[Node]:
        return [*self.inputs, *self.keywords.values()]

    def argument(self, position: int, *keywords: str) -> Node | None:
        """The argument at a position, or under one of these keywords."""
        if position < len(self.inputs):
            return self.inputs[position]
        return next((self.keywords[each] for each in keywords if each in self.keywords), None)

    @property
    def is_atomic(self) -> bool:
        return self.op.startswith("atomic_")

    @property
    def is_read(self) -> bool:
        """Whether its value comes from memory."""
        return self.op.startswith("load") or self.is_atomic

    @property
    def operands(self) -> list[Node]:
        """The nodes from whose values this one is computed. An address or a shape is none."""
        if self.op in _SOURCES or self.is_read:
            return []
        if self.op == "full":
            return list(filter(None, [self.argument(1, "value")]))
        if self.op in PASSING or self.op == "extract_slice":
            return list(filter(None, [self.argument(0, "input", *self.keywords)]))
        return self.arguments[:2] if self.op == "insert_slice" else self.arguments


@dataclass(eq=False)
class Loop:
    #: Its variable, and the arguments of its range. A `while` has only a `stop`: its condition.
    counter: Node | None = None
    stop: Node | None = None
    step: Node | None = None
    #: The variables that have a value before it, and that it assigns.
    carried: list[Node] = field(default_factory=list)


@dataclass
class Graph:
    #: In the order of the source, so each node but a `CARRIED` one comes after its inputs.
    nodes: list[Node] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)

    def add(self, node: Node) -> Node:
        node.number = len(self.nodes)
        node.varies = (
            node.op in _VARYING or node.is_read or any(each.varies for each in node.operands)
        )
        self.nodes.append(node)
        return node

    def find(self, *ops: str) -> list[Node]:
        return [node for node in self.nodes if node.op in ops]


def walk(start: Node | None, following: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Yields a node, those that follow it, those that follow them, and so on, each once."""
    waiting = [start] if start else []
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        yield node
        for other in following(node):
            if other not in seen:
                seen.add(other)
                waiting.append(other)


def origins(node: Node | None) -> frozenset[Node]:
    """A node, and all from which it is computed, back as far as parameters, loads and aranges."""
    if node is None:
        return frozenset()
    if node.known_origins is None:
        node.known_origins = frozenset(walk(node, lambda each: each.operands))
    return node.known_origins


def origins_until(node: Node | None, stops: Container[Node] = ()) -> set[Node]:
    """The origins of a node, without those that reach it only through `stops` or a comparison."""

    def following(each: Node) -> list[Node]:
        return [] if each in stops or each.op in COMPARISONS else each.operands

    return set(walk(node, following))


def influences(node: Node) -> set[Node]:
    """All that may decide what a node does: its origins, and also addresses, masks and guards."""

    def following(each: Node) -> list[Node]:
        return [] if each.op in _SOURCES else [*each.arguments, *each.guards]

    return set(walk(node, following))


def parameters(node: Node | None) -> frozenset[str]:
    """The kernel's parameters from which a node is computed."""
    return frozenset(each.name for each in origins(node) if each.op == PARAMETER)


def is_fixed(node: Node | None) -> bool:
    """Whether a node has one value in the whole launch."""
    return node is None or not node.varies


def summands(node: Node | None, stop: Node | None = None) -> list[Node]:
    """The terms that are added or subtracted to give a node, on any path through the kernel."""

    def terms(each: Node) -> list[Node]:
        is_sum = each.op in ("+", "-", "advance", TUPLE, MERGE, CARRIED, LOOP_RESULT)
        return each.operands if (is_sum or each.op in PASSING) and each is not stop else []

    return [each for each in walk(node, terms) if not terms(each)]


def division(node: Node) -> tuple[Node, Node] | None:
    """The dividend and the divisor of a node that is an integer quotient."""
    if node.op in ("//", "cdiv") and len(node.arguments) == 2:
        return node.arguments[0], node.arguments[1]
    return None


def divisors(node: Node | None) -> frozenset[str]:
    """The parameters by which something is divided to give a node."""
    quotients = filter(None, map(division, origins(node)))
    return frozenset(name for _, divisor in quotients for name in parameters(divisor))
