"""Builds the step that runs a variant: as it is, at a marker's shape, or widened."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

from pytest_triton_sim.diagnosis.wording import assignments
from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.policy import identity
from pytest_triton_sim.recording.policy.variants import Variant, widened_shape
from pytest_triton_sim.recording.steps import Step, StepRun, earlier_run

#: Yields the next step, and is sent its run.
Steps = Generator[Step, StepRun, None]


def run_once(step: Step, runs: list[StepRun]) -> Generator[Step, StepRun, StepRun]:
    """Returns a step's run. Unless that is among `runs`, it yields the step and adds the run."""
    run = earlier_run(runs, step)
    if run is None:
        run = yield step
        runs.append(run)
    return run


def plain_step(variant: Variant) -> Step:
    """The step that runs a variant with its own arguments."""
    return _reshaped_step(variant, {})


def marked_step(variant: Variant, id: str, marker: Marker, index: int, shrunk: int = 0) -> Step:
    """The step for a test's `index`th marker, with that marker's shape halved `shrunk` times."""
    shape = marker.shape
    for _ in range(shrunk):
        shape = marker.halved(shape)
    step = replace(_reshaped_step(variant, marker.shape), id=id, shape=shape or variant.sizes)
    return replace(step, marker=marker, marker_index=index, shrunk=shrunk)


def widened_step(variant: Variant, width: int) -> Step | None:
    """The step that runs a variant with its last size set to `width`, if that is possible."""
    shape = widened_shape(variant, width)
    if not shape:
        return None
    label = assignments(shape, ",")
    id, note = f"{variant.function}[{label}]", Note("widened", {"shape": label})
    return replace(_reshaped_step(variant, shape), id=id, widened=width, note=note)


def _reshaped_step(variant: Variant, shape: Mapping[str, Any]) -> Step:
    return Step(
        id=variant.id,
        kind="test",
        test=variant.id,
        owner=variant.owner,
        shape={**variant.sizes, **shape},
        function=variant.function,
        parameters=identity.parameters({**variant.arguments, **shape}),
    )
