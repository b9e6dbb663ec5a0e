"""Keeps track of the guesses that host code has been given, and may have acted on.

A *guess* is a value that stands in for one that nobody computed. A launch is in doubt once a guess
may have escaped from the function that read it; `flow/` says where that is.
"""

from __future__ import annotations

import mmap
import os
import pickle
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pytest_triton_sim.model import Note
from pytest_triton_sim.sandbox.ownership import is_installed
from pytest_triton_sim.standin import callers
from pytest_triton_sim.standin.storages import Taint

if TYPE_CHECKING:
    from pytest_triton_sim.standin.flow.stack import Escape, Use

_MAILBOX_BYTES = 2**14


@dataclass
class _State:
    #: The first guess that may have escaped.
    doubt: Note | None = None
    #: Guesses that cannot have escaped yet, by where they will.
    pending: dict[Escape, Note] = field(default_factory=dict)
    #: The first guess that may have decided whether a launch was made.
    deciding: Note | None = None
    #: The id of the driver's own process.
    process: int = field(default_factory=os.getpid)
    #: Shared memory, in which a fork such as a data loader's reports its guess.
    mailbox: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, _MAILBOX_BYTES))


_state = _State()


def start(lasting: Note | None = None) -> None:
    """Starts a step, with any doubt that holds for the whole process."""
    global _state
    _state = _State(doubt=lasting)


def note(why: Taint, use: Use = "any") -> None:
    """Notes that host code is getting a guess from the library function that it has called."""
    from pytest_triton_sim.standin.flow import stack  # It imports torch.

    if _state.deciding and doubt():
        return
    trail = stack.follow(use=use)
    if trail.may_decide_launch:
        _state.deciding = _state.deciding or _here(why)
    if trail.escapes and os.getpid() != _state.process:
        note_escaped(why)
    elif trail.escapes and doubt() is None:
        _state.pending = dict.fromkeys(trail.escapes, _here(why)) | _state.pending


def note_escaped(why: Taint) -> None:
    """Notes a guess that cannot be followed."""
    _state.doubt = doubt() or _here(why)
    if os.getpid() != _state.process:
        message = pickle.dumps(_state.doubt)
        _state.mailbox[: len(message)] = message


def doubt() -> Note | None:
    """The guess that may have decided what host code does now, if there is one."""
    if _state.doubt is None and _state.mailbox[0]:
        _state.doubt = pickle.loads(_state.mailbox[:])
    for escape, guess in _state.pending.items():
        if _state.doubt is None and escape.may_have_happened():
            _state.doubt = guess
    if _state.doubt:
        _state.pending.clear()
    return _state.doubt


def escaped() -> Note | None:
    """The first guess that has escaped or may yet, for when the running code has ended."""
    return doubt() or next(iter(_state.pending.values()), None)


def deciding() -> Note | None:
    """The first guess that may have decided how many launches the step has made."""
    return _state.deciding


def host_line() -> tuple[str | None, int | None]:
    """The file and line that host code has come to, outside installed libraries if possible."""
    from pytest_triton_sim.standin.flow import stack

    running = stack.host_frames()
    if not running:  # In a pool's thread, the main thread is likely to be waiting for it.
        running = stack.host_frames(callers.main_thread_stack())
    if not running:
        return None, None
    own = (frame for frame in running if not is_installed(frame.f_code.co_filename))
    innermost = next(own, running[0])
    return innermost.f_code.co_filename, innermost.f_lineno


def _here(why: Taint) -> Note:
    return Note(f"guessed-{why}", {}, *host_line())
