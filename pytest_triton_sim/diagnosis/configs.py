"""Ranks the autotune configs of one launch, and keeps them together in one case."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis.cases import blocker
from pytest_triton_sim.model import MEASURED, Attempt, Case, Config, LaunchCost, TensorInfo

#: The most configs of one launch that are estimated, and how many of them are spread over the list.
MAX_ESTIMATED, _SPREAD = 12, 8


def used_before(
    configs: Sequence[Config | None], tensors: Mapping[str, TensorInfo], earlier: Sequence[Case]
) -> int | None:
    """The index of the config that the baseline used for such a launch, if it is still there."""
    used: list[Case | LaunchCost] = [*earlier]
    used += (each for old in earlier if old.spent for each in old.spent.distinct)
    settings = list(map(_settings, configs))
    for old in sorted(used, key=lambda old: old.tensors != tensors):
        before = _settings(old.config_settings)
        # A label names only the options in which the configs differ, so a new one may change it.
        for matches in (operator.eq, operator.le, operator.ge):
            for index, now in enumerate(settings):
                if matches(before, now):
                    return index
    return None


def is_same(old: Config | None, new: Config | None) -> bool:
    """Whether two labels may name one config, as in `used_before`."""
    before, now = _settings(old), _settings(new)
    return before <= now or now <= before


def _settings(config: Config | None) -> set[tuple[str, str]]:
    return set((config or {}).items())


def label(config: Config) -> str:
    """A config as reports show it."""
    return ", ".join(f"{name}={value}" for name, value in config.items()) or "default"


def spread_over(count: int) -> list[int]:
    """The indices of a bounded number of configs, from the first to the last."""
    return sorted({round(n * (count - 1) / (_SPREAD - 1)) for n in range(_SPREAD)})


def next_to_try(labels: Sequence[Config | None], tried: Mapping[int, Case]) -> int | None:
    """The index of the config to estimate next: a spread of them, then those most like the best.

    Past the bound, the search goes on only until one works.
    """
    waiting = [at for at in range(len(labels)) if at not in tried]
    best = min(tried, key=lambda at: _merit(tried[at]), default=None)
    has_one = best is not None and tried[best].status in MEASURED
    has_timed_out = any(case.status == "timeout" for case in tried.values())
    if not waiting or has_timed_out or (has_one and len(tried) >= MAX_ESTIMATED):
        return None
    if (at := next((at for at in spread_over(len(labels)) if at not in tried), None)) is not None:
        return at
    if best is None or not has_one:
        return waiting[0]
    settings = _settings(labels[best])
    return min(waiting, key=lambda at: (len(settings ^ _settings(labels[at])), abs(at - best)))


def pinned(tried: list[Case], count: int = 0) -> Case:
    """The best of the configs that compiled; if none did, the one that came nearest to fitting.

    `count` is the number of all configs, where some may not have been tried.
    """
    timed_out = (case for case in tried if case.status == "timeout")
    chosen = min(tried, key=_merit)
    if chosen.status not in MEASURED:
        chosen = next(timed_out, chosen)
    if chosen.status == "failed":
        needs = [(found.value or 0, i) for i, case in enumerate(tried) if (found := blocker(case))]
        chosen = tried[min(needs)[1] if needs else 0]
    if len(tried) > 1 and chosen.status == "failed":
        which = f"{len(tried)} of {count}" if count > len(tried) else f"all {len(tried)}"
        chosen = replace(chosen, reason=f"{chosen.reason} ({which} autotune configs failed)")
    refused = (c for c in tried if c.config != chosen.config and c.status not in MEASURED)
    return replace(chosen, attempts=tuple(map(attempt, refused)))


def ranked(tried: Sequence[Case]) -> Case:
    """The best config, holding the others. Each one that has cycles gets its rank."""
    timed = [at for at, case in enumerate(tried) if case.cycles is not None and case.config]
    ranks = {at: n for n, at in enumerate(sorted(timed, key=lambda at: tried[at].cycles or 0), 1)}
    return _best_of([replace(case, rank=ranks.get(at)) for at, case in enumerate(tried)])


def best_first(case: Case) -> list[Case]:
    """A case and its other configs, in the order of a ranking."""
    return [case, *sorted(case.other_configs, key=_merit)]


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


def attempt(case: Case) -> Attempt:
    return Attempt(case.status, case.reason, case.shape, case.config)


def _best_of(configs: list[Case]) -> Case:
    at = configs.index(min(configs, key=_merit))
    others = (*configs[:at], *configs[at + 1 :])
    return replace(configs[at], other_configs=others, position=at) if others else configs[at]


def _merit(case: Case) -> tuple[float, ...]:
    return (
        case.status not in MEASURED,
        not case.reliable,
        case.shrunk,
        case.rank or math.inf,
        math.inf if case.cycles is None else case.cycles,
        blocker(case) is None,
    )
