"""Says whether a kernel's results are right, by the assertions of the drivers that launch it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_triton_sim.diagnosis.cases import hazards
from pytest_triton_sim.diagnosis.configs import flatten, map_configs
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.statements import statements
from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.model import (
    MEASURED,
    Case,
    Checked,
    Config,
    CoveragePoint,
    Kernel,
    KernelResult,
    Note,
    Verification,
)
from pytest_triton_sim.recording.driver_runs import launch_files
from pytest_triton_sim.recording.judging import Judge, Judged, is_too_costly
from pytest_triton_sim.recording.model_checks import ModelJudge
from pytest_triton_sim.recording.model_coverage import ModelCoverage
from pytest_triton_sim.recording.policy import files
from pytest_triton_sim.recording.policy.cases import CaseSource, SearchResult, largest
from pytest_triton_sim.recording.policy.deeds import UNCOUNTED
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import Checks, Ending, Experiment, StepRun, Want
from pytest_triton_sim.standin.limits import LIMITS as STAND_IN_LIMITS

#: How to cover each kind of point. The first kinds are named first, as they often bring the rest.
_TO_COVER = {
    "flag": "with {setting}",
    "round": "in which the loop at {place} goes round twice",
    "line": "that runs {place}",
    "programs": "with more than one program along axis {axis} of the grid",
    "again": "in which the unrolled loop around {place} goes round twice",
    "mask": "in which the mask at {place} turns some lanes off",
}


@dataclass(frozen=True)
class Verdicts:
    """Judges one kernel. Its drivers are interpreted when the first verdict is asked for."""

    recordings: Recordings
    kernel: Kernel
    search: SearchResult
    #: The recordings of all the tests that lead to it.
    tests: Sequence[Recording]
    checker: Checker | None
    #: What the steps say under each autotune config that has been asked for.
    _judged: dict[str, list[Judged]] = field(default_factory=dict)

    def add(self, case: Case, measurement: Measurement | None) -> Case:
        """The case with its verdict. A mismatch in any step decides, for every case."""
        if case.driver is None or measurement is None:
            return case
        judged = self._under(None)
        config = case.config_settings if case.status in MEASURED else None
        passes = [each for each in judged if each.is_right]
        if not all(self._has_config(each, case) for each in passes):
            judged = judged + self._under(config)
        if not judged:
            return case
        # The case's own step, or else its own driver, has most to say of it.
        own_id = case.driver.id
        judged = sorted(
            judged, key=lambda x: (x.run.step.id != case.run_id, _driver_id(x.run) != own_id)
        )
        verdict = self._verdict(judged, case, measurement)
        how = Verification(verdict.run.step.id, verdict.reason)
        return replace(case, verified=verdict.is_right, verification=how)

    def _verdict(self, judged: Sequence[Judged], case: Case, measurement: Measurement) -> Judged:
        wrong = [each for each in judged if each.is_right is False]
        straying = [each for each in judged if self._place in each.run.ending.checks.strays]
        passes = [each for each in judged if each.is_right]
        if wrong or straying or not passes:
            launching = [each for each in judged if self._place in each.run.ending.launches]
            # A smaller variant has a better reason than that this one is too much work.
            telling = sorted(launching or judged, key=is_too_costly)
            return (wrong or straying or telling)[0]
        if self.recordings.setup.device:
            return passes[0]
        if self._doubt_of_passes:
            return Judged(passes[0].run, None, word_note(self._doubt_of_passes))
        if not (alike := [each for each in passes if self._has_config(each, case)]):
            return Judged(passes[0].run, None, word_note(Note("other-config")))
        first = alike[0].run
        if first.step.id == case.run_id and self._place not in first.ending.checks.partly_checked:
            return alike[0]
        if measurement.checked is None:
            return Judged(first, None, word_note(Note("unknown-coverage")))
        if missing := self._missing(alike, measurement.checked, measurement.launch):
            return Judged(first, None, _word_missing(missing, measurement.launch))
        if gap := self._missing_in_model(alike, case.run_id):
            return Judged(first, None, word_note(gap))
        return max(alike, key=lambda each: len(each.run.ending.checks.coverage[self._place]))

    def _missing(
        self, passes: Sequence[Judged], checked: Checked, launch: Launch
    ) -> list[CoveragePoint]:
        """What a launch does that none of the passes did."""
        covered = {point for each in passes for point in self._covered(each, launch)}
        return [each for each in (*checked.coverage, *_flags(launch)) if each not in covered]

    def _missing_in_model(self, passes: Sequence[Judged], run_id: str) -> Note | None:
        """What a `ModelNew` does around its kernels in one run, and in none of the passes."""
        for known in self._drivers:
            for source in known:
                if source.run.step.id == run_id and source.run.step.kind == "generated":
                    steps = [x.run.step for x in passes if x.run.step.kind == "generated"]
                    coverage = ModelCoverage(self.recordings, self.checker, known)
                    return coverage.first_missing(source, steps)
        return None

    def _covers(self, judged: Sequence[Judged], source: CaseSource) -> bool:
        """Whether those that passed do all that a run's largest launch does, as far as is known."""
        passes = [each for each in judged if each.is_right]
        if not passes or self.checker is None or source.launch is None:
            return bool(passes)
        file = launch_files(source, source.launch)[0]
        checked = self.checker.check(file, source.launch.empties)
        if checked and self._missing(passes, checked, file.launch):
            return False
        missing = self._missing_in_model(passes, source.run.step.id)
        # Another small run would not help to count what the listed one does.
        return missing is None or missing.kind in UNCOUNTED

    @functools.cached_property
    def _doubt_of_passes(self) -> Note | None:
        """Why the passes show nothing, unless one of their steps notices wrong results."""
        files = {_driver_id(known[0].run): known[0].recording.candidate for known in self._drivers}
        passes = [each for each in self._under(None) if each.is_right]
        passes.sort(key=lambda each: each.run.ending.checks.operations)
        of_each_driver = {_driver_id(each.run): each for each in reversed(passes)}
        # Each driver's cheapest goes first.
        passes.sort(key=lambda each: of_each_driver[_driver_id(each.run)] is not each)
        first_doubt = None
        for passed in passes[: LIMITS.max_spoilt_variants]:
            judge = Judge(self.recordings, self._place, files[_driver_id(passed.run)])
            if (doubt := judge.doubt_pass(passed)) is None:
                return judge.doubt_values(passed)
            first_doubt = first_doubt or doubt
        return first_doubt

    def _covered(self, judged: Judged, launch: Launch) -> Iterator[tuple[object, ...]]:
        """What a step's launches did, as the `CoveragePoint`s of another launch of the kernel."""
        for kind, file, line in judged.run.ending.checks.coverage[self._place]:
            if kind == "flag":
                yield kind, None, 0, file
            elif kind == "programs":
                yield kind, None, line, ""
            else:
                yield kind, launch.spot(file, line), 0, ""

    def _has_config(self, judged: Judged, case: Case) -> bool:
        """Whether a step ran with a case's config. The interpreter knows no launch options."""
        used = judged.run.ending.checks.configs.get(self._place) or {}
        wanted = case.config_settings if case.status in MEASURED else None
        names = used.keys() & case.constexprs.keys()
        return not wanted or all(used[name] == wanted.get(name) for name in names)

    def _under(self, config: Config | None) -> list[Judged]:
        """What the steps say with this kernel's `config`. All kernels share the runs with none."""
        if repr(config) not in self._judged:
            self._judged[repr(config)] = found = []
            experiment = Experiment(pins={self._place: config} if config else {})
            for known in self._drivers:
                found += self._judge_driver(known, experiment)
                if any(each.is_right is False for each in found):
                    break
        return self._judged[repr(config)]

    def _judge_driver(self, known: Sequence[CaseSource], experiment: Experiment) -> list[Judged]:
        file = known[0].recording.candidate
        judge = Judge(self.recordings, self._place, file)
        if self.recordings.setup.device:
            return [judge.read(each.run) for each in known]
        if file.kind == "generated":
            return ModelJudge(judge, self.checker, experiment, self._covers).judge_all(known)
        small = [x for x in known if x is known[0] or x.size <= LIMITS.max_verified_elements]
        # A script, or a marked test as it is written, may check something smaller first.
        is_tried = file.kind != "test" or any(each.run.step.marker for each in known)
        steps = [
            x.run.step for x in small if self._is_affordable(x) or (is_tried and x is known[0])
        ]
        if steps:
            return judge.judge_all(steps, experiment)
        checks = Checks(unjudged=Note("too-costly", {"kernel": self.kernel.name}))
        return [judge.read(StepRun(known[0].run.step, ending=Ending("passed", checks=checks)))]

    def _is_affordable(self, source: CaseSource) -> bool:
        """Whether the interpreter may get through a run's largest launch of the kernel."""
        if self.checker is None or source.launch is None:
            return True
        file = launch_files(source, source.launch)[0]
        checked = self.checker.check(file, source.launch.empties)
        return checked is None or checked.operations <= STAND_IN_LIMITS.verifying_operations

    @functools.cached_property
    def _place(self) -> str:
        return self.recordings.place(self.kernel)

    @functools.cached_property
    def _drivers(self) -> list[list[CaseSource]]:
        """The runs that launched the kernel, by their driver. The smallest come first."""
        own = [choice.recording for choice in self.search.choices]
        runs = (
            largest(file, run, self._place)
            for file in (*own, *self.tests)
            for run in file.runs
            if run.launches_of(self._place)
        )
        distinct = {each.run_key: each for each in runs}.values()
        drivers: dict[str, list[CaseSource]] = {}
        for each in sorted(distinct, key=lambda each: (bool(each.run.step.widened), each.size)):
            drivers.setdefault(_driver_id(each.run), []).append(each)
        return list(drivers.values())


