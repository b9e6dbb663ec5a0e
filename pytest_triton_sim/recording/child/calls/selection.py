"""Decides which of the functions that a driver has called are operators, and builds their calls.

A driver's helper may lie in the project's code, or beside the kernels. It is known by what it does:
it makes its own inputs, checks a result, or gives nothing back. The operators are then looked for
among the functions that it calls.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_triton_sim.model import Action, OperatorCall
from pytest_triton_sim.recording.child.calls.frames import Event, Frame, Roles
from pytest_triton_sim.recording.limits import LIMITS
from pytest_triton_sim.standin import callers

#: torch's operators by which a result is held against a reference.
COMPARISONS = ("sub", "eq", "ne", "isclose", "allclose", "equal")
#: Those by which host code learns a value.
_HOST_READS = ("local_scalar_dense", "allclose", "equal", "is_nonzero")
#: The kinds of torch's steps that do more than move values.
_COMPUTING = ("arithmetic", "reduction", "normalization", "product")


def sort_out(frame: Frame, events: Sequence[Event], roles: Roles) -> Iterator[tuple[Frame, bool]]:
    """Yields a function that has launched kernels, with whether it is an operator.

    If it is a driver's helper, the functions within it follow.
    """
    inner = _by_callee(frame, events)
    is_beside_driver = roles.is_in_drivers_file(frame.code)
    if frame.has_broken and not is_beside_driver:
        return
    is_helper = frame.has_broken or _is_drivers(frame, events, bool(inner), is_beside_driver)
    yield frame, not is_helper
    for callee, own in inner.items() if is_helper else ():
        yield from sort_out(callee, own, roles)


def function_of(frame: Frame) -> tuple[str, str, int]:
    """The name of a frame's function, with the file and the line at which its code starts."""
    code = frame.code
    return code.co_name, callers.real_path(code.co_filename), code.co_firstlineno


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
    others = (use for each in events if not each.is_step for use in each.action.uses)
    read_by_host = (use.storage for use in others if use.reads)
    kept = made & {*frame.kept, *saved, *read_by_host}
    return OperatorCall(
        *function_of(_naming_frame(frame, steps)),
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


def without_references(calls: Sequence[OperatorCall]) -> tuple[OperatorCall, ...]:
    """Leaves out a call that borrows some kernels of another, and does that one's rest in torch."""

    def kernels(call: OperatorCall) -> set[str]:
        return {x.name for x in call.actions if x.kind == "launch" and not x.is_backward}

    def computations(call: OperatorCall) -> int:
        return sum(action.kind in _COMPUTING and not action.is_backward for action in call.actions)

    def sizes(call: OperatorCall) -> set[int]:
        uses = (use for action in call.actions if not action.is_backward for use in action.uses)
        return {use.elements for use in uses if use.storage in call.given}

    def is_reference(call: OperatorCall, other: OperatorCall) -> bool:
        is_in_torch = kernels(call) < kernels(other) and computations(call) > computations(other)
        return is_in_torch and sizes(call) == sizes(other)

    return tuple(x for x in calls if not any(is_reference(x, other) for other in calls))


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
    if _checks_a_result(forward) or _returns_an_error(forward, outputs):
        return True
    if not outputs:  # It returns a number, which may be an error that numpy has worked out.
        return _computes_a_reference(forward, written)
    return (is_beside_driver or frame.is_compared) and _computes_a_reference(forward, outputs)


def _checks_a_result(actions: Sequence[Action]) -> bool:
    """Whether host code learns how a kernel's result differs from a tensor that no kernel made."""
    results: set[int] = set()
    differences: set[int] = set()
    for action in actions:
        reads = [use for use in action.uses if use.reads]
        read = {use.storage for use in reads}
        is_pair = len(reads) == 2 and reads[0].shape == reads[1].shape and reads[0].elements > 1
        is_difference = action.name in COMPARISONS and is_pair and len(read & results) == 1
        if is_difference or read & differences:
            if action.name in _HOST_READS:
                return True
            if action.kind != "launch":
                differences.update(use.storage for use in action.uses if use.writes)
        if action.kind == "launch" or read & results:
            results.update(use.storage for use in action.uses if use.writes)
    return False


def _returns_an_error(actions: Sequence[Action], outputs: set[int]) -> bool:
    """Whether an output is one number: how far a kernel and torch are apart on the same inputs."""
    inputs: dict[int, set[int]] = {}
    of_kernels, computed, errors = set[int](), set[int](), set[int]()
    for action in actions:
        read = {use.storage for use in action.uses if use.reads}
        written = {use.storage for use in action.uses if use.writes}
        behind = [inputs.get(each, {each}) for each in read]
        is_pair = len(read & of_kernels) == len(read & computed - of_kernels) == 1
        is_error = action.name in COMPARISONS and is_pair and bool(set.intersection(*behind))
        if action.kind != "launch" and (is_error or read & errors):
            errors |= written
            if any(use.elements == 1 and use.storage in written & outputs for use in action.uses):
                return True
        if action.kind == "launch" or read & of_kernels:
            of_kernels |= written
        elif action.kind not in ("copy", "transpose", "cast") or read & computed:
            computed |= written
        inputs.update(dict.fromkeys(written, set[int]().union(*behind)))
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
