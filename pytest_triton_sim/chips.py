"""The facts about each Ascend chip. `docs/how-it-works.md` says how to add one.

Counts and sizes are from the `npu-arch` notes in hicann/cannbot-skills and the hardware sheets in
Just-it/AscendOpGenAgent. Clocks are msopprof's (`sim_defs.h`) where it has them, else the sheets'.
The 910B4's bandwidth is msopprof's, and that of the 64 GiB parts is `npu-arch`'s for the 910B2.
None was found for the 910_93, which gets that of a 910B with as much memory.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

DEFAULT_SOC = "Ascend910B1"
KIB, MIB = 1024, 1024**2


@dataclass(frozen=True)
class Architecture:
    """How the cores of a family of chips work. The estimator needs it, and nothing else does."""

    #: The pipes of a core, which run side by side, by the simulator's names. SCALAR feeds the rest.
    pipes: tuple[str, ...]
    #: UB is addressed in blocks of this size.
    ub_block_bytes: int
    #: A vector instruction handles this much in each repeat.
    repeat_bytes: int
    #: The vector unit sorts runs of this many elements.
    sorted_run: int
    #: It merges this many sorted runs at a time.
    merged_runs: int
    #: One step of Cube gives this many rows and columns of a product: a fractal.
    fractal_side: int
    #: That step covers this much of the axis that the product sums over.
    fractal_depth_bytes: int
    #: L0A and L0B are each used in this many parts, so that one fills while Cube reads another.
    l0_parts: int
    #: A line of the L2 cache.
    l2_line_bytes: int
    #: A line of the scalar unit's cache, through which a kernel reads its arguments.
    argument_line_bytes: int
    #: The size of a pointer among a kernel's arguments.
    pointer_bytes: int
    #: The least room that any other argument takes.
    word_bytes: int

    @property
    def cube_macs(self) -> int:
        """The multiply-adds in one step of Cube, for 16-bit elements."""
        return self.fractal_side**2 * self.fractal_depth_bytes // 2


#: The 910B (Atlas A2) and the 910_93 (Atlas A3) have the same cores.
ASCEND_910B = Architecture(
    pipes=("SCALAR", "VECTOR", "MTE3", "MTE2", "MTE1", "CUBE", "FIXP"),
    ub_block_bytes=32,
    repeat_bytes=256,
    sorted_run=32,
    merged_runs=4,
    fractal_side=16,
    fractal_depth_bytes=32,
    l0_parts=2,
    l2_line_bytes=512,
    argument_line_bytes=64,
    pointer_bytes=8,
    word_bytes=4,
)


@dataclass(frozen=True)
class Chip:
    """One model of NPU. The defaults are those of most 910Bs."""

    #: Its name, as `SOC_VERSION` and msprof spell it.
    name: str
    #: The cores that multiply matrices.
    cube_cores: int
    #: The Vector cores that come with each Cube core.
    vectors_per_cube: int = 2
    #: The unified buffer of one Vector core, which holds the tiles that it works on.
    ub_bytes: int = 192 * KIB
    #: The buffer in which one Cube core accumulates a product.
    l0c_bytes: int = 128 * KIB
    #: The buffer that holds the operands of one Cube core.
    l1_bytes: int = 512 * KIB
    #: The size of global memory.
    memory_gib: int = 64
    #: The clock of the cores on a device.
    mhz: int = 1800
    #: The cache in front of global memory, which all cores share.
    l2_bytes: int = 192 * MIB
    #: The rated bandwidth of global memory.
    memory_gb_per_s: int = 1600
    #: How its cores work, or None if the estimator has no model of them.
    architecture: Architecture | None = ASCEND_910B

    @property
    def vector_cores(self) -> int:
        return self.vectors_per_cube * self.cube_cores

    def require_architecture(self) -> Architecture:
        """Returns its architecture, or raises `ValueError` if it has none."""
        if self.architecture is None:
            raise ValueError(f"the estimator has no model of the cores of {self.name}")
        return self.architecture

    def cores_for(self, multiplies: bool) -> int:
        """How many programs it runs at once. One that multiplies matrices takes a Cube core."""
        return self.cube_cores if multiplies else self.vector_cores


_950PR = Chip(
    "Ascend950PR_9589",
    32,
    ub_bytes=248 * KIB,
    l0c_bytes=256 * KIB,
    memory_gib=128,
    mhz=1650,
    l2_bytes=128 * MIB,
    architecture=None,
)
CHIPS = {
    chip.name: chip
    for chip in (
        Chip("Ascend910B1", 24, mhz=1850),
        Chip("Ascend910B2", 24),
        Chip("Ascend910B2C", 24),
        Chip("Ascend910B3", 20),
        Chip("Ascend910B4", 20, memory_gib=32, mhz=1650, l2_bytes=96 * MIB, memory_gb_per_s=800),
        Chip("Ascend910B4-1", 20, mhz=1650),
        Chip(
            "Ascend910_9362", 20, memory_gib=32, mhz=1500, l2_bytes=168 * MIB, memory_gb_per_s=800
        ),
        Chip("Ascend910_9372", 20),
        Chip("Ascend910_9381", 24),
        Chip("Ascend910_9382", 24),
        Chip("Ascend910_9391", 24, mhz=1850),
        Chip("Ascend910_9392", 24, mhz=1850),
        replace(
            _950PR,
            name="Ascend950PR_957b",
            cube_cores=28,
            memory_gib=112,
            l2_bytes=112 * MIB,
            memory_gb_per_s=1400,
        ),
        _950PR,
    )
}

_DEFAULT_MHZ = 1850
#: The clock of msprof's simulator in MHz, by a pattern for the chip's name. The first match counts.
_SIMULATOR_CLOCKS = (
    (r"910B[23]C?", 1800),
    (r"910B4", 1650),
    (r"310P[1-4]", 1060),
    (r"310P5", 800),
    (r"310P7", 550),
    (r"310B[1-3]", 1224),
    (r"310B4", 500),
    (r"950\w*_95[9A]\w", 1800),
    (r"950\w*", 1650),
)


#: A 950's name. Before 2026 the family was `Ascend910_95`.
_950 = re.compile(r"Ascend(?:950(\w\w)|910)_95(\w)(\w)", re.IGNORECASE)
#: Its Cube cores, by the third character of its number, as in msopcom's list of chips.
_CUBE_CORES_OF_950 = {"0": 8, "7": 28, "8": 32, "9": 36, "A": 36}


def canonical(soc: str) -> str:
    """The chip's name in its usual case, since `SOC_VERSION` is often set in lower case."""
    if found := _950.fullmatch(soc):
        family = f"950{found[1].upper()}" if found[1] else "910"
        return f"Ascend{family}_95{found[2].upper()}{found[3].lower()}"
    return next((name for name in CHIPS if name.lower() == soc.lower()), soc)


def is_950(soc: str) -> bool:
    return soc.lower().startswith(("ascend950", "ascend910_95"))


def nearest_chip(soc: str) -> Chip:
    """The chip of that name, or else one of its family, by which drivers can size their tiles."""
    if soc in CHIPS or not is_950(soc):
        return CHIPS.get(soc, CHIPS[DEFAULT_SOC])
    found = _950.fullmatch(soc)
    cores = _CUBE_CORES_OF_950.get(found[2].upper()) if found else None
    return replace(_950PR, name=soc, cube_cores=cores) if cores else _950PR


def is_known(soc: str) -> bool:
    """Whether anything is known of a chip: its cores, or its simulator's clock."""
    return canonical(soc) in CHIPS or simulator_mhz(soc) != _DEFAULT_MHZ


def simulator_mhz(soc: str) -> int:
    """The clock by which msprof turns cycles into microseconds; 1850 for chips it does not list."""
    for pattern, mhz in _SIMULATOR_CLOCKS:
        if re.fullmatch(f"Ascend{pattern}", soc, re.IGNORECASE):
            return mhz
    return _DEFAULT_MHZ
