"""pytest and unittest tests as drivers."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.recording.child import markers, variants
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.job import IDEAL_ELEMENTS, Step
from pytest_triton_sim.recording.journal import Outcome, Run

#: The variants of one test function.
Test = list[pytest.Function]


class Tests:
    """Collects and runs tests. It is a plugin as well, to hear how they end."""

    def __init__(self, session: pytest.Session, observer: Observer) -> None:
        self._session = session
        self._observer = observer
        self._job = observer.job
        self._file: Path | None = None
        self._verdict: tuple[Outcome, str] | None = None

    def collect(self, file: Path, name: str) -> list[Test]:
        tests: dict[str, Test] = {}

        def body() -> tuple[Outcome, str] | None:
            self._file, self._verdict = file.resolve(), None
            for item in self._session.perform_collect([_collectable(file)]):
                if isinstance(item, pytest.Function) and self._is_selected(item):
                    tests.setdefault(_test_id(item), []).append(item)
            if self._job.only and not tests and self._verdict is None:
                self._observer.journal.write(problem=f"no test matches {name}::{self._job.only[0]}")
            return self._verdict

        self._observer.run(Step(name, "import"), body)
        return list(tests.values())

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

    def _run_again(self, tests: list[Test], step: Step) -> None:
        for test in tests:
            for variant in (variant for variant in test if variant.nodeid == step.test):
                if step.marker_index is None:
                    self._run_unmarked(variant)
                else:
                    self._run_marked(test, variant, step.marker_index, step.shrunk)

    def _run_marked(self, test: Test, item: pytest.Function, index: int, shrunk: int) -> Run | None:
        try:
            marker = markers.checked(markers.marks_of(test)[index][0], item)
        except UserError:
            return None  # The survey reports it.
        shape = marker.shape
        label = ",".join(f"{key}={value}" for key, value in shape.items())
        for _ in range(shrunk):
            shape = marker.halved(shape)
        step = Step(
            id=f"{_test_id(item)}[{label}]" if shape else item.nodeid,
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

    def _execute(self, item: pytest.Function) -> tuple[Outcome, str] | None:
        self._verdict = None
        try:
            # With the module as the next item, its fixtures stay up for whichever test follows.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))
        finally:
            os.chdir(self._job.setup.cwd)
        if self._verdict and self._verdict[0] != "skipped":
            _release_failure()
        return self._verdict

    def _is_selected(self, item: pytest.Function) -> bool:
        inside = item.nodeid.partition("::")[2]
        return not self._job.only or any(
            inside == chosen or inside.startswith((f"{chosen}[", f"{chosen}::"))
            for chosen in self._job.only
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        assert self._file is not None
        return None if self._file.is_relative_to(collection_path.resolve()) else True

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo is not None:
            self._verdict = self._verdict or self._observer.explain(call.excinfo.value)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note_skip(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._note_skip(report)
        return report

    def _note_skip(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.skipped and self._verdict is None:
            if isinstance(report.longrepr, tuple):
                self._verdict = "skipped", report.longrepr[2].removeprefix("Skipped: ")
            else:
                self._verdict = "xfailed", getattr(report, "wasxfail", "")


def _release_failure() -> None:
    """pytest keeps the last traceback for a debugger, and with it the test's tensors."""
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    gc.collect()


def _collectable(file: Path) -> str:
    """pytest reads brackets in an argument as parameters, so stop at a folder above them."""
    path = Path(os.path.relpath(file))
    return str(next(above for above in (path, *path.parents) if "[" not in str(above)))


def _claims(run: Run, kernel: str) -> bool:
    marker = run.step.marker
    return marker is not None and (not marker.kernels or kernel in marker.kernels)


def _test_id(item: pytest.Function) -> str:
    return item.nodeid.removesuffix(item.name) + item.originalname


def _owner(item: pytest.Function) -> str:
    return _test_id(item).split("::")[1]


def _sizes(item: pytest.Function) -> dict[str, Any]:
    def is_size(value: Any) -> bool:
        return all(map(is_size, value)) if isinstance(value, list | tuple) else type(value) is int

    return {key: value for key, value in markers.parameters(item).items() if is_size(value)}
