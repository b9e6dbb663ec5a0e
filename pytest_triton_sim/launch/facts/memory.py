"""Finds how a kernel uses memory: what it reads and writes, and where it takes addresses from."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.launch.facts import graph
from pytest_triton_sim.launch.facts.graph import Graph, Node, origins, origins_until
from pytest_triton_sim.launch.facts.shapes import BLOCK_POINTERS, Shapes

_STORES = ("store", "index_put", "scatter_ub_to_out")
#: Calls that make one pointer from another, and touch no memory.
_ADDRESSING = graph.PASSING | {"advance", *BLOCK_POINTERS}
#: Operations that make sense only on integers.
_OF_INTEGERS = ("//", "%", "<<", ">>", "range", "static_range", "make_block_ptr")


@dataclass(frozen=True)
class Effects:
    """What a kernel may do to memory. It errs on the large side."""

    #: The parameters from which the addresses of its reads are computed, scalars too.
    reads: frozenset[str]
    #: The same for its writes.
    writes: frozenset[str]
    #: Whether it makes pointers from numbers, and so may reach tensors that are no argument.
    makes_pointers: bool


def find_effects(kernel: Graph) -> Effects:
    read: list[Node | None] = []
    written: list[Node | None] = []
    for node in kernel.nodes:
        if is_write(node):
            written.append(address(node))
        elif node.op == graph.UNKNOWN_CALL:
            written += node.arguments
        if _may_read(node):
            read += node.arguments
    return Effects(_parameters(read), _parameters(written), bool(kernel.find("pointer_type")))


def _may_read(node: Node) -> bool:
    """Any call may read through a pointer that it is given, unless it is known not to."""
    is_call = node.op.isidentifier() or node.op in (graph.UNKNOWN_CALL, graph.HOST_CALL)
    is_harmless = node.op in _ADDRESSING or node.op in ("where", "and", "or", "not")
    return is_call and not is_harmless and not node.op.startswith(_STORES)


def _parameters(values: list[Node | None]) -> frozenset[str]:
    together = Node(graph.TUPLE, list(filter(None, values)), {}, graph.Statement(0, range(0)), ())
    return frozenset(each.name for each in origins_until(together) if each.op == graph.PARAMETER)


def is_write(node: Node) -> bool:
    return node.op.startswith(_STORES) or node.is_atomic


def accesses(kernel: Graph) -> list[Node]:
    return [node for node in kernel.nodes if node.is_read or is_write(node)]


def address(access: Node) -> Node | None:
    """The pointer, the tile of pointers or the block pointer that an access goes through."""
    return access.argument(0, "pointer", "ptr", "desc", *access.keywords)


def location(access: Node) -> frozenset[Node]:
    """The origins of an access's address. A descriptor takes its offsets as a second argument."""
    offsets = access.argument(1, "offsets")
    has_offsets = offsets is not None and offsets.op == graph.TUPLE
    return origins(address(access)) | origins(offsets if has_offsets else None)


def written_value(write: Node) -> Node | None:
    value = write.argument(1, "value", "val")
    return write.argument(2, "value") if value and value.op == graph.TUPLE else value


def is_indexed(access: Node, shapes: Shapes) -> bool:
    """Whether an access takes addresses from a loaded tile. A loaded scalar only shifts them."""

    def following(node: Node) -> list[Node]:
        return node.operands if shapes[node] else []

    return any(each.is_read and shapes[each] for each in graph.walk(address(access), following))


def bases(pointer: Node | None) -> set[str]:
    """The parameters that an address may start from.

    The source has no types, so the base of a sum is taken to be its first term that has one.
    """
    found: dict[Node, set[str]] = {}

    def search(node: Node) -> set[str]:
        if node not in found:
            found[node] = set()  # A loop leads back to here.
            inputs = node.arguments
            if node.op == graph.PARAMETER:
                found[node] = {node.name}
            elif node.op in ("+", "-", graph.CARRIED, graph.LOOP_RESULT):
                found[node] = next(filter(None, map(search, inputs)), set())
            elif node.op in (graph.MERGE, "where"):
                found[node] = {name for each in inputs[-2:] for name in search(each)}
            elif node.op in _ADDRESSING and (first := node.argument(0, "base", "input")):
                found[node] = search(first)
        return found[node]

    return search(pointer) if pointer else set()


def find_pointers(kernel: Graph) -> frozenset[str]:
    pointers = [address(access) for access in accesses(kernel)]
    for node in kernel.find(graph.OTHER):
        if node.name == "element_ty":  # As in `X.dtype.element_ty`.
            pointers += node.inputs[0].inputs
    return frozenset(name for each in pointers for name in bases(each))


def find_indices(kernel: Graph) -> frozenset[str]:
    integers = [address(access) for access in accesses(kernel)]
    for node in kernel.nodes:
        if _takes_integers(node):
            integers += node.arguments
    positions = set(kernel.find("argmax", "argmin"))
    loads = {each for value in integers for each in origins_until(value, positions) if each.is_read}
    return frozenset(name for load in loads for name in bases(address(load)))


def _takes_integers(node: Node) -> bool:
    if node.op in ("to", "cast") and len(node.arguments) == 2:
        value, kind = node.arguments
        return value.is_read and kind.op == graph.BUILTIN and kind.name.endswith(("int32", "int64"))
    if node.op == "+" or node.op in graph.COMPARISONS:
        return any(map(_is_position, node.inputs))
    return node.op in _OF_INTEGERS


def _is_position(node: Node) -> bool:
    """Whether a value is computed by plain arithmetic from an arange or a program's id."""

    def following(each: Node) -> list[Node]:
        return each.inputs if each.op in ("+", "-", "*", "//", "%", graph.NEW_AXES) else []

    return any(each.op in ("arange", "program_id") for each in graph.walk(node, following))
