"""Decides which cases of two runs measure the same piece of work."""

from __future__ import annotations

import math
from collections import Counter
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
        has_same_launches,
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
    return is_same_test(old, new) and old.driver.parameters == new.driver.parameters


def is_same_test(old: Case, new: Case) -> bool:
    """Whether two cases have one driver, with any parameters."""
    if old.driver is None or new.driver is None:
        return old.run_id.partition("[")[0] == new.run_id.partition("[")[0]
    has_same_code = old.driver.digest is not None and old.driver.digest == new.driver.digest
    return old.driver.id == new.driver.id or has_same_code


def is_set_up_alike(old: Case, new: Case) -> bool:
    """Whether the code that makes the inputs is the same, as far as both reports tell."""
    if old.driver is None or new.driver is None:
        return True
    if old.driver.setup_digest and new.driver.setup_digest:
        return old.driver.setup_digest == new.driver.setup_digest
    return old.driver.digest == new.driver.digest


def has_same_launches(old: Case, new: Case) -> bool:
    """Whether two drivers make the very same launches, at the same cost."""
    if old.cycles is None or old.launches_in_all != new.launches_in_all:
        return False

    def launches(case: Case) -> Counter[object]:
        return Counter(
            (each.count, each.cycles, each.grid, *each.tensors.values())
            for each in distinct_launches(case)
        )

    return launches(old) == launches(new)


def why_another_case(old: Case, new: Case) -> str | None:
    """Say why two cases are not the same piece of work, or return None if they are.

    With the same inputs, an operator may launch what it likes. If the inputs may differ, only the
    launches can show that they do not.
    """
    if has_same_launches(old, new):
        return None
    if is_same_driver(old, new):
        if is_set_up_alike(old, new) or _covers_same_tensors(old, new):
            return None
        return f"the test was edited, and {_describe_other_work(old, new)}"
    if (difference := _describe_shape_change(old, new)) is not None:
        return f"the shapes differ ({difference})"
    if old.driver is None or new.driver is None:
        return None
    before, now = old.driver.parameters, new.driver.parameters
    for name in before:
        if before[name] != now.get(name, before[name]):
            return f"the parameters differ ({name}={before[name]} before, {now[name]} now)"
    if not _covers_same_tensors(old, new):
        return f"its driver is another, and {_describe_other_work(old, new)}"
    return None


def _describe_other_work(old: Case, new: Case) -> str:
    if difference := describe_tensor_change(old, new):
        return f"its shapes differ ({difference})"
    return f"its launches differ ({old.launches_in_all:,} before, {new.launches_in_all:,} now)"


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
    own = LaunchCost(
        case.launches,
        case.cycles,
        evidence=case.evidence,
        tensors=case.tensors,
        grid=case.grid,
        constexprs=case.constexprs,
        spread=case.spread,
    )
    return (own,)


def _describe_shape_change(old: Case, new: Case) -> str | None:
    """Describe how two cases' shapes differ. Tiles, grid and config are tuned, so do not count."""
    before, now = codec.encode(old.shape), codec.encode(new.shape)
    # A parameter may be added, dropped or renamed. Then only the tensors can tell.
    has_other_value = any(before[name] != now[name] for name in before.keys() & now.keys())
    if has_other_value or (before != now and not old.tensors):
        return f"{wording.shape(old)} before, {wording.shape(new)} now"
    return describe_tensor_change(old, new)


def _covers_same_tensors(old: Case, new: Case) -> bool:
    """Whether each tensor argument has as many elements as before, over all the launches."""
    if old.launches_in_all == new.launches_in_all and _ranks(old) == _ranks(new):
        # Nothing was split or flattened, so `[64, 4096]` is other work than `[4096, 64]`.
        return _count_tensors(old) == _count_tensors(new)
    return _count_elements(old) == _count_elements(new)


def _ranks(case: Case) -> list[int]:
    return sorted(len(tensor.shape) for tensor in case.tensors.values())


def _count_tensors(case: Case) -> Counter[TensorInfo]:
    counts: Counter[TensorInfo] = Counter()
    for launch in distinct_launches(case):
        for tensor in launch.tensors.values():
            counts[tensor] += launch.count
    return counts


def _count_elements(case: Case) -> list[tuple[str, int]]:
    """The dtype of each tensor argument, and its elements over all the launches."""
    elements: Counter[tuple[str, str]] = Counter()
    for launch in distinct_launches(case):
        for name, tensor in launch.tensors.items():
            elements[name, tensor.dtype] += launch.count * math.prod(tensor.shape)
    return sorted((dtype, count) for (_, dtype), count in elements.items())
