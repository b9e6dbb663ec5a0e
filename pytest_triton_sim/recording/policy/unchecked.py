"""Counts the variants of a kernel's drivers that no case stands for."""

from __future__ import annotations

from collections import defaultdict

from pytest_triton_sim.recording.policy.cases import KernelQuery, SearchResult
from pytest_triton_sim.recording.policy.launches import kind_of
from pytest_triton_sim.recording.steps import RecordedLaunch, StepRun


def count_unchecked(query: KernelQuery, search: SearchResult) -> int:
    """How many variants may launch the kernel in a way that its cases do not show.

    The tests that launched it or lead to it are counted. A test in a file that was not imported
    counts as one variant. So the number may be too low, but it is 0 only if nothing is left.
    """
    recordings = (*search.required, *search.explored)
    runs = [run for recording in recordings for run in recording.runs]
    leading = {(each.file, owner) for each in query.candidates for owner in each.leading}
    launching = {run.step.function for run in runs if run.launches_of(query.place)}
    variants = {
        test.function: test.variants
        for recording in recordings
        for test in recording.listed
        if test.function in launching or (recording.candidate.file, test.owner) in leading
    }
    settled: dict[str | None, set[str]] = defaultdict(set)
    checked = {_likeness(each.launch, query) for each in search.choices if each.launch}
    chosen = {id(choice.run) for choice in search.choices}
    for run in runs:
        if not run.step.widened and (id(run) in chosen or _adds_nothing(run, query, checked)):
            settled[run.step.function].add(run.step.test or run.step.id)
    imported = {recording.candidate.file for recording in recordings}
    unlisted = sum(file not in imported for file, _ in leading)
    return unlisted + sum(max(0, n - len(settled[test])) for test, n in variants.items())


def _adds_nothing(run: StepRun, query: KernelQuery, checked: set[object]) -> bool:
    """Whether a run made only launches like the `checked` ones, or ended well without any."""
    launches = run.launches_of(query.place)
    if not launches:
        return not run.broke
    return all(_likeness(each, query) in checked for each in launches)


def _likeness(launch: RecordedLaunch, query: KernelQuery) -> object:
    size = None if query.shapes == "all" else (launch.elements, launch.programs)
    return kind_of(launch), size
