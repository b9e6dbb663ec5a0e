"""The operations of calls that move tiles, and of Cube's multiply, which moves its own operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.chips import Architecture
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator import operations
from pytest_triton_sim.estimator.operations import (
    Operation,
    hand_over,
    set_flag,
    wait_flag,
)
from pytest_triton_sim.estimator.values import Unknown, View
from pytest_triton_sim.system.arithmetic import cdiv

#: The instruction and the pipe of each route.
_ROUTES = {
    "gm_to_ub": ("MOV_SRC_TO_DST_ALIGN", "MTE2"),
    "ub_to_gm": ("MOV_SRC_TO_DST_ALIGN", "MTE3"),
    "gm_to_l1": ("MOV_OUT_TO_L1_MULTI_ND2NZ", "MTE2"),
    "l1_to_gm": ("MOV_L1_TO_OUT", "MTE3"),
    "fill_l1": ("SET_2D", "MTE2"),
    **dict.fromkeys(("l1_to_l0a", "l1_to_l0b"), ("LOAD_2D", "MTE1")),
    **dict.fromkeys(("l0c_to_gm", "l0c_to_chip"), ("FIX_L0C_TO_DST", "FIXP")),
}


def move(
    route: str, position: int, arch: Architecture, site: int, args: Sequence[Any]
) -> list[Operation]:
    """One of Cube's transfers, of the argument at `position`. It changes the layout row by row."""
    view = args[position]
    if not view.elements:
        return [operations.call(site, 1)]
    rows = view.elements // view.sizes[-1] if "gm" in route and view.sizes else 1
    moved = _transfer(site, route, view.nbytes, rows, view)
    if rows > 1:
        moved = moved._replace(pitch=_in_bytes(view.strides[-2], view))
    return [operations.call(site, 2), moved]


