"""Which cases of two runs are the same measurement, and how their cycles differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_triton_sim import codec
from pytest_triton_sim.analysis import wording
from pytest_triton_sim.analysis.cases import why_unusable
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Case, Change, Report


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


def counterparts(cases: Sequence[Case], earlier: Sequence[Case]) -> list[Case | None]:
    """For each case, its earlier self. Renaming a test does not shake off its baseline."""
    likenesses: list[Callable[[Case, Case], bool]] = [
        lambda new, old: new.id == old.id and not shape_difference(old, new),
        lambda new, old: new.id == old.id,
        lambda new, old: not shape_difference(old, new),
        lambda new, old: True,
    ]
    found: list[Case | None] = [None] * len(cases)
    free = list(earlier)
    for alike in likenesses:
        for index, case in enumerate(cases):
            matches = [at for at, old in enumerate(free) if alike(case, old)]
            if matches and found[index] is None:
                found[index] = free.pop(matches[0])
    return found


def change(old: Case | None, new: Case) -> Change:
    if old is None:
        return Change(None, None, "not in the baseline")
    if reason := why_unusable(old):
        return Change(None, None, f"not measured in the baseline ({reason})")
    if reason := why_unusable(new):
        return Change(old.cycles, None, f"not measured now ({reason})")
    if difference := shape_difference(old, new):
        return Change(old.cycles, None, f"the shapes differ ({difference})")
    if old.cycles == new.cycles:
        return Change(old.cycles, 0.0)
    if not old.cycles:
        return Change(old.cycles, None, "the baseline took no cycles")
    return Change(old.cycles, 100 * ((new.cycles or 0) - old.cycles) / old.cycles)


def shape_difference(old: Case, new: Case) -> str | None:
    """Tile sizes, grid and config are what people tune, so they are no part of the shape."""
    if codec.encode(old.shape) != codec.encode(new.shape):
        return f"{wording.shape(old)} before, {wording.shape(new)} now"
    renamed = list(old.tensors.values()) == list(new.tensors.values())
    if renamed or old.tensors == new.tensors:
        return None
    names = {**old.tensors, **new.tensors}
    name = next(name for name in names if old.tensors.get(name) != new.tensors.get(name))
    before, now = (
        wording.tensor(name, case.tensors[name]) if name in case.tensors else f"no {name}"
        for case in (old, new)
    )
    return f"{before} before, {now} now"
