"""The cost model, which prices an operation in cycles. Every figure names its source.

[sim]   Single observations in public `msprof op simulator` captures of the 910B family:
        neo-pan/ascend-msprof-skill 568f21a, jameswang930-tycoon/OP_autogen e0cba91 and
        YIAI-02/TriForm 566d947.
[950]   The same for the 950, where the 910B has none: zouzias/pto-isa-mirror acbe06a and 4ea315b,
        swordfate/triton-ascend c274921.
[model] The 910B1 tables of MindStudio's msopmodeling 1.0.9. Its GB/s are divided by 1.85 GHz.
[fit]   Fitted to times and pipe ratios that were measured on 910B devices and published, by
        `tests/benchmarks/accuracy.py`. `docs/accuracy.md` credits them.
[1673]  triton-lang/triton-ascend issue 1673, timed on a 910B2.
[int8]  flagos-ai/FlagGems-vllm pull 80, which packs bytes with `tl.split`, timed on a 910B.
[rows]  triton-ascend's `index_select` tutorial, which copies row by row. With the whole latency,
        its estimates were up to 4.1 times the device's time.
[512]   Ascend C's example `05_mata_address_conflict`, in cannmirror/asc-devkit 31f3ab3.
[ours]  No figure was found, so a neighbour's stands in.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_triton_sim.chips import Architecture, Chip
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator.operations import Operation


def _cycles_per_repeat() -> dict[str, int]:
    return {
        # [model]
        **dict.fromkeys(("VADD", "VSUB", "VMUL", "VMAX", "VMIN", "VSEL", "VCMPV"), 2),
        **dict.fromkeys(("VEXP", "VLN", "VSQRT"), 2),
        **dict.fromkeys(("VADDS", "VMULS", "VMAXS", "VMINS", "VABS", "VRELU"), 1),
        **dict.fromkeys(("VCONV", "VCOPY", "MOVEV"), 1),
        **dict.fromkeys(("VDIV", "VBS32"), 4),
        **dict.fromkeys(("VCADD", "VCMAX"), 7),
        "VMS4V2": 6,
        # [int8] It takes every other element in under 5, so not in the 14 of [model].
        "VREDUCEV2": 2,
        # [ours] As the figures above for two operands and for one, and [model]'s selection by mask.
        **dict.fromkeys(("VAND", "VOR", "VREC", "VRSQRT"), 2),
        **dict.fromkeys(("VNOT", "VSHL", "VSHR", "VBRCB", "MOVEMASK"), 1),
        "VGATHER": 14,
    }


@dataclass(frozen=True)
class CostModel:
    """What each kind of work costs on one chip. Rates are in bytes per cycle."""

    chip: Chip
    #: Whether L2 starts with what an earlier run of the launch left there, as in a benchmark.
    is_warm: bool = True

    # Starting.
    #: [fit] Paid once for a launch.
    launch_cycles: float = 1280
    #: [fit] Paid on the scalar unit for each program.
    start_cycles: float = 613

    # What all cores share.
    #: [fit] Memory is read at its rated bandwidth. A write takes as long as this many reads.
    write_weight: float = 1.66
    #: [model] L2's rate for each Cube core and its two Vector cores: twice the 910B4's 87 GB/s.
    l2_rate: float = 106
    #: [fit] A byte that Cube and Vector store for each other takes L2 as long as this many others.
    hand_off_weight: float = 2.85
    #: [512] A line of memory serves one request at a time. [fit] Each takes this long, whether it
    #: is for data or for a program's arguments.
    line_cycles: float = 66.7
    #: [fit] The chip passes on one signal between Cube and Vector at a time.
    signal_cycles: float = 35.3
    #: [ours] How sharply the slowest of a block's own pace and the shared limits takes over.
    sharpness: float = 6

    # One core's transfers.
    #: [fit] Global memory to UB.
    load_rate: float = 45.1
    load_latency_cycles: float = 261
    #: [rows] The part of that latency that a barrier between two loads waits for.
    load_barrier_cycles: float = 65
    #: [sim] UB to global memory: 262 for 4 KiB, 294 for 8 KiB. [ours] From L1 too.
    store_rate: float = 128
    store_latency_cycles: float = 230
    #: [model] L2 to L1, 221 GB/s. [ours] Its latency is that of a load.
    l1_rate: float = 119
    #: [model] 441 and 220.5 GB/s. [950] 38 for 2 KiB and 45 for 4 KiB. [ours] Fills as L0A.
    l0a_rate: float = 238
    l0b_rate: float = 119
    l0_latency_cycles: float = 31
    #: [sim] Out of L0C: 376 for 16 KiB. [ours] Split at the rate of a store.
    fixpipe_rate: float = 128
    fixpipe_latency_cycles: float = 248
    #: [fit] The least time for a burst, and what a load takes on top to pad one to whole blocks.
    burst_cycles: float = 6.22
    padding_cycles: float = 62
    #: [fit] The least time for a row that goes into Cube's layout, and out of it.
    l1_burst_cycles: float = 1.98
    fixpipe_burst_cycles: float = 16.6
    #: [1673] A burst that writes part of a 32-byte block: 4,701 us more for 87,381 on each core.
    partial_write_cycles: float = 97
    #: [fit] The same where the burst before it is in another line, and need not be waited for.
    lone_partial_write_cycles: float = 11.8

    #: [model] A step of Cube, and one in fp32.
    mmad_step_cycles: float = 1
    mmad_fp32_step_cycles: float = 2
    #: [sim] 85 for 64 x 64 x 64 in fp16, which is 64 steps.
    mmad_latency_cycles: float = 21

    cycles_per_repeat: Mapping[str, int] = field(default_factory=_cycles_per_repeat)
    #: A repeat of VNCHWCONV, which transposes: Vector's measured time in a kernel that does only
    #: that (`ug_bothtrans`). A fit would let it stand in for errors elsewhere.
    transpose_cycles: float = 9
    #: [model] These take twice as long for each repeat of 16-bit elements.
    slower_in_16_bits: tuple[str, ...] = ("VEXP", "VDIV")
    #: [sim] VADD takes 54 for 16 repeats and 88 for 32.
    vector_latency_cycles: float = 22

    #: [sim] ADD and the like, and MADD. [ours] Division and float arithmetic as MADD.
    scalar_add_cycles: float = 1
    scalar_multiply_cycles: float = 3
    #: [fit] The scalar code of a template for one axis, and for more.
    call_cycles: float = 9.24
    tiled_call_cycles: float = 18.2
    #: [sim] A load from UB. [950] A store to it.
    scalar_load_cycles: float = 5
    scalar_store_cycles: float = 12
    #: [fit] A load from global memory that misses the core's cache. [sim] A hit is as one from UB.
    missed_load_cycles: float = 64
    #: [sim] One that goes past the cache, and a store.
    uncached_load_cycles: float = 362
    global_store_cycles: float = 37

    @property
    def architecture(self) -> Architecture:
        return self.chip.require_architecture()

    @property
    def memory_rate(self) -> float:
        """The rated bandwidth of global memory, in bytes per cycle."""
        return self.chip.memory_gb_per_s * 1000 / self.chip.mhz


def price(costs: CostModel, op: Operation) -> tuple[int, int]:
    """Returns the cycles that an operation holds its pipe, and the latency of its result."""
    cycles, latency = _price(costs, op)
    return math.ceil(cycles), round(latency)


def _price(costs: CostModel, op: Operation) -> tuple[float, float]:
    match op.kind:
        case "transfer":
            return _price_transfer(costs, op)
        case "vector" | "chained_vector":
            slower = bits(op.element) == 16 and op.instr in costs.slower_in_16_bits
            rates = {**costs.cycles_per_repeat, "VNCHWCONV": costs.transpose_cycles}
            rate = rates[op.instr] * (2 if slower else 1)
            latency = costs.vector_latency_cycles
            busy = op.repeats * rate + (op.calls - 1) * latency  # A call waits for the one before.
            return (busy, latency) if op.kind == "vector" else (busy + latency, 0)
        case "mmad":
            step = costs.mmad_fp32_step_cycles if op.element == "f32" else costs.mmad_step_cycles
            return op.repeats * step, costs.mmad_latency_cycles
        case "arithmetic":
            adds = op.repeats - op.multiplies
            return adds * costs.scalar_add_cycles + op.multiplies * costs.scalar_multiply_cycles, 0
        case "call":
            first = costs.tiled_call_cycles if op.repeats > 1 else costs.call_cycles
            return first + (op.calls - 1) * costs.call_cycles, 0
        case "load" | "store":
            return op.calls * _price_scalar_access(costs, op), 0
        case "unknown":  # The slow way of doing anything: a scalar pass over its elements.
            return op.elements * (costs.scalar_load_cycles + costs.scalar_store_cycles), 0
        case "signal" | "signal_self":  # It is a write to an address of the relay.
            return 0, costs.store_latency_cycles
        case "barrier" if op.pipe == "MTE2":  # This much of the last load's latency stays hidden.
            return 0, max(costs.load_latency_cycles - costs.load_barrier_cycles, 0)
    return 0, 0


def _price_transfer(costs: CostModel, op: Operation) -> tuple[float, float]:
    rate, latency = {
        "gm_to_ub": (costs.load_rate, costs.load_latency_cycles),
        "gm_to_l1": (costs.l1_rate, costs.load_latency_cycles),
        "ub_to_gm": (costs.store_rate, costs.store_latency_cycles),
        "l1_to_gm": (costs.store_rate, costs.store_latency_cycles),
        "fill_l1": (costs.l0a_rate, costs.l0_latency_cycles),
        "l1_to_l0a": (costs.l0a_rate, costs.l0_latency_cycles),
        "l1_to_l0b": (costs.l0b_rate, costs.l0_latency_cycles),
        "l0c_to_gm": (costs.fixpipe_rate, costs.fixpipe_latency_cycles),
        "l0c_to_chip": (costs.fixpipe_rate, costs.fixpipe_latency_cycles),
    }[op.route]
    length = op.size / op.bursts
    least = {"gm_to_l1": costs.l1_burst_cycles, "l0c_to_gm": costs.fixpipe_burst_cycles}.get(
        op.route, costs.burst_cycles
    )
    block, line = costs.architecture.ub_block_bytes, costs.architecture.l2_line_bytes
    if op.writes_global and (length % block or op.pitch % block):
        in_same_line = min(max(1 - (op.pitch - length) / line, 0), 1) if length % block else 0
        least += in_same_line * costs.partial_write_cycles
        least += (1 - in_same_line) * costs.lone_partial_write_cycles
    elif length % block:
        least += costs.padding_cycles
    # What the last burst takes beyond its bytes is part of the latency.
    return (op.bursts - 1) * max(length / rate, least) + length / rate, latency


def _price_scalar_access(costs: CostModel, op: Operation) -> float:
    extra = costs.missed_load_cycles - costs.scalar_load_cycles
    return {
        "gm_to_scalar": costs.scalar_load_cycles + op.missed * extra,
        "uncached_to_scalar": costs.uncached_load_cycles,
        "scalar_to_gm": costs.global_store_cycles,
    }.get(op.route, costs.scalar_load_cycles if op.kind == "load" else costs.scalar_store_cycles)
