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
from pytest_triton_sim.model import Baseline, BaselineKernel, Case, DriverKind, Report
from pytest_triton_sim.plugin.item_result import BackendInfo
from pytest_triton_sim.plugin.scope import Scope
from pytest_triton_sim.plugin.settings import Settings
from pytest_triton_sim.recording.job import is_chosen
from pytest_triton_sim.recording.policy.cases import as_required
from pytest_triton_sim.recording.steps import RequiredCase
from pytest_triton_sim.system.files import relative


@dataclass(frozen=True)
class StoredBaseline:
    """An earlier report, seen from this run's project and arguments."""

    report: Report
    scope: Scope
    settings: Settings

    def terms(self, info: BackendInfo, moved: Mapping[str, str]) -> Baseline:
        """What the baseline holds this run to. `moved` has the new ids of followed kernels."""
        assert self.settings.baseline is not None
        vanished = set(self.vanished(moved))
        kernels = tuple(
            replace(each, id=id, elsewhere=tuple(self._elsewhere(id, each)))
            for each in self._kernels
            if each.was not in vanished and (id := moved.get(each.was, each.was))
        )
        path = relative(self.settings.baseline, self.scope.project.root)
        return Baseline(path, self.settings.max_regression, kernels, self.other_model(info))

    def other_model(self, info: BackendInfo) -> str | None:
        """The baseline's version of the offline model, if it is not this run's."""
        theirs = self.report.toolchain.get("model")
        return None if theirs == info.toolchain.get("model") else theirs

    def vanished(self, moved: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(id for id in self._gone if id not in moved)

    def follow(self, launched_by: Callable[[RequiredCase], Collection[str]]) -> dict[str, str]:
        """The new ids of moved and renamed kernels. `launched_by` gives a driver's kernels now."""
        new = {
            k.id: k for k in self.scope.kernels if k.id not in self.report.rows and not k.inlined
        }

        def launched_instead(id: str) -> Iterator[str]:
            for case in self.report.rows[id].cases:
                yield from launched_by(as_required(case))

        def code_now(id: str) -> list[str]:
            nodes = ast.walk(sources.parse(self.scope.project.root / new[id].file))
            functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
            return [renames.code_of(each) for each in functions if each.lineno == new[id].line]

        return renames.follow(
            self._gone,
            new,
            (launched_instead, lambda id: [id]),
            (lambda id: renames.code_in(self.report.rows[id]), code_now),
        )

    def cases_of(self, id: str) -> list[Case]:
        """The cases to measure again of a kernel that has kept its id."""
        return [old for each in self._kernels if each.was == id for old in required_cases(each)]

    def cases_by_file(self) -> dict[Candidate, tuple[RequiredCase, ...]]:
        """The cases to measure again, by driver file. Selecting kernels changes none of them."""
        found: dict[Candidate, dict[str, RequiredCase]] = defaultdict(dict)
        for case in (as_required(old) for each in self._kernels for old in required_cases(each)):
            file = self._file_of(case.id)
            if kind := self._kind(case, file):
                found[Candidate(str(file), kind, None)][repr(case)] = case
        return {candidate: tuple(cases.values()) for candidate, cases in found.items()}

    @functools.cached_property
    def _kernels(self) -> list[BaselineKernel]:
        stripped = functools.partial(map_configs, _without_diagnosis)
        return [
            BaselineKernel(row.id, row.id, row.status, tuple(map(stripped, row.cases)))
            for row in self.report.kernels
            if row.status != "inlined"
        ]

    @functools.cached_property
    def _gone(self) -> list[str]:
        """The baseline's kernels that are not where they were, in this run's modules or others."""
        project = self.scope.project
        absent = [self.report.rows[each.was] for each in self._kernels if each.was not in self._ids]
        files = {row.file: project.root / row.file for row in absent}
        found = find_kernels([file for file in files.values() if file.is_file()], project)
        present = {kernel.id for kernel in found.kernels}
        # What a file that does not parse holds is not known.
        unread = {
            name
            for name, file in files.items()
            if file.is_file() and isinstance(project.outline(file), sources.SourceError)
        }
        return [row.id for row in absent if row.id not in present and row.file not in unread]

    @functools.cached_property
    def _ids(self) -> set[str]:
        return {kernel.id for kernel in self.scope.kernels}

    @functools.cached_property
    def _files(self) -> set[Path]:
        return set(self.scope.files)

    def _elsewhere(self, id: str, kernel: BaselineKernel) -> Iterator[str]:
        """The ids of the cases that only the choice of drivers keeps out of this run."""
        scope = self.scope
        for case in required_cases(kernel):
            test = as_required(case).id
            file = self._file_of(test)
            is_allowed = file in scope.eligible.generated
            is_named = is_allowed and is_chosen(test, scope.only.get(str(file), ()))
            is_unimported = scope.follows_drivers and id not in self._ids
            if is_unimported or (file in self._files and not is_named):
                yield case.id

    def _file_of(self, case_id: str) -> Path:
        return self.scope.project.spell(self.scope.project.root / case_id.partition("::")[0])

    def _kind(self, case: RequiredCase, file: Path) -> DriverKind | None:
        """How to run a case's file, if this run may."""
        eligible, inside = self.scope.eligible, case.id.partition("::")[2]
        if case.driver is not None:
            kind = case.driver.kind
        elif inside.partition("[")[0] == "ModelNew":
            kind = "generated"
        else:
            kind = "script" if not inside and file in eligible.scripts else "test"
        # An operator module may hold its own tests.
        is_test = kind == "test" and file in eligible.tests
        allowed = eligible.generated if kind == "generated" else eligible.scripts
        return kind if is_test or file in allowed else None


def _without_diagnosis(case: Case) -> Case:
    """Strips a case to what a comparison needs. A finding decides only whether it did any work."""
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
    )
