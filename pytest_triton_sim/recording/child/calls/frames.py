"""Keeps a record of each running function of the project's that may be an operator."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from pytest_triton_sim.discovery.testnames import is_test_code, is_test_function
from pytest_triton_sim.model import Action
from pytest_triton_sim.recording.child import reads
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.standin import callers
from pytest_triton_sim.system.files import relative

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Role(enum.Enum):
    """Whose a function is, as far as its file tells."""

    LIBRARY = "an installed package's"
    DRIVER = "the driver's"
    INLINE = "the project's, and part of the function that runs it, as a comprehension is"
    CANDIDATE = "the project's, so it may be an operator or a part of one"


class Event(NamedTuple):
    """Something that a function had torch or a kernel do."""

    frame: Frame
    action: Action
    #: The identities of the storages that it made.
    made: tuple[int, ...]
    #: False if it takes no time on a device, as an allocation or a read by host code.
    is_step: bool


@dataclass(eq=False)
class Tree:
    """What a function that a driver has called shares with all that it calls in turn."""

    events: list[Event] = field(default_factory=list)
    #: The storages that those have made and that still exist, by their identities.
    alive: WeakValueDictionary[int, Any] = field(default_factory=WeakValueDictionary)


@dataclass(eq=False)
class Frame:
    """One run of a function.

    It is kept in the real frame's `f_trace`. That marks the frame without keeping it alive, and
    while Python traces, it is told what the function returns.
    """

    code: CodeType
    outer: Frame | None
    tree: Tree
    on_return: Callable[[Frame, FrameType, Any], None]
    #: Whether it, or the backward pass of its result, has launched a kernel.
    has_launched: bool = False
    #: Why some of what it did was not logged, as the kind of a note.
    gap: str | None = None
    #: Whether it has ended with an exception.
    has_broken: bool = False
    #: Whether it, or a function that it has called, has used one of torch's checks for tests.
    has_checked: bool = False
    #: Whether the driver has held two of its results against each other.
    is_compared: bool = False
    #: Whether it has returned None.
    returns_nothing: bool = False
    #: The identities of the storages that it has returned, or that have outlasted it.
    kept: set[int] = field(default_factory=set)
    #: The variable that held each storage at its end.
    names: dict[int, str] = field(default_factory=dict)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Frame:
        if event == "return":
            self.on_return(self, frame, argument)
        return self

    def outward(self) -> Iterator[Frame]:
        """Yields this frame, and then those that have called it."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.outer


class Roles:
    """Says whose the functions are in one job."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._driver_files = set(map(callers.real_path, job.files))
        self._known: dict[tuple[str, str, int], Role] = {}

    def of(self, code: CodeType) -> Role:
        key = code.co_filename, code.co_name, code.co_flags
        if key not in self._known:
            self._known[key] = self._judge(code)
        return self._known[key]

    def is_in_drivers_file(self, code: CodeType) -> bool:
        return callers.real_path(code.co_filename) in self._driver_files

    def _judge(self, code: CodeType) -> Role:
        file, setup = callers.real_path(code.co_filename), self._job.setup
        if not file.endswith(".py") or not setup.owns(file):
            return Role.LIBRARY
        if code.co_name == "<module>":
            return Role.DRIVER
        is_own = file in self._driver_files
        is_test = is_own or is_test_code(Path(relative(file, Path(setup.root))))
        # For a generated operator, the plugin itself is the driver.
        if is_test and self._job.kind != "generated":
            if is_own and is_test_function(code.co_name):
                return Role.DRIVER
            if not reads.is_kernel_file(self._job, file):
                return Role.DRIVER
        if code.co_name.startswith("<") or code.co_flags & _SUSPENDS:
            return Role.INLINE
        return Role.CANDIDATE
