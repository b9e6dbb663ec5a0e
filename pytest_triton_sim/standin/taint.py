"""Marks tainted tensors, whose values nobody computed. A skipped launch is their usual source.

`watch.py` spreads the mark through torch's operators.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pytest_triton_sim.standin.storages import Taint, state_of


@dataclass
class StepState:
    """What the running step has done so far."""

    #: Tells it from the other steps of this process.
    number: int = 0
    #: Whether it has launched a kernel.
    has_launched: bool = False
    #: Whether a backward pass may run code that its graph does not show.
    hides_gradients: bool = False
    #: The operators of torch_npu that it has called.
    native_operators: dict[str, None] = field(default_factory=dict)
    #: The interpreter's operations that each jit function has taken.
    interpreted: Counter[Any] = field(default_factory=Counter)

    def reset(self) -> None:
        self.number += 1
        self.has_launched = self.hides_gradients = False
        self.native_operators.clear()
        self.interpreted.clear()


step = StepState()
#: Each is told of a tensor that is about to be tainted, and why.
listeners: list[Callable[[Any, Taint], None]] = []


def is_tainted(tensor: Any) -> bool:
    return state_of(tensor).taint is not None


def first_of(tensors: Iterable[Any]) -> Taint | None:
    """Why the first tainted one of these tensors is tainted."""
    for tensor in tensors:
        if why := state_of(tensor).taint:
            return why
    return None


def mark(tensor: Any, why: Taint) -> None:
    for listener in listeners:
        listener(tensor, why)
    state_of(tensor).taint = why
