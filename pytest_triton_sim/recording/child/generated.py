"""Runs a generated operator as a driver: a `ModelNew`, with inputs from its own or a task file."""

from __future__ import annotations

import contextlib
import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.describe import is_integral
from pytest_triton_sim.model import Driver, Note
from pytest_triton_sim.recording.child import script
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.seeds import reseed
from pytest_triton_sim.recording.policy.generated import choose_inputs, generated_step
from pytest_triton_sim.recording.steps import ListedTest, RequiredCase, Step, StepRun, Want
from pytest_triton_sim.standin import guesses, taint
from pytest_triton_sim.system.files import write_atomically

_DTYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}
#: How host code gets at the values in a tensor.
_READS = ("item", "tolist", "numpy", "__int__", "__index__", "__float__", "nonzero", "unique")


class _Listing(NamedTuple):
    """A task's cases, as a JSON Lines file lists them."""

    #: The file's name.
    name: str
    cases: list[dict[str, Any]]
    #: How many elements the inputs of each case have.
    sizes: list[int]


def run(file: Path, name: str, observer: Observer) -> None:
    job, task_file = observer.job, Path(observer.job.task_file or file)
    loaded: dict[str, Any] = {}
    #: For each want, the arguments to call the model with, and their steps.
    calls: dict[str, list[tuple[Any, Step]]] = {}

    def prepare() -> None:
        listing = _read_listing(task_file)
        operator = script.load(file, "generated_operator")
        task = operator if task_file == file else script.load(task_file, "generated_task")
        choices = _choices(task, listing, name, observer)
        for want in job.wants:
            # A repeated step is known as a baseline's is.
            asked = Want(case=_as_required(job.step)) if job.step else want
            calls[want.key] = choices(asked)
        init_inputs = getattr(task, "get_init_inputs", getattr(operator, "get_init_inputs", list))
        loaded.update(model=operator.ModelNew, init_inputs=init_inputs)

    def call(arguments: Any, step: Step) -> None:
        import torch
        import torch_npu  # noqa: F401

        model = loaded["model"](*loaded["init_inputs"]())
        model = model.to("npu") if isinstance(model, torch.nn.Module) else model
        inputs = _move_to_npu(arguments)
        with torch.no_grad(), contextlib.ExitStack() as stack:
            if step.made_up:
                for tensor in filter(_is_integers, inputs):
                    taint.mark(tensor, "made-up")
                if job.setup.device:  # Where the stand-in does not watch.
                    stack.enter_context(_watch_host_reads())
            model(*inputs)

    def runs_for(want: Want) -> Iterator[StepRun]:
        for arguments, step in calls[want.key]:
            yield observer.run(step, functools.partial(call, arguments, step))

    if not observer.run(Step(name, "import"), prepare).broke:
        observer.serve(runs_for)


def _as_required(step: Step) -> RequiredCase:
    return RequiredCase(step.id, Driver(step.function or step.id, "generated", step.parameters))


def _choices(
    task: Any, listing: _Listing | None, file: str, observer: Observer
) -> Callable[[Want], list[tuple[Any, Step]]]:
    """A function from a want to the model's arguments, with the steps that say which they are."""

    def choose(
        want: Want, cases: Sequence[Any], sizes: list[int], kind: str, where: str = ""
    ) -> Iterator[tuple[int, Step]]:
        observer.journal.write(listed=ListedTest(f"{file}::ModelNew", None, len(cases)))
        for index, why in choose_inputs(want, file, cases, sizes).items():
            note = Note(f"{why}-{kind}", {"number": index + 1, "count": len(cases), "where": where})
            yield index, replace(generated_step(file, cases[index], index + 1), note=note)

    @functools.cache
    def groups_of(index: int | None) -> list[Any]:
        reseed()
        case = listing.cases[index] if listing and index is not None else None
        groups = _groups(task, case, listing and observer.journal.folder / listing.name)
        if not groups:
            raise UserError("get_input_groups() returned no case")
        return groups

    def from_groups(want: Want, index: int | None = None) -> list[tuple[Any, Step]]:
        groups = groups_of(index)
        sizes = list(map(_elements, groups))
        return [(groups[at], step) for at, step in choose(want, groups, sizes, "input-group")]

    def from_listing(want: Want) -> list[tuple[Any, Step]]:
        assert listing is not None
        listed = [each["inputs"] for each in listing.cases]
        chosen = list(choose(want, listed, listing.sizes, "listed-case", listing.name))
        if not hasattr(task, "get_input_groups"):
            return [_make_up_inputs(listed[index], step) for index, step in chosen]
        first = chosen[0][0] if chosen else 0
        if len(groups_of(first)) > 1:  # The task has its own way to its cases.
            return from_groups(want, first)
        return [(groups_of(index)[0], step) for index, step in chosen]

    if hasattr(task, "get_inputs") and not hasattr(task, "get_input_groups"):
        inputs = task.get_inputs()
        return lambda want: [(inputs, generated_step(file, inputs))]
    if listing is None and not hasattr(task, "get_input_groups"):
        raise UserError(
            "ModelNew has no inputs: define get_inputs() or get_input_groups() in its file, "
            "or in a task file beside it, or list cases as JSON Lines in the task's .json file"
        )
    return from_listing if listing else from_groups


