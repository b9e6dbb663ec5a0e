"""Which cases of two runs are the same measurement, and how their cycles differ."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from pytest_triton_sim.diagnosis import configs, wording
from pytest_triton_sim.diagnosis.cases import weight, why_unusable
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Case, Change, LaunchCost, Report, TensorInfo
from pytest_triton_sim.system import codec


def check_comparable(baseline: Report, backend: str, soc: str | None) -> None:
    if mismatch := other_target(baseline, backend, soc):
        raise UserError(
            f"the baseline is from {mismatch}, so their cycles do not compare; "
            "measure both with the same back end and chip"
        )


def other_target(report: Report, backend: str, soc: str | None) -> str | None:
    """How a report's back end or chip differs from these, if it does."""
    if report.backend != backend:
        return f"the {report.backend} back end, not {backend}"
    if (report.soc or "").lower() != (soc or "").lower():
        return f"{report.soc or 'an unknown chip'}, not {soc or 'an unknown chip'}"
    return None


def check_same_defaults(baseline: Report, toolchain: Mapping[str, str]) -> None:
    """Refuses a baseline that was compiled with another release's defaults."""
    theirs, ours = baseline.toolchain.get("defaults"), toolchain.get("defaults")
    if theirs and theirs != ours:
        raise UserError(
            f"the baseline was estimated with the defaults of triton-ascend {theirs}, and this run "
            f"has those of {ours}. Pass --triton-sim-compiler={theirs}, or make a new baseline."
        )


def counterparts(cases: Sequence[Case], earlier: Sequence[Case]) -> list[Case | None]:
    """For each case, the earlier case to compare it with.

    Of several that fit one, the worst takes it.
    """
    likenesses: list[Callable[[Case, Case], bool]] = [
        lambda old, new: new.id == old.id and is_same_driver(old, new),
        is_same_driver,
        lambda old, new: not _launch_difference(old, new),
        lambda old, new: new.id == old.id,
        lambda old, new: True,
    ]
    found: list[Case | None] = [None] * len(cases)
    worst_first = sorted(
        range(len(cases)), key=lambda at: (why_unusable(cases[at]) is None, -weight(cases[at]))
    )
    # What the baseline did not measure must not take the place of what it did.
    free = sorted(earlier, key=lambda old: why_unusable(old) is not None)
    for alike in likenesses:
        for index in worst_first:
            matches = (at for at, old in enumerate(free) if alike(old, cases[index]))
            if found[index] is None and (at := next(matches, None)) is not None:
                found[index] = free.pop(at)
    return found


def is_same_driver(old: Case, new: Case) -> bool:
    """Whether two cases have one driver and parameters. A renamed test is known by its code."""
    if old.driver is None or new.driver is None:
        return old.id == new.id and codec.encode(old.shape) == codec.encode(new.shape)
    same_code = old.driver.digest is not None and old.driver.digest == new.driver.digest
    is_same = old.driver.id == new.driver.id or same_code
    return is_same and old.driver.parameters == new.driver.parameters


def change(old: Case | None, new: Case) -> Change:
    """How a case's cycles moved since the earlier one, or why they do not compare."""
    if old is None:
        return Change(None, None, "not in the baseline")
    if reason := why_unusable(old):
        return Change(None, None, f"not measured in the baseline ({reason})")
    if reason := why_unmeasured(old, new):
        return Change(old.cycles, None, f"not measured now ({reason})")
    if difference := why_another_case(old, new) or _why_unlike(old, new):
        return Change(old.cycles, None, difference)
    if (figures := _figures(old, new)) is None:
        return Change(old.cycles, None, "its launches changed, and the baseline lacks their sum")
    before, now = figures
    if before != now and not before:
        return Change(old.cycles, None, "the baseline took no cycles")
    spread = max(_spread(old), _spread(new)) if new.spread else None
    return Change(old.cycles, 100 * (now - before) / (before or 1), "", before, now, spread)


def why_unmeasured(old: Case, new: Case) -> str | None:
    """Why a case does not measure all that the earlier one did, if it does not."""
    if new.driver and new.driver.stopped:
        # On the stand-in, many drivers always break after their launches.
        ran_through = old.driver is not None and not old.driver.stopped
        if ran_through or new.launches_in_all < old.launches_in_all:
            return f"its driver {new.driver.stopped}"
    if reason := why_unusable(new):
        return reason
    if (old.evidence, new.evidence) == ("simulator", "board"):
        return "the simulator gave no profile, and the device's time does not compare"
    if is_same_driver(old, new) and total(old) is not None and new.spent and total(new) is None:
        return new.spent.reason
    return None


