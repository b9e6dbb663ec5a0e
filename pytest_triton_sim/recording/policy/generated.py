"""Decides which of its task's inputs a generated operator is called on."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_triton_sim.recording.policy import identity, queue
from pytest_triton_sim.recording.policy.variants import Variant
from pytest_triton_sim.recording.steps import Step, Want


def generated_step(file: str, inputs: Any, number: int | None = None) -> Step:
    """The step that calls a file's `ModelNew`, on the `number`th of its task's inputs."""
    function = f"{file}::ModelNew"
    id = function if number is None else f"{function}[case {number}]"
    parameters = identity.parameters({"inputs": inputs})
    return Step(id, "generated", function=function, parameters=parameters)


def choose_inputs(
    want: Want, file: str, inputs: Sequence[Any], sizes: Sequence[int]
) -> dict[int, str]:
    """The indices of the inputs that a `ModelNew` is called on, each with the reason."""
    indices = range(len(inputs))
    if want.case is not None:
        own = [i for i in indices if want.case.matches(generated_step(file, inputs[i], i + 1))]
        return dict.fromkeys(own[:1], "baseline")
    if want.shapes == "small":
        return {min(indices, key=lambda index: sizes[index] or math.inf): "smallest"}
    variants = {_as_variant(inputs[index], sizes[index]): index for index in indices}
    largest, *others = (variants[each] for each in queue.in_order(list(variants), want.shapes))
    return {largest: "largest"} | dict.fromkeys(others, "every")


@dataclass(frozen=True, eq=False)
class _Inputs(Variant):
    """One of a task's cases, as a variant whose cost is known."""

    elements: int = 0

    @functools.cached_property
    def cost(self) -> int:
        return self.elements


def _as_variant(inputs: Any, elements: int) -> Variant:
    """Gives each input a parameter. A tensor, real or listed, gets two: its shape and its dtype."""
    arguments: dict[str, Any] = {}
    for number, value in enumerate(inputs if isinstance(inputs, list | tuple) else [inputs]):
        if isinstance(value, dict):
            arguments |= {f"{number} {key}": item for key, item in value.items()}
        elif hasattr(value, "numel"):
            arguments |= {f"{number} shape": tuple(value.shape), f"{number} dtype": value.dtype}
        else:
            arguments[str(number)] = value
    return _Inputs("", "", "", arguments, (), elements=elements)
