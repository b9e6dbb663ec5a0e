"""Works out the shape of each value, as the parameters that give its axes their lengths."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from pytest_triton_sim.launch.facts import graph
from pytest_triton_sim.launch.facts.graph import Graph, Node, parameters

#: The parameters from which the length of an axis is computed. A literal length has none.
Axis = frozenset[str]
#: A scalar has no axes.
Shape = tuple[Axis, ...]
Shapes = dict[Node, Shape]

PRODUCTS = ("dot", "dot_scaled")
REDUCTIONS = ("sum", "max", "min", "argmax", "argmin", "reduce", "reduce_or", "xor_sum")
SCANS = ("cumsum", "cumprod", "associative_scan")
#: Other operations whose result in one lane depends on the other lanes of an axis.
ALONG_AN_AXIS = ("softmax", "sort", "topk", "flip", "histogram")
#: Calls that make a pointer to a block, with the position of its shape among their arguments.
BLOCK_POINTERS = {"make_block_ptr": 4, "make_tensor_descriptor": 3}


def find_shapes(kernel: Graph) -> Shapes:
    shapes: Shapes = {}
    for node in kernel.nodes:
        shapes[node] = _shape_of(node, shapes)
    return shapes


def block_shape(node: Node) -> Node | None:
    """The shape argument of a call that makes a pointer to a block."""
    if node.op not in BLOCK_POINTERS:
        return None
    return node.argument(BLOCK_POINTERS[node.op], "block_shape")


def combined_sizes(node: Node, shapes: Shapes) -> Axis:
    """The parameters that size the axes whose lanes an operation combines with each other."""
    if node.op in PRODUCTS:
        left, right = _factors(node, shapes)
        return _union([*left[-1:], *right[-2:-1]])
    if node.op in (*REDUCTIONS, *SCANS, *ALONG_AN_AXIS, "gather") and node.arguments:
        shape = shapes[node.arguments[0]]
        axis = _axis_of(node, len(shape))
        return _union(shape) if axis is None else shape[axis]
    if node.op == "get_element" and node.arguments:  # One fixed lane then stands for all.
        pairs = zip(shapes[node.arguments[0]], _items(node.arguments[1:]), strict=False)
        return _union(axis for axis, index in pairs if graph.is_fixed(index))
    return frozenset()


def _shape_of(node: Node, shapes: Shapes) -> Shape:
    # What a loop carries into its next round is not known yet, but keeps its first shape.
    given = [shapes.get(each, ()) for each in node.arguments]
    first = given[0] if given else ()
    match node.op:
        case "arange":
            return (_union(map(parameters, node.arguments)),)
        case "zeros" | "full":
            return _listed([node.argument(0, "shape")])
        case "make_block_ptr" | "make_tensor_descriptor":
            return _listed([block_shape(node)])
        case "reshape" | "view" | "broadcast_to":
            return _listed(node.inputs[1:] or [node.keywords.get("shape")], otherwise=first)
        case "extract_slice":
            return _listed([node.argument(2, "sizes")], otherwise=first)
        case "get_element" | graph.TYPE:
            return ()
        case "ravel":
            return (_union(first),)
        case "join":
            return (*_broadcast(given), frozenset())
        case "split":
            return first[:-1]
        case graph.NEW_AXES:
            return _with_new_axes(first, node.new_axes)
        case "expand_dims":
            axis = _axis_of(node, len(first) + 1)
            return first if axis is None else (*first[:axis], frozenset(), *first[axis:])
        case "trans" | "permute":
            return _permuted(node, first)
        case "dot" | "dot_scaled":
            left, right = _factors(node, shapes)
            return (*left[:-1], *right[-1:])
        case op if op in REDUCTIONS:
            return _reduced(node, first)
    return _broadcast(given)


def _union(axes: Iterable[Axis]) -> Axis:
    return frozenset(itertools.chain.from_iterable(axes))


def _broadcast(shapes: list[Shape]) -> Shape:
    from_the_last = itertools.zip_longest(*map(reversed, shapes), fillvalue=frozenset[str]())
    return tuple(map(_union, from_the_last))[::-1]


def _items(arguments: Iterable[Node | None]) -> list[Node]:
    """The items of a list that is given either as one tuple or as several arguments."""
    given = list(filter(None, arguments))
    return given[0].inputs if given and given[0].op == graph.TUPLE else given


def _listed(arguments: Iterable[Node | None], otherwise: Shape = ()) -> Shape:
    """The shape that some arguments spell out. One that is taken from a tile is not followed."""
    lengths = _items(arguments)
    if any(each.op == graph.TYPE for length in lengths for each in graph.origins(length)):
        return (_union(otherwise),) * max(len(lengths), len(otherwise))
    return tuple(map(parameters, lengths))


def _axis_of(node: Node, rank: int) -> int | None:
    """The one axis along which a call works. None if that is every axis, or is not known."""
    given = node.argument(2 if node.op in ("gather", "topk") else 1, "axis", "dim")
    if given is None:
        axis: object = {"cumsum": 0, "cumprod": 0, "sort": -1}.get(node.op)
    else:
        axis = None if node.op == "histogram" else given.constant
    return axis % rank if type(axis) is int and -rank <= axis < rank else None


def _reduced(node: Node, shape: Shape) -> Shape:
    axis = _axis_of(node, len(shape))
    keeps = node.keywords.get("keep_dims")
    if keeps and keeps.constant:
        return tuple(frozenset() if axis in (at, None) else each for at, each in enumerate(shape))
    return () if axis is None else shape[:axis] + shape[axis + 1 :]


def _with_new_axes(shape: Shape, is_new: tuple[bool, ...]) -> Shape:
    old = iter(shape)
    axes = [frozenset() if new else next(old, frozenset()) for new in is_new]
    return (*axes, *old)


def _permuted(node: Node, shape: Shape) -> Shape:
    order = [each.constant for each in _items(node.arguments[1:])]
    if not order:
        return (*shape[:-2], *reversed(shape[-2:]))
    if set(order) != set(range(len(shape))):
        return (_union(shape),) * len(shape)
    return tuple(shape[axis] for axis in order if isinstance(axis, int))


def _factors(product: Node, shapes: Shapes) -> tuple[Shape, Shape]:
    left = product.argument(0, "input", "lhs")
    right = product.argument(1 if product.op == "dot" else 3, "other", "rhs")
    return shapes[left] if left else (), shapes[right] if right else ()
