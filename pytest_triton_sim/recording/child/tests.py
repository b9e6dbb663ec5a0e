"""Collects and runs pytest and unittest tests."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.job import Step, is_chosen
from pytest_triton_sim.recording.journal import Outcome

#: The variants of one test function.
Test = list[pytest.Function]


class Tests:
    """A plugin as well, to hear how imports and tests end."""

    def __init__(self, session: pytest.Session, observer: Observer) -> None:
        self._session = session
        self._observer = observer
        self._job = observer.job
        self._file: Path | None = None
        self._verdict: tuple[Outcome, str] | None = None
        self._collected: list[pytest.Item] = []
        #: The tests of the latest file that options or conftests deselected.
        self.switched_off: list[Test] = []

    def collect(self, file: Path, name: str) -> list[Test]:
        tests: list[Test] = []
        self.switched_off = []

        def body() -> tuple[Outcome, str] | None:
            self._file, self._verdict, self._collected = file.resolve(), None, []
            kept = self._session.perform_collect([_collectable(file)])
            tests.extend(self._grouped(kept))
            off = set(self._collected) - set(kept)
            self.switched_off = self._grouped(item for item in self._collected if item in off)
            if self._job.only and not (tests or self.switched_off) and self._verdict is None:
                self._observer.journal.write(problem=f"no test matches {name}::{self._job.only[0]}")
            return self._verdict

        self._observer.run(Step(name, "import"), body)
        return tests

    def execute(self, item: pytest.Function) -> tuple[Outcome, str] | None:
        self._verdict, budgets = None, _budgets(item)
        try:
            # With the module as the next item, its fixtures stay up for whichever test follows.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))
        finally:
            os.chdir(self._job.setup.cwd)
        if _budgets(item) > budgets:
            self._observer.journal.write(
                problem=f"{id_of_test(item)} got a max_cycles while it ran, too late to be "
                "checked; add the marker as a decorator, or in pytest_collection_modifyitems"
            )
        if self._verdict and self._verdict[0] != "skipped":
            _release_failure()
        return self._verdict

    def _grouped(self, items: Iterable[object]) -> list[Test]:
        tests: dict[str, Test] = {}
        for item in items:
            if isinstance(item, pytest.Function) and is_chosen(item.nodeid, self._job.only):
                tests.setdefault(id_of_test(item), []).append(item)
        return list(tests.values())

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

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


def _budgets(item: pytest.Function) -> int:
    return sum("max_cycles" in mark.kwargs for mark in item.iter_markers(marker.NAME))


def _release_failure() -> None:
    """pytest keeps the last traceback for a debugger, and with it the test's tensors."""
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    gc.collect()


def _collectable(file: Path) -> str:
    """pytest reads brackets in an argument as parameters, so stop at a folder above them."""
    path = Path(os.path.relpath(file))
    return str(next(above for above in (path, *path.parents) if "[" not in str(above)))


def id_of_test(item: pytest.Function) -> str:
    return item.nodeid.removesuffix(item.name) + item.originalname


def owner_of(item: pytest.Function) -> str:
    """The top-level function or class that a test is part of."""
    return id_of_test(item).split("::")[1]
