"""Marks tainted tensors, whose values nobody computed. A skipped launch is their usual source.

`watch.py` spreads the mark through torch's operators.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

#: Why a value is not the true one. A `time` is no tensor's.
Cause = Literal["skipped", "costly", "native", "made-up", "time"]
_TAINTED = "_triton_sim_tainted"


@dataclass
class StepState:
    """What the running step has done so far."""

    has_launched: bool = False
    #: Whether a backward pass may run code that its graph does not show.
    hides_gradients: bool = False
    #: The operators of torch_npu that it has called.
    native_operators: dict[str, None] = field(default_factory=dict)

    def reset(self) -> None:
        self.has_launched = self.hides_gradients = False
        self.native_operators.clear()


step = StepState()
#: Each is told of a tensor that is about to be tainted, and why.
listeners: list[Callable[[Any, Cause], None]] = []


def is_tainted(tensor: Any) -> bool:
    return hasattr(tensor.untyped_storage(), _TAINTED)


def cause_of(tensors: Iterable[Any]) -> Cause | None:
    """Why the first tainted one of these tensors is tainted."""
    causes = (getattr(tensor.untyped_storage(), _TAINTED, None) for tensor in tensors)
    return next(filter(None, causes), None)


def mark(tensor: Any, cause: Cause) -> None:
    for listener in listeners:
        listener(tensor, cause)
    setattr(tensor.untyped_storage(), _TAINTED, cause)
