"""The Ascend chips: core counts, buffer sizes, clocks and bandwidths.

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
class Chip:
    name: str
    cube_cores: int
    ub_bytes: int = 192 * KIB
    l0c_bytes: int = 128 * KIB
    l1_bytes: int = 512 * KIB
    memory_gib: int = 64
    mhz: int = 1800
    l2_bytes: int = 192 * MIB
    memory_gb_per_s: int = 1600

    @property
    def vector_cores(self) -> int:
        return 2 * self.cube_cores

    def cores_for(self, multiplies: bool) -> int:
        """The programs that it runs at once. One that multiplies matrices takes a Cube core."""
        return self.cube_cores if multiplies else self.vector_cores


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
        Chip("Ascend950PR_957b", 28, 248 * KIB, 256 * KIB, 512 * KIB, 112, 1650, 112 * MIB, 1400),
        Chip("Ascend950PR_9589", 32, 248 * KIB, 256 * KIB, 512 * KIB, 128, 1650, 128 * MIB, 1600),
    )
}

_DEFAULT_MHZ = 1850
_CLOCKS = (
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
    """The chip of that name, else one of its generation: enough for drivers to size their tiles."""
    if soc in CHIPS or not is_950(soc):
        return CHIPS.get(soc, CHIPS[DEFAULT_SOC])
    chip, found = CHIPS["Ascend950PR_9589"], _950.fullmatch(soc)
    cores = _CUBE_CORES_OF_950.get(found[2].upper()) if found else None
    return replace(chip, name=soc, cube_cores=cores) if cores else chip


def is_known(soc: str) -> bool:
    """Whether anything is known of a chip: its cores, or its simulator's clock."""
    return canonical(soc) in CHIPS or simulator_mhz(soc) != _DEFAULT_MHZ


def simulator_mhz(soc: str) -> int:
    """The clock by which msprof turns cycles into microseconds; 1850 for chips it does not list."""
    for pattern, mhz in _CLOCKS:
        if re.fullmatch(f"Ascend{pattern}", soc, re.IGNORECASE):
            return mhz
    return _DEFAULT_MHZ
