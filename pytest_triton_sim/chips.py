"""The facts about each Ascend chip. `docs/how-it-works.md` says how to add one.

Cores, clocks and sizes are from `src/platform/platform_config/` in hicann/runtime `681ef7610`.
Bandwidths are from `data_visualize_const.h` in Ascend/msopprof `d6c29df`, for its default kind of
memory. With one maker's memory, it gives every 910B between 1,250 and 1,340 GB/s.

- The 910B4 and 910B4-1 have msopprof's 1,650 MHz, where the runtime says 1,500.
- The 910B4-1 keeps the default 64 GiB, where the runtime says 32.
- Neither source has the bandwidth of the 910B2C, which gets the 910B2's, or of a 910_93. That gets
  the 910B4's with 32 GiB, and else the 1,600 GB/s of the `npu-arch` notes in hicann/cannbot-skills.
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
    #: A line of the scalar unit's cache, through which it reads arguments and global memory.
    scalar_line_bytes: int
    #: That cache. No source gives its size: this is the largest that the measured gathers miss.
    scalar_cache_bytes: int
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
    scalar_line_bytes=64,
    scalar_cache_bytes=16 * KIB,
    pointer_bytes=8,
    word_bytes=4,
)


@dataclass(frozen=True)
class Chip:
    """One model of NPU. The defaults are those of most 910Bs and 910_93s."""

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
    #: A chip with the same cores, if the offline compiler does not know this one's name.
    compiles_as: str | None = None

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
        Chip("Ascend910B1", 24, mhz=1850, memory_gb_per_s=1800),
        Chip("Ascend910B2", 24, memory_gb_per_s=1750),
        Chip("Ascend910B2C", 24, memory_gb_per_s=1750),
        Chip("Ascend910B3", 20, memory_gb_per_s=1750),
        Chip("Ascend910B4", 20, memory_gib=32, mhz=1650, l2_bytes=96 * MIB, memory_gb_per_s=800),
        Chip("Ascend910B4-1", 20, mhz=1650, l2_bytes=168 * MIB, memory_gb_per_s=800),
        Chip("Ascend910_9362", 20, mhz=1500, l2_bytes=168 * MIB),
        Chip(
            "Ascend910_9363",
            20,
            memory_gib=32,
            mhz=1500,
            l2_bytes=168 * MIB,
            memory_gb_per_s=800,
            compiles_as="Ascend910_9362",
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
_950 = re.compile(r"Ascend(?:950(\w\w)|910)_95(\w)(\wx?)", re.IGNORECASE)
#: Its Cube cores and clock, by what follows the 95 of its number. The first match counts.
DESIGNS_OF_950 = {
    "0Z": (4, 1650),
    "0": (8, 1650),
    "7": (28, 1650),
    "8": (32, 1650),
    "9": (36, 1800),
    "A": (36, 1800),
}


def canonical(soc: str) -> str:
    """The chip's name in its usual case, since `SOC_VERSION` is often set in lower case."""
    if found := _950.fullmatch(soc):
        family = f"950{found[1].upper()}" if found[1] else "910"
        return f"Ascend{family}_95{found[2].upper()}{found[3].lower()}"
    return next((name for name in CHIPS if name.lower() == soc.lower()), soc)


def is_950(soc: str) -> bool:
    return soc.lower().startswith(("ascend950", "ascend910_95"))


def streams_events(soc: str) -> bool:
    """Whether msprof parses this chip's events while it simulates them, and not from files."""
    return soc.lower().startswith(("ascend910b", "ascend910_93"))


def find(soc: str) -> Chip | None:
    """The chip, if its cores and clock are known. Most 950s get the 950PR_9589's other figures."""
    if soc not in CHIPS and (found := _950.fullmatch(soc)):
        number = f"{found[2]}{found[3]}".upper()
        for start, (cores, mhz) in DESIGNS_OF_950.items():
            if number.startswith(start):
                return replace(_950PR, name=soc, cube_cores=cores, mhz=mhz)
    return CHIPS.get(soc)


def nearest_chip(soc: str) -> Chip:
    """The chip of that name, or else one of its family, by which drivers can size their tiles."""
    return find(soc) or (_950PR if is_950(soc) else CHIPS[DEFAULT_SOC])


def compiler_target(soc: str) -> str:
    """The name under which the offline compiler knows the chip."""
    return nearest_chip(soc).compiles_as or soc


def is_known(soc: str) -> bool:
    """Whether anything is known of a chip: its cores, or its simulator's clock."""
    return canonical(soc) in CHIPS or simulator_mhz(soc) != _DEFAULT_MHZ


def simulator_mhz(soc: str) -> int:
    """The clock by which msprof turns cycles into microseconds; 1850 for chips it does not list."""
    for pattern, mhz in _SIMULATOR_CLOCKS:
        if re.fullmatch(f"Ascend{pattern}", soc, re.IGNORECASE):
            return mhz
    return _DEFAULT_MHZ
