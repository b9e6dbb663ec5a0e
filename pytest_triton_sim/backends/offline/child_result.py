"""What the child tells the parent: its stage in the log as it goes, and a file at the end."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import Profile, Reason

FILE = "outcome.json"
STAGE = "== stage: "


@dataclass(frozen=True)
class ChildResult:
    """The outcome of one launch. Exactly one of its fields is set."""

    profile: Profile | None = None
    #: Why this launch has no profile.
    reason: Reason | None = None
    #: Why no launch could have one.
    broken_toolchain: str | None = None


def last_stage(log: str) -> str:
    stages = [line.removeprefix(STAGE) for line in log.splitlines() if line.startswith(STAGE)]
    return stages[-1] if stages else "starting"
