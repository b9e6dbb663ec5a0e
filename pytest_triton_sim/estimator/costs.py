"""The cost table of the 910B, in cycles. Every figure names its source.

[sim]   Single observations in public `msprof op simulator` captures of the 910B family:
        neo-pan/ascend-msprof-skill 568f21a, jameswang930-tycoon/OP_autogen e0cba91 and
        YIAI-02/TriForm 566d947.
[950]   The same for the 950, where the 910B has none: zouzias/pto-isa-mirror acbe06a and 4ea315b,
        swordfate/triton-ascend c274921.
[model] The 910B1 tables of MindStudio's msopmodeling 1.0.9. Its GB/s are divided by 1.85 GHz.
[ours]  No figure was found, so a neighbour's stands in.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Path:
    """A transfer holds its pipe for bytes / `bytes_per_cycle`, and lands `latency` later."""

    instr: str
    pipe: str
    bytes_per_cycle: int
    latency: int


# [sim] A second load adds 40 cycles for 4 KiB and 81 for 8 KiB; a first one of 4 KiB takes 430.
GM_TO_UB = Path("MOV_SRC_TO_DST_ALIGN", "MTE2", 102, 390)
# [sim] 262 for 4 KiB, 294 for 8 KiB.
UB_TO_GM = Path("MOV_SRC_TO_DST_ALIGN", "MTE3", 128, 230)
# [model] 135 GB/s. [sim] 451 for 8 KiB.
GM_TO_L1 = Path("MOV_OUT_TO_L1_MULTI_ND2NZ", "MTE2", 73, 339)
# [ours] As UB to GM.
L1_TO_GM = Path("MOV_L1_TO_OUT", "MTE3", 128, 230)
# [model] 441 and 220.5 GB/s. [950] 38 for 2 KiB and 45 for 4 KiB.
L1_TO_L0A = Path("LOAD_2D", "MTE1", 238, 31)
L1_TO_L0B = Path("LOAD_2D", "MTE1", 119, 31)
# [ours] As L1 to L0A.
FILL_L1 = Path("SET_2D", "MTE2", 238, 31)
# [sim] 376 for 16 KiB. [ours] Split at the rate of UB to GM.
L0C_OUT = Path("FIX_L0C_TO_DST", "FIXP", 128, 248)
#: [model] UB is addressed in blocks of this many bytes, so a shorter burst costs as much.
BURST_BYTES = 32

#: [model] A step multiplies 16 rows by 16 columns over 32 bytes of depth in a cycle; fp32 in two.
FRACTAL, FRACTAL_BYTES, FP32_STEP = 16, 32, 2
#: [sim] 85 for 64 x 64 x 64 in fp16, which is 64 steps.
MMAD_LATENCY = 21

#: [model] A vector instruction handles this many bytes in each repeat.
REPEAT_BYTES = 256
#: [sim] VADD takes 54 for 16 repeats and 88 for 32.
VECTOR_LATENCY = 22
#: [sim] MOVEMASK, by which each template sets its length. [model] agrees: 15 + 1.
SET_MASK = 16
#: Cycles per repeat.
PER_REPEAT = {
    # [model]
    **dict.fromkeys(("VADD", "VSUB", "VMUL", "VMAX", "VMIN", "VSEL", "VCMPV"), 2),
    **dict.fromkeys(("VEXP", "VLN", "VSQRT"), 2),
    **dict.fromkeys(("VADDS", "VMULS", "VMAXS", "VMINS", "VABS", "VRELU"), 1),
    **dict.fromkeys(("VCONV", "VCOPY", "MOVEV"), 1),
    "VDIV": 4,
    "VBS32": 4,
    "VMS4V2": 6,
    "VCADD": 7,
    "VCMAX": 7,
    "VREDUCEV2": 14,
    # [ours] As the figures above for two operands, for one operand, and for a selection by mask.
    **dict.fromkeys(("VAND", "VOR", "VREC", "VRSQRT", "VNCHWCONV"), 2),
    **dict.fromkeys(("VNOT", "VSHL", "VSHR", "VBRCB"), 1),
    "VGATHER": 14,
}
#: [model] These take twice as long for each repeat of 16-bit elements.
SLOWER_IN_HALF = ("VEXP", "VDIV")

#: [sim] ADD and the like, and MADD. [ours] Division and float arithmetic as MADD; a flag as ADD.
SCALAR_ALU, SCALAR_MULTIPLY, FLAG = 1, 3, 1
#: [sim] A warm load, and a first read of global memory.
SCALAR_LOAD, SCALAR_COLD_LOAD = 5, 362
#: [950] A store to UB. [sim] A warm store to global memory.
SCALAR_STORE, SCALAR_GLOBAL_STORE = 12, 37
