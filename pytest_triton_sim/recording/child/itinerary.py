"""Which of a file's tests run, in what order and at what shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.recording.child import markers, variants, widening
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.tests import Test, id_of_test
from pytest_triton_sim.recording.job import IDEAL_ELEMENTS, Step
from pytest_triton_sim.recording.journal import Outcome, Run
from pytest_triton_sim.recording.standin import owed


class Itinerary:
    """Markers first; then unmarked tests, while they may still show something."""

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
            for index, (_, carriers) in enumerate(markers.marks_of(test)):
                # A marker's case is the first variant that is not skipped.
                for variant in carriers:
                    run = self._run_marked(test, variant, index, shrunk=0)
                    if run is None or run.outcome != "skipped":
                        break
        named = {owner for wanted in self._job.wanted.values() for owner in wanted.owners}
        # Tests that name the way to a kernel go first; the others may yet reach it unseen.
        for test in sorted(tests, key=lambda test: _owner(test[0]) not in named):
            self._explore(test)
        if not self._job.setup.host.device:
            self._widen([variant for test in tests for variant in test])

    def _explore(self, test: Test) -> None:
        journal = self._observer.journal
        settled = {
            launch.place
            for run in journal.runs
            for launch in run.recorded
            if launch.elements == IDEAL_ELEMENTS or _claims(run, launch.name)
        }
        launched = variants.largest_launches(journal.runs)
        owner = _owner(test[0])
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
            item = next((item for item in cheapest if _owner(item) in wanted.owners), None)
            for width in widening.WIDTHS:
                if item and wanted.eagerly and place not in variants.largest_launches(runs):
                    self._run_widened(item, width)

    def _run_widened(self, item: pytest.Function, width: int) -> None:
        if shape := widening.shape(item, width):
            note = f"widened to {_label(shape)}, as the test's own shapes do not launch this kernel"
            step = Step(
                id=f"{id_of_test(item)}[{_label(shape)}]",
                kind="test",
                test=item.nodeid,
                owner=_owner(item),
                shape=_sizes(item) | shape,
                widened=width,
                note=note,
            )
            with markers.reshaped(item, shape), owed.budget(widening.MAX_ELEMENTS):
                self._observer.run(step, lambda: self._execute(item))

    def _run_again(self, tests: list[Test], step: Step) -> None:
        for test in tests:
            for variant in (variant for variant in test if variant.nodeid == step.test):
                if step.widened:
                    self._run_widened(variant, step.widened)
                elif step.marker_index is None:
                    self._run_unmarked(variant)
                else:
                    self._run_marked(test, variant, step.marker_index, step.shrunk)

    def _run_marked(self, test: Test, item: pytest.Function, index: int, shrunk: int) -> Run | None:
        try:
            marker = markers.checked(markers.marks_of(test)[index][0], item)
        except UserError:
            return None  # The survey reports it.
        shape = marker.shape
        label = _label(shape)
        for _ in range(shrunk):
            shape = marker.halved(shape)
        step = Step(
            id=f"{id_of_test(item)}[{label}]" if shape else item.nodeid,
            kind="test",
            test=item.nodeid,
            owner=_owner(item),
            shape=shape or _sizes(item),
            marker=marker,
            marker_index=index,
            shrunk=shrunk,
        )
        with markers.reshaped(item, shape):
            return self._observer.run(step, lambda: self._execute(item))

    def _run_unmarked(self, item: pytest.Function) -> Run:
        step = Step(item.nodeid, "test", item.nodeid, _owner(item), _sizes(item))
        return self._observer.run(step, lambda: self._execute(item))


def _claims(run: Run, kernel: str) -> bool:
    marker = run.step.marker
    return marker is not None and (not marker.kernels or kernel in marker.kernels)


def _label(shape: dict[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in shape.items())


def _owner(item: pytest.Function) -> str:
    return id_of_test(item).split("::")[1]


def _sizes(item: pytest.Function) -> dict[str, Any]:
    def is_size(value: Any) -> bool:
        return all(map(is_size, value)) if isinstance(value, list | tuple) else type(value) is int

    return {key: value for key, value in markers.parameters(item).items() if is_size(value)}
