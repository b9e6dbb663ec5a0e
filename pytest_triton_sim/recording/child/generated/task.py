"""Loads a generated operator and its task, and makes the inputs that the task lists."""

from __future__ import annotations

import contextlib
import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.describe import is_integral
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.child import script
from pytest_triton_sim.recording.child.generated.resizing import GridLimit, resized, resizing
from pytest_triton_sim.recording.child.seeds import reseed
from pytest_triton_sim.recording.job import Job
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.policy.generated import choose_inputs, generated_step
from pytest_triton_sim.recording.policy.shrinking import Sizes
from pytest_triton_sim.recording.steps import ListedTest, Step, Want
from pytest_triton_sim.system.files import write_atomically

_DTYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}


class _Listing(NamedTuple):
    """A task's cases, as a JSON Lines file lists them."""

    #: The file's name.
    name: str
    cases: list[dict[str, Any]]
    #: How many elements the inputs of each case have.
    sizes: list[int]


class Choice(NamedTuple):
    """One of a task's cases."""

    step: Step
    #: Gives the arguments of `forward`, with some sizes changed.
    inputs: Callable[[Sizes], Any]


class Task:
    """A `ModelNew`, with its `Model` and its inputs."""

    def __init__(self, file: Path, name: str, job: Job, journal: Journal) -> None:
        task_file = Path(job.task_file or file)
        self._name, self._journal, self._model_file = name, journal, job.model_file
        self._file = file
        self._listing = _read_listing(task_file)
        self._operator = self._task = script.load(file, "generated_operator")
        if task_file != file:
            self._task = script.load(task_file, "generated_task")
        self._groups = functools.cache(self._make_groups)

    @property
    def has_model(self) -> bool:
        return bool(self._model_file) or hasattr(self._task, "Model")

    @functools.cached_property
    def _model(self) -> Any:
        """The class `Model`. A file that has nothing else to give is loaded only for this."""
        for module in (self._task, self._operator):
            if self._model_file in (None, module.__file__):
                return module.Model
        return script.load(Path(self._model_file or ""), "generated_model").Model

    def model_new(self, sizes: Sizes = (), grid_limit: int | None = None) -> Any:
        module = self._operator
        if grid_limit:
            module = script.load(self._file, "generated_operator_limited", GridLimit(grid_limit))
        return self._build(module.ModelNew, sizes)

    def model(self, sizes: Sizes = ()) -> Any:
        return self._build(self._model, sizes)

    def _build(self, model: Any, sizes: Sizes) -> Any:
        """Each model starts from the same seed, and so with the same weights."""
        default = getattr(self._operator, "get_init_inputs", list)
        reseed()
        with resizing(sizes):
            arguments: Any = getattr(self._task, "get_init_inputs", default)()
        return model(*resized(list(arguments), sizes))

    def choose(self, want: Want) -> list[Choice]:
        """The cases that a want asks for."""
        return [
            Choice(replace(step, input_shapes=tuple(_shapes(inputs(())))), inputs)
            for step, inputs in self._choose(want)
        ]

    def _choose(self, want: Want) -> list[Choice]:
        task = self._task
        if hasattr(task, "get_inputs") and not hasattr(task, "get_input_groups"):
            step = generated_step(self._name, self._group(None, 0, ()))
            return [Choice(step, functools.partial(self._group, None, 0))]
        if self._listing:
            return self._from_listing(want, self._listing)
        if not hasattr(task, "get_input_groups"):
            raise UserError(
                "ModelNew has no inputs: define get_inputs() or get_input_groups() in its file, "
                "or in a task file beside it, or list cases as JSON Lines in the task's .json file"
            )
        return self._from_groups(want, None)

    def _from_groups(self, want: Want, listed: int | None) -> list[Choice]:
        groups = self._groups(listed, ())
        chosen = self._steps(want, groups, list(map(_elements, groups)), "input-group")
        return [Choice(step, functools.partial(self._group, listed, at)) for at, step in chosen]

    def _from_listing(self, want: Want, listing: _Listing) -> list[Choice]:
        listed = [each["inputs"] for each in listing.cases]
        chosen = list(self._steps(want, listed, listing.sizes, "listed-case", listing.name))
        if not hasattr(self._task, "get_input_groups"):
            return [_made_up(listed[index], step) for index, step in chosen]
        first = chosen[0][0] if chosen else 0
        if len(self._groups(first, ())) > 1:  # The task has its own way to its cases.
            return self._from_groups(want, first)
        return [Choice(step, functools.partial(self._group, index, 0)) for index, step in chosen]

    def _steps(
        self, want: Want, cases: Sequence[Any], sizes: list[int], kind: str, where: str = ""
    ) -> Iterator[tuple[int, Step]]:
        self._journal.write(listed=ListedTest(f"{self._name}::ModelNew", None, len(cases)))
        for index, why in choose_inputs(want, self._name, cases, sizes).items():
            note = Note(f"{why}-{kind}", {"number": index + 1, "count": len(cases), "where": where})
            yield index, replace(generated_step(self._name, cases[index], index + 1), note=note)

    def _group(self, listed: int | None, index: int, sizes: Sizes) -> Any:
        return resized(self._groups(listed, sizes)[index], sizes)

    def _make_groups(self, listed: int | None, sizes: Sizes) -> list[Any]:
        """The task's input groups. It is shown only the `listed` case, if one is given."""
        reseed()
        with resizing(sizes):
            if not hasattr(self._task, "get_input_groups"):
                return [self._task.get_inputs()]
            case = copy = None
            if self._listing and listed is not None:
                case, copy = self._listing.cases[listed], self._journal.folder / self._listing.name
            groups = _groups(self._task, case, copy)
        if not groups:
            raise UserError("get_input_groups() returned no case")
        return groups


def _made_up(entries: list[dict[str, Any]], step: Step) -> Choice:
    @functools.cache
    def inputs(sizes: Sizes) -> list[Any]:
        reseed()
        with resizing(sizes):
            return list(resized(list(map(_make_input, entries)), sizes))

    made_up = tuple(
        str(entry.get("name", f"input {number}"))
        for number, (entry, value) in enumerate(zip(entries, inputs(()), strict=True), 1)
        if is_integers(value)
    )
    return Choice(replace(step, made_up=made_up), inputs)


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


def is_integers(value: Any) -> bool:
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
    return sum(map(math.prod, _shapes(value)))


def _shapes(value: Any) -> Iterator[tuple[int, ...]]:
    if isinstance(value, list | tuple):
        yield from (shape for each in value for shape in _shapes(each))
    elif hasattr(value, "numel"):
        yield tuple(value.shape)
