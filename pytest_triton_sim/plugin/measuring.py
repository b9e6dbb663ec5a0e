"""Gives the Outcome of one kernel, in whichever process runs its item."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pytest_triton_sim import codec
from pytest_triton_sim.analysis import gate
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.discovery import drivers
from pytest_triton_sim.files import relative
from pytest_triton_sim.model import (
    MEASURED,
    Case,
    DriverFailure,
    Finding,
    GeneratedKernel,
    Kernel,
    KernelResult,
    Report,
)
from pytest_triton_sim.plugin.marker_checks import MarkerChecks
from pytest_triton_sim.plugin.outcome import Machine, Outcome
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.recording.job import Host, Setup
from pytest_triton_sim.recording.journal import Run
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.runner import Runner
from pytest_triton_sim.workspace import Workspace


@dataclass(frozen=True)
class Measuring:
    config: pytest.Config
    settings: Settings
    scope: Scope
    selected: tuple[Kernel, ...]
    backend: Backend
    device: bool
    baseline: Report | None
    workspace: Workspace
    child_arguments: tuple[str, ...]
    announce: Callable[[str], None]

    def outcome(self, kernel: Kernel) -> Outcome:
        machine = Machine.of(self.backend, self.device)
        if globs := self.settings.exclusions(kernel.id):
            return Outcome(
                KernelResult.of(kernel, "excluded", f"excluded: matches {globs[0]}"), machine
            )
        recordings = self._runner.recordings
        search = recordings.search(kernel, self._markers.has_namesake)
        row = self._runner.measure(kernel, search)
        problems = [*self._markers.problems, *self._markers.unread_budgets(kernel, row)]
        row = replace(row, cases=tuple(self._with_findings(case, problems) for case in row.cases))
        journals = [recording.journal for recording in search.recordings]
        runs = [run for journal in journals for run in journal.runs]
        stopped = {r.step.id for r in (*recordings.survey.runs, *runs) if r.outcome != "passed"}
        return Outcome(
            gate.judge(row, self.baseline, self.settings.max_regression, stopped),
            machine,
            drivers=tuple(
                r.step.id for r in runs if r.step.kind != "import" and r.outcome != "skipped"
            ),
            failed_drivers=tuple(
                DriverFailure(run.step.id, run.reason)
                for run in (*recordings.survey.runs, *runs)
                if run.broke
            ),
            generated=tuple(found for run in runs for found in self._generated(run)),
            problems=(
                *problems,
                *(problem for journal in journals for problem in journal.problems),
            ),
        )

    @functools.cached_property
    def _runner(self) -> Runner:
        settings, scope = self.settings, self.scope
        self.announce("finding the drivers")
        plan = self.workspace.once(
            "plan",
            drivers.Plan,
            lambda: drivers.plan(scope.kernels, scope.files, scope.eligible, scope.project),
        )
        setup = Setup(
            root=str(scope.project.root.resolve()),
            cwd=str(self.config.invocation_params.dir),
            host=Host(self.backend.soc, self.device, settings.stubs),
            pytest_arguments=(*self.child_arguments, *settings.driver_arguments),
            keep_all=self.backend.needs_tensor_data,
            all_configs=settings.all_configs,
            timeout=settings.timeout,
            memory_bytes=settings.driver_memory,
            package_roots=scope.package_roots,
        )
        folder = self.workspace.recordings
        wanted = [kernel for kernel in self.selected if not settings.exclusions(kernel.id)]
        return Runner(
            scope.project.root,
            self.backend,
            Recordings(setup, folder, scope.kernels, wanted, plan, scope.only, self.announce),
            self.workspace,
            settings.timeout,
            settings.all_configs,
            settings.use_cache,
            self.announce,
        )

    @functools.cached_property
    def _markers(self) -> MarkerChecks:
        return MarkerChecks(self.scope, self._runner.recordings)

    @functools.cached_property
    def _accounted_for(self) -> set[str]:
        """The places of this run's kernels, and the project's files that are no part of it."""
        others = {
            str(file.resolve()) for file in self.scope.files if file not in self.scope.modules
        }
        return others | set(map(self._runner.recordings.place, self.scope.kernels))

    def _generated(self, run: Run) -> Iterator[GeneratedKernel]:
        root = self.scope.project.root.resolve()
        for launch in run.recorded:
            file = launch.place.rpartition(":")[0]
            if self._accounted_for.isdisjoint((launch.place, file)):
                # A file in a scratch folder has no path that outlives the run.
                is_scratch = Path(file).is_relative_to(self.workspace.recordings.resolve())
                shown = Path(file).name if is_scratch else relative(file, root)
                yield GeneratedKernel(launch.name, shown, run.step.id)

    def _with_findings(self, case: Case, problems: list[str]) -> Case:
        if case.status not in MEASURED:
            return case
        try:
            results = self.config.hook.pytest_triton_sim_findings(case=codec.encode(case))
            extra = [
                codec.decode(Finding, codec.encode(finding), "a finding")
                for result in results
                for finding in ([result] if isinstance(result, dict) else result)
            ]
        except Exception as error:
            problems.append(f"pytest_triton_sim_findings failed: {type(error).__name__}: {error}")
            return case
        return replace(case, findings=(*case.findings, *extra))
