"""Collects kernels in place of tests, and turns their rows into pytest outcomes."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Generator
from pathlib import Path

import pytest

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import MEASURED, Kernel
from pytest_triton_sim.plugin import item_result
from pytest_triton_sim.plugin.item_result import REPORT_ATTRIBUTE, ItemResult
from pytest_triton_sim.plugin.items import KernelItem, OperatorModule
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import DISK_FAULTS, unwritable

_RESULT = pytest.StashKey[str]()


class Running:
    """The pytest plugin that collects and runs the items. Under xdist, each worker has one."""

    def __init__(self, scope: Scope, answer: Callable[[Kernel], str], folder: Path) -> None:
        """`answer` gives a kernel's result as JSON, and works in the `folder`."""
        self._scope = scope
        self._answer = answer
        self._folder = folder

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        # The scope has read the arguments. pytest would import them as test modules.
        arguments, session.config.args = session.config.args, []
        try:
            return (yield)
        finally:
            session.config.args = arguments

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.Session):
            return None
        selected = (kernel for kernel in self._scope.kernels if kernel.id in self._scope.selected)
        modules: list[pytest.Item | pytest.Collector] = [
            OperatorModule.from_parent(
                collector,
                path=self._scope.project.root / file,
                name=file,
                nodeid=file,
                kernels=list(kernels),
                run=self._run,
            )
            for file, kernels in itertools.groupby(selected, lambda kernel: kernel.file)
        ]
        return pytest.CollectReport(collector.nodeid, "passed", None, modules)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, KernelItem):
            return report
        if call.when == "call" and _RESULT in item.stash:
            setattr(report, REPORT_ATTRIBUTE, item.stash[_RESULT])
        if isinstance(report.longrepr, tuple):
            why = report.longrepr[2].removeprefix("Skipped: ")
            if _RESULT not in item.stash:  # A conftest has skipped it.
                why = f"excluded: {why}"
                item.user_properties.append(("triton_sim_status", "excluded"))
            # Point the skip at the kernel, and not at this file.
            report.longrepr = (str(item.path), item.kernel.line, f"Skipped: {why}")
        return report

    def _run(self, item: KernelItem) -> None:
        try:
            item.stash[_RESULT] = self._measure(item)
        except BaseException as error:
            _drop_arguments(error)
            raise
        result = item_result.parse(item.stash[_RESULT])
        if result.row is None or result.info is None:
            item.session.shouldfail = "triton-sim cannot go on"
            pytest.fail(str(result.fatal), pytrace=False)
        row = result.row
        item.user_properties += [
            ("triton_sim_status", row.status),
            ("triton_sim_backend", result.info.backend),
            ("triton_sim_soc", result.info.soc),
        ]
        if row.failures:
            pytest.fail("\n".join(filter(None, (*row.failures, row.reason))), pytrace=False)
        if row.status in ("failed", "timeout"):
            pytest.xfail(row.reason)
        if row.status not in MEASURED:
            pytest.skip(row.reason)

    def _measure(self, item: KernelItem) -> str:
        try:
            try:
                return self._answer(item.kernel)
            except OSError as error:
                if error.errno not in DISK_FAULTS:
                    raise
                raise unwritable(self._folder, error) from None
        except UserError as error:
            return codec.dumps(ItemResult(fatal=str(error)))


def _drop_arguments(error: BaseException | None) -> None:
    """Empty a traceback's frames. pytest would print their arguments, which hold every launch."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
