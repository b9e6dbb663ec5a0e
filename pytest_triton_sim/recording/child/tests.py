"""Collects pytest and unittest tests, lists them for the policy, and runs the steps it gives."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

from pytest_triton_sim.discovery import marker
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.child import expected_errors, markers
from pytest_triton_sim.recording.child.markers import Items, id_of_test, id_of_variant
from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.job import is_chosen
from pytest_triton_sim.recording.policy import carry_out, identity, verifying
from pytest_triton_sim.recording.policy import tests as policy
from pytest_triton_sim.recording.policy.variants import Variant
from pytest_triton_sim.recording.steps import Ending, ListedTest, Step, StepRun, Want


class PytestRunner:
    """Imports test files and runs their tests. It is a plugin as well, to hear how they end."""

    def __init__(self, session: pytest.Session, observer: Observer) -> None:
        self._session = session
        self._observer = observer
        self._job = observer.job
        #: The file that is being collected and the folders above it, by both their spellings.
        self._wanted: set[Path] = set()
        self._ending: Ending | None = None
        self._collected: list[pytest.Item] = []

    def collect(self, file: Path, name: str) -> list[Items]:
        """Imports a file, and returns the tests that options and conftests leave switched on."""
        tests: list[Items] = []

        def body() -> Ending | None:
            self._ending, self._collected = None, []
            self._wanted = {
                above for each in (file, file.resolve()) for above in (each, *each.parents)
            }
            kept = set(items := self._session.perform_collect([_collectable(file)]))
            tests.extend(self._group_variants(items))
            off = self._group_variants(item for item in self._collected if item not in kept)
            markers.note_switched_off(tests, off, self._observer)
            if self._job.only and not (tests or off) and self._ending is None:
                self._observer.journal.write(problem=f"no test matches {name}::{self._job.only[0]}")
            return self._ending

        self._observer.run(Step(name, "import"), body)
        return tests

    def run(self, tests: list[Items]) -> None:
        job, listed = self._job, list(map(_describe_test, tests))
        items = {id_of_variant(item): item for test in reversed(tests) for item in reversed(test)}
        for first, *others in (test.variants for test in listed):
            entry = ListedTest(first.function, first.owner, 1 + len(others))
            if entry not in self._observer.journal.listed:
                self._observer.journal.write(listed=entry)

        def runs_for(want: Want) -> list[StepRun]:
            runs: list[StepRun] = []

            def perform(step: Step) -> StepRun:
                runs.append(self._run_step(step, items[step.test or ""]))
                return runs[-1]

            if want.steps:
                carry_out(verifying.steps_for(want, listed, job.experiment), perform)
            elif job.step is None:
                carry_out(policy.steps_for(want, listed, not job.setup.device), perform)
            else:
                carry_out(policy.repeated_step(listed, job.step), perform)
            return runs

        self._observer.serve(runs_for)

    def _run_step(self, step: Step, item: pytest.Function) -> StepRun:
        expects_failure = expected_errors.is_expected_to_fail(item)
        step = replace(step, digest=_digest(item.function), expects_failure=expects_failure)
        with _reshaped(item, step.shape), _work_budget(step):
            return self._observer.run(step, lambda: self._execute(item))

    def _execute(self, item: pytest.Function) -> Ending | None:
        self._ending, budgets = None, _count_budgets(item)
        try:
            # With the module as the next item, its fixtures stay up for whichever test follows.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))
        finally:
            os.chdir(self._job.setup.cwd)
        if _count_budgets(item) > budgets:
            self._observer.journal.write(
                problem=f"{id_of_test(item)} got a max_cycles while it ran, too late to be "
                "checked; add the marker as a decorator, or in pytest_collection_modifyitems"
            )
        if self._ending and self._ending.outcome != "skipped":
            _release_failure()
        return self._ending

    def _group_variants(self, items: Iterable[object]) -> list[Items]:
        tests: dict[str, Items] = {}
        for item in items:
            if isinstance(item, pytest.Function) and is_chosen(item.nodeid, self._job.only):
                tests.setdefault(id_of_test(item), []).append(item)
        return list(tests.values())

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if collection_path in self._wanted else True

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo is not None:
            self._ending = self._ending or self._observer.explain(call.excinfo.value)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note_skip(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._note_skip(report)
        return report

    def _note_skip(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.skipped and self._ending is None:
            if isinstance(report.longrepr, tuple):
                self._ending = Ending("skipped", report.longrepr[2].removeprefix("Skipped: "))
            else:
                self._ending = Ending("xfailed", getattr(report, "wasxfail", ""))


def _describe_test(items: Items) -> policy.CollectedTest:
    """A test as plain data."""
    function, owner = id_of_test(items[0]), markers.owner_of(items[0])
    signature = tuple(inspect.signature(items[0].function).parameters)
    variants = {}
    for item in items:
        arguments, is_marked = markers.arguments(item), bool(item.get_closest_marker(marker.NAME))
        variants[item] = Variant(
            id_of_variant(item), function, owner, arguments, signature, is_marked
        )
    valid = {
        index: (each, [variants[item] for item in bearers])
        for index, (each, bearers) in enumerate(markers.markers_of(items))
        if isinstance(each, marker.Marker)  # The survey reports a wrong one.
    }
    return policy.CollectedTest(list(variants.values()), valid)


@functools.cache
def _digest(function: Any) -> str | None:
    with contextlib.suppress(OSError, SyntaxError, TypeError):
        known = getattr(inspect.unwrap(function), "__globals__", {})
        return identity.digest(inspect.getsource(function), known)
    return None


@contextlib.contextmanager
def _reshaped(item: pytest.Function, shape: Mapping[str, Any]) -> Iterator[None]:
    """Gives a test `shape` in place of its parametrized and defaulted arguments."""
    values = markers.arguments(item)
    if defaults := {key: value for key, value in shape.items() if key not in values}:
        function = item.obj
        item.obj = functools.wraps(function)(lambda *a, **given: function(*a, **(given | defaults)))
    try:
        with mock.patch.dict(values, {key: shape[key] for key in shape if key in values}):
            yield
    finally:
        if defaults:
            item.obj = None  # pytest looks the function up again.


def _work_budget(step: Step) -> contextlib.AbstractContextManager[None]:
    if not step.widened:
        return contextlib.nullcontext()
    from pytest_triton_sim.standin import watch

    return watch.budget(LIMITS.max_widened_work)


def _count_budgets(item: pytest.Function) -> int:
    return sum("max_cycles" in mark.kwargs for mark in item.iter_markers(marker.NAME))


def _release_failure() -> None:
    """Frees a failed test's tensors, which pytest keeps in the last traceback for a debugger."""
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    gc.collect()


def _collectable(file: Path) -> str:
    """The file, or a folder above any brackets in its path, which pytest reads as parameters."""
    path = Path(os.path.relpath(file))
    return str(next(above for above in (path, *path.parents) if "[" not in str(above)))
