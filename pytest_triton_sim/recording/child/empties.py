"""Follows what writes each storage that `torch.empty` has made, so that a read of nothing shows.

A storage is forgotten, and so counts as written, once something may write it unseen.
"""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any

from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import EmptyStorage, View, Writer
from pytest_triton_sim.recording.limits import LIMITS
from pytest_triton_sim.standin import execution, guesses, operators, storages, taint
from pytest_triton_sim.standin.flow import stack
from pytest_triton_sim.standin.storages import state_of

#: A storage that is written in more pieces than this is not followed, as each piece costs time.
_MOST_PIECES = 64


def note_operator(traits: operators.Traits, given: list[Any], made: list[Any]) -> None:
    if traits.name in operators.UNINITIALIZED:
        for tensor in made:
            state_of(tensor).empty = taint.step.number, EmptyStorage(0, *guesses.host_line())
            state_of(tensor).is_drivers_own = not _is_in_an_operator()
    elif not traits.name:  # A library's operator may write more than it declares.
        _forget(given)
    else:
        for tensor in made:
            _note_written(tensor)


def _is_in_an_operator() -> bool:
    """Whether the innermost running function of the user's was given a tensor."""
    for frame in stack.host_frames()[:1]:
        given = inspect.getargvalues(frame)
        names = (*given.args, given.varargs, given.keywords)
        arguments = [given.locals.get(name) for name in names if name]
        return any(True for _ in operators.tensors_within(arguments, LIMITS.nesting))
    return False


def _note_written(tensor: Any) -> None:
    if empty := _empty(tensor):
        shape, itemsize = tuple(tensor.shape), tensor.element_size()
        view = View(tensor.storage_offset(), shape, tuple(tensor.stride()), itemsize)
        _keep(tensor, replace(empty, views=tuple(dict.fromkeys([*empty.views, view]))))


def read_by(call: Call, launch: Launch) -> tuple[EmptyStorage, ...]:
    """The storages from `torch.empty` that a launch may read."""
    found = {
        launch.tensors[name].storage: empty
        for name, tensor in call.tensors.items()
        if name in effects(call.jit).reads and (empty := _empty(tensor))
    }
    return tuple(replace(empty, storage=number) for number, empty in found.items())


def reads_any(call: Call) -> bool:
    return any(_empty(x) for name, x in call.tensors.items() if name in effects(call.jit).reads)


def forget_placeholders(call: Call) -> None:
    """Takes a launch's inputs as written, if its driver has left them all empty.

    A driver that only wants a time does that, and the kernel is not at fault.
    """
    does = effects(call.jit)
    inputs = {name: x for name, x in call.tensors.items() if name in does.reads and x.numel()}
    floats = [x for x in inputs.values() if x.is_floating_point()] or [*inputs.values()]
    written = {state_of(x).identity for name, x in call.tensors.items() if name in does.writes}

    def is_placeholder(tensor: Any) -> bool:
        empty = _empty(tensor)
        if empty is None or empty.views or empty.writers or not empty.is_followed:
            return False
        return state_of(tensor).is_drivers_own and state_of(tensor).identity not in written

    if all(map(is_placeholder, floats)):
        _forget(floats)


def note_launch(call: Call, file: str | None) -> None:
    """Notes what a launch may write. It is stored in the `file`, unless that is None."""
    does = effects(call.jit)
    _forget(list(execution.reached_indirectly(call)))
    numbers = list(dict.fromkeys(x.untyped_storage().data_ptr() for x in call.tensors.values()))
    for name, tensor in call.tensors.items():
        if name in does.writes and (empty := _empty(tensor)):
            writer = Writer(file or "", numbers.index(tensor.untyped_storage().data_ptr()))
            writers = tuple(dict.fromkeys([*empty.writers, writer]))
            _keep(
                tensor,
                replace(empty, writers=writers, is_followed=empty.is_followed and bool(file)),
            )


def _empty(tensor: Any) -> EmptyStorage | None:
    step, empty = state_of(tensor).empty or (None, None)
    # A tensor from an import or a fixture may be filled by a test that was not run.
    return empty if step == taint.step.number and not storages.is_shared(tensor) else None


def _keep(tensor: Any, empty: EmptyStorage) -> None:
    if not empty.is_followed or len(empty.views) + len(empty.writers) > _MOST_PIECES:
        empty = replace(empty, views=(), writers=(), is_followed=False)
    state_of(tensor).empty = taint.step.number, empty


def _forget(tensors: list[Any]) -> None:
    for tensor in tensors:
        state_of(tensor).empty = None
