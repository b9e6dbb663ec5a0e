"""Generated operators as drivers: a `ModelNew`, with its inputs in the same or a task file."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.describe import is_integral
from pytest_triton_sim.recording.child import identity, script
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.job import Step
from pytest_triton_sim.standin import owed
from pytest_triton_sim.system.files import write_atomically

_DTYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}
#: How host code gets at the values in a tensor.
_READS = ("item", "tolist", "numpy", "__int__", "__index__", "__float__", "nonzero", "unique")

#: From the cases' inputs and sizes, gives the index of the one to run and whether it is pinned.
Choose = Callable[[Sequence[Any], Sequence[float]], tuple[int, bool]]


@dataclass(frozen=True)
class _Listed:
    """The case to build, of those in a JSON Lines file."""

    path: Path
    number: int
    count: int
    case: dict[str, Any]
    is_pinned: bool


def run(file: Path, name: str, observer: Observer) -> None:
    task_file = Path(observer.job.task_file or file)
    loaded: dict[str, Any] = {}

    def choose(cases: Sequence[Any], sizes: Sequence[float]) -> tuple[int, bool]:
        for index, case in enumerate(cases):
            if any(pin.matches(_step(name, case, index + 1)) for pin in observer.job.pins):
                return index, True
        return min(range(len(cases)), key=lambda index: sizes[index] or math.inf), False

    def prepare() -> None:
        listed = _listed(task_file, choose)
        operator = script.load(file, "generated_operator")
        task = operator if task_file == file else script.load(task_file, "generated_task")
        inputs, step = _inputs(task, listed, name, choose, Path(observer.job.folder))
        init_inputs = getattr(task, "get_init_inputs", getattr(operator, "get_init_inputs", list))
        loaded.update(model=operator.ModelNew, init_inputs=init_inputs, inputs=inputs, step=step)

    def call() -> None:
        import torch
        import torch_npu  # noqa: F401

        model = loaded["model"](*loaded["init_inputs"]())
        model = model.to("npu") if isinstance(model, torch.nn.Module) else model
        inputs = _on_npu(loaded["inputs"])
        with torch.no_grad(), contextlib.ExitStack() as stack:
            if loaded["step"].made_up:
                for tensor in filter(_is_integers, inputs):
                    owed.owe(tensor)
                stack.enter_context(_watch_host_reads(observer))
            model(*inputs)

    if not observer.run(Step(name, "import"), prepare).broke:
        observer.run(loaded["step"], call)


def _step(file: str, inputs: Any, number: int | None = None, note: str | None = None) -> Step:
    function = f"{file}::ModelNew"
    return Step(
        function if number is None else f"{function}[case {number}]",
        "generated",
        note=note,
        function=function,
        parameters=identity.parameters({"inputs": inputs}),
    )


def _inputs(
    task: Any, listed: _Listed | None, file: str, choose: Choose, scratch: Path
) -> tuple[Any, Step]:
    """The arguments to call the model with, and the step that says which case they are."""
    step = None
    if listed is not None:
        why = "the baseline's" if listed.is_pinned else "the smallest listed"
        note = f"case {listed.number} of {listed.count} in {listed.path.name}, {why}"
        step = _step(file, listed.case["inputs"], listed.number, note)
    if hasattr(task, "get_input_groups"):
        groups = _groups(task, listed, scratch)
        index, is_pinned = choose(groups, list(map(_elements, groups)))
        why = "the baseline's" if is_pinned else "the smallest"
        if len(groups) > 1 or step is None:
            note = f"case {index + 1} of {len(groups)} from get_input_groups(), {why}"
            step = _step(file, groups[index], index + 1, note)
        return groups[index], step
    if hasattr(task, "get_inputs"):
        inputs = task.get_inputs()
        return inputs, _step(file, inputs)
    if listed is None or step is None:
        raise UserError(
            "ModelNew has no inputs: define get_inputs() or get_input_groups() in its file, "
            "or in a task file beside it, or list cases as JSON Lines in the task's .json file"
        )
    entries = listed.case["inputs"]
    inputs = list(map(_make, entries))
    made_up = tuple(
        str(entry.get("name", f"input {number}"))
        for number, (entry, value) in enumerate(zip(entries, inputs, strict=True), 1)
        if _is_integers(value)
    )
    return inputs, replace(step, made_up=made_up)


def _groups(task: Any, listed: _Listed | None, scratch: Path) -> list[Any]:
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
    return groups


def _watch_host_reads(observer: Observer) -> Any:
    """A context manager. Made-up values that host code reads may decide a grid or a size."""
    import torch

    class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if getattr(function, "__name__", "") in _READS and args and _is_integers(args[0]):
                observer.guessed |= owed.is_owed(args[0])
            return function(*args, **(kwargs or {}))

    return Watch()


def _is_integers(value: Any) -> bool:
    return hasattr(value, "untyped_storage") and is_integral(value)


def _listed(task_file: Path, choose: Choose) -> _Listed | None:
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
                cases.append((sum(map(_listed_elements, case["inputs"])), case))
            except (ValueError, KeyError, TypeError, AttributeError):
                if not cases:
                    return None  # Some other JSON file, which the task may know how to read.
                raise UserError(f'{path.name}:{number} is not a case with "inputs"') from None
    if not cases:
        return None
    index, is_pinned = choose([case["inputs"] for _, case in cases], [size for size, _ in cases])
    return _Listed(path, index + 1, len(cases), cases[index][1], is_pinned)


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