def load(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """A transfer into UB, or the scalar loop that the template falls back to."""
    source, target = args[:2]
    if not source.elements:  # The templates return at once, so a masked block moves nothing.
        return [operations.call(site, 1)]
    would_pack = source.sizes[-1:] > (1,) and source.strides[-1] > 1 == target.strides[-1]
    per_block = _elements_per_block(arch, target)
    is_awkward = _needs_transpose(source, target, per_block) or _has_unaligned_rows(
        target, per_block
    )
    if not (would_pack or is_awkward):
        return _between_gm_and_ub(site, "gm_to_ub", source, target)
    loop = scalar_copy(site, source.elements, "gm", "ub")
    moved = operations.global_bytes(loop[0], source.nbytes, source.buffer.storage)
    return [*hand_over(site, "MTE2", "SCALAR"), *loop, moved]


def store(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """A transfer out of UB, or the scalar loop that the template falls back to."""
    source, target, atomic = args[:3]
    if not target.elements:
        return [operations.call(site, 1)]
    listed, row = [], _row(target)
    if by_scalar := _stored_by_scalar(arch, source, target):
        head = _with_row(target, by_scalar)
        loop = scalar_copy(site, head.elements, "ub", "gm")
        moved = operations.global_bytes(loop[1], head.nbytes, target.buffer.storage)
        listed += [*hand_over(site, "MTE3", "SCALAR"), *loop, moved]
    if by_scalar < row:
        # The atomic mode is a setting of the whole pipe, which is drained to change it.
        fence = [operations.barrier(site, "MTE3")] if atomic != 0 else []
        rest = (_with_row(each, row - by_scalar) for each in (target, source))
        listed += [*fence, *_between_gm_and_ub(site, "ub_to_gm", *rest), *fence]
    return listed


def _stored_by_scalar(arch: Architecture, source: View, target: View) -> int:
    """How many elements at the start of each row the scalar unit stores."""
    per_block, row = _elements_per_block(arch, source), _row(target)
    is_dense = all(view.strides[-2:] == (row, 1) for view in (source, target))
    if _needs_transpose(target, source, per_block):
        return row
    if _has_unaligned_rows(source, per_block) and not is_dense:
        return row
    if not (past_block := source.misalignment(arch.ub_block_bytes)):
        return 0
    if source.strides[-1:] != (1,):
        return row
    return min(row, per_block - 8 * past_block // bits(source.element))


def _row(view: View) -> int:
    return view.sizes[-1] if view.sizes else 1


def _with_row(view: View, length: int) -> View:
    return view._replace(sizes=(*view.sizes[:-1], length)) if view.sizes else view


def _in_bytes(elements: int, view: View) -> int:
    return abs(elements) * bits(view.element) // 8


def scalar_copy(site: int, elements: int, source: str, target: str) -> list[Operation]:
    loads = operations.scalar_load(site, source, elements)
    return [loads, operations.scalar_store(site, target, elements)]


def lock(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """Takes the lock under which blocks go one at a time, by reading its word past the cache."""
    return [Operation("lock", site, "", "SCALAR"), operations.scalar_load(site, "uncached")]


def unlock(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    released = operations.scalar_store(site, "gm"), Operation("unlock", site, "", "SCALAR")
    return [operations.barrier(site, "ALL"), *released]


def fixpipe(arch: Architecture, site: int, args: Sequence[Any]) -> list[Operation]:
    """The transfer of Cube's result out of L0C."""
    moved = move(
        "l0c_to_gm" if args[1].buffer.space == "gm" else "l0c_to_chip", 1, arch, site, args
    )
    by_unit_flag = args[-1] != 0
    return [*hand_over(site, "CUBE", "FIXP"), *moved] if by_unit_flag else moved


def multiply(
    arch: Architecture, site: int, args: Sequence[Any], hf32: bool = False
) -> list[Operation]:
    """The loads from L1 to L0, the MMAD, and the flags that order them."""
    left, right, _, m, k, n = args[:6]
    result_at = max(i for i, each in enumerate(args) if type(each) is View)
    if Unknown in (type(m), type(k), type(n)):  # The whole tiles are the most that it can be.
        n1, m1, m0, n0 = args[result_at].sizes
        m, n, k = m1 * m0, n1 * n0, left.elements // max(m1 * m0, 1)
    arrived, released = args[result_at + 1 : result_at + 3], args[result_at + 3 : result_at + 5]
    waits = [wait_flag(site, "MTE2", "MTE1", number) for number in arrived if number != -1]
    sets = [set_flag(site, "MTE1", "MTE2", number) for number in released if number != -1]
    if min(m, k, n) <= 0:
        return waits + sets
    rows, columns = cdiv(m, arch.fractal_side), cdiv(n, arch.fractal_side)
    depth = cdiv(k * bits(right.element), 8 * arch.fractal_depth_bytes)
    strip = depth * arch.fractal_side * arch.fractal_depth_bytes
    steps, macs = rows * columns * depth, m * k * n
    kind = "hf32" if hf32 else left.element
    mmad = Operation("mmad", site, "MMAD", "CUBE", repeats=steps, element=kind, elements=macs)
    return [
        operations.call(site, 2),
        *waits,
        wait_flag(site, *operations.L0_FREE),
        _transfer(site, "l1_to_l0a", rows * strip),
        _transfer(site, "l1_to_l0b", columns * strip),
        *sets,
        *hand_over(site, "MTE1", "CUBE"),
        mmad._replace(shape=(m, k, n)),
        set_flag(site, *operations.L0_FREE),
    ]


def _between_gm_and_ub(site: int, route: str, in_global: View, in_ub: View) -> list[Operation]:
    """A transfer whose bursts end at a gap on either side.

    An instruction covers a run and one axis with gaps, and the template loops over the others. It
    also loops over rows that overlap, since a gap cannot be negative.
    """
    every = zip(in_global.sizes, in_global.strides, in_ub.strides, strict=True)
    axes = [each for each in every if each[0] > 1]
    run = 1
    while axes and axes[-1][1:] == (run, run):
        run *= axes.pop()[0]
    bursts = math.prod(size for size, *_ in axes)
    padded = bool(axes) and axes[-1][1] == run
    calls = bursts // max((size for size, *strides in axes if min(strides) >= run), default=1)
    moved = _transfer(site, route, in_global.nbytes, bursts, in_global)
    moved = moved._replace(calls=calls, elements=in_global.elements, padded=padded)
    if axes:
        moved = moved._replace(pitch=_in_bytes(axes[-1][1], in_global))
    return [operations.call(site, len(in_global.sizes))._replace(calls=calls), moved]


def _transfer(
    site: int, route: str, size: int, bursts: int = 1, in_global: View | None = None
) -> Operation:
    storage = in_global.buffer.storage if in_global else None
    return Operation("transfer", site, *_ROUTES[route], route, size, bursts, storage)


def _needs_transpose(in_global: View, in_ub: View, per_block: int) -> bool:
    """Whether axes swap, which no transfer can do unless each element has its own block of UB."""
    if len(in_ub.sizes) < 2 or in_global.strides[-1] == in_ub.strides[-1] == 1:
        return False
    swapped = any(view.strides[-2] < view.strides[-1] for view in (in_global, in_ub))
    return swapped and any(stride % per_block for stride in in_ub.strides[-2:])


def _has_unaligned_rows(in_ub: View, per_block: int) -> bool:
    axes = zip(in_ub.sizes, in_ub.strides, strict=True)
    return any(size > 1 and stride > 1 and stride % per_block for size, stride in axes)


def _elements_per_block(arch: Architecture, view: View) -> int:
    return 8 * arch.ub_block_bytes // bits(view.element)
