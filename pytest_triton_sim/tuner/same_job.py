"""Decides whether another schedule does the same job as a launch's own."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import SameJob, Work

#: Tells `child.py` the launch that others are compared with.
LAUNCH_VARIABLE = "TRITON_SIM_TUNED_LAUNCH"
FILE = "interpreted.json"


@dataclass(frozen=True)
class Interpreted:
    """What the interpreter saw when it ran two launches."""

    #: How they differ. It is empty if no difference was seen.
    difference: str = ""
    #: Whether it ran both whole, compared the values of a sample, or compared no values.
    extent: SameJob = "traffic"
    #: Why it compared no values.
    obstacle: str = ""


@dataclass(frozen=True)
class Sameness:
    """Whether two schedules do the same job."""

    is_same: bool
    #: How much of them was compared.
    extent: SameJob
    #: The difference, or why their values could not be compared.
    why: str = ""


def judge(seen: Interpreted, before: Work | None, after: Work | None, moves_cuts: bool) -> Sameness:
    """The verdict, from the interpreter and from the traffic of both estimates.

    A schedule `moves_cuts` if it may change which lanes are combined, which only values show.
    """
    if seen.difference or seen.extent == "whole":
        return Sameness(not seen.difference, seen.extent, seen.difference)
    if moves_cuts and seen.extent == "traffic":
        return Sameness(False, seen.extent, f"its values could not be compared ({seen.obstacle})")
    for name, now in after.footprints.items() if after else ():
        # A launch that does not run has no traffic to go by. Then only all or nothing is safe.
        is_same = (
            now == before.footprints[name] if before else {now.read, now.written} <= {0, now.size}
        )
        if not is_same:
            return Sameness(False, seen.extent, f"it moves another part of {name}")
    return Sameness(True, seen.extent, seen.obstacle)
