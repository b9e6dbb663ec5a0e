"""What the compiler's library calls issue. Their names and arguments are AscendNPU-IR's templates'.

A template is modelled by its main path: the instructions that it runs over the whole tile.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from pytest_triton_sim.backends.offline.ir.types import bits
from pytest_triton_sim.backends.offline.timing import costs
from pytest_triton_sim.backends.offline.timing.trace import L0_FREE, Event, Kind, Measure
from pytest_triton_sim.backends.offline.walk.sync import set_flag, wait_flag
from pytest_triton_sim.backends.offline.walk.values import Unknown, View

#: From the number of the calling op and its arguments.
Model = Callable[[int, Sequence[Any]], list[Event]]

#: The instructions that each element passes through, by the start of the call's name.
_ELEMENTWISE = {
    "vadds|vsub_vs": ("VADDS",),
    "vsub_sv": ("VMULS", "VADDS"),
    "vcmps?": ("VCMPV",),
    "vcast": ("VCONV",),
    "vshls?": ("VSHL",),
    "vshrs?": ("VSHR",),
    "vxor": ("VAND", "VNOT", "VOR", "VAND"),
    "vpow": ("VLN", "VMUL", "VEXP"),
    "copy_ubuf_to_ubuf": ("VCOPY",),
    "broadcast_scalar": ("MOVEV",),
    "broadcast_last_axis": ("VBRCB", "VCOPY"),
    "broadcast": ("VCOPY",),
    "arange": ("VADDS",),
    "transpose_without_last_axis": ("VCOPY",),
    "transpose": ("VNCHWCONV",),
    "gather|flip|interleave": ("VGATHER",),
    "deinterleave": ("VREDUCEV2",),
    "mul_extended": ("VCONV", "VMUL", "VSHR", "VCONV"),
    "sort": ("VBS32", "VMS4V2", "VMS4V2", "VREDUCEV2"),
    **{name.lower(): (name,) for name in costs.PER_REPEAT},
}
_TWO_SOURCES = (
    r"v(add|sub|mul|div|max|min|and|or|xor|cmp|shl|shr|pow)s?_|gather|interleave|mul_extended"
)
_FOLDS = {"sum": "VADD", "prod": "VMUL", "max": "VMAX", "min": "VMIN", "andi": "VAND"}


@functools.cache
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
    if found := re.match(r"(?:enablevcg?_)?reduce_([a-z]+)(_with_index)?\w*?_(a*r\w*?)_", name):
        fold = _FOLDS.get(found[1], "VOR")
        return functools.partial(_reduce, fold, bool(found[2]), found[3].endswith("r"))
    if name.startswith(("cumsum", "cumprod")):
        return functools.partial(_scan, "VADD" if "sum" in name else "VMUL")
    if name.startswith(("sync_block_lock", "sync_block_unlock", "free_lock_var")):
        return lambda site, args: _by_scalar(site, 1, "gm", "gm")
    if name.startswith(("init_debug", "finish_debug")):
        return lambda site, args: _by_scalar(site, 1, "ub", "gm")
    for pattern, instructions in _ELEMENTWISE.items():
        if re.match(f"(?:{pattern})_", name):
            return functools.partial(_elementwise, instructions, result_position(name))
    return None


def result_position(name: str) -> int:
    """Which argument a vector call writes. Sources come before it, and scratch space after."""
    if name.startswith("arange"):
        return 0
    if name.startswith("vsel"):
        return 3
    return 2 if re.match(_TWO_SOURCES, name) else 1


def unknown_call(site: int, args: Sequence[Any]) -> list[Event]:
    """Charged as the slow way of doing anything: a scalar pass over its largest operand."""
    elements = max((each.elements for each in _views(args)), default=1)
    busy = max(elements, 1) * (costs.SCALAR_LOAD + costs.SCALAR_STORE)
    return [Event(Kind.RUN, site, "UNKNOWN", "SCALAR", busy)]


def scalar_load(site: int, space: str, times: int = 1) -> Event:
    kind = Kind.GLOBAL_LOAD if space == "gm" else Kind.RUN
    busy = times * costs.SCALAR_LOAD
    return Event(kind, site, "LD_XD_XN", "SCALAR", busy, 0, "scalar_accesses", times, times)


def scalar_store(site: int, space: str, times: int = 1) -> Event:
    busy = times * (costs.SCALAR_GLOBAL_STORE if space == "gm" else costs.SCALAR_STORE)
    return Event(Kind.RUN, site, "ST_XD_XN", "SCALAR", busy, 0, "scalar_accesses", times, times)


def scalar_traffic(site: int, measure: Measure, size: int) -> Event:
    """The bytes of a scalar access to global memory. They make no row."""
    return Event(Kind.RUN, site, "", "SCALAR", measure=measure, amount=size)


def _views(args: Sequence[Any]) -> list[View]:
    return [each for each in args if type(each) is View]


def _ceil(size: int, unit: int) -> int:
    return -(-size // unit)


def _bytes(view: View) -> int:
    return _ceil(view.elements * bits(view.element), 8)


def _move(site: int, path: costs.Path, view: View, measure: Measure) -> Event:
    size = _bytes(view)
    if not size:  # The templates return at once, so a block that is masked off moves nothing.
        return Event(Kind.RUN, site, "CMP", "SCALAR", costs.SCALAR_ALU)
    run = 1
    for extent, stride in zip(view.sizes[::-1], view.strides[::-1], strict=True):
        if extent > 1 and stride != run:
            break
        run *= extent
    burst = _ceil(run * bits(view.element), 8 * costs.BURST_BYTES) * costs.BURST_BYTES
    busy = _ceil(view.elements // run * burst, path.bytes_per_cycle)
    return Event(Kind.RUN, site, path.instr, path.pipe, busy, path.latency, measure, size)


def _by_scalar(site: int, elements: int, source: str, target: str) -> list[Event]:
    return [scalar_load(site, source, elements), scalar_store(site, target, elements)]


def _falls_back(in_global: View, in_ub: View) -> bool:
    """A transfer cannot pack the elements of a strided row together, so the template loops."""
    strided = in_global.sizes[-1] > 1 and in_global.strides[-1] != 1
    return strided and in_ub.strides[-1] == 1 and in_global.elements > 0


def _load(site: int, args: Sequence[Any]) -> list[Event]:
    source, target = args[:2]
    if not _falls_back(source, target):
        return [_move(site, costs.GM_TO_UB, source, "bytes_read")]
    loop = _by_scalar(site, source.elements, "gm", "ub")
    return _on_behalf_of("MTE2", site, [*loop, scalar_traffic(site, "bytes_read", _bytes(source))])


def _store(site: int, args: Sequence[Any]) -> list[Event]:
    source, target = args[:2]
    if not _falls_back(target, source):
        return [_move(site, costs.UB_TO_GM, target, "bytes_written")]
    loop = _by_scalar(site, target.elements, "ub", "gm")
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
    rows, columns = _ceil(m, costs.FRACTAL), _ceil(n, costs.FRACTAL)
    depth = _ceil(k * bits(right.element), 8 * costs.FRACTAL_BYTES)
    strip = depth * costs.FRACTAL * costs.FRACTAL_BYTES
    steps = rows * columns * depth * (costs.FP32_STEP if left.element == "f32" and not hf32 else 1)
    loads = [
        Event(Kind.RUN, site, p.instr, p.pipe, _ceil(size, p.bytes_per_cycle), p.latency)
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


@functools.lru_cache(maxsize=1 << 14)
def _vector(site: int, instr: str, repeats: int, width: int, elements: int) -> Event:
    rate = costs.PER_REPEAT[instr] * (2 if width == 16 and instr in costs.SLOWER_IN_HALF else 1)
    latency = costs.VECTOR_LATENCY
    return Event(
        Kind.RUN, site, instr, "VECTOR", repeats * rate, latency, "vector_elements", elements
    )


@functools.cache
def _set_mask(site: int) -> Event:
    return Event(Kind.RUN, site, "MOVEMASK", "VECTOR", costs.SET_MASK)


def _repeats(view: View, width: int) -> int:
    """A repeat covers part of one row, or several short rows that are padded to whole blocks."""
    row = view.sizes[-1] if view.sizes else 1
    if view.sizes and view.strides[-1] > 1:
        row = 1
    blocks = view.elements // row * _ceil(row * width, 8 * costs.BURST_BYTES)
    return _ceil(blocks * costs.BURST_BYTES, costs.REPEAT_BYTES)


def _elementwise(
    instructions: tuple[str, ...], result_at: int, site: int, args: Sequence[Any]
) -> list[Event]:
    tiles = _views(args[: result_at + 1])
    tile = max(tiles, key=lambda view: view.elements)
    if not (elements := tile.elements):
        return []
    width = max([bits(view.element) for view in tiles])
    repeats = _repeats(tile, width)
    return [_set_mask(site)] + [
        _vector(site, instr, repeats, width, 0 if position else elements)
        for position, instr in enumerate(instructions)
    ]


def _reduce(
    fold: str, with_index: bool, along_rows: bool, site: int, args: Sequence[Any]
) -> list[Event]:
    source = args[0]
    if not source.elements:
        return []
    width = bits(source.element)
    repeats = _repeats(source, width)
    events = [_set_mask(site), _vector(site, fold, repeats, width, source.elements)]
    if with_index:
        events += [_vector(site, instr, repeats, width, 0) for instr in ("VCMPV", "VSEL")]
    if along_rows:  # Each row is folded to one repeat, which is then reduced across its lanes.
        rows = source.elements // source.sizes[-1]
        events.append(_vector(site, "VCADD" if fold == "VADD" else "VCMAX", rows, width, 0))
    return events


def _scan(instr: str, site: int, args: Sequence[Any]) -> list[Event]:
    """One instruction for each row, which has to wait for the row before it."""
    source = args[0]
    if not source.elements:
        return []
    width, rows = bits(source.element), source.sizes[0]
    event = _vector(site, instr, max(rows, _repeats(source, width)), width, source.elements)
    return [event._replace(busy=event.busy + (rows - 1) * costs.VECTOR_LATENCY, calls=rows)]
