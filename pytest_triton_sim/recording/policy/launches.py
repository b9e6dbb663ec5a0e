"""Decides which of a step's launches are stored, and when a driver has shown enough."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from pytest_triton_sim.diagnosis.rules import MAX_PROGRAMS
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.recording.steps import RecordedLaunch, RequiredCase, Step


def distance_from_ideal(elements: int) -> float:
    """How far a tensor is from the ideal size, as a ratio."""
    return abs(math.log2(elements / LIMITS.ideal_elements)) if elements else math.inf


def tells_values_apart(step: Step, stored: int, with_data: bool) -> bool:
    """Whether a launch is stored anew if it differs from `stored` earlier ones only in its values.

    If not, it counts as a repeat of the first. Launches are stored `with_data` for the simulator,
    which is too slow for more than one of them unless a budget needs it.
    """
    return step.budget is not None or stored < (1 if with_data else LIMITS.max_value_sets)


def should_store(
    step: Step,
    new: RecordedLaunch,
    stored: Sequence[RecordedLaunch],
    required: Sequence[RequiredCase],
    with_data: bool,
) -> bool:
    """Whether to store a new launch, given the kernel's `stored` ones.

    A budget or a baseline's total needs every one. Otherwise, past the limit, a launch is stored
    only if it could become a case: it is of a new kind, the largest, or the nearest to the ideal.
    """
    if len(stored) < (LIMITS.max_launches_with_data if with_data else LIMITS.max_launches):
        return True
    if step.budget or any(case.has_total and case.matches(step) for case in required):
        return True
    if all(kind_of(each) != kind_of(new) for each in stored):
        return True
    sizes = [each.elements for each in stored]
    is_nearest = distance_from_ideal(new.elements) < min(map(distance_from_ideal, sizes))
    return is_nearest or new.elements > max(sizes)


def kind_of(launch: RecordedLaunch) -> tuple[str, bool]:
    """A launch's kind. Those of one kind compile alike, and a device takes all or none of them."""
    return launch.specialization, launch.programs > MAX_PROGRAMS


def are_too_many_to_profile(distinct: int, needs_total: bool) -> bool:
    """Whether the simulator or a device gets only one of a run's `distinct` launches."""
    return distinct > LIMITS.max_profiled_launches and not needs_total


def should_stop_script(launches: Counter[str], goals: Iterable[str]) -> bool:
    """Whether a script is in a long loop, and has launched every kernel that it can reach."""
    return launches.total() > LIMITS.long_loop_launches and all(
        place in launches for place in goals
    )


def should_stop_test(
    step: Step, launches: int, is_likeliest: bool, required: Sequence[RequiredCase]
) -> bool:
    """Whether to stop a test that is in a long loop.

    It runs on if a marker or a baseline's total needs it, or if it is a kernel's likeliest driver.
    """
    if launches <= LIMITS.long_loop_launches or step.kind != "test" or step.marker:
        return False
    return not is_likeliest and not any(case.has_total and case.matches(step) for case in required)
