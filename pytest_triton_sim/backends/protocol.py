"""What the runner asks of a back end: one Launch in, one Profile out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Profile, Reason

Mode = Literal["replay", "driver"]


@dataclass(frozen=True)
class Application:
    """A Python program that makes one launch under the name `symbol`, and then stops.

    Its words are `python_arguments`, after a Python interpreter, and none holds a space.
    `environment` is added to this process's. It may create `ready` just before the launch, and
    creates `receipt` only if the launch returned; `failure` reads why it did not.
    """

    python_arguments: tuple[str, ...]
    environment: Mapping[str, str]
    cwd: Path
    symbol: str
    receipt: Path
    failure: Callable[[], str | None] = field(default=lambda: None)
    ready: Path | None = None


@dataclass(frozen=True)
class Request:
    """One launch to profile. `folder` is new and private, for this attempt's captures and logs.

    `rerun` gives its driver, on `torch_npu` with autotuning pinned. That keeps the kernel's own
    name, unless an earlier launch's name starts with it. No driver makes a search's launches.
    """

    launch: Launch
    launch_path: Path
    folder: Path
    timeout: float
    rerun: Callable[[], Application] | None = None


class NoProfile(Exception):
    """This launch gave no profile, for this `reason`."""

    def __init__(self, reason: Reason, log: Path | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.log = log

    def __str__(self) -> str:
        return word_reason(self.reason)


class Backend(Protocol):
    """A way to profile a launch.

    Creating one checks its toolchain and raises `UserError`, without starting a compiler.
    """

    @property
    def name(self) -> str: ...

    @property
    def soc(self) -> str: ...

    @property
    def toolchain(self) -> dict[str, str]:
        """Tool versions and settings: all that, beside the launch and chip, decides a profile."""

    @property
    def needs_tensor_data(self) -> bool: ...

    def profile(self, request: Request) -> Profile:
        """Profiles a launch. Raises `NoProfile`, or `UserError` for a fault that all would meet.

        Files in the result are spelled as in the launch's functions.
        """
