"""What the parent asks of the child, and its answer: stages in the log, and a file at the end."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import Profile, Reason

FILE = "outcome.json"
STAGE = "== stage: "


@dataclass(frozen=True)
class Order:
    """One launch to estimate. `Request` and `OfflineBackend` say what the fields mean."""

    folder: str
    launch_path: str
    soc: str
    release: str
    seeks_cures: bool
    explains: bool
    compiled: str | None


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
