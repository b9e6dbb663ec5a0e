"""Finds the files that define a generated operator's inputs and its `Model`."""

from __future__ import annotations

import re
from collections.abc import Iterator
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
    if beside := next(_named_beside(file), None):
        return beside
    neighbours = [
        path
        for path in file.parent.glob("*.py")
        if defined(path) & _INPUT_FUNCTIONS and "ModelNew" not in defined(path)
    ]
    if len(neighbours) == 1:
        return neighbours[0]
    return next(_named_elsewhere(file, reach, helpers), None)


def find_model_file(
    file: Path, task_file: Path | None, reach: Reach, helpers: Helpers
) -> Path | None:
    """The file with the `Model` for the `ModelNew` in `file`. That may have copied its inputs."""
    nearby = filter(None, (task_file, file, *_named_beside(file)))
    found = next((path for path in nearby if "Model" in reach.defined(path)), None)
    return found or next(_named_elsewhere(file, reach, helpers), None)


def _names(file: Path) -> list[str]:
    stem = _IMPLEMENTATION_SUFFIX.sub("", file.stem)
    return [stem + suffix for suffix in ("_torch", "", "_task")]


def _named_beside(file: Path) -> Iterator[Path]:
    paths = (file.with_name(f"{name}.py") for name in _names(file))
    return (path for path in paths if path != file and path.is_file())


def _named_elsewhere(file: Path, reach: Reach, helpers: Helpers) -> Iterator[Path]:
    """Benchmarks keep their tasks in a tree of their own, under the same names."""
    for name in _names(file):
        for path in helpers.nearest_named(name, file):
            if "Model" in reach.defined(path) and "ModelNew" not in reach.defined(path):
                yield path
