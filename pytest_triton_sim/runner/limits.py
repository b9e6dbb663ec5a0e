"""How much the runner tries before it settles for what it has."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ChoiceLimits:
    #: Smaller launches that are measured after a failure. Each may cost a whole timeout.
    retries: int = 2
    #: Smaller launches that are looked through for a grid that fits the simulator's cores.
    #: Twelve halvings bring the largest grid that a device takes down to 16 programs.
    halvings: int = 12
    #: Autotune configs of one launch that are estimated. A kernel may have hundreds.
    estimated_configs: int = 12
    #: How many of those are spread evenly over the list. The rest are neighbours of the best.
    spread_configs: int = 8
    #: Without xdist, so many more cores estimate a kernel's cases. Each holds a copy of Triton.
    spare_cores: int = 3


LIMITS = ChoiceLimits()
