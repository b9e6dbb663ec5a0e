"""Calls that move tiles, and Cube's multiply, which moves its own operands."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator import costs
from pytest_triton_sim.estimator.library.common import Model, by_scalar, ceil, scalar_traffic
from pytest_triton_sim.estimator.trace import L0_FREE, Event, Kind, Measure
from pytest_triton_sim.estimator.walk.sync import set_flag, wait_flag
from pytest_triton_sim.estimator.walk.values import Unknown, View


def model(name: str) -> Model | None:
    if name.startswith("load_gm_to_ubuf"):
        return _load
    if name.startswith("store_ubuf_to_gm"):
        return _store
    if name.startswith(("nd2nz", "load_gm_to_cbuf")):
        return lambda site, args: [_move(site, costs.GM_TO_L1, args[0], "bytes_read")]
    if name.startswith("nz2nd"):
        return lambda site, args: [_move(site, costs.L1_TO_GM, args[1], "bytes_written")]
    if name.startswith("set_l1_2d"):
        return lambda site, args: [_move(site, costs.FILL_L1, args[1], "")]
    if name.startswith("fixpipe"):
        return _fixpipe
    if name.startswith("mma_tile"):
        return functools.partial(_multiply, "hf32" in name)
    return None


def _bytes(view: View) -> int:
    return ceil(view.elements * bits(view.element), 8)


def _move(site: int, path: costs.Path, view: View, measure: Measure) -> Event:
    size = _bytes(view)
    if not size:  # The templates return at once, so a block that is masked off moves nothing.
        return Event(Kind.RUN, site, "CMP", "SCALAR", costs.SCALAR_ALU)
    run = 1
    for extent, stride in zip(view.sizes[::-1], view.strides[::-1], strict=True):
        if extent > 1 and stride != run:
            break
        run *= extent
    burst = ceil(run * bits(view.element), 8 * costs.BURST_BYTES) * costs.BURST_BYTES
    busy = ceil(view.elements // run * burst, path.bytes_per_cycle)
    return Event(Kind.RUN, site, path.instr, path.pipe, busy, path.latency, measure, size)


def _transposes(in_global: View, in_ub: View) -> bool:
    """A transfer cannot swap axes unless each element has a block of UB to itself."""
    if len(in_ub.sizes) < 2 or in_global.strides[-1] == in_ub.strides[-1] == 1:
        return False
    swapped = any(view.strides[-2] < view.strides[-1] for view in (in_global, in_ub))
    block = 8 * costs.BURST_BYTES // bits(in_ub.element)
    return swapped and any(stride % block for stride in in_ub.strides[-2:])


def _misaligned(in_ub: View) -> bool:
    if isinstance(in_ub.offset, Unknown):
        return False
    return (in_ub.base + in_ub.offset * bits(in_ub.element) // 8) % costs.BURST_BYTES != 0


def _load(site: int, args: Sequence[Any]) -> list[Event]:
    source, target = args[:2]
    if not (source.elements and _transposes(source, target)):
        return [_move(site, costs.GM_TO_UB, source, "bytes_read")]
    loop = by_scalar(site, source.elements, "gm", "ub")
    return _on_behalf_of("MTE2", site, [*loop, scalar_traffic(site, "bytes_read", _bytes(source))])


def _store(site: int, args: Sequence[Any]) -> list[Event]:
    source, target = args[:2]
    if not (target.elements and (_transposes(target, source) or _misaligned(source))):
        return [_move(site, costs.UB_TO_GM, target, "bytes_written")]
    loop = by_scalar(site, target.elements, "ub", "gm")
    traffic = scalar_traffic(site, "bytes_written", _bytes(target))
    return _on_behalf_of("MTE3", site, [*loop, traffic])


def _on_behalf_of(pipe: str, site: int, events: list[Event]) -> list[Event]:
    return [*_hand_over(site, pipe, "SCALAR"), *events]


def _hand_over(site: int, source: str, target: str) -> list[Event]:
    return [set_flag(site, source, target, "library"), wait_flag(site, source, target, "library")]


def _fixpipe(site: int, args: Sequence[Any]) -> list[Event]:
    target = args[1]
    move = _move(
        site, costs.L0C_OUT, target, "bytes_written" if target.buffer.space == "gm" else ""
    )
    by_unit_flag = args[-1] != 0
    return [*_hand_over(site, "CUBE", "FIXP"), move] if by_unit_flag else [move]


def _multiply(hf32: bool, site: int, args: Sequence[Any]) -> list[Event]:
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
    rows, columns = ceil(m, costs.FRACTAL), ceil(n, costs.FRACTAL)
    depth = ceil(k * bits(right.element), 8 * costs.FRACTAL_BYTES)
    strip = depth * costs.FRACTAL * costs.FRACTAL_BYTES
    steps = rows * columns * depth * (costs.FP32_STEP if left.element == "f32" and not hf32 else 1)
    loads = [
        Event(Kind.RUN, site, p.instr, p.pipe, ceil(size, p.bytes_per_cycle), p.latency)
        for p, size in ((costs.L1_TO_L0A, rows * strip), (costs.L1_TO_L0B, columns * strip))
    ]
    return [
        *waits,
        wait_flag(site, "CUBE", "MTE1", 0)._replace(flag=L0_FREE),
        *loads,
        *sets,
        *_hand_over(site, "MTE1", "CUBE"),
        Event(Kind.RUN, site, "MMAD", "CUBE", steps, costs.MMAD_LATENCY, "macs", m * k * n),
        set_flag(site, "CUBE", "MTE1", 0)._replace(flag=L0_FREE),
    ]
