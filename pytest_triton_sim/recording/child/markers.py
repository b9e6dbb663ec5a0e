"""Reads the markers of collected tests, and gives a test its marker's shape."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.discovery import marker as markers
from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.tests import Test, id_of_test, owner_of
from pytest_triton_sim.recording.journal import Marked, SwitchedOff
from pytest_triton_sim.system.files import relative


def survey(tests: list[Test], switched_off: list[Test], observer: Observer) -> None:
    note_switched_off(tests, switched_off, observer)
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
        for index, (mark, carriers) in enumerate(marks_of(variants)):
            try:
                marker = checked(mark, carriers[0])
            except UserError as error:
                journal.write(problem=f"{where}: wrong triton_sim marker: {error}")
            else:
                test, budget = id_of_test(first), marker.max_cycles
                journal.write(marked=Marked(str(file), where, marker.kernels, test, index, budget))


def note_switched_off(tests: list[Test], switched_off: list[Test], observer: Observer) -> None:
    """Tell the parent which tests stay off, and which budgets no other variant carries."""
    live = {id_of_test(test[0]): _by_marker(test).keys() for test in tests}
    for test in switched_off:
        function = id_of_test(test[0])
        budgets = {
            key[-1] or function: None
            for key, (mark, _) in _by_marker(test).items()
            if mark.kwargs.get("max_cycles") is not None and key not in live.get(function, ())
        }
        observer.journal.write(switched_off=SwitchedOff(owner_of(test[0]), tuple(budgets)))


def marks_of(variants: Test) -> list[tuple[pytest.Mark, Test]]:
    """Each marker of a test, as read from the top, with the variants that carry it."""
    return list(_by_marker(variants).values())


def _by_marker(variants: Test) -> dict[tuple[str, int, str], tuple[pytest.Mark, Test]]:
    """Markers go by their text, since a conftest makes a new one for each variant.

    Equal ones are told apart by their order, and those of a `pytest.param` by their variant.
    """
    found: dict[tuple[str, int, str], tuple[pytest.Mark, Test]] = {}
    for variant in variants:
        own = variant.callspec.marks if hasattr(variant, "callspec") else ()
        seen: Counter[str] = Counter()
        for mark in reversed(list(variant.iter_markers(markers.NAME))):
            text = repr(mark)
            seen[text] += 1
            key = text, seen[text], variant.nodeid * any(mark is each for each in own)
            found.setdefault(key, (mark, []))[1].append(variant)
    return found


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
