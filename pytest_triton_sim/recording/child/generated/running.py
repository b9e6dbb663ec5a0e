"""Runs the steps of a generated operator: its `ModelNew`, or its `Model` for an estimate."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.model import Driver, Note
from pytest_triton_sim.recording.child.generated.against_model import ModelCheck
from pytest_triton_sim.recording.child.generated.task import Choice, Task, is_integers
from pytest_triton_sim.recording.child.generated.varying import APPROXIMATION, vary
from pytest_triton_sim.recording.child.observer import ModelVerdict, Observer
from pytest_triton_sim.recording.child.seeds import reseed
from pytest_triton_sim.recording.steps import Ending, RequiredCase, Step, StepRun, Want
from pytest_triton_sim.standin import deferred, guesses, operators, taint, watch
from pytest_triton_sim.standin.limits import LIMITS

#: How host code gets at the values in a tensor.
_READS = ("item", "tolist", "numpy", "__int__", "__index__", "__float__", "nonzero", "unique")


def run(file: Path, name: str, observer: Observer) -> None:
    job = observer.job
    bodies: dict[str, list[tuple[Step, Any]]] = {}

    def prepare() -> None:
        # A task may make all its cases at once, and most are not wanted.
        with watch.deferring():
            task = Task(file, name, job, observer.journal)
            for want in job.wants:
                call = _call_model if want.reference else _call_model_new
                bodies[want.key] = [
                    (each.step, functools.partial(call, task, each, observer))
                    for each in _choices(task, want, job.step)
                ]

    def runs_for(want: Want) -> Iterator[StepRun]:
        return (observer.run(step, body) for step, body in bodies[want.key])

    if not observer.run(Step(name, "import"), prepare).broke:
        observer.serve(runs_for)


def _choices(task: Task, want: Want, repeated: Step | None) -> Iterator[Choice]:
    """The task's cases for a want. A step that has run before is known as a baseline's is."""

    def again(step: Step) -> list[Choice]:
        driver = Driver(step.function or step.id, "generated", step.parameters)
        return task.choose(Want(case=RequiredCase(step.id, driver)))

    if want.reference:
        step = replace(want.reference, id=f"the Model of {want.reference.id}")
        yield from (Choice(step, x.inputs) for x in again(want.reference) if task.has_model)
    elif want.steps:
        yield from (Choice(step, each.inputs) for step in want.steps for each in again(step))
    else:
        yield from again(repeated) if repeated else task.choose(want)


def _call_model_new(task: Task, choice: Choice, observer: Observer) -> Ending | None:
    setup, step = observer.job.setup, choice.step
    with watch.deferring():
        arguments = choice.inputs(step.resized)
    if setup.verifies or setup.keep_tensor_data:
        for tensor in operators.tensors_in([arguments]):
            deferred.fill_or_taint(tensor, LIMITS.steering_work)
    model, check = _on_npu(task.model_new(step.resized, step.grid_limit)), None
    if (setup.verifies or setup.checks_models) and task.has_model:
        build_model: Callable[[], Any] = functools.partial(task.model, step.resized)
        if observer.job.experiment.varies:
            variation = vary(build_model, model, arguments)
            if variation is None:
                return Ending("skipped", "there is nothing to vary")
            build_model, arguments = variation
        check = ModelCheck(build_model, model, arguments, step.resized)
    inputs = _on_npu(arguments)
    reseed()
    with torch.no_grad(), contextlib.ExitStack() as stack:
        if step.made_up and not setup.verifies:
            for tensor in filter(is_integers, inputs):
                taint.mark(tensor, "made-up")
            if setup.device:  # Where the stand-in does not watch.
                stack.enter_context(_HostReads())
        result = observer.call_operator(model, *inputs)
    if check is None:
        if setup.verifies or setup.checks_models:
            observer.model_verdict = ModelVerdict([], doubt=Note("no-model"))
        return None
    least_error = APPROXIMATION if observer.job.experiment.varies else 0
    observer.model_verdict = verdict = check.judge(result, inputs, least_error)
    if verdict.mismatch is None or (setup.device and verdict.doubt):
        return None
    return Ending("failed", word_note(verdict.mismatch))


def _call_model(task: Task, choice: Choice, observer: Observer) -> None:
    with watch.deferring(), watch.budget(LIMITS.reference_work):
        model, inputs = _on_npu(task.model()), _on_npu(choice.inputs(()))
        with torch.no_grad():
            observer.call_operator(model, *inputs)


class _HostReads(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes when host code reads made-up values, which may decide a grid."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_read = getattr(function, "__name__", "") in _READS and args and is_integers(args[0])
        if is_read and taint.is_tainted(args[0]):
            guesses.note_escaped("made-up")
        return function(*args, **(kwargs or {}))


def _on_npu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_npu, value))
    return value.to("npu") if isinstance(value, torch.Tensor | torch.nn.Module) else value
