"""Decides which cases of two runs measure the same piece of work."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import weight, why_unusable
from pytest_triton_sim.model import Case, LaunchCost, TensorInfo
from pytest_triton_sim.system import codec


def find_counterparts(cases: Sequence[Case], earlier: Sequence[Case]) -> list[Case | None]:
    """For each case, find the earlier case to compare it with.

    If several cases fit one earlier case equally well, the worst gets it, so that it is judged.
    """
    # The surest sign that two cases belong together comes first.
    criteria: list[Callable[[Case, Case], bool]] = [
        lambda old, new: old.id == new.id and is_same_driver(old, new),
        lambda old, new: old.run_id == new.run_id and is_same_driver(old, new),
        is_same_driver,
        lambda old, new: _describe_shape_change(old, new) is None,
        lambda old, new: old.id == new.id,
        lambda old, new: True,
    ]
    worst_first = sorted(
        range(len(cases)), key=lambda at: (why_unusable(cases[at]) is None, -weight(cases[at]))
    )
    # What the baseline did not measure must not take the place of what it did.
    unpaired = sorted(earlier, key=lambda old: why_unusable(old) is not None)
    found: list[Case | None] = [None] * len(cases)
    for belong_together in criteria:
        for index in worst_first:
            if found[index] is not None:
                continue
            for at, old in enumerate(unpaired):
                if belong_together(old, cases[index]):
                    found[index] = unpaired.pop(at)
                    break
    return found


def is_same_driver(old: Case, new: Case) -> bool:
    """Whether two cases have one driver and parameters. A renamed test is known by its code."""
    if old.driver is None or new.driver is None:
        # Such a case, as one from a capture, is known only by its id.
        return old.run_id == new.run_id and codec.encode(old.shape) == codec.encode(new.shape)
    has_same_code = old.driver.digest is not None and old.driver.digest == new.driver.digest
    is_same_test = old.driver.id == new.driver.id or has_same_code
    return is_same_test and old.driver.parameters == new.driver.parameters


def why_another_case(old: Case, new: Case) -> str | None:
    """Say why two cases are not the same piece of work, or return None if they are."""
    if not is_same_driver(old, new):
        difference = _describe_shape_change(old, new)
        if difference is not None:
            return f"the shapes differ ({difference})"
    elif _was_resized(old, new):
        return f"the test was edited, and its shapes differ ({describe_tensor_change(old, new)})"
    return None


def describe_tensor_change(old: Case, new: Case) -> str | None:
    """Describe the first tensor that differs between two cases, if any does."""
    if are_same_tensors(old.tensors, new.tensors):
        return None
    names = {**old.tensors, **new.tensors}
    name = next(name for name in names if old.tensors.get(name) != new.tensors.get(name))

    def describe(case: Case) -> str:
        return wording.tensor(name, case.tensors[name]) if name in case.tensors else f"no {name}"

    return f"{describe(old)} before, {describe(new)} now"


def are_same_tensors(old: Mapping[str, TensorInfo], new: Mapping[str, TensorInfo]) -> bool:
    """Whether the tensors are equal, though the arguments may be renamed or reordered."""
    return old == new or list(old.values()) == list(new.values())


def distinct_launches(case: Case) -> tuple[LaunchCost, ...]:
    """The launches that a case's driver makes. If they are not listed, it is the case's own."""
    if case.spent and case.spent.distinct:
        return case.spent.distinct
    return (LaunchCost(case.launches, case.cycles, tensors=case.tensors, spread=case.spread),)


def _describe_shape_change(old: Case, new: Case) -> str | None:
    """Describe how two cases' shapes differ. Tiles, grid and config are tuned, so do not count."""
    before, now = codec.encode(old.shape), codec.encode(new.shape)
    # A parameter may be added, dropped or renamed. Then only the tensors can tell.
    has_other_value = any(before[name] != now[name] for name in before.keys() & now.keys())
    if has_other_value or (before != now and not old.tensors):
        return f"{wording.shape(old)} before, {wording.shape(new)} now"
    return describe_tensor_change(old, new)


def _was_resized(old: Case, new: Case) -> bool:
    """Whether a test's own code changed, and neither run has the other's largest tensor.

    Only the largest counts, because a weight keeps its shape at any size of the input.
    """
    if not (old.driver and new.driver) or old.driver.digest == new.driver.digest:
        return False
    before, now = _tensor_sizes(old), _tensor_sizes(new)
    if not (old.tensors and new.tensors and before and now):
        return False
    keeps_old_largest = any(before[0] & sizes for sizes in now)
    had_new_largest = any(now[0] & sizes for sizes in before)
    return not (keeps_old_largest or had_new_largest)


def _tensor_sizes(case: Case) -> list[set[object]]:
    """For each tensor argument, largest first: its shapes, and its elements over all launches."""
    shapes: defaultdict[str, set[object]] = defaultdict(set)
    elements: Counter[str] = Counter()
    for launch in distinct_launches(case):
        for name, tensor in launch.tensors.items():
            shapes[name].add(tensor.shape)
            elements[name] += launch.count * math.prod(tensor.shape)
    return [shapes[name] | {total} for name, total in elements.most_common()]
