"""Follows a value from the function that has read it, through that function's callers."""

from __future__ import annotations

import threading
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_triton_sim.standin import callers
from pytest_triton_sim.standin.flow import callees, frames
from pytest_triton_sim.standin.flow.function import Flow
from pytest_triton_sim.standin.flow.outcome import Outcome, Start

#: What the library's function does with the value. `any` may also save it, or hand it on.
Use = Literal["any", "returns", "raises"]
#: The outcome at each point of the code that has been followed, as a loop comes there again.
_known: dict[object, Outcome] = {}


@dataclass(frozen=True)
class Escape:
    """The value may leave a running function at `line`, once its `callee` has returned.

    No frame of torch's may be kept here: its variables may be guards, which change torch's state
    whenever they are freed.
    """

    #: The running function, or None if the value has left already.
    frame: types.FrameType | None = None
    line: int = 0
    #: The function that it is waiting for, if that is host code too.
    callee: types.FrameType | None = None

    def may_have_happened(self) -> bool:
        running = list(callers.stack())
        if self.frame is None or self.frame not in running:
            return True
        return self.callee not in running and self.frame.f_lineno >= self.line


@dataclass
class Trail:
    """What becomes of a value in all the running functions together."""

    escapes: list[Escape] = field(default_factory=list)
    #: Each of these holds if it does in the `Outcome` of any function.
    may_stop: bool = False
    may_decide_launch: bool = False
    is_seed: bool = False


def forget() -> None:
    """Lets go of the functions that flows were followed through, and of what they hold."""
    _known.clear()


def host_frames(running: Iterable[types.FrameType] | None = None) -> list[types.FrameType]:
    """The running functions that are no library's, from the innermost up to pytest."""
    below = _below_pytest(running or callers.stack())
    return [frame for frame in below if not frames.is_library_module(frame.f_globals)]


def follow(kind: type[Flow] = Flow, use: Use = "any") -> Trail:
    """Follows the value that host code is now asking a library for."""
    trail, gives_value = Trail(), use != "raises"
    inner: types.FrameType | None = None
    for frame in _below_pytest(callers.stack()):
        if frames.is_library_module(frame.f_globals):
            # A library may do anything with what it gets back from host code.
            if inner and gives_value and not callees.is_transparent(frame.f_globals):
                trail.escapes.append(Escape())
                break
            continue
        if inner is None:
            start = Start(gives_value=gives_value, is_only_returned=use == "returns")
        else:
            start = Start(gives_value=gives_value, returned_by=inner.f_code)
        outcome, is_inline = _outcome(kind, frame, start), frames.is_inline(frame.f_code)
        # What follows a comprehension is for the frame around it to say.
        if outcome.escape is not None and not (is_inline and outcome.escape > frame.f_lineno):
            trail.escapes.append(Escape(frame, outcome.escape, inner))
        trail.may_stop |= outcome.may_stop
        trail.may_decide_launch |= outcome.may_decide_launch
        trail.is_seed |= outcome.is_seed
        gives_value = outcome.is_returned or (gives_value and is_inline)
        inner = frame
    if inner is None and threading.current_thread() is not threading.main_thread():
        trail.escapes.append(Escape())  # A pool hands it to whoever has asked.
    return trail


def _below_pytest(running: Iterable[types.FrameType]) -> Iterator[types.FrameType]:
    for frame in running:
        if callers.package_of(frame.f_globals) == "pluggy":
            return
        yield frame


def _outcome(kind: type[Flow], frame: types.FrameType, start: Start) -> Outcome:
    code, variables = frame.f_code, dict(frame.f_locals)
    # The same line may call another function next time, or another class's method.
    kinds = tuple(x if type(x) is types.FunctionType else type(x) for x in variables.values())
    key = kind, code, code.co_filename, frame.f_lasti, start, kinds
    if key not in _known:
        scope = frames.scope_of(code)
        if scope is None or not (running := frames.running_nodes(frame, scope)):
            return Outcome(escape=0 if start.gives_value else None)
        unset = dict.fromkeys((*code.co_varnames, *code.co_cellvars), callees.UNKNOWN)
        objects = frame.f_globals | unset | variables
        _known[key] = kind(scope, objects, replace(start, running=running)).outcome
    return _known[key]
