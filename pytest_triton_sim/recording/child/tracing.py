"""Turns a live call of a kernel into a step of the trace."""

from __future__ import annotations

import functools
from typing import Any

from pytest_triton_sim.launch.describe import Call
from pytest_triton_sim.launch.effects import effects
from pytest_triton_sim.launch.functions import place
from pytest_triton_sim.recording.steps import place_key
from pytest_triton_sim.recording.trace import Access, LaunchAction, TraceBuilder
from pytest_triton_sim.standin import storages


def place_of(jit: Any) -> str:
    return place_key(*place(jit.fn))


def add_launch(trace: TraceBuilder, call: Call, recorded: int | None = None) -> None:
    """Adds a launch. `recorded` is the index of the stored launch that stands for it."""
    parameters, identities = [], []
    for name, argument in call.arguments.items():
        tensors = [call.tensors[name]] if name in call.tensors else storages.tensors_in(argument)
        for tensor in tensors:
            parameters.append(name)
            identities.append(storages.state_of(tensor).identity)
    accesses = _accesses(call.jit, tuple(parameters))
    action = LaunchAction(place_of(call.jit), recorded, accesses, effects(call.jit).makes_pointers)
    trace.add(action, tuple(identities))


@functools.cache
def _accesses(jit: Any, parameters: tuple[str, ...]) -> tuple[Access, ...]:
    does = effects(jit)
    return tuple(Access(name, name in does.reads, name in does.writes) for name in parameters)
