"""Follows a value from the function that has read it, through that function's callers."""

from __future__ import annotations

import sys
import traceback
import types
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pytest_triton_sim.standin.flow import callees, frames
from pytest_triton_sim.standin.flow.function import Flow, Outcome, Start

#: What the flows at each place came to.
_known: dict[object, Outcome] = {}


@dataclass(frozen=True)
class Escape:
    """The value may leave a running function once that has come to `line`."""

    frame: types.FrameType
    line: int

    def may_have_happened(self) -> bool:
        running = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        return self.frame not in running or self.frame.f_lineno >= self.line


@dataclass
class Trail:
    """Where a value may escape, and whether it may stop the driver other than by an assertion."""

    escapes: list[Escape] = field(default_factory=list)
    may_stop: bool = False


def forget() -> None:
    """Lets go of the functions that flows were followed through, and of what they hold."""
    _known.clear()


def host_frames() -> Iterator[types.FrameType]:
    """The running functions that are no library's, from the innermost up to pytest."""
    return (frame for frame in _frames() if not frames.is_library_module(frame.f_globals))


def follow(kind: type[Flow] = Flow, is_only_returned: bool = False) -> Trail:
    """Follows the value that host code is now asking a library for.

    Unless it `is_only_returned`, the library's function may do more with it, such as save it.
    """
    trail, gives_value = Trail(), True
    inner: types.FrameType | None = None
    for frame in _frames():
        if frames.is_library_module(frame.f_globals):
            # A library may do anything with what it gets back from host code.
            if inner and gives_value and not callees.is_transparent(frame.f_globals):
                trail.escapes.append(Escape(inner, 0))
                break
            continue
        start = Start(
            (), gives_value, inner.f_code if inner else None, is_only_returned and not inner
        )
        outcome, is_inline = _outcome(kind, frame, start), frames.is_inline(frame.f_code)
        # What follows a comprehension is for the frame around it to say.
        if outcome.escape is not None and not (is_inline and outcome.escape > frame.f_lineno):
            trail.escapes.append(Escape(frame, outcome.escape))
        trail.may_stop |= outcome.may_stop
        gives_value = outcome.is_returned or (gives_value and is_inline)
        inner = frame
    return trail


def _frames() -> Iterator[types.FrameType]:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frames.package_of(frame.f_globals) == "pluggy":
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
