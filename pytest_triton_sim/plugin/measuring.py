"""Records, measures and judges one kernel, in whichever process runs its item."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from pytest_triton_sim import chips
from pytest_triton_sim.backends import Backends
from pytest_triton_sim.backends.msprof import slots
from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.cases import table_case
from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.discovery import drivers
from pytest_triton_sim.gate.obligations import FAIL_ON, judge, required_cases
from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import (
    MEASURED,
    Baseline,
    Case,
    DriverFailure,
    Figures,
    Finding,
    GeneratedKernel,
    Kernel,
    KernelResult,
    Note,
)
from pytest_triton_sim.plugin.baselines import StoredBaseline
from pytest_triton_sim.plugin.conftest_errors import describe_error
from pytest_triton_sim.plugin.item_result import BackendInfo, Basis, ItemResult, key_of
from pytest_triton_sim.plugin.marker_checks import MarkerChecks
from pytest_triton_sim.plugin.operators import RunOperators
from pytest_triton_sim.plugin.project_options import SplitArguments
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.recording import reasons, verification
from pytest_triton_sim.recording.cache import RecordingCache
from pytest_triton_sim.recording.caught_imports import Ways
from pytest_triton_sim.recording.driver_runs import KernelRuns
from pytest_triton_sim.recording.hazardous import with_hazardous_launches
from pytest_triton_sim.recording.inputs import PresentInputs
from pytest_triton_sim.recording.job import DriverSetup
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.operator_runs import OperatorRuns, TracedLaunch
from pytest_triton_sim.recording.policy.cases import CaseSource, SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import RequiredCase, StepRun, Want, file_of
from pytest_triton_sim.recording.supervise import Supervisor
from pytest_triton_sim.recording.verification import Verdicts
from pytest_triton_sim.reports import store
from pytest_triton_sim.runner.limits import LIMITS
from pytest_triton_sim.runner.row import RowOptions, measure_kernel
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import relative
from pytest_triton_sim.workspace.folders import Workspace


@dataclass(frozen=True)
class Measuring:
    """Joins the recordings, the runner and the gate. What they share is made on first use."""

    config: pytest.Config
    settings: Settings
    scope: Scope
    selected: tuple[Kernel, ...]
    backends: Backends
    info: BackendInfo
    baseline: StoredBaseline | None
    workspace: Workspace
    child_arguments: SplitArguments
    announce: Callable[[str], None]
    present: PresentInputs
    #: The keys of the operators that earlier results have carried.
    _sent: set[str] = field(default_factory=set)

    def result(self, kernel: Kernel, situation: str | None) -> ItemResult:
        """A kernel's result. In a `situation` that can be cached, it says what it rests on."""
        if globs := self.settings.exclusions(kernel.id):
            row = KernelResult.of(kernel, "excluded", f"excluded: matches {globs[0]}")
            basis = Basis(situation, {}, (), (), is_repeatable=True) if situation else None
            return ItemResult(row, self.info, basis=basis)
        result = self._result_with_basis(kernel, situation) if situation else self._result(kernel)
        unsent = tuple(each for each in result.operators if key_of(each) not in self._sent)
        self._sent.update(map(key_of, unsent))
        return replace(result, operators=unsent)

    def _result_with_basis(self, kernel: Kernel, situation: str) -> ItemResult:
        assert self.backends.offline is not None
        mishaps, recordings = self.backends.offline.mishaps, self._recordings
        before, shared = len(mishaps), self._journals_of_every_result
        result = self._result(kernel)
        used = [*recordings.supervisor.take_asked_for(), *recordings.verifier.take_asked_for()]
        used += shared
        launched = {kernel.id, *self._operators.take_launched()}
        is_repeatable = (
            len(mishaps) == before
            and all(map(self.workspace.is_repeatable, launched))
            and not any(journal.is_unrepeatable for journal in used)
        )
        folders = tuple({journal.folder.name: None for journal in used})
        read, operators = self.scope.project.take_inputs(), tuple(map(key_of, result.operators))
        return replace(result, basis=Basis(situation, read, folders, operators, is_repeatable))

    @functools.cached_property
    def _journals_of_every_result(self) -> list[Journal]:
        """The recordings that are asked for only once, for all kernels."""
        _ = self._recordings.survey, self._moved
        return self._recordings.supervisor.take_asked_for()

    def _result(self, kernel: Kernel) -> ItemResult:
        recordings, terms = self._recordings, self._terms
        earlier = (
            required_cases(terms.by_id.get(kernel.id)) if terms and self._is_comparable else []
        )
        search = recordings.search(kernel, earlier, lambda: self._markers.same_named(kernel))
        others = verification.recordings_of_all_tests(recordings, kernel, search)
        tests = list(others) if self.settings.verify and search.choices else []
        if self._checker and (tests or not recordings.measures_every_run):
            search = with_hazardous_launches(search, recordings.place(kernel), self._checker, tests)
        row = self._measure(kernel, search, earlier, tests)
        operators = self._operators.of(row, search.choices)
        row = verification.without_hazardous_passes(row)
        problems = [*self._markers.problems, *self._markers.unchecked_budgets(kernel, row)]
        cases = (
            map_configs(lambda each: self._with_findings(each, problems), case)
            for case in row.cases
        )
        row = replace(row, cases=tuple(cases), unchecked=row.unchecked + search.unchecked)
        files = (*search.explored, *search.required)
        runs = {id(run): run for file in files for run in file.runs}.values()
        return ItemResult(
            _in_order(judge(row, terms, self.settings.fail_on, self.settings.allow, operators)),
            self.info,
            operators=operators,
            drivers=tuple(
                r.step.id for r in runs if r.step.kind != "import" and r.outcome != "skipped"
            ),
            failed_drivers=tuple(
                DriverFailure(run.step.id, run.ending.reason, *run.ending.missing[:1])
                for run in (*recordings.survey.runs, *runs)
                if run.broke
            ),
            generated=tuple(found for run in runs for found in self._generated(run)),
            problems=(*problems, *(problem for file in files for problem in file.problems)),
            kept_files=tuple(sorted(map(self._shown, recordings.kept_files()))),
            moved=self._moved,
            budgets_off=tuple(id for off in recordings.survey.switched_off for id in off.budgets),
        )

    def _measure(
        self, kernel: Kernel, search: SearchResult, earlier: list[Case], tests: list[Recording]
    ) -> KernelResult:
        settings, backends = self.settings, self.backends
        if not search.choices:
            root, are_chosen = self.scope.project.root, self.scope.restricts_drivers
            runs_all = settings.shapes == "all"
            return reasons.explain_search(kernel, search, root, self._ways.to, are_chosen, runs_all)
        measurer = self._measurer(kernel)
        runs = KernelRuns(self._recordings, kernel, search, earlier, self.scope.digests)
        verdicts = Verdicts(self._recordings, kernel, search, tests, self._checker)
        options = RowOptions(
            backends.fallback,
            settings.all_configs,
            backends.offline if settings.tune else None,
            runs.recorded() if settings.tune else (),
            self._notes_on_chip(),
            shows_each_kind=settings.shapes == "all" or not measurer.estimates,
            explains_all=any(x not in (*FAIL_ON, *rules.OF_OPERATORS) for x in settings.fail_on),
            verify=verdicts.add if settings.verify else None,
            spare_cores=self._spare_cores,
        )
        return measure_kernel(map(runs.largest_first, search.choices), measurer, options)

    @property
    def _spare_cores(self) -> int:
        if hasattr(self.config, "workerinput"):  # The other workers have them.
            return 0
        return min(len(os.sched_getaffinity(0)) - 1, LIMITS.spare_cores)

    def _measurer(self, kernel: Kernel) -> Measurer:
        return Measurer(
            kernel,
            self.scope.project.root,
            self.backends.main,
            self.workspace,
            self.settings.timeout,
            self.settings.use_cache,
            self.announce,
            checker=self._checker,
        )

    @functools.cached_property
    def _operators(self) -> RunOperators:
        terms, selected = self._terms, {kernel.id for kernel in self.selected}
        root = self.scope.project.root.resolve()

        def earlier(id: str) -> list[Case]:
            return required_cases(terms.by_id.get(id)) if terms and self._is_comparable else []

        def measurer_for(kernel: Kernel) -> Measurer | str:
            if self.settings.exclusions(kernel.id):
                return "it is excluded"
            # An estimate is quick, but the simulator takes minutes for a kernel not asked for.
            is_wanted = kernel.id in selected or self.backends.main.evidence == "estimate"
            return self._measurer(kernel) if is_wanted else "it is not selected"

        return RunOperators(
            OperatorRuns(self._recordings, self.scope.digests, earlier),
            self.workspace,
            self.backends.main,
            measurer_for,
            lambda path: relative(path, root),
            self.settings.all_configs,
            self._is_left_to_its_item,
        )

    def _is_left_to_its_item(self, traced: TracedLaunch, source: CaseSource) -> bool:
        # Under a baseline, a kernel's verdict depends on its operator's total.
        if self._is_comparable or self.backends.main.evidence != "estimate" or not self._checker:
            return False
        kernel = next((each for each in self.selected if each.id == traced.kernel.id), None)
        if kernel is None or self.settings.exclusions(kernel.id):
            return False
        if not self._checker.is_long(traced.launch.files[0]):
            return False
        search = self._recordings.search(kernel, [], lambda: self._markers.same_named(kernel))
        return any(each.run_key == source.run_key for each in search.choices)

    @functools.cached_property
    def _checker(self) -> Checker | None:
        offline, settings = self.backends.offline, self.settings
        if offline is None:
            return None
        return Checker(offline, self.workspace, settings.timeout, settings.use_cache)

    @functools.cached_property
    def _is_comparable(self) -> bool:
        """Whether there is a baseline, and it is from this run's version of the offline model."""
        return self.baseline is not None and not self.baseline.other_model(self.info)

    @functools.cached_property
    def _terms(self) -> Baseline | None:
        return self.baseline.terms(self.info, self._moved) if self.baseline else None

    @functools.cached_property
    def _moved(self) -> dict[str, str]:
        recordings = self._recordings
        ids = recordings.kernel_ids

        def launched_by(case: RequiredCase) -> list[str]:
            file = recordings.file_for(case)
            runs = recordings.record(file, Want(case=case)).runs if file else []
            runs = [run for run in runs if case.matches(run.step)]
            return [ids[each.place] for run in runs for each in run.recorded if each.place in ids]

        return self.baseline.follow(launched_by) if self.baseline else {}

    @functools.cached_property
    def _recordings(self) -> Recordings:
        settings, scope, workspace = self.settings, self.scope, self.workspace
        backend = self.backends.main
        self.announce("finding the drivers")
        plan = workspace.once(
            "plan",
            drivers.Plan,
            lambda: drivers.plan(scope.kernels, scope.files, scope.eligible, scope.project),
        )
        setup = DriverSetup(
            root=str(scope.project.root.resolve()),
            cwd=str(self.config.invocation_params.dir),
            soc=backend.soc,
            device=self.info.device,
            stubs=settings.stubs,
            pytest_arguments=tuple(self.child_arguments.common),
            conftest_arguments=self.child_arguments.by_conftest,
            keep_tensor_data=backend.needs_tensor_data,
            all_configs=settings.all_configs,
            timeout=settings.timeout,
            memory_bytes=settings.driver_memory,
            package_roots=scope.package_roots,
            outer_tests=tuple(str(folder.resolve()) for folder in scope.project.outer_tests),
            memos=str(workspace.memos if settings.use_cache else workspace.recordings / "memos"),
            scratch=str(workspace.recordings),
            checks_models=settings.verify and self.info.device,
            tunes=settings.tune,
            has_sandbox=settings.has_sandbox,
        )
        baseline = self.baseline if self._is_comparable else None
        wanted = {
            kernel: baseline.cases_of(kernel.id) if baseline else []
            for kernel in self.selected
            if not settings.exclusions(kernel.id)
        }
        simulates = backend.evidence == "simulator"
        shapes = settings.shapes or ("small" if simulates else "large")
        cases = baseline.cases_by_file() if baseline else {}
        # Another worker's driver would disturb the launches that are being timed.
        is_timing = backend.evidence == "board" or self.backends.fallback is not None
        hold = slots.hold_device if is_timing else contextlib.nullcontext
        cache = self._recording_cache()
        recorder, verifier = (Supervisor(cache, self.announce, hold) for _ in range(2))
        self.config.add_cleanup(recorder.close)
        self.config.add_cleanup(verifier.close)
        return Recordings(
            setup,
            recorder,
            verifier,
            scope.kernels,
            wanted,
            plan,
            shapes,
            cases,
            scope.only,
            simulates,
            estimates=backend.evidence == "estimate",
        )

    def _recording_cache(self) -> RecordingCache | None:
        """The cache, unless drivers run outside the sandbox, where native code reads unseen."""
        if not self.settings.use_cache or self.info.device or not self.settings.has_sandbox:
            return None
        return RecordingCache(self.workspace.cache / "recordings", self.present.fingerprint)

    @functools.cached_property
    def _ways(self) -> Ways:
        return Ways(self.scope.files, self.scope.project)

    @functools.cached_property
    def _markers(self) -> MarkerChecks:
        return MarkerChecks(self.scope, self._recordings)

    @functools.cached_property
    def _accounted_for(self) -> set[str]:
        """The places of this run's kernels, and the project's files that are no part of it."""
        others = {
            str(file.resolve()) for file in self.scope.files if file not in self.scope.modules
        }
        return others | set(map(self._recordings.place, self.scope.kernels))

    def _generated(self, run: StepRun) -> Iterator[GeneratedKernel]:
        root = self.scope.project.root.resolve()
        for launch in run.recorded:
            file = file_of(launch.place)
            if self._accounted_for.isdisjoint((launch.place, file)):
                # A file in a scratch folder has no path that outlives the run.
                is_scratch = Path(file).is_relative_to(self.workspace.recordings.parent.resolve())
                shown = Path(file).name if is_scratch else relative(file, root)
                yield GeneratedKernel(launch.name, shown, run.step.id)

    def _shown(self, path: str) -> str:
        """A path from the rootdir if it lies there, else from the home folder if it lies there."""
        for folder, prefix in ((self.scope.project.root, ""), (os.path.expanduser("~"), "~/")):  # noqa: PTH111
            if Path(path).is_relative_to(real := Path(folder).resolve()):
                return prefix + relative(path, real)
        return path

    def _notes_on_chip(self) -> list[Note]:
        """A note if the drivers size their launches for another chip than the one measured."""
        soc, device = self.backends.main.soc, self.backends.device_soc
        if device and device.lower() != soc.lower():
            return [Note("other-device", {"device": device, "soc": soc})]
        chip = chips.nearest_chip(soc)
        if device or chip.name == soc:
            return []
        kib = chip.ub_bytes // chips.KIB
        figures: Figures = {"soc": soc, "chip": chip.name, "cores": chip.vector_cores, "kib": kib}
        return [Note("unknown-soc", figures)]

    def _with_findings(self, case: Case, problems: list[str]) -> Case:
        if case.status not in MEASURED or not case.explained:
            return case
        try:
            results = self.config.hook.pytest_triton_sim_findings(case=store.case_data(case))
            extra = [
                replace(codec.decode(Finding, codec.encode(finding)), verbatim=True)
                for result in results
                for finding in ([result] if isinstance(result, dict) else result)
            ]
        except Exception as error:
            problems.append(f"pytest_triton_sim_findings failed: {describe_error(error)}")
            return case
        return replace(case, findings=(*case.findings, *extra))


def _in_order(row: KernelResult) -> KernelResult:
    """The row with the table's case first, unless markers have given its cases their order."""
    if all(case.is_marked for case in row.cases):
        return row
    first = table_case(row)
    cases = sorted(row.cases, key=lambda case: (case.is_other, case is not first))
    return replace(row, cases=tuple(cases))
