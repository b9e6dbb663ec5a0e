"""Compares autotune configs, and keeps those of one launch together in one case."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis.cases import Result, blocker
from pytest_triton_sim.model import MEASURED, Case, Config


def label(config: Config) -> str:
    """A config as reports show it."""
    return ", ".join(f"{name}={value}" for name, value in config.items()) or "default"


def settings_of(config: Config | None) -> set[tuple[str, str]]:
    return set((config or {}).items())


def merit(result: Result) -> tuple[float, ...]:
    """Sorts the results of one launch's configs, the best first."""
    return (
        result.status not in MEASURED,
        not result.reliable,
        math.inf if result.cycles is None else result.cycles,
        blocker(result) is None,
    )


def ranked(tried: Sequence[Case]) -> Case:
    """The best config, holding the others. Each one that has cycles gets its rank."""
    timed = [at for at, case in enumerate(tried) if case.cycles is not None and case.config]
    timed.sort(key=lambda at: tried[at].cycles or 0)
    ranks = {at: rank for rank, at in enumerate(timed, 1)}
    return _best_of([replace(case, rank=ranks.get(at)) for at, case in enumerate(tried)])


def best_first(case: Case) -> list[Case]:
    """A case and its other configs, in the order of a ranking."""
    return [case, *sorted(case.other_configs, key=_merit_of_case)]


def map_configs(change: Callable[[Case], Case], case: Case) -> Case:
    """Applies a change to a case and to each of its other configs."""
    return replace(change(case), other_configs=tuple(map(change, case.other_configs)))


def flatten(cases: Iterable[Case]) -> tuple[Case, ...]:
    """Every config as a case of its own, in the order tried, as the JSON report lists them."""
    flat: list[Case] = []
    for case in cases:
        others, at = case.other_configs, case.position
        alone = replace(case, other_configs=(), position=0) if others else case
        flat += [*others[:at], alone, *others[at:]]
    return tuple(flat)


def nest(flat: Iterable[Case]) -> tuple[Case, ...]:
    """The reverse of `flatten`: configs that share an id become one case."""
    groups: dict[object, list[Case]] = {}
    for index, case in enumerate(flat):
        groups.setdefault(index if case.config is None else case.id, []).append(case)
    return tuple(map(_best_of, groups.values()))


def _best_of(configs: list[Case]) -> Case:
    at = configs.index(min(configs, key=_merit_of_case))
    others = (*configs[:at], *configs[at + 1 :])
    return replace(configs[at], other_configs=others, position=at) if others else configs[at]


def _merit_of_case(case: Case) -> tuple[float, ...]:
    """As `merit`, with what only a finished case has. Merged reports may mix such cases."""
    is_unmeasured, is_unreliable, *speed = merit(case)
    return is_unmeasured, is_unreliable, case.shrunk, case.rank or math.inf, *speed
