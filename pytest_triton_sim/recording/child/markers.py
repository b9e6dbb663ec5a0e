"""Reads the markers of collected tests, and gives a test its marker's shape."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim import marker as markers
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.files import relative
from pytest_triton_sim.marker import Marker
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.journal import Marked


def survey(tests: list[list[pytest.Function]], observer: Observer) -> None:
    root, journal = Path(observer.job.setup.root), observer.journal
    for variants in tests:
        first = variants[0]
        file = first.path.resolve()
        where = f"{relative(file, root)}:{(first.location[1] or 0) + 1}: {first.originalname}"
        for mark in first.iter_markers():
            if mark.name != markers.NAME and _is_misspelt(mark.name, first.config):
                journal.write(
                    problem=f"{where}: no marker {mark.name!r}; did you mean 'triton_sim'?"
                )
        for mark, carriers in marks_of(variants):
            try:
                marker = checked(mark, carriers[0])
            except UserError as error:
                journal.write(problem=f"{where}: wrong triton_sim marker: {error}")
            else:
                journal.write(marked=Marked(str(file), where, marker.kernels))


def marks_of(variants: list[pytest.Function]) -> list[tuple[pytest.Mark, list[pytest.Function]]]:
    """Each marker of a test, as read from the top, with the variants that carry it."""
    found: dict[str, tuple[pytest.Mark, list[pytest.Function]]] = {}
    for variant in variants:
        for mark in reversed(list(variant.iter_markers(markers.NAME))):
            # By text, since a conftest makes a new marker for each variant.
            found.setdefault(repr(mark), (mark, []))[1].append(variant)
    return list(found.values())


def checked(mark: pytest.Mark, item: pytest.Function) -> Marker:
    marker = markers.read(mark.args, mark.kwargs)
    known = {*parameters(item), *_defaulted(item)}
    for key in marker.shape:
        if key not in known:
            raise UserError(
                f"shape key {key!r} is no parametrized or defaulted argument of the test"
                + markers.suggest(key, known)
            )
    return marker


def parameters(item: pytest.Function) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


@contextlib.contextmanager
def reshaped(item: pytest.Function, shape: Mapping[str, Any]) -> Iterator[None]:
    values = parameters(item)
    before = dict(values)
    defaults = {key: value for key, value in shape.items() if key not in values}
    values.update({key: value for key, value in shape.items() if key in values})
    if defaults:
        item.obj = _with_defaults(item.obj, defaults)
    try:
        yield
    finally:
        values.update(before)
        if defaults:
            item.obj = None  # pytest looks the function up again.


def _with_defaults(function: Any, defaults: dict[str, Any]) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **(kwargs | defaults))

    return call


def _defaulted(item: pytest.Function) -> list[str]:
    signature = inspect.signature(item.function)
    return [name for name, p in signature.parameters.items() if p.default is not p.empty]


def _is_misspelt(name: str, config: pytest.Config) -> bool:
    registered = {line.split(":")[0].split("(")[0].strip() for line in config.getini("markers")}
    return name not in registered and markers.resembles(name)
