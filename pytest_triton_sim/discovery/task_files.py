"""Finds the task file of a generated operator: the file that defines its inputs."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_triton_sim.discovery.helpers import Helpers
from pytest_triton_sim.discovery.reach import Reach

_INPUT_FUNCTIONS = frozenset({"get_inputs", "get_input_groups"})
_IMPLEMENTATION_SUFFIX = re.compile(
    r"_(triton(_ascend)?(_impl|_baseline|_optimized)?|optimized(_code)?|generated(_code)?|impl)"
    r"(_best)?$"
)


def find_task_file(file: Path, reach: Reach, helpers: Helpers) -> Path | None:
    """The file with the inputs for the `ModelNew` in `file`, which may be that file itself."""
    defined = reach.defined
    if defined(file) & _INPUT_FUNCTIONS:
        return file
    stem = _IMPLEMENTATION_SUFFIX.sub("", file.stem)
    names = [stem + suffix for suffix in ("_torch", "", "_task")]
    for name in names:
        path = file.with_name(f"{name}.py")
        if path != file and path.is_file():
            return path
    neighbours = [
        path
        for path in file.parent.glob("*.py")
        if defined(path) & _INPUT_FUNCTIONS and "ModelNew" not in defined(path)
    ]
    if len(neighbours) == 1:
        return neighbours[0]
    # Benchmarks keep their tasks in a tree of their own, under the same names.
    for name in names:
        for path in helpers.nearest_named(name, file):
            if "Model" in defined(path) and "ModelNew" not in defined(path):
                return path
    return None
