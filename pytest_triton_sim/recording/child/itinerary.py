"""Which of a file's tests run, in what order and at what shapes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from pytest_triton_sim.discovery.marker import Marker
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.recording.child import identity, markers, variants, widening
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.tests import Test, id_of_test, owner_of
from pytest_triton_sim.recording.job import IDEAL_ELEMENTS, Pin, Step
from pytest_triton_sim.recording.journal import Outcome, Run
from pytest_triton_sim.standin import owed


class Itinerary:
    """Markers first; then unmarked tests, while they may show something; then a baseline's."""

    def __init__(
        self, observer: Observer, execute: Callable[[pytest.Function], tuple[Outcome, str] | None]
    ) -> None:
        self._observer = observer
        self._job = observer.job
        self._execute = execute

    def run(self, tests: list[Test]) -> None:
        if self._job.step is not None:
            self._run_again(tests, self._job.step)
            return
        for test in tests:
            for index, (mark, carriers) in enumerate(markers.marks_of(test)):
                with contextlib.suppress(UserError):  # The survey reports a wrong marker.
                    self._run_marker(markers.checked(mark, carriers[0]), index, carriers)
        named = {owner for wanted in self._job.wanted.values() for owner in wanted.owners}
        # Tests that name the way to a kernel go first; the others may yet reach it unseen.
        for test in sorted(tests, key=lambda test: owner_of(test[0]) not in named):
            self._explore(test)
        if not self._job.setup.host.device:
            self._widen([variant for test in tests for variant in test])
        # Last, so that a baseline changes nothing about the search for other kernels.
        for pin in self._job.pins:
            self._run_pinned(tests, pin)

    def _run_marker(self, marker: Marker, index: int, carriers: Test) -> None:
        """Run the first variant that is not skipped. Under a budget, run them all."""
        done: list[dict[str, Any]] = []
        for variant in carriers:
            rest = {k: v for k, v in markers.parameters(variant).items() if k not in marker.shape}
            if marker.shape and any(_identical(rest, each) for each in done):
                continue
            # Later variants add to the id what tells them from the first.
            first = done[0] if done else rest
            differing = identity.parameters(
                {k: v for k, v in rest.items() if v is not first.get(k)}
            )
            label = _label(marker.shape | differing)
            id = f"{id_of_test(variant)}[{label}]" if marker.shape else variant.nodeid
            run = self._run_marked(variant, id, marker, index, shrunk=0)
            if run.outcome != "skipped":
                done.append(rest)
                if marker.max_cycles is None or run.outcome != "passed":
                    return

    def _run_pinned(self, tests: list[Test], pin: Pin) -> None:
        if any(pin.matches(run.step) for run in self._observer.journal.runs):
            return
        items = [i for test in tests if pin.id.startswith(id_of_test(test[0])) for i in test]
        items.sort(key=lambda item: (item.nodeid != pin.id, variants.cost(item)))
        if item := next((item for item in items if pin.matches(_step(item))), None):
            self._run_unmarked(item)
        elif not (pin.driver and pin.driver.marked):
            for item, width in itertools.product(items, widening.WIDTHS):
                if (step := _widened(item, width)) and pin.matches(step):
                    self._run_widened(item, width)
                    return

    def _explore(self, test: Test) -> None:
        journal = self._observer.journal
        settled = {
            launch.place
            for run in journal.runs
            for launch in run.recorded
            if launch.elements == IDEAL_ELEMENTS or _claims(run, launch.name)
        }
        launched = variants.largest_launches(journal.runs)
        owner = owner_of(test[0])
        own = {
            place: wanted for place, wanted in self._job.wanted.items() if owner in wanted.owners
        }
        unmarked = [variant for variant in test if not variant.get_closest_marker("triton_sim")]
        if any(place not in settled for place in own):
            sought = [place for place, wanted in own.items() if wanted.eagerly]
            variants.explore(unmarked, sought, journal, self._run_unmarked)
        elif any(place not in launched for place in self._job.wanted):
            variants.explore(unmarked, (), journal, self._run_unmarked)

    def _widen(self, items: list[pytest.Function]) -> None:
        runs = self._observer.journal.runs
        worked = {r.step.test for r in runs if r.recorded and not (r.step.marker or r.step.widened)}
        cheapest = sorted((item for item in items if item.nodeid in worked), key=variants.cost)
        for place, wanted in self._job.wanted.items():
            item = next((item for item in cheapest if owner_of(item) in wanted.owners), None)
            for width in widening.WIDTHS:
                if item and wanted.eagerly and place not in variants.largest_launches(runs):
                    self._run_widened(item, width)

    def _run_widened(self, item: pytest.Function, width: int) -> None:
        if step := _widened(item, width):
            shape = widening.shape(item, width)
            with markers.reshaped(item, shape), owed.budget(widening.MAX_ELEMENTS):
                self._observer.run(step, lambda: self._execute(item))

    def _run_again(self, tests: list[Test], step: Step) -> None:
        for test in tests:
            for variant in (variant for variant in test if variant.nodeid == step.test):
                if step.widened:
                    self._run_widened(variant, step.widened)
                elif (index := step.marker_index) is None:
                    self._run_unmarked(variant)
                else:
                    marker = markers.checked(markers.marks_of(test)[index][0], variant)
                    self._run_marked(variant, step.id, marker, index, step.shrunk)

    def _run_marked(
        self, item: pytest.Function, id: str, marker: Marker, index: int, shrunk: int
    ) -> Run:
        shape = marker.shape
        for _ in range(shrunk):
            shape = marker.halved(shape)
        step = replace(
            _step(item, marker.shape),
            id=id,
            shape=shape or _sizes(item),
            marker=marker,
            marker_index=index,
            shrunk=shrunk,
        )
        with markers.reshaped(item, shape):
            return self._observer.run(step, lambda: self._execute(item))

    def _run_unmarked(self, item: pytest.Function) -> Run:
        return self._observer.run(_step(item), lambda: self._execute(item))


def _step(item: pytest.Function, shape: dict[str, Any] | None = None) -> Step:
    """The step that runs a variant, with `shape` in place of its own arguments."""
    return Step(
        id=item.nodeid,
        kind="test",
        test=item.nodeid,
        owner=owner_of(item),
        shape=_sizes(item) | (shape or {}),
        function=id_of_test(item),
        parameters=identity.parameters(markers.parameters(item) | (shape or {})),
        digest=identity.digest(item.function),
    )


def _widened(item: pytest.Function, width: int) -> Step | None:
    if not (shape := widening.shape(item, width)):
        return None
    label = _label(shape)
    note = f"widened to {label}, as the test's own shapes do not launch this kernel"
    return replace(_step(item, shape), id=f"{id_of_test(item)}[{label}]", widened=width, note=note)


def _identical(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """By identity, as parameters such as tensors cannot be compared."""
    return one.keys() == other.keys() and all(one[key] is other[key] for key in one)


def _claims(run: Run, kernel: str) -> bool:
    marker = run.step.marker
    return marker is not None and (not marker.kernels or kernel in marker.kernels)


def _label(shape: dict[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in shape.items())


def _sizes(item: pytest.Function) -> dict[str, Any]:
    def is_size(value: Any) -> bool:
        return all(map(is_size, value)) if isinstance(value, list | tuple) else type(value) is int

    return {key: value for key, value in markers.parameters(item).items() if is_size(value)}