def why_another_case(old: Case, new: Case) -> str | None:
    """Why two cases are not the same piece of work, if they are not."""
    if not is_same_driver(old, new):
        if (difference := _launch_difference(old, new)) is not None:
            return f"the shapes differ ({difference})"
    elif _was_resized(old, new):
        return f"the test was edited, and its shapes differ ({tensor_difference(old, new)})"
    return None


def total(case: Case) -> int | None:
    """What its driver spends in the kernel. The first release measured a single launch."""
    if case.spent is not None:
        return case.spent.cycles
    return case.cycles if case.launches == 1 else None


def tensor_difference(old: Case, new: Case) -> str | None:
    if _alike(old.tensors, new.tensors):
        return None
    names = {**old.tensors, **new.tensors}
    name = next(name for name in names if old.tensors.get(name) != new.tensors.get(name))
    before, now = (
        wording.tensor(name, case.tensors[name]) if name in case.tensors else f"no {name}"
        for case in (old, new)
    )
    return f"{before} before, {now} now"


def _why_unlike(old: Case, new: Case) -> str | None:
    """Why the same work was not measured in the same way, if it was not."""
    if "board" in (old.evidence, new.evidence) and old.evidence != new.evidence:
        return f"its evidence was {old.evidence}, and is now {new.evidence}"
    # A device's tuner settles near ties by chance, and the baseline's config is no longer there.
    is_tuned = new.inputs == "device" and new.evidence == "simulator" and old.config and new.config
    if (
        is_tuned
        and not new.other_configs
        and not configs.is_same(old.config_settings, new.config_settings)
    ):
        return f"the tuner's config changed from {old.config} to {new.config}"
    return None


def _spread(case: Case) -> float:
    """How far its driver's time on a device varies, in percent."""
    timed = [(each.count * (each.cycles or 0), each.spread) for each in _distinct(case)]
    varying = sum(cycles * spread.percent for cycles, spread in timed if spread)
    return round(varying / (sum(cycles for cycles, _ in timed) or 1), 2)


def _figures(old: Case, new: Case) -> tuple[int, int] | None:
    """The cycles to compare: the driver's totals if both are known, else one launch's."""
    before, now, same_driver = total(old), total(new), is_same_driver(old, new)
    if same_driver and before is not None and now is not None:
        return before, now
    alike = [each.cycles for each in _distinct(new) if _alike(old.tensors, each.tensors)]
    if not alike and old.launches_in_all != new.launches_in_all:
        return None
    # The first release kept the first launch of each size.
    before = old.cycles or 0
    cycles = (alike[0] if alike and old.spent is None else None) or new.cycles or 0
    if same_driver and new.launches_in_all > old.launches_in_all:
        if now == cycles * new.launches_in_all:
            return before * old.launches_in_all, now
        if old.spent and new.launches > old.launches:
            return before * old.launches, cycles * new.launches
        if cycles <= before:
            return None  # One launch cannot vouch for the others.
    return before, cycles


def _was_resized(old: Case, new: Case) -> bool:
    """Whether a test's own code changed, and neither run has the other's largest tensor.

    The largest, since a weight keeps its shape at any size of the input.
    """
    edited = old.driver and new.driver and old.driver.digest != new.driver.digest
    if not (edited and old.tensors and new.tensors):
        return False
    before, now = _sizes(old), _sizes(new)
    return not any(
        largest[0] & each for largest, other in ((before, now), (now, before)) for each in other
    )


def _sizes(case: Case) -> list[set[object]]:
    """For each tensor argument, largest first: its shapes, and its elements over all launches."""
    shapes: defaultdict[str, set[object]] = defaultdict(set)
    elements: Counter[str] = Counter()
    for launch in _distinct(case):
        for name, tensor in launch.tensors.items():
            shapes[name].add(tensor.shape)
            elements[name] += launch.count * math.prod(tensor.shape)
    return [shapes[name] | {total} for name, total in elements.most_common()]


def _launch_difference(old: Case, new: Case) -> str | None:
    """How two cases' shapes differ. Tiles, grid and config are tuned, so they do not count."""
    before, now = codec.encode(old.shape), codec.encode(new.shape)
    # A parameter may come, go or be renamed. Then the tensors tell.
    conflict = any(before[name] != now[name] for name in before.keys() & now.keys())
    if conflict or (before != now and not old.tensors):
        return f"{wording.shape(old)} before, {wording.shape(new)} now"
    return tensor_difference(old, new)


def _alike(old: Mapping[str, TensorInfo], new: Mapping[str, TensorInfo]) -> bool:
    """Whether the tensors are equal, though the arguments may be renamed or reordered."""
    return old == new or list(old.values()) == list(new.values())


def _distinct(case: Case) -> tuple[LaunchCost, ...]:
    own = LaunchCost(case.launches, case.cycles, tensors=case.tensors, spread=case.spread)
    return (case.spent.distinct if case.spent else ()) or (own,)
