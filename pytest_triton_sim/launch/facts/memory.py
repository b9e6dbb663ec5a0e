"""Finds how a kernel uses memory: what it reads and writes, and where it takes addresses from."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from pytest_triton_sim.launch.facts import graph
from pytest_triton_sim.launch.facts.graph import Graph, Node, origins, origins_until
from pytest_triton_sim.launch.facts.shapes import BLOCK_POINTERS, Shapes

_STORES = ("store", "index_put", "scatter", "_experimental_descriptor_store")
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
        elif _is_opaque(node):
            written += node.arguments
        if _may_read(node):
            read += node.arguments
    return Effects(_parameters(read), _parameters(written), _makes_pointers(kernel))


def _is_opaque(node: Node) -> bool:
    """Whether a call runs code that is not read here, and so may write through any argument."""
    if node.op == "inline_asm_elementwise":
        is_pure = node.argument(4, "is_pure")
        return is_pure is None or is_pure.constant is not True
    return node.op in (graph.UNKNOWN_CALL, "custom")


def _makes_pointers(kernel: Graph) -> bool:
    """Whether it names a type of pointers, or accesses memory through a loaded value alone."""
    if any(each.name in ("pointer_type", "pi32_t") for each in kernel.find(graph.BUILTIN)):
        return True
    return bool(kernel.find("pointer_type")) or any(
        _is_loaded(address(access)) for access in accesses(kernel)
    )


def _is_loaded(pointer: Node | None) -> bool:
    terms = graph.summands(pointer)
    has_base = any(each.op in (graph.PARAMETER, graph.OTHER) for each in terms)
    return not has_base and any(each.is_read for each in terms) and not bases(pointer)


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


@functools.lru_cache(maxsize=4096)
def bases(pointer: Node | None) -> frozenset[str]:
    """The parameters that an address may start from.

    The source has no types, so the base of a sum is taken to be its first term that has one.
    """
    nodes = sorted(graph.walk(pointer, _base_candidates), key=lambda node: node.number)
    found: dict[Node, set[str]] = {node: set() for node in nodes}
    for node in nodes * 2:  # The second pass brings in what a loop carries to its next round.
        candidates = [found[each] for each in _base_candidates(node)]
        if node.op == graph.PARAMETER:
            found[node] = {node.name}
        elif node.op in (graph.MERGE, "where"):
            found[node] = set().union(*candidates)
        else:
            found[node] = next(filter(None, candidates), set())
    return frozenset(found[pointer] if pointer else ())


def _base_candidates(node: Node) -> list[Node]:
    """The arguments from which a node may take its base."""
    if node.op in ("+", "-", graph.MERGE, graph.CARRIED, graph.LOOP_RESULT):
        return node.arguments
    if node.op == "where":
        return node.arguments[-2:]
    first = node.argument(0, "base", "input")
    return [first] if first and node.op in _ADDRESSING else []


def find_written_by_values(kernel: Graph) -> frozenset[str]:
    found: set[str] = set()
    for write in filter(is_write, kernel.nodes):
        deciding = [each for each in write.arguments if each is not written_value(write)]
        deciding += [*write.guards, *(loop.stop for loop in write.loops if loop.stop)]
        if any(each.is_read for node in deciding for each in origins(node)):
            found |= bases(address(write))
    return frozenset(found)


def reads_at_several_places(kernel: Graph) -> bool:
    """Whether it has two loads from one tensor, as a stencil does."""
    loaded = [name for node in kernel.nodes if node.is_read for name in bases(address(node))]
    return len(set(loaded)) < len(loaded)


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
