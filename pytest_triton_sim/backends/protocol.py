"""What the runner asks of a back end: one Launch in, one Profile out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Evidence, Profile, Reason

Mode = Literal["replay", "driver"]


@dataclass(frozen=True)
class Application:
    """A Python program that makes one launch under the name `symbol`, and then stops.

    msprof runs it, and learns of its progress from the files that it creates.
    """

    #: The words after the Python interpreter. None may hold a space, where msprof would cut it.
    python_arguments: tuple[str, ...]
    #: Variables to add to this process's.
    environment: Mapping[str, str]
    cwd: Path
    symbol: str
    #: A file that it creates only if the launch returned.
    receipt: Path
    #: Reads why the launch did not return.
    failure: Callable[[], str | None] = field(default=lambda: None)
    #: A file that it may create just before the launch.
    ready: Path | None = None


@dataclass(frozen=True)
class Request:
    """One launch to profile."""

    launch: Launch
    #: The file in which the launch is saved.
    launch_path: Path
    #: A new, private folder for this attempt's captures and logs.
    folder: Path
    #: The seconds that each stage may take.
    timeout: float
    #: Makes the application that runs the launch's driver again, with its config pinned. The kernel
    #: keeps its name, unless an earlier launch's name starts with it. The tuner's launches have no
    #: driver.
    rerun: Callable[[], Application] | None = None
    #: Whether an estimate needs its bound, causes and timeline, and not only its cycles.
    explains: bool = True
    #: The session's folder for compiled kernels, if launches that compile alike may share them.
    compiled: Path | None = None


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
    def evidence(self) -> Evidence:
        """Where its figures come from."""

    @property
    def soc(self) -> str: ...

    @property
    def toolchain(self) -> dict[str, str]:
        """The tool versions and settings on which a profile depends, besides launch and chip."""

    @property
    def needs_tensor_data(self) -> bool: ...

    @property
    def seeks_cures(self) -> bool:
        """Whether it compiles other forms of a launch, to name one that fits or is faster."""

    def profile(self, request: Request) -> Profile:
        """Profiles a launch. Raises `NoProfile`, or `UserError` for a fault that all would meet.

        Files in the result are spelled as in the launch's functions.
        """
