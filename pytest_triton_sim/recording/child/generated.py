"""Runs a generated operator as a driver: a `ModelNew`, with inputs from its own or a task file."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.describe import is_integral
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.child import script
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.policy.tests import choose_inputs, generated_step
from pytest_triton_sim.recording.steps import Step
from pytest_triton_sim.standin import taint
from pytest_triton_sim.system.files import write_atomically

_DTYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}
#: How host code gets at the values in a tensor.
_READS = ("item", "tolist", "numpy", "__int__", "__index__", "__float__", "nonzero", "unique")


class _Listing(NamedTuple):
    """The cases in the JSON Lines file `name`, with the elements of each."""

    name: str
    cases: list[dict[str, Any]]
    sizes: list[int]


def run(file: Path, name: str, observer: Observer) -> None:
    task_file = Path(observer.job.task_file or file)
    loaded: dict[str, Any] = {}

    def prepare() -> None:
        listing = _listing(task_file)
        operator = script.load(file, "generated_operator")
        task = operator if task_file == file else script.load(task_file, "generated_task")
        inputs, step = _inputs(task, listing, name, observer)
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
                    taint.mark(tensor)
                stack.enter_context(_watch_host_reads(observer))
            model(*inputs)

    if not observer.run(Step(name, "import"), prepare).broke:
        observer.run(loaded["step"], call)


def _inputs(task: Any, listing: _Listing | None, file: str, observer: Observer) -> tuple[Any, Step]:
    """The arguments to call the model with, and the step that says which case they are."""

    def choose(cases: Sequence[Any], sizes: list[int], kind: str, where: str) -> tuple[int, Step]:
        index, is_required = choose_inputs(file, cases, sizes, observer.job.required)
        kind = f"{'baseline' if is_required else 'smallest'}-{kind}"
        note = Note(kind, {"number": index + 1, "count": len(cases), "where": where})
        return index, replace(generated_step(file, cases[index], index + 1), note=note)

    step = case = None
    if listing is not None:
        listed = [each["inputs"] for each in listing.cases]
        index, step = choose(listed, listing.sizes, "listed-case", listing.name)
        case = listing.cases[index]
    if hasattr(task, "get_input_groups"):
        groups = _groups(task, case, listing and observer.journal.folder / listing.name)
        if not groups:
            raise UserError("get_input_groups() returned no case")
        index, own = choose(groups, list(map(_elements, groups)), "input-group", "")
        return groups[index], step if step and len(groups) == 1 else own
    if hasattr(task, "get_inputs"):
        inputs = task.get_inputs()
        return inputs, generated_step(file, inputs)
    if case is None or step is None:
        raise UserError(
            "ModelNew has no inputs: define get_inputs() or get_input_groups() in its file, "
            "or in a task file beside it, or list cases as JSON Lines in the task's .json file"
        )
    entries = case["inputs"]
    inputs = list(map(_make, entries))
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
        with contextlib.suppress(FileNotFoundError):
            return list(task.get_input_groups())
        task.__file__ = real
    return list(task.get_input_groups())


def _watch_host_reads(observer: Observer) -> Any:
    """A context that notes when host code reads made-up values, which may decide a grid."""
    import torch

    class HostReads(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if getattr(function, "__name__", "") in _READS and args and _is_integers(args[0]):
                observer.host_read_made_up |= taint.is_tainted(args[0])
            return function(*args, **(kwargs or {}))

    return HostReads()


def _is_integers(value: Any) -> bool:
    return hasattr(value, "untyped_storage") and is_integral(value)


def _listing(task_file: Path) -> _Listing | None:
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
