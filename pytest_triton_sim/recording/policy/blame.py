"""Decides why a kernel was not launched. `recording/reasons.py` puts the answer into words."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.policy.files import Recording
from pytest_triton_sim.recording.steps import StepRun, file_of

#: A test that is more names than this from a kernel, and has launched others, is theirs.
_FAR = 4


@dataclass(frozen=True)
class TriedFile:
    """A file that should have launched the kernel: its `runs`, or the test that is switched off."""

    candidate: Candidate
    runs: list[StepRun]
    switched_off: str | None


@dataclass(frozen=True)
class Unreached:
    """What was tried in vain. Kernels of the same name were launched from `same_named_files`.

    It `is_far` from every file if those only import its module, or broke on a long way round to it.
    """

    tried: list[TriedFile]
    has_untried_files: bool
    same_named_files: set[str]
    is_far: bool


def why_not_launched(name: str, search: SearchResult) -> StepRun | Unreached:
    """The run that broke on its way to the kernel `name`, else what was tried.

    Only its likeliest driver is blamed: what breaks further away is not the cause.
    """
    near = [r for r in search.explored if r.candidate.leading or r.candidate.distance is None]
    for recording in near:
        distance = recording.candidate.distance
        if distance is None or distance > (near[0].candidate.distance or 0):
            break
        runs = _runs_towards(recording)
        passed = {run.step.owner for run in runs if run.outcome == "passed"}
        broken = (run for run in runs if run.broke and run.step.owner not in passed)
        if culprit := next((r for r in broken if distance <= _FAR or not r.ending.launches), None):
            return culprit
        if passed:
            break
    runs = [run for recording in (*search.explored, *search.required) for run in recording.runs]
    files = {file_of(each.place) for run in runs for each in run.recorded if each.name == name}
    is_far = all(map(_is_far, near))
    return Unreached(list(map(_tried, near)), search.has_untried_files, files, is_far)


def _is_far(recording: Recording) -> bool:
    distance = recording.candidate.distance
    has_passed = any(run.outcome == "passed" for run in _runs_towards(recording))
    return distance is None or (distance > _FAR and not has_passed)


def _runs_towards(recording: Recording) -> list[StepRun]:
    """The runs that were on their way to the kernel, after a broken import."""
    leading = recording.candidate.leading
    steps = [run for run in recording.runs if run.step.kind != "import" and not run.step.widened]
    own = [run for run in steps if run.step.owner in (*leading, None)]
    if not own and not _switched_off(recording) and leading == recording.candidate.owners:
        own = steps
    return [run for run in recording.runs if run.step.kind == "import" and run.broke] + own


def _tried(recording: Recording) -> TriedFile:
    runs = [run for run in recording.runs if run.step.kind != "import" or run.outcome != "passed"]
    runs = [run for run in runs if not run.step.widened]
    own = [run for run in runs if run.step.owner in recording.candidate.leading]
    return TriedFile(recording.candidate, own or runs, None if own else _switched_off(recording))


def _switched_off(recording: Recording) -> str | None:
    owners = (test.owner for test in recording.switched_off)
    return next((owner for owner in owners if owner in recording.candidate.leading), None)
