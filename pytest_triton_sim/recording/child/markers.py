"""Reads the markers of collected tests: for the policy, and to list them all in a *survey*."""

from __future__ import annotations

import inspect
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.discovery import marker as markers
from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.steps import FoundMarker, SwitchedOffTest
from pytest_triton_sim.system.files import relative

#: The variants of one test function.
Items = list[pytest.Function]


def survey(tests: list[Items], observer: Observer) -> None:
    """Tells the parent of each marker, and of each one that is wrong."""
    root, journal = Path(observer.job.setup.root), observer.journal
    for variants in tests:
        first = variants[0]
        file = first.path.resolve()
        where = f"{relative(file, root)}:{(first.location[1] or 0) + 1}: {first.originalname}"
        for mark in first.iter_markers():
            if mark.name != markers.NAME and _is_misspelt(mark.name, first.config):
                problem = f"no marker {mark.name!r}; did you mean 'triton_sim'?"
                journal.write(problem=f"{where}: {problem}")
        for index, (marker, _) in enumerate(markers_of(variants)):
            if isinstance(marker, UserError):
                journal.write(problem=f"{where}: wrong triton_sim marker: {marker}")
            else:
                test, budget = id_of_test(first), marker.max_cycles
                found = FoundMarker(
                    str(file), where, marker.kernels, test, index, budget, bool(marker.shape)
                )
                journal.write(marker=found)


def note_switched_off(tests: list[Items], switched_off: list[Items], observer: Observer) -> None:
    """Tells the parent which tests stay off, and which budgets no other variant carries."""
    live = {id_of_test(test[0]): _by_marker(test).keys() for test in tests}
    for test in switched_off:
        function = id_of_test(test[0])
        budgets = {
            key[-1] or function: None
            for key, (mark, _) in _by_marker(test).items()
            if mark.kwargs.get("max_cycles") is not None and key not in live.get(function, ())
        }
        observer.journal.write(switched_off=SwitchedOffTest(owner_of(test[0]), tuple(budgets)))


def markers_of(variants: Items) -> list[tuple[Marker | UserError, Items]]:
    """Each marker of a test or its fault, as read from the top, with the variants that bear it."""
    return [(_checked(mark, items[0]), items) for mark, items in _by_marker(variants).values()]


def id_of_variant(item: pytest.Function) -> str:
    """The node id, with the path that pytest leaves out for a file outside the rootdir."""
    if item.path.is_relative_to(root := item.config.rootpath):
        return item.nodeid
    return f"{relative(item.path.resolve(), root.resolve())}::{item.nodeid.partition('::')[2]}"


def id_of_test(item: pytest.Function) -> str:
    return id_of_variant(item).removesuffix(item.name) + item.originalname


def owner_of(item: pytest.Function) -> str:
    """The top-level function or class that a test is part of."""
    return id_of_test(item).split("::")[1]


def arguments(item: pytest.Function) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _by_marker(variants: Items) -> dict[tuple[str, int, str], tuple[pytest.Mark, Items]]:
    """Groups variants by the text of each marker, since a conftest makes a new one for each.

    Equal ones are told apart by their order, and those of a `pytest.param` by their variant.
    """
    found: dict[tuple[str, int, str], tuple[pytest.Mark, Items]] = {}
    for variant in variants:
        own = variant.callspec.marks if hasattr(variant, "callspec") else ()
        seen: Counter[str] = Counter()
        for mark in reversed(list(variant.iter_markers(markers.NAME))):
            text = repr(mark)
            seen[text] += 1
            is_own = any(mark is each for each in own)
            key = text, seen[text], variant.nodeid if is_own else ""
            found.setdefault(key, (mark, []))[1].append(variant)
    return found


def _checked(mark: pytest.Mark, item: pytest.Function) -> Marker | UserError:
    try:
        marker = markers.read(mark.args, mark.kwargs)
    except UserError as error:
        return error
    parameters = inspect.signature(item.function).parameters.values()
    known = {*arguments(item), *(p.name for p in parameters if p.default is not p.empty)}
    for key in (key for key in marker.shape if key not in known):
        problem = f"shape key {key!r} is no parametrized or defaulted argument of the test"
        return UserError(problem + markers.suggest(key, known))
    return marker


def _is_misspelt(name: str, config: pytest.Config) -> bool:
    registered = {line.split(":")[0].split("(")[0].strip() for line in config.getini("markers")}
    return name not in registered and markers.resembles(name)
