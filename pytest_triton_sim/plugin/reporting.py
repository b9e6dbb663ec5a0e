"""Gathers the items' results, applies the gate and reports. Under xdist, the controller does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pytest

from pytest_triton_sim import reports
from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.operators import fullest
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate import allowances, obligations, verdict
from pytest_triton_sim.history import store as history_store
from pytest_triton_sim.history.tried import without_tried_advice
from pytest_triton_sim.history.versions import History
from pytest_triton_sim.model import (
    SCHEMA,
    Drivers,
    Gate,
    Kernel,
    KernelResult,
    Operator,
    Report,
    Status,
)
from pytest_triton_sim.plugin import item_result
from pytest_triton_sim.plugin.baselines import StoredBaseline
from pytest_triton_sim.plugin.conftest_errors import describe_error
from pytest_triton_sim.plugin.item_result import REPORT_ATTRIBUTE, BackendInfo, ItemResult
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.reports import destinations, store, terminal
from pytest_triton_sim.workspace.folders import make_root


class Reporting:
    """The pytest plugin that turns test reports into the run's `Report` and its exit status."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        scope: Scope,
        baseline: StoredBaseline | None,
        info: BackendInfo | None,
    ) -> None:
        self._config = config
        self._settings = settings
        self._scope = scope
        self._baseline = baseline
        self._info = info
        self._selected = set(scope.selected)
        self._results: dict[str, ItemResult] = {}
        self._operators: list[Operator] = []
        #: The status and reason of each item that ended without a result, by kernel id.
        self._unmeasured: dict[str, tuple[Status, str]] = {}
        self._report: Report | None = None
        self._errors: list[str] = []
        self._warnings: list[str] = []
        # Read now: `log_cli` raises the verbosity later, for its own output.
        self._verbose = config.get_verbosity() > 0

    def finished_results(self) -> dict[str, ItemResult]:
        """The result of each selected kernel, unless the run did not get through them all."""
        if self._report is None or self._report.interrupted:
            return {}
        return self._results if self._selected <= {*self._results, *self._unmeasured} else {}

    def write_placeholders(self) -> None:
        """Write interrupted reports now, so that a killed run leaves no earlier run's report."""
        for kind, path in self._settings.reports:
            is_baseline = destinations.is_baseline(kind, path, self._settings.baseline)
            if not is_baseline and not destinations.is_stream(path):
                reports.write(kind, path, self._build_report(interrupted=True))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected = {item.nodeid for item in session.items}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._selected = set(map(self._kernel_id, ids))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        id = self._kernel_id(report.nodeid)
        data = getattr(report, REPORT_ATTRIBUTE, None)
        if data is not None:
            self._results[id] = item_result.parse(data)
            self._operators += self._results[id].operators
        elif report.skipped:
            why = report.longrepr[2] if isinstance(report.longrepr, tuple) else "excluded: xfail"
            self._unmeasured[id] = "excluded", why.removeprefix("Skipped: ")
        elif report.failed:
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", report.longrepr)
            self._unmeasured[id] = "missing", f"missing: {' '.join(str(crash).split())[:200]}"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.option.collectonly:
            self._errors += self._scope.problems
            passed = not self._errors
        else:
            report = self._build_report(session.exitstatus == pytest.ExitCode.INTERRUPTED)
            history = self._add_to_history(report)
            self._report = without_tried_advice(report, history)
            self._deliver(self._report, history)
            passed = self._report.gate.passed
        looks_green = session.exitstatus == pytest.ExitCode.OK
        # A module that does not parse must not pass for a project without kernels.
        is_empty = session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
        if self._report is not None and self._errors:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif not passed and (looks_green or (is_empty and self._scope.problems)):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._report is not None:
            terminalreporter.section("triton-sim")
            for line in terminal.render(self._report, verbose=self._verbose):
                terminalreporter.write_line(line.text, **({line.style: True} if line.style else {}))
        for warning in (*self._warn_of_unused_options(), *self._warnings):
            terminalreporter.write_line(f"WARNING: {warning}", yellow=True)
        for error in self._errors:
            terminalreporter.write_line(f"ERROR: {error}", red=True)

    def _warn_of_unused_options(self) -> Iterator[str]:
        """Yield a warning for each option that did nothing."""
        kernels, option = self._scope.kernels, self._config.option
        used = {glob for kernel in kernels for glob in self._settings.exclusions(kernel.id)}
        # Only the command line's globs count: those of an ini file may be for other runs.
        for glob in option.triton_sim_exclude or ():
            if glob not in used:
                yield f"--triton-sim-exclude={glob} matches no item id; ids read path.py::name"
        for text in option.triton_sim_allow or ():
            ids = [kernel.id for kernel in kernels] + [each.id for each in self._operators]
            if not any(allowances.covers(text, id) for id in ids):
                yield f"--triton-sim-allow={text} matches no item id; ids read path.py::name"
        fail_on = self._settings.fail_on
        for kind in ("uncompared", "vanished"):
            if kind in fail_on and self._baseline is None:
                yield f"fail-on={kind} has no baseline to check; give --triton-sim-baseline"
        for kind in fail_on:
            if kind not in obligations.FAIL_ON and kind not in rules.IDS:
                only = "only a hook's finding can match it"
                yield f"fail-on={kind} is no rule of the plugin's; {only}"
        if kernels and not self._selected and (option.keyword or option.markexpr):
            yield "-k and -m select kernels, not tests; to choose a driver, give its path or id"

    def _add_to_history(self, report: Report) -> History:
        folder = self._settings.folder / history_store.FOLDER
        try:
            if self._results:
                make_root(self._settings.folder)  # Remote workers have made only their own.
            return history_store.add_run(folder, report)
        except OSError as error:
            self._warnings.append(f"this run is not in the history: {folder}: {error.strerror}")
        except UserError as error:
            self._warnings.append(f"this run is not in the history: {error}")
        return History()

    def _deliver(self, report: Report, history: History) -> None:
        """Write the report's files and call the hook. One that fails does not stop the others."""
        self._errors += dict.fromkeys(r.fatal for r in self._results.values() if r.fatal)
        for kind, path in self._settings.reports:
            try:
                if warning := reports.write(kind, path, report, self._settings.baseline, history):
                    self._warnings.append(warning)
            except UserError as error:
                self._errors.append(str(error))
        hook = self._config.hook.pytest_triton_sim_report
        try:
            if hook.get_hookimpls():  # A large report's data takes a second to make.
                hook(report=store.report_data(report))
        except Exception as error:
            self._errors.append(f"pytest_triton_sim_report failed: {describe_error(error)}")

    def _build_report(self, interrupted: bool) -> Report:
        kernels = self._scope.kernels
        results = [self._results[kernel.id] for kernel in kernels if kernel.id in self._results]
        infos = [result.info for result in results if result.info]
        info = next(iter(infos), self._info) or BackendInfo(self._settings.backend, None)
        generated = {(g.name, g.file): g for result in reversed(results) for g in result.generated}
        problems = (
            *self._scope.problems,
            *(problem for result in results for problem in result.problems),
            *_check_workers_agree(infos),
        )
        moved = {old: new for result in results for old, new in result.moved.items()}
        if self._baseline and not moved:  # Perhaps no item ran.
            moved = self._baseline.follow(lambda case: ())
        given = self._settings
        report = Report(
            schema=SCHEMA,
            backend=info.backend,
            soc=info.soc,
            toolchain=info.toolchain,
            gate=Gate(fail_under=given.fail_under, fail_on=given.fail_on, allow=given.allow),
            kernels=tuple(map(self._row_of, kernels)),
            drivers=_join_drivers(results, any(each.device for each in (info, *infos))),
            generated=tuple(generated[key] for key in sorted(generated)),
            problems=tuple(dict.fromkeys(problems)),
            interrupted=interrupted,
            baseline=self._baseline.terms(info, moved) if self._baseline else None,
            vanished=self._baseline.vanished(moved) if self._baseline else (),
            operators=fullest(self._operators),
            budgets_off=tuple(sorted({id for result in results for id in result.budgets_off})),
        )
        return verdict.conclude(report)

    def _row_of(self, kernel: Kernel) -> KernelResult:
        result = self._results.get(kernel.id, ItemResult())
        if result.row is not None:
            return result.row
        if kernel.id not in self._selected:
            # A device function needs no measuring, so leaving it out withholds no conclusion.
            if kernel.inlined:
                return KernelResult.of(kernel, "inlined", "inlined: a device function")
            return KernelResult.of(kernel, "deselected", "deselected: not part of this run")
        if kernel.id in self._unmeasured:
            return KernelResult.of(kernel, *self._unmeasured[kernel.id])
        why = result.fatal or "the run stopped before its result"
        return KernelResult.of(kernel, "missing", f"missing: {why}")

    def _kernel_id(self, nodeid: str) -> str:
        """The node id without the `@group` that xdist's `loadgroup` appends."""
        file, separator, name = nodeid.rpartition("::")
        return file + separator + name.partition("@")[0]


def _join_drivers(results: Sequence[ItemResult], device: bool) -> Drivers:
    failed = {each.id: each for result in results for each in result.failed_drivers}
    return Drivers(
        device=device,
        ran=tuple(sorted({id for result in results for id in result.drivers})),
        failed=tuple(failed[id] for id in sorted(failed)),
        kept_files=tuple(sorted({path for result in results for path in result.kept_files})),
    )


def _check_workers_agree(infos: list[BackendInfo]) -> Iterator[str]:
    kinds = sorted({f"{each.backend} for {each.soc}" for each in infos})
    if len(kinds) > 1:
        yield (
            f"workers used {' and '.join(kinds)}; "
            "pin --triton-sim-backend and --triton-sim-soc so that their results compare"
        )