def _make_up_inputs(entries: list[dict[str, Any]], step: Step) -> tuple[Any, Step]:
    reseed()
    inputs = list(map(_make_input, entries))
    made_up = tuple(
        str(entry.get("name", f"input {number}"))
        for number, (entry, value) in enumerate(zip(entries, inputs, strict=True), 1)
        if _is_integers(value)
    )
    return inputs, replace(step, made_up=made_up)


def _groups(task: Any, case: Any, copy: Path | None) -> list[Any]:
    """The task's input groups. A `copy` of its listing shows it only the chosen `case`."""
    if copy is not None:
        # It finds its cases through `__file__`, and would allocate every one of them.
        write_atomically(copy, json.dumps(case) + "\n")
        task.__file__, real = str(copy.with_name(Path(task.__file__).name)), task.__file__
        try:
            with contextlib.suppress(FileNotFoundError):
                return list(task.get_input_groups())
        finally:
            task.__file__ = real
    return list(task.get_input_groups())


def _watch_host_reads() -> Any:
    """A context that notes when host code reads made-up values, which may decide a grid."""
    import torch

    class HostReads(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            is_read = getattr(function, "__name__", "") in _READS and args and _is_integers(args[0])
            if is_read and taint.is_tainted(args[0]):
                guesses.note_escaped("made-up")
            return function(*args, **(kwargs or {}))

    return HostReads()


def _is_integers(value: Any) -> bool:
    return hasattr(value, "untyped_storage") and is_integral(value)


def _read_listing(task_file: Path) -> _Listing | None:
    names = (task_file.stem, task_file.stem.removesuffix("_torch"))
    path = next(filter(Path.is_file, (task_file.with_name(f"{n}.json") for n in names)), None)
    if path is None:
        return None
    data = path.read_bytes()
    cases, sizes = [], []
    for number, line in enumerate(data.decode(json.detect_encoding(data)).splitlines(), 1):
        if line.strip():
            try:
                case = json.loads(line)
                sizes.append(sum(map(_listed_elements, case["inputs"])))
                cases.append(case)
            except (ValueError, KeyError, TypeError, AttributeError):
                if not cases:
                    return None  # Some other JSON file, which the task may know how to read.
                raise UserError(f'{path.name}:{number} is not a case with "inputs"') from None
    return _Listing(path.name, cases, sizes) if cases else None


def _listed_elements(entry: dict[str, Any]) -> int:
    shapes = entry.get("shapes") or [entry.get("shape")]
    return sum(math.prod(shape) for shape in shapes if shape is not None)


def _make_input(entry: dict[str, Any]) -> Any:
    import torch

    if entry.get("type") != "tensor":
        return entry.get("value")
    if entry.get("shape") is None:
        return None
    name = entry.get("dtype", "float32")
    dtype = getattr(torch, _DTYPES.get(name, name))
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(entry["shape"]).to(dtype)
    return torch.randint(0, 2, entry["shape"]).to(dtype)


def _elements(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_elements, value))
    return int(value.numel()) if hasattr(value, "numel") else 0


def _move_to_npu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_move_to_npu, value))
    return value.to("npu") if hasattr(value, "numel") else value
