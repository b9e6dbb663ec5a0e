"""Decides which of its task's inputs a generated operator is called on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.policy import identity
from pytest_triton_sim.recording.steps import Step, Want


def generated_step(file: str, inputs: Any, number: int | None = None) -> Step:
    """The step that calls a file's `ModelNew`, on the `number`th of its task's inputs."""
    function = f"{file}::ModelNew"
    id = function if number is None else f"{function}[case {number}]"
    parameters = identity.parameters({"inputs": inputs})
    return Step(id, "generated", function=function, parameters=parameters)


def choose_inputs(
    want: Want, file: str, inputs: Sequence[Any], sizes: Sequence[int]
) -> tuple[list[int], str]:
    """The indices of the inputs that a `ModelNew` is called on, and why."""
    indices = range(len(inputs))
    if want.case is not None:
        own = [i for i in indices if want.case.matches(generated_step(file, inputs[i], i + 1))]
        return own[:1], "baseline"
    if want.shapes == "small":
        return [min(indices, key=lambda index: sizes[index] or math.inf)], "smallest"
    largest_first = sorted(indices, key=lambda index: -sizes[index])
    if want.shapes == "large":
        return largest_first[:1], "largest"
    return largest_first[: LIMITS.max_all_variants], "every"
