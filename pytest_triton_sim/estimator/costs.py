"""The cost model, which prices an operation in cycles. Every figure names its source.

[sim]   Single observations in public `msprof op simulator` captures of the 910B family:
        neo-pan/ascend-msprof-skill 568f21a, jameswang930-tycoon/OP_autogen e0cba91 and
        YIAI-02/TriForm 566d947.
[950]   The same for the 950, where the 910B has none: zouzias/pto-isa-mirror acbe06a and 4ea315b,
        swordfate/triton-ascend c274921.
[model] The 910B1 tables of MindStudio's msopmodeling 1.0.9. Its GB/s are divided by 1.85 GHz.
[ours]  No figure was found, so a neighbour's stands in.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_triton_sim.chips import Chip
from pytest_triton_sim.compiler.ir.types import bits
from pytest_triton_sim.estimator.operations import Operation, ceil_div


@dataclass(frozen=True)
class RouteCost:
    bytes_per_cycle: int
    latency_cycles: int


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
        "VREDUCEV2": 14,
        # [ours] As the figures above for two operands, for one, and for a selection by mask.
        **dict.fromkeys(("VAND", "VOR", "VREC", "VRSQRT", "VNCHWCONV"), 2),
        **dict.fromkeys(("VNOT", "VSHL", "VSHR", "VBRCB"), 1),
        "VGATHER": 14,
    }


@dataclass(frozen=True)
class CostModel:
    """What each kind of work costs on one chip. The defaults are the 910B's."""

    #: [sim] A second load adds 40 cycles for 4 KiB and 81 for 8 KiB; a first of 4 KiB takes 430.
    gm_to_ub: RouteCost = RouteCost(102, 390)
    #: [sim] 262 for 4 KiB, 294 for 8 KiB.
    ub_to_gm: RouteCost = RouteCost(128, 230)
    #: [model] 135 GB/s. [sim] 451 for 8 KiB.
    gm_to_l1: RouteCost = RouteCost(73, 339)
    #: [ours] As UB to GM.
    l1_to_gm: RouteCost = RouteCost(128, 230)
    #: [model] 441 and 220.5 GB/s. [950] 38 for 2 KiB and 45 for 4 KiB.
    l1_to_l0a: RouteCost = RouteCost(238, 31)
    l1_to_l0b: RouteCost = RouteCost(119, 31)
    #: [ours] As L1 to L0A.
    fill_l1: RouteCost = RouteCost(238, 31)
    #: [sim] 376 for 16 KiB. [ours] Split at the rate of UB to GM, and the same within the chip.
    l0c_to_gm: RouteCost = RouteCost(128, 248)
    l0c_to_chip: RouteCost = RouteCost(128, 248)
    #: [model] A burst costs a multiple of this, as UB is addressed in such blocks.
    burst_unit_bytes: int = 32

    #: [model] A step of Cube, and one in fp32.
    mmad_step_cycles: int = 1
    mmad_fp32_step_cycles: int = 2
    #: [sim] 85 for 64 x 64 x 64 in fp16, which is 64 steps.
    mmad_latency_cycles: int = 21

    cycles_per_repeat: Mapping[str, int] = field(default_factory=_cycles_per_repeat)
    #: [model] These take twice as long for each repeat of 16-bit elements.
    slower_in_16_bits: tuple[str, ...] = ("VEXP", "VDIV")
    #: [sim] VADD takes 54 for 16 repeats and 88 for 32.
    vector_latency_cycles: int = 22
    #: [sim] MOVEMASK, by which each template sets its length. [model] agrees: 15 + 1.
    set_mask_cycles: int = 16

    #: [sim] ADD and the like, and MADD. [ours] Division and float arithmetic as MADD.
    scalar_add_cycles: int = 1
    scalar_multiply_cycles: int = 3
    #: [sim] A warm load, and a first read of global memory.
    scalar_load_cycles: int = 5
    cold_load_cycles: int = 362
    #: [950] A store to UB. [sim] A warm store to global memory.
    scalar_store_cycles: int = 12
    global_store_cycles: int = 37
    #: [ours] A flag, a barrier or a signal, as ADD. It counts in its row, and holds no pipe.
    sync_cycles: int = 1


def cost_model(chip: Chip) -> CostModel:
    """A chip's costs. Only the 910B's are known, so they stand for every chip."""
    return CostModel()


def price(costs: CostModel, op: Operation) -> tuple[int, int]:
    """The cycles for which an operation holds its pipe, and those after that until it lands."""
    match op.kind:
        case "transfer":
            route: RouteCost = getattr(costs, op.route)
            unit = op.bursts * costs.burst_unit_bytes
            padded = ceil_div(op.size, unit) * unit
            return ceil_div(padded, route.bytes_per_cycle), route.latency_cycles
        case "vector" | "chained_vector":
            slower = bits(op.element) == 16 and op.instr in costs.slower_in_16_bits
            rate = costs.cycles_per_repeat[op.instr] * (2 if slower else 1)
            latency = costs.vector_latency_cycles
            busy = op.repeats * rate + (op.calls - 1) * latency  # A call waits for the one before.
            return (busy, latency) if op.kind == "vector" else (busy + latency, 0)
        case "set_mask":
            return costs.set_mask_cycles, 0
        case "mmad":
            step = costs.mmad_fp32_step_cycles if op.element == "f32" else costs.mmad_step_cycles
            return op.repeats * step, costs.mmad_latency_cycles
        case "arithmetic":
            adds = op.repeats - op.multiplies
            return adds * costs.scalar_add_cycles + op.multiplies * costs.scalar_multiply_cycles, 0
        case "load":
            return op.calls * costs.scalar_load_cycles, 0
        case "store":
            to_gm = op.route == "scalar_to_gm"
            return op.calls * (costs.global_store_cycles if to_gm else costs.scalar_store_cycles), 0
        case "global_bytes":
            return 0, 0
        case "unknown":  # The slow way of doing anything: a scalar pass over its elements.
            return op.elements * (costs.scalar_load_cycles + costs.scalar_store_cycles), 0
    return 0, costs.sync_cycles
