"""Says who is calling. Every look at the running frames goes through here.

No function returns the frame that asks. If that frame kept itself in a variable, the cycle would
keep all its callers alive until the garbage collector runs, and some of torch's frames hold guards.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from pytest_triton_sim.sandbox.ownership import PYTHON_FOLDER

PLUGIN = "pytest_triton_sim"
Globals = Mapping[str, Any]
#: The real path of a code's file. Each is resolved once, as that is slow in the sandbox.
real_path = functools.cache(os.path.realpath)


def direct(levels: int = 1) -> FrameType:
    """The caller of the function that asks. With more `levels`, that caller's caller, and so on."""
    return sys._getframe(levels + 1)


def stack() -> Iterator[FrameType]:
    """The callers of the function that asks, the innermost first."""
    return _outward(sys._getframe(1).f_back)


def main_thread_stack() -> Iterator[FrameType]:
    """The frames that the main thread is running, the innermost first."""
    return _outward(sys._current_frames()[threading.main_thread().ident or 0])


def first(is_skipped: Callable[[Globals], bool]) -> FrameType | None:
    """The innermost caller of the function that asks, leaving out those in some modules."""
    frames = _outward(sys._getframe(1).f_back)
    return next((frame for frame in frames if not is_skipped(frame.f_globals)), None)


def module_of(module_globals: Globals) -> str:
    return str(module_globals.get("__name__"))


def package_of(module_globals: Globals) -> str:
    """The top-level package of a module, such as `torch` for `torch.nn.functional`."""
    return module_of(module_globals).partition(".")[0]


def is_plugin(module_globals: Globals) -> bool:
    return package_of(module_globals) == PLUGIN


def is_python(module_globals: Globals) -> bool:
    """Whether a module is part of Python, and not a project's module with the same name."""
    if package_of(module_globals) not in sys.stdlib_module_names:
        return False
    return str(module_globals.get("__file__", PYTHON_FOLDER)).startswith(PYTHON_FOLDER)


def _outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
