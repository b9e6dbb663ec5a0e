"""Marks tainted tensors, whose values nobody computed. A skipped launch is their usual source.

`watch.py` spreads the mark through torch's operators.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

_TAINTED = "_triton_sim_tainted"


@dataclass
class StepState:
    """Whether the step has launched a kernel, and whether host code has got wrong values.

    It `hides_gradients` once a backward pass may run code that its graph does not show.
    `native_operators` are those of torch_npu that it has called.
    """

    has_launched: bool = False
    has_guessed: bool = False
    hides_gradients: bool = False
    native_operators: dict[str, None] = field(default_factory=dict)

    def reset(self) -> None:
        self.has_launched = self.has_guessed = self.hides_gradients = False
        self.native_operators.clear()


step = StepState()


def is_tainted(tensor: Any) -> bool:
    return getattr(tensor.untyped_storage(), _TAINTED, False)


def mark(tensor: Any) -> None:
    setattr(tensor.untyped_storage(), _TAINTED, True)
