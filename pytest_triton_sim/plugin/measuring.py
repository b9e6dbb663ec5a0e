"""Gives the Outcome of one kernel, in whichever process runs its item."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pytest_triton_sim import chips
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.discovery import drivers
from pytest_triton_sim.gate.obligations import judge, required_cases
from pytest_triton_sim.model import (
    MEASURED,
    Baseline,
    Case,
    DriverFailure,
    Finding,
    GeneratedKernel,
    Kernel,
    KernelResult,
)
from pytest_triton_sim.plugin.baselines import StoredBaseline
from pytest_triton_sim.plugin.marker_checks import MarkerChecks
from pytest_triton_sim.plugin.outcome import Machine, Outcome
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.recording.job import Host, Pin, Setup
from pytest_triton_sim.recording.journal import Run
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.reports import store
from pytest_triton_sim.runner import Runner
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import relative
from pytest_triton_sim.workspace.folders import Workspace


@dataclass(frozen=True)
class Measuring:
    config: pytest.Config
    settings: Settings
    scope: Scope
    selected: tuple[Kernel, ...]
    backend: Backend
    device: bool
    baseline: StoredBaseline | None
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
        terms = self._terms
        earlier = (
            required_cases(terms.by_id.get(kernel.id)) if terms and not terms.other_model else []
        )
        search = recordings.search(kernel, earlier, self._markers.namesakes)
        row = self._runner.measure(kernel, search, earlier)
        problems = [*self._markers.problems, *self._markers.unsettled_budgets(kernel, row)]
        cases = (
            map_configs(lambda each: self._with_findings(self._with_chip(each), problems), case)
            for case in row.cases
        )
        row = replace(row, cases=tuple(cases))
        journals = {r.job.folder: r.journal for r in (*search.recordings, *search.obliged)}.values()
        runs = [run for journal in journals for run in journal.runs]
        return Outcome(
            judge(row, terms, self.settings.fail_on),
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
            moved=self._moved,
            budgets_off=tuple(id for off in recordings.survey.switched_off for id in off.budgets),
        )

    @functools.cached_property
    def _terms(self) -> Baseline | None:
        machine = Machine.of(self.backend, self.device)
        return self.baseline.terms(machine, self._moved) if self.baseline else None

    @functools.cached_property
    def _moved(self) -> dict[str, str]:
        recordings = self._runner.recordings
        ids = {recordings.place(kernel): kernel.id for kernel in self.scope.kernels}

        def launched_by(pin: Pin) -> list[str]:
            recording = recordings.of_pin(pin)
            runs = [r for r in (recording.journal.runs if recording else ()) if pin.matches(r.step)]
            return [ids[each.place] for run in runs for each in run.recorded if each.place in ids]

        return self.baseline.follow(launched_by) if self.baseline else {}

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
        is_held = self.baseline and not self.baseline.other_model(
            Machine.of(self.backend, self.device)
        )
        pins = self.baseline.pins() if self.baseline and is_held else {}
        return Runner(
            scope.project.root,
            self.backend,
            Recordings(setup, folder, scope.kernels, wanted, plan, pins, scope.only, self.announce),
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

    def _with_chip(self, case: Case) -> Case:
        """Says so if the stand-in had to answer for another chip, whose figures size the launch."""
        soc = self.backend.soc
        if self.device or (chip := chips.nearest_chip(soc)).name == soc:
            return case
        note = (
            f"the plugin does not know {soc}, so its driver was told the {chip.name}'s "
            f"{chip.vector_cores} Vector cores and {chip.ub_bytes // chips.KIB} KiB of UB"
        )
        return replace(case, notes=(*case.notes, note))

    def _with_findings(self, case: Case, problems: list[str]) -> Case:
        if case.status not in MEASURED:
            return case
        try:
            results = self.config.hook.pytest_triton_sim_findings(case=store.case_data(case))
            extra = [
                codec.decode(Finding, codec.encode(finding))
                for result in results
                for finding in ([result] if isinstance(result, dict) else result)
            ]
        except Exception as error:
            problems.append(f"pytest_triton_sim_findings failed: {type(error).__name__}: {error}")
            return case
        return replace(case, findings=(*case.findings, *extra))
