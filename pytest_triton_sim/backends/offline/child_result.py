"""What the child tells the parent: its stage in the log as it goes, and a file at the end."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import Profile, Reason

FILE = "outcome.json"
STAGE = "== stage: "


@dataclass(frozen=True)
class ChildResult:
    """A profile, or the reason for none. `broken_toolchain` says why no launch would work."""

    profile: Profile | None = None
    reason: Reason | None = None
    broken_toolchain: str | None = None


def last_stage(log: str) -> str:
    stages = [line.removeprefix(STAGE) for line in log.splitlines() if line.startswith(STAGE)]
    return stages[-1] if stages else "starting"
