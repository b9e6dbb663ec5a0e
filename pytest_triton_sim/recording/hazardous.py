"""Looks for hazards in the recorded launches that would not be measured."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.measure.measurement import LaunchFile
from pytest_triton_sim.recording.policy.cases import CaseSource, SearchResult


def with_hazardous_launches(search: SearchResult, place: str, checker: Checker) -> SearchResult:
    """Gives a case to each launch of the kernel at `place` that shows one more hazard."""
    recorded = [
        CaseSource(recording, run, launch)
        for recording in (*search.required, *search.explored)
        for run in recording.runs
        for launch in run.launches_of(place)
    ]
    choices, seen = list(search.choices), set[object]()
    for source in (*search.choices, *sorted(recorded, key=lambda each: each.size)):
        launch = source.launch
        if launch is None or launch.guess or source.run.step.widened:
            continue
        file = LaunchFile(Path(source.recording.folder, launch.files[0]))
        checked = checker.check(file, launch.empties)
        found = {(each.rule, each.spot) for each in checked.hazards} if checked else set()
        if found - seen and all(source.launch_key != each.launch_key for each in choices):
            choices.append(source)
        seen |= found
    return replace(search, choices=choices)
