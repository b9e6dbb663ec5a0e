"""Lists what a baseline obliges this run to measure, before anything is measured."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.discovery import sources
from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.gate import renames
from pytest_triton_sim.gate.obligations import required_cases
from pytest_triton_sim.model import Baseline, BaselineKernel, Case, DriverKind, Operator, Report
from pytest_triton_sim.plugin.item_result import BackendInfo
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.recording.job import is_chosen
from pytest_triton_sim.recording.policy.cases import as_required
from pytest_triton_sim.recording.steps import RequiredCase
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class StoredBaseline:
    """An earlier report, seen from this run's project and arguments.

    Methods that take `moved` want the result of `follow`.
    """

    report: Report
    scope: Scope
    settings: Settings

    def terms(self, info: BackendInfo, moved: Mapping[str, str]) -> Baseline:
        """Return what the baseline holds this run to."""
        assert self.settings.baseline is not None
        vanished = set(self.vanished(moved))
        kernels, gone = [], []
        for kernel in self._kernels:
            if kernel.was in vanished:
                gone.append(kernel)
            else:
                id = moved.get(kernel.was, kernel.was)
                elsewhere = tuple(self._find_cases_elsewhere(id, kernel))
                kernels.append(replace(kernel, id=id, elsewhere=elsewhere))
        path = relative(self.settings.baseline, self.scope.project.root)
        allowed, other_model = self.settings.max_regression, self.other_model(info)
        operators = tuple(map(_only_totals, self.report.operators))
        return Baseline(path, allowed, tuple(kernels), other_model, tuple(gone), operators)

    def other_model(self, info: BackendInfo) -> str | None:
        """The baseline's version of the offline model, if it is not this run's."""
        theirs = self.report.toolchain.get("model")
        return None if theirs == info.toolchain.get("model") else theirs

    def vanished(self, moved: Mapping[str, str]) -> tuple[str, ...]:
        """The ids of the baseline's kernels that are gone, and could not be followed."""
        return tuple(id for id in self._gone if id not in moved)

    def follow(self, launched_by: Callable[[RequiredCase], Collection[str]]) -> dict[str, str]:
        """Map the old id of each moved or renamed kernel to its new one.

        `launched_by` gives the ids of the kernels that a case's driver launches now.
        """
        rows = self.report.rows
        new = {k.id: k for k in self.scope.kernels if k.id not in rows and not k.inlined}

        def launched_instead(id: str) -> Iterator[str]:
            for case in rows[id].cases:
                yield from launched_by(as_required(case))

        def code_now(id: str) -> list[str]:
            nodes = ast.walk(sources.parse(self.scope.project.root / new[id].file))
            functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
            return [renames.code_of(each) for each in functions if each.lineno == new[id].line]

        return renames.follow(
            {id: rows[id].name for id in self._gone},
            {id: kernel.name for id, kernel in new.items()},
            (launched_instead, lambda id: [id]),
            (lambda id: renames.code_in(rows[id]), code_now),
        )

    def cases_of(self, id: str) -> list[Case]:
        """The cases to measure again of a kernel that has kept its id."""
        return [old for each in self._kernels if each.was == id for old in required_cases(each)]

    def cases_by_file(self) -> dict[Candidate, tuple[RequiredCase, ...]]:
        """The cases to measure again, by driver file. Selecting kernels changes none of them."""
        found: dict[Candidate, dict[str, RequiredCase]] = defaultdict(dict)
        for kernel in self._kernels:
            for case in map(as_required, required_cases(kernel)):
                file = self._file_of(case)
                kind = case.driver.kind if case.driver else self._infer_kind(case, file)
                if self._may_run(file, kind):
                    found[Candidate(str(file), kind, None)][repr(case)] = case
        return {candidate: tuple(cases.values()) for candidate, cases in found.items()}

    @functools.cached_property
    def _kernels(self) -> list[BaselineKernel]:
        strip = functools.partial(map_configs, _without_diagnosis)
        return [
            BaselineKernel(
                row.id,
                row.id,
                row.status,
                tuple(map(strip, row.cases)),
                unchanged=tuple(case.id for case in row.cases if self._is_unchanged(case)),
            )
            for row in self.report.kernels
            if row.status != "inlined"
        ]

    def _is_unchanged(self, case: Case) -> bool:
        """Whether the code of a case's operator is known to be as it was."""
        driver = case.driver
        if driver is None or driver.operator_digest is None:
            return False
        return self.scope.digests.of_definitions(driver.operator) == driver.operator_digest

    @functools.cached_property
    def _gone(self) -> list[str]:
        """The ids of the baseline's kernels that are no longer in the file where they were."""
        project = self.scope.project
        absent = [self.report.rows[each.was] for each in self._kernels if each.was not in self._ids]
        # A kernel may be absent only because its module is outside this run.
        files = {row.file: project.root / row.file for row in absent}
        files = {name: file for name, file in files.items() if file.is_file()}
        present = {kernel.id for kernel in find_kernels(list(files.values()), project).kernels}
        # A file that does not parse may still hold its kernels.
        unparsed = {
            name
            for name, file in files.items()
            if isinstance(project.outline(file), sources.SourceError)
        }
        return [row.id for row in absent if row.id not in present and row.file not in unparsed]

    @functools.cached_property
    def _ids(self) -> set[str]:
        return {kernel.id for kernel in self.scope.kernels}

    @functools.cached_property
    def _files(self) -> set[Path]:
        return set(self.scope.files)

    def _find_cases_elsewhere(self, id: str, kernel: BaselineKernel) -> Iterator[str]:
        """Yield the ids of the cases that only the choice of drivers keeps out of this run."""
        scope = self.scope
        is_not_imported = scope.follows_drivers and id not in self._ids
        for old in required_cases(kernel):
            case = as_required(old)
            file = self._file_of(case)
            is_allowed = file in scope.eligible.generated
            is_named = is_allowed and is_chosen(case.id, scope.only.get(str(file), ()))
            if is_not_imported or (file in self._files and not is_named):
                yield old.id

    def _file_of(self, case: RequiredCase) -> Path:
        project = self.scope.project
        return project.spell(project.root / case.id.partition("::")[0])

    def _infer_kind(self, case: RequiredCase, file: Path) -> DriverKind:
        """Tell how to run a case that names no driver, from the form of its node id."""
        inside = case.id.partition("::")[2]
        if inside.partition("[")[0] == "ModelNew":
            return "generated"
        return "script" if not inside and file in self.scope.eligible.scripts else "test"

    def _may_run(self, file: Path, kind: DriverKind) -> bool:
        eligible = self.scope.eligible
        if kind == "generated":
            return file in eligible.generated
        # An operator module is among the scripts, and may hold its own tests.
        return file in eligible.scripts or (kind == "test" and file in eligible.tests)


def _only_totals(operator: Operator) -> Operator:
    """Strip an operator to what a comparison needs."""
    steps = tuple(replace(step, finding=None, tuned_gain=None) for step in operator.steps)
    return replace(
        operator, steps=steps, bound=None, findings=(), explained=False, tensors=(), baseline=None
    )


def _without_diagnosis(case: Case) -> Case:
    """Strip a case to what a comparison needs. One finding stays: that it did no work."""
    findings = tuple(found for found in case.findings if found.rule == "degenerate-launch")
    return replace(
        case,
        cube=None,
        vector=None,
        tuned=None,
        hot_lines=(),
        findings=findings,
        notes=(),
        attempts=(),
        baseline=None,
        cached=False,
        capture=None,
        log=None,
        timeline=None,
        bound=None,
        throughput=None,
        cold_cycles=None,
        ub_map=None,
        hand_offs=(),
        is_other=False,
    )
