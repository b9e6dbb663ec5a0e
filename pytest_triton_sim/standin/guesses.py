"""Keeps track of the guesses that host code has been given, and may have acted on.

A *guess* is a value that stands in for one that nobody computed. A launch is in doubt once a guess
may have escaped from the function that read it; `flow/` says where that is.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pytest_triton_sim.model import Note
from pytest_triton_sim.standin.taint import Cause

if TYPE_CHECKING:
    from pytest_triton_sim.standin.flow.stack import Escape


@dataclass
class _State:
    #: The first guess that may have escaped.
    doubt: Note | None = None
    #: Guesses that cannot have escaped yet, by where they will.
    pending: dict[Escape, Note] = field(default_factory=dict)


_state = _State()


def note(cause: Cause) -> None:
    """Notes that host code is getting a guess from the library function that it has called."""
    from pytest_triton_sim.standin.flow import stack  # It imports torch.

    if doubt() is None and (escapes := stack.follow(is_only_returned=cause == "time").escapes):
        _state.pending = dict.fromkeys(escapes, _here(cause)) | _state.pending


def note_escaped(cause: Cause) -> None:
    """Notes a guess that cannot be followed."""
    _state.doubt = doubt() or _here(cause)


def _here(cause: Cause) -> Note:
    """A guess at the line that host code has come to, in the project's own code if it has one."""
    from pytest_triton_sim.standin.flow import stack

    running = list(stack.host_frames())
    own = [frame for frame in running if "-packages/" not in frame.f_code.co_filename]
    if not (candidates := own or running):
        return Note(f"guessed-{cause}")
    return Note(f"guessed-{cause}", {}, candidates[0].f_code.co_filename, candidates[0].f_lineno)


def take_escaped() -> Note | None:
    """The first guess that has escaped or may yet, for when the running code has ended."""
    found = _state.doubt or next(iter(_state.pending.values()), None)
    _state.doubt, _state.pending = None, {}
    return found


def restore(guess: Note | None) -> None:
    """Starts a step with the doubt that holds for the whole process."""
    _state.doubt = guess


def doubt() -> Note | None:
    """The guess that may have decided what host code does now, if there is one."""
    for escape, guess in _state.pending.items():
        if _state.doubt is None and escape.may_have_happened():
            _state.doubt = guess
    if _state.doubt:
        _state.pending.clear()
    return _state.doubt
