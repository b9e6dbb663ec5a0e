"""Runs of the whole plugin in this process, in which only the measuring is made up.

Options, collection, baselines, the gate, reports and exit codes are real. No driver runs and
nothing is compiled, so a run takes a few hundredths of a second.
"""

import json
import types

from pytest_triton_sim import backends, standin
from pytest_triton_sim.gate.obligations import judge
from pytest_triton_sim.model import KernelResult, worst
from pytest_triton_sim.plugin import startup
from pytest_triton_sim.plugin.item_result import BackendInfo, ItemResult
from support import synthetic
from support.project import Project, Result


class SyntheticProject(Project):
    def __init__(self, pytester, monkeypatch):
        super().__init__(pytester)
        #: What measuring gives, by kernel name. A kernel that is not here is never launched.
        self.cases = {}
        self.toolchain = dict(synthetic.report().toolchain)
        monkeypatch.setattr(standin, "install", lambda soc, stubs: None)
        monkeypatch.setattr(backends, "choose", self._choose_backends)
        measuring = property(lambda session: _Measuring(session, self.cases))
        monkeypatch.setattr(startup._Session, "_measuring", measuring)
        # Loading the other installed plugins would take most of each run's time.
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def measures(self, name, *cycles, test=None, **fields):
        """Give a kernel a case for each number of cycles, made by `test`."""
        id = test or f"test_ops.py::test{name}"
        self.cases[name] = [synthetic.case(each, id=id, **fields) for each in cycles]

    def run(self, *arguments):
        self.report_path.unlink(missing_ok=True)
        options = self.command(*arguments)[3:]
        result = self.pytester.runpytest_inprocess("-p", "pytest_triton_sim.plugin", *options)
        return Result(result, self.report())

    def keep_as_baseline(self, *arguments):
        """Run, and store the report as base.json."""
        report = self.run(*arguments).report
        self.write("base.json", json.dumps(report))
        return report

    def _choose_backends(self, name, soc, *others):
        main = types.SimpleNamespace(
            name=name, soc=soc or "Ascend910B1", toolchain=self.toolchain, evidence="estimate"
        )
        return backends.Backends(main, None, None)


class _Measuring:
    def __init__(self, session, cases):
        self._session, self._cases = session, cases

    def result(self, kernel, situation):
        session, cases = self._session, tuple(self._cases.get(kernel.name, ()))
        info, baseline = BackendInfo.of(session._backends), session._stored_baseline
        status = worst(case.status for case in cases) if cases else "not-triggered"
        reason = "" if status == "estimated" else f"{status}: why"
        row = KernelResult(kernel.id, kernel.name, kernel.file, kernel.line, status, reason, cases)
        terms = baseline and baseline.terms(info, baseline.follow(lambda case: ()))
        settings = session._settings
        return ItemResult(judge(row, terms, settings.fail_on, settings.allow), info)
