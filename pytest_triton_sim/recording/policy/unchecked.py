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
    for run in runs:
        if not run.step.widened and _is_settled(run, query, search):
            settled[run.step.function].add(run.step.test or run.step.id)
    imported = {recording.candidate.file for recording in recordings}
    unlisted = sum(file not in imported for file, _ in leading)
    return unlisted + sum(max(0, n - len(settled[test])) for test, n in variants.items())


def _is_settled(run: StepRun, query: KernelQuery, search: SearchResult) -> bool:
    """Whether a run is a case, made only launches like the cases', or ended well without any."""

    def likeness(launch: RecordedLaunch) -> object:
        size = None if query.shapes == "all" else (launch.elements, launch.programs)
        return kind_of(launch), size

    if any(choice.run is run for choice in search.choices):
        return True
    shown = {likeness(choice.launch) for choice in search.choices if choice.launch}
    launches = run.launches_of(query.place)
    if not launches:
        return not run.broke
    return all(likeness(each) in shown for each in launches)
