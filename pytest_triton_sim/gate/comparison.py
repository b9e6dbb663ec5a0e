"""Says whether the cycles of two runs can be compared, and how far a case's have moved."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_triton_sim.diagnosis.cases import why_unusable
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate.pairing import (
    are_same_tensors,
    distinct_launches,
    is_same_driver,
    why_another_case,
)
from pytest_triton_sim.model import Case, Change, Report


def check_comparable(baseline: Report, backend: str, soc: str | None) -> None:
    """Refuse a baseline of another back end or chip."""
    if mismatch := other_target(baseline, backend, soc):
        raise UserError(
            f"the baseline is from {mismatch}, so their cycles do not compare; "
            "measure both with the same back end and chip"
        )


def other_target(report: Report, backend: str, soc: str | None) -> str | None:
    """Say how a report's back end or chip differs from these, if it does."""
    if report.backend != backend:
        return f"the {report.backend} back end, not {backend}"
    if (report.soc or "").lower() != (soc or "").lower():
        return f"{report.soc or 'an unknown chip'}, not {soc or 'an unknown chip'}"
    return None


def check_same_defaults(baseline: Report, toolchain: Mapping[str, str]) -> None:
    """Refuse a baseline that was compiled with the defaults of another triton-ascend.

    No option makes one of another model compare. The gate says how to renew that.
    """
    theirs, ours = baseline.toolchain.get("defaults"), toolchain.get("defaults")
    if theirs and theirs != ours and baseline.toolchain.get("model") == toolchain.get("model"):
        raise UserError(
            f"the baseline was estimated with the defaults of triton-ascend {theirs}, and this run "
            f"has those of {ours}. Pass --triton-sim-compiler={theirs}, or make a new baseline."
        )


def compare_cases(old: Case | None, new: Case) -> Change:
    """Say how a case's cycles have moved since the earlier one, or why they do not compare."""
    if old is None:
        return Change(None, None, "not in the baseline")
    if reason := why_unusable(old):
        return Change(None, None, f"not measured in the baseline ({reason})")
    if reason := why_unmeasured(old, new):
        return Change(old.cycles, None, f"not measured now ({reason})")
    if difference := why_another_case(old, new) or _why_measured_otherwise(old, new):
        return Change(old.cycles, None, difference)
    cycles = _cycles_to_compare(old, new)
    if cycles is None:
        return Change(old.cycles, None, "its launches changed, and the baseline lacks their sum")
    before, now = cycles
    if now and not before:
        return Change(old.cycles, None, "the baseline took no cycles")
    spread = max(_spread(old), _spread(new)) if new.spread else None
    return Change(old.cycles, 100 * (now - before) / (before or 1), "", before, now, spread)


def why_unmeasured(old: Case, new: Case) -> str | None:
    """Say why a case does not measure all that the earlier one did, or return None if it does."""
    if new.driver and new.driver.stopped:
        # On the stand-in, many drivers always break after their launches. That alone is no loss.
        used_to_finish = old.driver is not None and not old.driver.stopped
        if used_to_finish or new.launches_in_all < old.launches_in_all:
            return f"its driver {new.driver.stopped}"
    if reason := why_unusable(new):
        return reason
    if (old.evidence, new.evidence) == ("simulator", "board"):
        return "the simulator gave no profile, and the device's time does not compare"
    if is_same_driver(old, new) and total(old) is not None and new.spent and total(new) is None:
        return new.spent.reason
    return None


def total(case: Case) -> int | None:
    """The cycles of all its driver's launches of the kernel, if they are known."""
    if case.spent is not None:
        return case.spent.cycles
    return case.cycles if case.launches == 1 else None


def _why_measured_otherwise(old: Case, new: Case) -> str | None:
    """Say why the same work was not measured in the same way, or return None if it was."""
    if "board" in (old.evidence, new.evidence) and old.evidence != new.evidence:
        return f"its evidence was {old.evidence}, and is now {new.evidence}"
    return None


def _spread(case: Case) -> float:
    """How far the time of a driver's launches varies on a device, in percent."""
    all_cycles, weighted = 0, 0.0
    for launch in distinct_launches(case):
        cycles = launch.count * (launch.cycles or 0)
        all_cycles += cycles
        if launch.spread:
            weighted += cycles * launch.spread.percent
    return round(weighted / (all_cycles or 1), 2)


def _cycles_to_compare(old: Case, new: Case) -> tuple[int, int] | None:
    """Choose the two figures: the driver's totals if both are known, else one launch's cycles."""
    old_total, new_total, same_driver = total(old), total(new), is_same_driver(old, new)
    is_whole = same_driver or (old.driver and new.driver)
    if is_whole and old_total is not None and new_total is not None:
        return old_total, new_total

    alike = [each for each in distinct_launches(new) if are_same_tensors(old.tensors, each.tensors)]
    if not alike and old.launches_in_all != new.launches_in_all:
        return None
    before, now = old.cycles or 0, new.cycles or 0
    if alike and old.spent is None:
        # The earlier case tells of only one launch, and the new case may show another.
        now = alike[0].cycles or now
    if same_driver and new.launches_in_all > old.launches_in_all:
        if new_total == now * new.launches_in_all:  # Every launch costs the same.
            return before * old.launches_in_all, new_total
        if old.spent and new.launches > old.launches:
            return before * old.launches, now * new.launches
        if now <= before:
            return None  # One launch that is no slower says nothing of those that were added.
    return before, now
