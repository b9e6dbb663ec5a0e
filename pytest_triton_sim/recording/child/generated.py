"""Generated operators as drivers: a `ModelNew`, with its inputs in the same or a task file."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.files import write_atomically
from pytest_triton_sim.recording.child import script
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.job import Step

_DTYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}


@dataclass(frozen=True)
class _Listed:
    """The smallest case of a JSON Lines file."""

    path: Path
    number: int
    count: int
    case: dict[str, Any]


def run(file: Path, name: str, observer: Observer) -> None:
    task_file = Path(observer.job.task_file or file)
    loaded: dict[str, Any] = {}

    def prepare() -> None:
        listed = _smallest_listed(task_file)
        operator = script.load(file, "generated_operator")
        task = operator if task_file == file else script.load(task_file, "generated_task")
        inputs, which = _inputs(task, listed, Path(observer.job.folder))
        init_inputs = getattr(task, "get_init_inputs", getattr(operator, "get_init_inputs", list))
        loaded.update(model=operator.ModelNew, init_inputs=init_inputs, inputs=inputs, which=which)

    def call() -> None:
        import torch
        import torch_npu  # noqa: F401

        model = loaded["model"](*loaded["init_inputs"]())
        model = model.to("npu") if isinstance(model, torch.nn.Module) else model
        with torch.no_grad():
            model(*_on_npu(loaded["inputs"]))

    if not observer.run(Step(name, "import"), prepare).broke:
        case, note = loaded["which"] or ("", None)
        observer.run(Step(f"{name}::ModelNew{case}", "generated", note=note), call)


def _inputs(task: Any, listed: _Listed | None, scratch: Path) -> tuple[Any, tuple[str, str] | None]:
    """The arguments to call the model with, and which case they are."""
    which = None
    if listed is not None:
        note = f"case {listed.number} of {listed.count} in {listed.path.name}, the smallest listed"
        which = (f"[case {listed.number}]", note)
    if hasattr(task, "get_input_groups"):
        if listed is not None:
            # It finds its cases through `__file__`, and would allocate every one of them.
            write_atomically(scratch / listed.path.name, json.dumps(listed.case) + "\n")
            task.__file__, real = str(scratch / Path(task.__file__).name), task.__file__
            try:
                groups = list(task.get_input_groups())
            except FileNotFoundError:
                task.__file__ = real
                groups = list(task.get_input_groups())
        else:
            groups = list(task.get_input_groups())
        if not groups:
            raise UserError("get_input_groups() returned no case")
        index = min(range(len(groups)), key=lambda i: _elements(groups[i]) or math.inf)
        if len(groups) > 1 or which is None:
            note = f"case {index + 1} of {len(groups)} from get_input_groups(), the smallest"
            which = (f"[case {index + 1}]", note)
        return groups[index], which
    if hasattr(task, "get_inputs"):
        return task.get_inputs(), None
    if listed is None:
        raise UserError(
            "ModelNew has no inputs: define get_inputs() or get_input_groups() in its file, "
            "or in a task file beside it, or list cases as JSON Lines in the task's .json file"
        )
    return [_make(entry) for entry in listed.case["inputs"]], which


def _smallest_listed(task_file: Path) -> _Listed | None:
    names = (task_file.stem, task_file.stem.removesuffix("_torch"))
    path = next(filter(Path.is_file, (task_file.with_name(f"{n}.json") for n in names)), None)
    if path is None:
        return None
    data = path.read_bytes()
    cases = []
    for number, line in enumerate(data.decode(json.detect_encoding(data)).splitlines(), 1):
        if line.strip():
            try:
                case = json.loads(line)
                cases.append((sum(map(_listed_elements, case["inputs"])) or math.inf, case))
            except (ValueError, KeyError, TypeError, AttributeError):
                if not cases:
                    return None  # Some other JSON file, which the task may know how to read.
                raise UserError(f'{path.name}:{number} is not a case with "inputs"') from None
    if not cases:
        return None
    index = min(range(len(cases)), key=lambda i: cases[i][0])
    return _Listed(path, index + 1, len(cases), cases[index][1])


def _listed_elements(entry: dict[str, Any]) -> int:
    shapes = entry.get("shapes") or [entry.get("shape")]
    return sum(math.prod(shape) for shape in shapes if shape is not None)


def _make(entry: dict[str, Any]) -> Any:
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


def _on_npu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_npu, value))
    return value.to("npu") if hasattr(value, "numel") else value
