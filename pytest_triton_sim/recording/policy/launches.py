"""Decides which of a step's launches are stored, and when a driver has shown enough."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from pytest_triton_sim.diagnosis.rules import MAX_PROGRAMS
from pytest_triton_sim.recording.steps import KernelGoal, RecordedLaunch, RequiredCase, Step

#: With small shapes, a kernel's case is the launch whose largest tensor is nearest this size.
IDEAL_ELEMENTS = 128 * 128
#: Without an obligation, no more distinct launches of one kernel by one driver are summed.
_MAX_LAUNCHES = 32
#: In place of `_MAX_LAUNCHES`, where each launch holds all its tensors.
_MAX_LAUNCHES_WITH_DATA = 4
_MAX_VALUE_SETS = 4
MAX_SCRIPT_LAUNCHES = 1000


def distance_from_ideal(elements: int) -> float:
    """How far a tensor is from the ideal size, as a ratio."""
    return abs(math.log2(elements / IDEAL_ELEMENTS)) if elements else math.inf


def tells_values_apart(step: Step, stored: int, with_data: bool) -> bool:
    """Whether other values make a new launch of a signature that has been `stored` so often.

    If not, it counts as the first. The simulator is too slow for more than one, without a budget.
    """
    return step.budget is not None or stored < (1 if with_data else _MAX_VALUE_SETS)


def should_store(
    step: Step,
    new: RecordedLaunch,
    stored: Sequence[RecordedLaunch],
    required: Sequence[RequiredCase],
    with_data: bool,
) -> bool:
    """Whether to store a new launch, given the kernel's `stored` ones.

    An obligation needs every one. Otherwise, past the limit, only what could be a case is worth it.
    """
    if len(stored) < (_MAX_LAUNCHES_WITH_DATA if with_data else _MAX_LAUNCHES):
        return True
    if step.budget or any(case.has_total and case.matches(step) for case in required):
        return True
    if all(kind_of(each) != kind_of(new) for each in stored):
        return True
    sizes = [each.elements for each in stored]
    is_nearest = distance_from_ideal(new.elements) < min(map(distance_from_ideal, sizes))
    return is_nearest or new.elements > max(sizes)


def kind_of(launch: RecordedLaunch) -> tuple[str, bool]:
    """Launches of one kind compile alike, and a device takes all of them or none."""
    return launch.specialization, launch.programs > MAX_PROGRAMS


def can_be_summed(counts: Sequence[int], total: int, needs_total: bool) -> bool:
    """Whether the stored launches, made `counts` times, are the `total`, and not too many."""
    return sum(counts) >= total and (needs_total or len(counts) <= _MAX_LAUNCHES)


def script_has_shown_all(launches: Counter[str], goals: Iterable[str]) -> bool:
    """Whether a script is in a long loop, with every kernel that it can reach recorded."""
    return launches.total() > MAX_SCRIPT_LAUNCHES and all(place in launches for place in goals)


def is_a_long_detour(
    step: Step, launches: int, goals: Iterable[KernelGoal], required: Sequence[RequiredCase]
) -> bool:
    """Whether a test is in a long loop, though it is only a fallback for every kernel."""
    if launches <= MAX_SCRIPT_LAUNCHES or step.kind != "test" or step.marker:
        return False
    is_first = any(goal.is_first and step.owner in (goal.owners or [step.owner]) for goal in goals)
    return not is_first and not any(case.matches(step) for case in required)
