"""What the parent asks of the child, and its answer: stages in the log, and a file at the end."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.model import Checked, EmptyStorage, Profile, Reason, Touched

FILE = "outcome.json"
STAGE = "== stage: "


@dataclass(frozen=True)
class Order:
    """One launch to estimate. `Request` and `OfflineBackend` say what the fields mean."""

    launch_path: str
    soc: str
    release: str
    seeks_cures: bool
    explains: bool
    compiled: str | None


@dataclass(frozen=True)
class CheckOrder:
    """One launch to look for hazards in."""

    launch_path: str
    soc: str
    #: The session's folder for compiled kernels.
    compiled: str
    empties: tuple[EmptyStorage, ...]
    #: The folder of the launches that the `empties` name.
    recording: str


@dataclass(frozen=True)
class CountOrder:
    """One launch whose bytes or operations are to be counted. `CheckOrder` has its fields."""

    launch_path: str
    soc: str
    compiled: str


@dataclass(frozen=True)
class Message:
    """What a fork is to do, and the folder that it does it in. It has one of the orders."""

    folder: str
    #: The seconds after which the parent ends it.
    timeout: float
    estimate: Order | None = None
    check: CheckOrder | None = None
    count: CountOrder | None = None
    length: CountOrder | None = None


@dataclass(frozen=True)
class ChildResult:
    """The outcome of one launch. Exactly one of its optional fields is set."""

    profile: Profile | None = None
    #: Why this launch has no profile.
    reason: Reason | None = None
    #: Why no launch could have one.
    broken_toolchain: str | None = None
    checked: Checked | None = None
    touched: tuple[Touched, ...] | None = None
    #: The operations in Triton's IR.
    length: int | None = None
    #: Whether the machine had a part in it, so that another try might end otherwise.
    is_disturbed: bool = False


def last_stage(log: str) -> str:
    stages = [line.removeprefix(STAGE) for line in log.splitlines() if line.startswith(STAGE)]
    return stages[-1] if stages else "starting"