def recordings_of_all_tests(
    recordings: Recordings, kernel: Kernel, search: SearchResult
) -> Iterator[Recording]:
    """The files that the search recorded, and the other tests that lead to the kernel."""
    yield from search.explored
    done = {each.candidate.file for each in search.explored}
    own = {choice.recording.candidate.file for choice in search.choices}
    candidates = files.candidates_of(kernel, recordings.kernels, recordings.plan)
    want = Want(place=recordings.place(kernel), shapes=recordings.shapes)
    for each in candidates[: LIMITS.max_files]:
        is_wanted = each.distance is not None and not recordings.setup.device
        if each.kind == "test" and each.file not in done and (is_wanted or each.file in own):
            yield recordings.record(each, want)


def without_hazardous_passes(row: KernelResult) -> KernelResult:
    """Takes `verified` back from every case of a kernel that has a hazard in any."""
    found = next((each for case in flatten(row.cases) for each in hazards(case)), None)

    def unverified(case: Case) -> Case:
        if not (found and case.verified and case.verification):
            return case
        reason = word_note(Note("has-hazard", {"rule": found.rule}))
        return replace(case, verified=None, verification=replace(case.verification, reason=reason))

    return replace(row, cases=tuple(map_configs(unverified, case) for case in row.cases))


def _driver_id(run: StepRun) -> str:
    return run.step.function or run.step.id


def _flags(launch: Launch) -> Iterator[CoveragePoint]:
    """The constexprs that choose between paths within a line, or that leave one out."""
    conditions = statements(launch.kernel.source).conditions
    for name in launch.constexprs:
        value = launch.scalars[name]
        is_switch = type(value) in (bool, str) and name in launch.facts.used_parameters
        if is_switch or (name in conditions and (value is None or type(value) in (bool, int, str))):
            yield CoveragePoint("flag", setting=f"{name}={value!r}")


def _word_missing(missing: Sequence[CoveragePoint], launch: Launch) -> str:
    first = min(missing, key=lambda point: list(_TO_COVER).index(point.kind))
    file, line = launch.place_of(first.spot) if first.spot else ("", 0)
    what = _TO_COVER[first.kind].format(place=f"{Path(file).name}:{line}", **first._asdict())
    more = f" (and {len(missing) - 1} more)" if missing[1:] else ""
    return word_note(Note("uncovered", {"what": what + more}))
