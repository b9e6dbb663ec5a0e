"""What the child tells the parent: its stage in the log as it goes, and a file at the end."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import Overflow, Profile

FILE = "outcome.json"
STAGE = "== stage: "


@dataclass(frozen=True)
class Outcome:
    """A profile, or the reason for none. With `broken_toolchain`, no launch would fare better."""

    profile: Profile | None = None
    reason: str = ""
    overflow: Overflow | None = None
    broken_toolchain: bool = False


def last_stage(log: str) -> str:
    stages = [line.removeprefix(STAGE) for line in log.splitlines() if line.startswith(STAGE)]
    return stages[-1] if stages else "starting"
