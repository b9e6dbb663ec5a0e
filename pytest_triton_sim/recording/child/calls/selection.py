"""Decides which of the functions that a driver has called are operators, and builds their calls.

A driver's helper may lie in the project's code, or beside the kernels. It is known by what it does:
it makes its own inputs, checks a result, or gives nothing back. The operators are then looked for
among the functions that it calls.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.model import Action, OperatorCall
from pytest_triton_sim.recording.child.calls.frames import Event, Frame, Roles
from pytest_triton_sim.recording.limits import LIMITS

#: torch's operators by which a result is held against a reference.
_COMPARISONS = ("sub", "eq", "ne", "isclose", "allclose", "equal")
#: Those by which host code learns a value.
_HOST_READS = ("local_scalar_dense", "allclose", "equal", "is_nonzero")


def operators_in(frame: Frame, events: Sequence[Event], roles: Roles) -> Iterator[Frame]:
    """Yields a function that has launched kernels if it is an operator, or else those within it."""
    inner = _by_callee(frame, events)
    is_beside_driver = roles.is_in_drivers_file(frame.code)
    if frame.has_broken and not is_beside_driver:
        return
    if frame.has_broken or _is_drivers(frame, events, bool(inner), is_beside_driver):
        for callee, own in inner.items():
            yield from operators_in(callee, own, roles)
    else:
        yield frame


def to_call(frame: Frame, saved: Collection[int], on_host: Collection[int]) -> OperatorCall:
    """The call of an operator. It has `saved` some storages for a backward pass.

    Steps that use only storages `on_host` are left out, unless its kernels are given such too:
    the stand-in lets a driver launch on tensors that it has never moved.
    """
    events = [each for each in frame.tree.events if frame in each.frame.outward()]
    steps = [each for each in events if each.is_step]
    launched = {use.storage for x in steps if x.action.kind == "launch" for use in x.action.uses}
    if launched and launched.isdisjoint(on_host):
        steps = [x for x in steps if any(use.storage not in on_host for use in x.action.uses)]
    identities = dict.fromkeys(use.storage for each in steps for use in each.action.uses)
    numbers = {identity: number for number, identity in enumerate(identities)}
    made = {identity for each in events for identity in each.made}
    kept = made & {*frame.kept, *saved}
    code = _naming_frame(frame, steps).code
    return OperatorCall(
        code.co_name,
        os.path.realpath(code.co_filename),
        code.co_firstlineno,
        tuple(_renumbered(each.action, numbers) for each in steps),
        given=tuple(number for identity, number in numbers.items() if identity not in made),
        kept=tuple(number for identity, number in numbers.items() if identity in kept),
        names={numbers[each]: name for each, name in _names(frame, events) if each in numbers},
        gap=frame.gap,
    )


def distinct(calls: Iterable[OperatorCall]) -> tuple[OperatorCall, ...]:
    """Each call once, with how often it was made. What the driver keeps of any is kept."""
    found: dict[object, OperatorCall] = {}
    for call in calls:
        key = call.file, call.line, call.actions, call.gap
        if first := found.get(key):
            kept = tuple(sorted({*first.kept, *call.kept}))
            found[key] = replace(first, kept=kept, times=first.times + 1)
        elif len(found) < LIMITS.distinct_calls:
            found[key] = call
    return tuple(found.values())


def _by_callee(frame: Frame, events: Sequence[Event]) -> dict[Frame, list[Event]]:
    """The events of each function that this one has called, and that has launched a kernel."""
    found: dict[Frame, list[Event]] = {}
    for event in events:
        for each in event.frame.outward():
            if each.outer is frame and each.has_launched:
                found.setdefault(each, []).append(event)
    return found


def _is_drivers(
    frame: Frame, events: Sequence[Event], has_callees: bool, is_beside_driver: bool
) -> bool:
    forward = [each.action for each in events if not each.action.is_backward]
    made = {identity for each in events for identity in each.made}
    used = {use.storage for action in forward for use in action.uses}
    written = {use.storage for each in events for use in each.action.uses if use.writes}
    outputs = written - (made - frame.kept)
    if frame.has_checked or (not outputs and frame.returns_nothing):
        return True
    if frame.gap:  # What it does is known only in part.
        return is_beside_driver
    if used <= made:  # It was given no tensor.
        is_random = any(action.kind == "random" for action in forward)
        return is_random or has_callees or is_beside_driver
    if _checks_a_result(forward):
        return True
    if not outputs:  # It returns a number, which may be an error that numpy has worked out.
        return _computes_a_reference(forward, written)
    return is_beside_driver and _computes_a_reference(forward, outputs)


def _checks_a_result(actions: Sequence[Action]) -> bool:
    """Whether host code learns how a kernel's result differs from a tensor that no kernel made."""
    results: set[int] = set()
    differences: set[int] = set()
    for action in actions:
        reads = [use for use in action.uses if use.reads]
        read = {use.storage for use in reads}
        is_pair = len(reads) == 2 and reads[0].shape == reads[1].shape and reads[0].elements > 1
        is_difference = action.name in _COMPARISONS and is_pair and len(read & results) == 1
        if is_difference or read & differences:
            if action.name in _HOST_READS:
                return True
            if action.kind != "launch":
                differences.update(use.storage for use in action.uses if use.writes)
        if action.kind == "launch" or read & results:
            results.update(use.storage for use in action.uses if use.writes)
    return False


def _computes_a_reference(actions: Sequence[Action], outputs: set[int]) -> bool:
    """Whether torch alone computes one of the outputs, and no kernel has a use for it."""
    of_kernels: set[int] = set()
    computed: set[int] = set()
    for action in actions:
        read = {use.storage for use in action.uses if use.reads}
        written = {use.storage for use in action.uses if use.writes}
        if action.kind == "launch":
            computed -= read | written
        if action.kind == "launch" or read & of_kernels:
            of_kernels |= written
        elif read and (action.kind not in ("copy", "transpose") or read & computed):
            computed |= written
    return bool(computed & outputs - of_kernels)


def _naming_frame(frame: Frame, steps: Sequence[Event]) -> Frame:
    """The first function on the way to the first launch that is no decorator's wrapper."""
    first = next((each.frame for each in steps if each.action.kind == "launch"), frame)
    outward = list(first.outward())
    inward = reversed(outward[: outward.index(frame) + 1])
    return next((each for each in inward if not each.code.co_flags & inspect.CO_NESTED), frame)


def _names(frame: Frame, events: Sequence[Event]) -> Iterator[tuple[int, str]]:
    """Yields each storage's name in the outermost function that had it in a variable."""
    names: dict[int, tuple[int, str]] = {}
    for own in dict.fromkeys(event.frame for event in events):
        inward = list(own.outward())[::-1]
        for depth, each in enumerate(inward[inward.index(frame) :]):
            for identity, name in each.names.items():
                names[identity] = min(
                    names.get(identity, (depth, name)), (depth, name), key=lambda x: x[0]
                )
    yield from ((identity, name) for identity, (_, name) in names.items())


def _renumbered(action: Action, numbers: dict[int, int]) -> Action:
    uses = tuple(use._replace(storage=numbers[use.storage]) for use in action.uses)
    return action._replace(uses=uses)
