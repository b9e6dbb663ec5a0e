"""The operations of calls that move tiles, and of Cube's multiply, which moves its own operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator import operations
from pytest_triton_sim.estimator.operations import Operation, ceil_div, set_flag, wait_flag
from pytest_triton_sim.estimator.values import Unknown, View

#: A step of Cube multiplies 16 rows by 16 columns, over 32 bytes of depth.
_FRACTAL, _FRACTAL_BYTES = 16, 32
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


def move(route: str, position: int, site: int, args: Sequence[Any]) -> list[Operation]:
    """One transfer, with the size and the bursts of the argument at `position`."""
    view = args[position]
    if not (size := view.nbytes):  # The templates return at once, so a masked block moves nothing.
        return [Operation("arithmetic", site, "CMP", "SCALAR", repeats=1)]
    run = 1
    for extent, stride in zip(view.sizes[::-1], view.strides[::-1], strict=True):
        if extent > 1 and stride != run:
            break
        run *= extent
    return [_transfer(site, route, size, view.elements // run)]


def load(site: int, args: Sequence[Any]) -> list[Operation]:
    """A transfer into UB, or the scalar loop that the template falls back to."""
    source, target = args[:2]
    if not (source.elements and _needs_transpose(source, target)):
        return move("gm_to_ub", 0, site, args)
    loop = scalar_copy(site, source.elements, "gm", "ub")
    moved = operations.global_bytes(loop[0], source.nbytes)
    return [*_hand_over(site, "MTE2", "SCALAR"), *loop, moved]


def store(site: int, args: Sequence[Any]) -> list[Operation]:
    """A transfer out of UB, or the scalar loop that the template falls back to."""
    source, target = args[:2]
    if not (target.elements and (_needs_transpose(target, source) or _misaligned(source))):
        return move("ub_to_gm", 1, site, args)
    loop = scalar_copy(site, target.elements, "ub", "gm")
    moved = operations.global_bytes(loop[1], target.nbytes)
    return [*_hand_over(site, "MTE3", "SCALAR"), *loop, moved]


def scalar_copy(site: int, elements: int, source: str, target: str) -> list[Operation]:
    loads = operations.scalar_load(site, source, elements)
    return [loads, operations.scalar_store(site, target, elements)]


def fixpipe(site: int, args: Sequence[Any]) -> list[Operation]:
    """The transfer of Cube's result out of L0C."""
    moved = move("l0c_to_gm" if args[1].buffer.space == "gm" else "l0c_to_chip", 1, site, args)
    by_unit_flag = args[-1] != 0
    return [*_hand_over(site, "CUBE", "FIXP"), *moved] if by_unit_flag else moved


def multiply(site: int, args: Sequence[Any], hf32: bool = False) -> list[Operation]:
    """The loads from L1 to L0, the MMAD, and the flags that order them."""
    left, right, _, m, k, n = args[:6]
    result_at = max(i for i, each in enumerate(args) if type(each) is View)
    if Unknown in (type(m), type(k), type(n)):
        n1, m1, m0, n0 = args[result_at].sizes
        m, n, k = m1 * m0, n1 * n0, left.elements // max(m1 * m0, 1)
    arrived, released = args[result_at + 1 : result_at + 3], args[result_at + 3 : result_at + 5]
    waits = [wait_flag(site, "MTE2", "MTE1", number) for number in arrived if number != -1]
    sets = [set_flag(site, "MTE1", "MTE2", number) for number in released if number != -1]
    if min(m, k, n) <= 0:
        return waits + sets
    rows, columns = ceil_div(m, _FRACTAL), ceil_div(n, _FRACTAL)
    depth = ceil_div(k * bits(right.element), 8 * _FRACTAL_BYTES)
    strip = depth * _FRACTAL * _FRACTAL_BYTES
    steps, kind, macs = rows * columns * depth, "hf32" if hf32 else left.element, m * k * n
    return [
        *waits,
        wait_flag(site, *operations.L0_FREE),
        _transfer(site, "l1_to_l0a", rows * strip, 1),
        _transfer(site, "l1_to_l0b", columns * strip, 1),
        *sets,
        *_hand_over(site, "MTE1", "CUBE"),
        Operation("mmad", site, "MMAD", "CUBE", repeats=steps, element=kind, elements=macs),
        set_flag(site, *operations.L0_FREE),
    ]


def _transfer(site: int, route: str, size: int, bursts: int) -> Operation:
    return Operation("transfer", site, *_ROUTES[route], route, size, bursts)


def _needs_transpose(in_global: View, in_ub: View) -> bool:
    """Whether axes swap, which no transfer can do unless each element has its own block of UB."""
    if len(in_ub.sizes) < 2 or in_global.strides[-1] == in_ub.strides[-1] == 1:
        return False
    swapped = any(view.strides[-2] < view.strides[-1] for view in (in_global, in_ub))
    block = 8 * operations.UB_BLOCK_BYTES // bits(in_ub.element)
    return swapped and any(stride % block for stride in in_ub.strides[-2:])


def _misaligned(in_ub: View) -> bool:
    if isinstance(in_ub.offset, Unknown):
        return False
    return (in_ub.base + in_ub.offset * bits(in_ub.element) // 8) % operations.UB_BLOCK_BYTES != 0


def _hand_over(site: int, source: str, target: str) -> list[Operation]:
    return [set_flag(site, source, target, "library"), wait_flag(site, source, target, "library")]
