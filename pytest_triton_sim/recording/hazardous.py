"""Looks for hazards in the recorded launches that would not be measured."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.recording.driver_runs import launch_files
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.policy.files import Recording


def with_hazardous_launches(
    search: SearchResult, place: str, checker: Checker, more: Iterable[Recording] = ()
) -> SearchResult:
    """Gives a case to each launch of the kernel at `place` that shows one more hazard.

    The launches are those that the search has recorded, and those in `more` files.
    """
    launches = replace(search, explored=(*search.explored, *more)).real_launches(place)
    choices, seen = list(search.choices), set[object]()
    chosen = {each.launch_key for each in choices}
    for source in sorted(launches, key=lambda x: x.launch_key not in chosen):
        launch = source.launch
        assert launch is not None
        checked = checker.check(launch_files(source, launch)[0], launch.empties)
        found = {(each.rule, each.spot) for each in checked.hazards} if checked else set()
        if found - seen and source.launch_key not in chosen:
            choices.append(source)
        seen |= found
    return replace(search, choices=choices)
