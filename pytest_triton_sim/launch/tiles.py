"""Finds the constexprs that size a kernel's tiles, so that advice can name them."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.syntax import called
from pytest_triton_sim.model import Overflow, Resize

_SCANS = ("cumsum", "cumprod", "associative_scan")


@dataclass(frozen=True)
class TileSize:
    """A constexpr that is the length of a tile's axis.

    It `steps` if a loop or the grid advances by it. Otherwise the tile spans a whole row, and
    another value alone would change the result. `in_loop` is whether a loop does.
    """

    name: str
    value: int
    steps: bool
    in_loop: bool


def tile_sizes(launch: Launch) -> list[TileSize]:
    nodes = _nodes(launch)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    lengths = _names(part for call in calls for part in _lengths(call))
    products = [n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Mult)]
    factors = _names(products)
    counters = _derived(_names(n.target for n in nodes if isinstance(n, ast.For)), nodes)
    strides = _names(each for each in products if counters & _names([each]))
    ranges = [call.args for call in calls if called(call) in ("range", "static_range")]
    strides |= _names(step for args in ranges for step in args[2:3])
    rows = {tensor.shape[-1] for tensor in launch.tensors.values() if tensor.shape[1:]}

    # A scan runs along its tile, whose size is then a part of what the kernel computes.
    scans = any(called(call) in _SCANS for call in calls)

    def steps(name: str, value: int) -> bool:
        stops = [ast.unparse(args[1]) for args in ranges if name in _names(args[2:3])]
        if stops:
            ends = [launch.scalars.get(stop) for stop in stops]
            return not all(isinstance(end, int) and end <= value for end in ends)
        return name in factors and value not in rows and not scans

    return [
        TileSize(name, value, steps(name, value), name in strides)
        for name in launch.constexprs
        if name in lengths and type(value := launch.scalars[name]) is int and value > 0
    ]


def has_one_axis(launch: Launch) -> bool:
    """Whether the kernel's tiles are all rows, as far as its source shows."""
    nodes = _nodes(launch)
    shapes = [part for node in nodes if isinstance(node, ast.Call) for part in _lengths(node)]
    shapes += (node.slice for node in nodes if isinstance(node, ast.Subscript))
    return not any(isinstance(each, ast.Tuple | ast.List) and each.elts[1:] for each in shapes)


def is_recurrent(launch: Launch, file: str, line: int) -> bool:
    """Whether the loop around a line stores what it carries, so that rounds cannot join."""
    if (function := launch.function_at(file, line)) is None:
        return False
    at = line - function.line + 1
    loops = (n for n in ast.walk(ast.parse(function.source)) if isinstance(n, ast.For | ast.While))
    around = [loop for loop in loops if loop.lineno <= at <= (loop.end_lineno or 0)]
    nodes = list(ast.walk(around[-1])) if around else []
    first_use: dict[str, ast.Name] = {}
    for name in sorted((n for n in nodes if isinstance(n, ast.Name)), key=_evaluation_order):
        first_use.setdefault(name.id, name)
    updated = _names(node.target for node in nodes if isinstance(node, ast.AugAssign))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    carried = {name for name in assigned if isinstance(first_use[name].ctx, ast.Load)}
    fresh = _names(t for node in nodes if isinstance(node, ast.Assign) for t in node.targets)
    state = _derived(carried | (updated - fresh), nodes)
    stored = [
        n.args[1] for n in nodes if isinstance(n, ast.Call) and called(n) == "store" and n.args[1:]
    ]
    return any(state & _values(each) for each in stored)


def _nodes(launch: Launch) -> list[ast.AST]:
    return [node for each in launch.functions for node in ast.walk(ast.parse(each.source))]


def _evaluation_order(name: ast.Name) -> tuple[int, bool]:
    return name.lineno, isinstance(name.ctx, ast.Store)


def _derived(names: set[str], nodes: list[ast.AST]) -> set[str]:
    """The names, and those that are assigned from them."""
    found = set(names)
    for node in sorted((n for n in nodes if isinstance(n, ast.Assign)), key=lambda n: n.lineno):
        if found & _values(node.value):
            found |= _names(node.targets)
    return found


def _values(node: ast.AST) -> set[str]:
    """The names that an expression computes with. A load's address and a dtype are none."""
    if isinstance(node, ast.Call) and called(node) == "load":
        return set()
    if isinstance(node, ast.Attribute) and node.attr == "dtype":
        return set()
    inner = (name for child in ast.iter_child_nodes(node) for name in _values(child))
    return {node.id} if isinstance(node, ast.Name) else set(inner)


def cures(launch: Launch, overflow: Overflow) -> list[Resize]:
    """Each size that may cure an overflow, at the value that should. The likeliest comes first."""
    factor = 2 ** max(1, math.ceil(math.log2(overflow.needed_bytes / overflow.available_bytes)))
    sizes = [
        size
        for size in tile_sizes(launch)
        if size.value > 1 and (not overflow.tile or any(_spans(size, overflow.tile)))
    ]
    axes = {size for tensor in launch.tensors.values() for size in tensor.shape}
    sizes.sort(key=lambda size: (not size.steps, size.value in axes, -size.value))
    return [
        Resize(size.name, size.value, max(1, size.value // factor), size.steps) for size in sizes
    ]


def _spans(size: TileSize, tile: tuple[int, ...]) -> Iterator[bool]:
    """The compiler may have merged the tile's axes, or halved one between two Vector cores."""
    return (2 * axis % size.value == 0 for axis in tile)


def _lengths(call: ast.Call) -> list[ast.expr]:
    """The arguments of a call that give a tile's shape."""
    if called(call) == "make_block_ptr":
        return [*call.args[4:5], *(k.value for k in call.keywords if k.arg == "block_shape")]
    return call.args[1:2] if called(call) == "arange" else []


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {name.id for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name)}
