"""The table of the compiler's library calls: the operations of each, and what it computes.

Their names and arguments are those of AscendNPU-IR's templates. A template is modelled by its main
path: the instructions that it runs over the whole tile.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from pytest_triton_sim.chips import Architecture
from pytest_triton_sim.estimator.library import effects, transfers, vector
from pytest_triton_sim.estimator.operations import Operation
from pytest_triton_sim.estimator.values import View


@dataclass(frozen=True)
class LibraryCall:
    """The model of one function of the library."""

    #: Lists the operations of a call, given the chip's architecture, its site and its arguments.
    operations: Callable[[Architecture, int, Sequence[Any]], list[Operation]]
    #: Computes the values of its result. Without it, they are unknown.
    compute: effects.Compute | None = None
    #: The position of the argument that it writes. Sources come before that, and scratch after.
    result: int = 1


def largest_tile(args: Sequence[Any]) -> int:
    """The number of elements in the largest operand; at least one."""
    return max([1, *(each.elements for each in args if type(each) is View)])


def _vector(instrs: str, result: int = 1, compute: effects.Compute | None = None) -> LibraryCall:
    """A call that passes each element through these instructions."""
    return LibraryCall(partial(vector.elementwise, instrs.split(), result), compute, result)


def _map(instrs: str, sources: int, function: Callable[..., Any]) -> LibraryCall:
    """A vector call whose result is a numpy function of its sources."""
    return _vector(instrs, sources, partial(effects.elementwise, function))


def _by_scalar(source: str, count: Callable[[Sequence[Any]], int]) -> LibraryCall:
    """A call in which the scalar unit copies `count(args)` elements to global memory."""
    return LibraryCall(lambda _, site, args: transfers.scalar_copy(site, count(args), source, "gm"))


#: The calls, by a pattern for the start of their name. The first that matches counts.
_CALLS = {
    "sync_block_lock": LibraryCall(transfers.lock),
    "sync_block_unlock": LibraryCall(transfers.unlock),
    "free_lock_var": _by_scalar("gm", lambda args: 1),
    "init_debug|finish_debug|print_|assert_": _by_scalar("ub", largest_tile),
    "load_gm_to_ubuf": LibraryCall(transfers.load, effects.copy),
    "store_ubuf_to_gm": LibraryCall(transfers.store, effects.store),
    "nd2nz|load_gm_to_cbuf": LibraryCall(partial(transfers.move, "gm_to_l1", 0)),
    "nz2nd": LibraryCall(partial(transfers.move, "l1_to_gm", 1)),
    "set_l1_2d": LibraryCall(partial(transfers.move, "fill_l1", 1)),
    "fixpipe": LibraryCall(transfers.fixpipe),
    "mma_tile.*hf32": LibraryCall(partial(transfers.multiply, hf32=True)),
    "mma_tile": LibraryCall(transfers.multiply),
    "cumsum": LibraryCall(partial(vector.scan, "VADD"), partial(effects.scan, np.add)),
    "cumprod": LibraryCall(partial(vector.scan, "VMUL"), partial(effects.scan, np.multiply)),
    "vadd_": _map("VADD", 2, np.add),
    "vadds_": _map("VADDS", 2, np.add),
    "vsub_vs_": _map("VADDS", 2, np.subtract),
    "vsub_sv_": _map("VMULS VADDS", 2, np.subtract),
    "vsub_": _map("VSUB", 2, np.subtract),
    "vmul_": _map("VMUL", 2, np.multiply),
    "vmuls_": _map("VMULS", 2, np.multiply),
    "vdiv_": _map("VDIV", 2, np.divide),
    "vmax_": _map("VMAX", 2, np.maximum),
    "vmaxs_": _map("VMAXS", 2, np.maximum),
    "vmin_": _map("VMIN", 2, np.minimum),
    "vmins_": _map("VMINS", 2, np.minimum),
    "vand_": _map("VAND", 2, np.bitwise_and),
    "vor_": _map("VOR", 2, np.bitwise_or),
    "vxor_": _map("VAND VNOT VOR VAND", 2, np.bitwise_xor),
    "vshls_": _map("VSHL", 2, np.left_shift),
    "vshrs_": _map("VSHR", 2, np.right_shift),
    "vcmps?_eq_": _map("VCMPV", 2, np.equal),
    "vcmps?_ne_": _map("VCMPV", 2, np.not_equal),
    "vcmps?_lt_": _map("VCMPV", 2, np.less),
    "vcmps?_le_": _map("VCMPV", 2, np.less_equal),
    "vcmps?_gt_": _map("VCMPV", 2, np.greater),
    "vcmps?_ge_": _map("VCMPV", 2, np.greater_equal),
    "vcmps?_": _vector("VCMPV", 2),
    "vshl_": _vector("VSHL", 2),
    "vshr_": _vector("VSHR", 2),
    "vpow_": _vector("VLN VMUL VEXP", 2),
    "mul_extended_": _vector("VCONV VMUL VSHR VCONV", 2),
    "vnot_": _map("VNOT", 1, np.invert),
    "vabs_": _map("VABS", 1, np.abs),
    "vrec_": _map("VREC", 1, np.reciprocal),
    "vrelu_": _map("VRELU", 1, lambda a: np.maximum(a, 0)),
    **{f"{instr.lower()}_": _vector(instr) for instr in ("VEXP", "VLN", "VSQRT", "VRSQRT")},
    "vsel_": LibraryCall(vector.select, effects.select, 3),
    "vcast_": _vector("VCONV"),
    "arange_": _vector("VADDS", 0, effects.arange),
    "copy_ubuf_to_ubuf_": _vector("VCOPY", 1, effects.copy),
    "broadcast_scalar_": _vector("MOVEV", 1, effects.copy),
    "broadcast_last_axis_": _vector("VBRCB VCOPY", 1, effects.copy),
    "broadcast_": _vector("VCOPY", 1, effects.copy),
    "transpose_without_last_axis_": _vector("VCOPY"),
    "transpose_": _vector("VNCHWCONV"),
    "gather_|interleave_": _vector("VGATHER", 2),
    "flip_": _vector("VGATHER"),
    "deinterleave_": _vector("VREDUCEV2"),
    "sort_": LibraryCall(vector.sort),
}
#: Compiled on import, so that the warm process does it once for all its forks.
_PATTERNS = [(re.compile(pattern), call) for pattern, call in _CALLS.items()]
#: The name of a reduction gives its fold, whether it finds an index, any further option, and its
#: axes: `a` for one that is kept and `r` for one that is reduced.
_REDUCTION = re.compile(r"(?:enablevcg?_)?reduce_([a-z]+)(_with_index)?(\w*?)_(a*r\w*?)_")
_FOLDS: dict[str, tuple[str, np.ufunc]] = {
    "sum": ("VADD", np.add),
    "prod": ("VMUL", np.multiply),
    "max": ("VMAX", np.maximum),
    "min": ("VMIN", np.minimum),
    "andi": ("VAND", np.bitwise_and),
    "ori": ("VOR", np.bitwise_or),
    "xori": ("VOR", np.bitwise_xor),
}


@cache
def lookup(name: str) -> LibraryCall | None:
    """The model of the call of that name, if there is one."""
    matching = (call for pattern, call in _PATTERNS if pattern.match(name))
    call = _reduction(name) or next(matching, None)
    if call and name.startswith("vcast"):
        cast = partial(effects.cast, name.startswith("vcast_uint"), name.endswith("with_mode"))
        return replace(call, compute=cast)
    if call and "uint" in name and call.compute not in (effects.copy, effects.store):
        return replace(call, compute=None)  # The walk keeps integers signed.
    return call


def _reduction(name: str) -> LibraryCall | None:
    if (found := _REDUCTION.match(name)) is None:
        return None
    fold, with_index, option, axes = found.groups()
    if with_index:
        return LibraryCall(partial(vector.reduce_with_index, axes.endswith("r")))
    instr, ufunc = _FOLDS.get(fold, ("VOR", None))
    compute = partial(effects.reduce, ufunc) if ufunc and not option else None
    return LibraryCall(partial(vector.reduce, instr, axes.endswith("r")), compute)
