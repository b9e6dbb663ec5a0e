"""Picks the autotune config under which a launch is shown, as Triton's autotuner would."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_triton_sim.diagnosis.cases import blocker
from pytest_triton_sim.diagnosis.configs import merit, settings_of
from pytest_triton_sim.gate.pairing import are_same_tensors
from pytest_triton_sim.measure.measurement import LaunchFile, Measurement
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Config
from pytest_triton_sim.recording.driver_runs import BaselineConfig, DistinctLaunch
from pytest_triton_sim.recording.steps import MADE_UP_INPUTS, UNCOMPUTED_INPUTS, RecordedLaunch
from pytest_triton_sim.runner.limits import LIMITS

#: `all` measures every config. `fastest` searches by estimate. `first` stops at one that compiles.
Method = Literal["all", "fastest", "first"]
#: The configs that have been measured, by their index.
Tried = Mapping[int, Measurement]


@dataclass(frozen=True)
class ConfigChoice:
    """A launch, measured under one or more of its autotune configs."""

    launch: DistinctLaunch
    method: Method
    #: The measurements, in the order of the kernel's configs. One of them is the `best`.
    tried: tuple[Measurement, ...]
    best: Measurement
    #: How many configs there were to choose from. A plain kernel has one.
    count: int

    @property
    def all_failed(self) -> bool:
        """Whether several configs were tried in the hope that one would work, and none did."""
        if self.method == "all" or len(self.tried) == 1 or self.best.status != "failed":
            return False
        return self.method == "fastest" or _another_config_may_work(self.best)

    def with_best(self, best: Measurement) -> ConfigChoice:
        """The same choice, with another measurement of its best config."""
        tried = tuple(best if each is self.best else each for each in self.tried)
        return replace(self, tried=tried, best=best)


def choose_config(
    launch: DistinctLaunch,
    measurer: Measurer,
    baseline: Sequence[BaselineConfig] = (),
    all_configs: bool = False,
) -> ConfigChoice:
    """Measures a launch under as many of its configs as it takes to pick one."""
    is_doubtful = _is_doubtful(launch.recorded, measurer)

    def measure(file: LaunchFile) -> Measurement:
        rerun = functools.partial(launch.rerun.application, file.launch) if launch.rerun else None
        return measurer.measure(file, rerun, is_doubtful)

    files = list(launch.files)
    # A device has run its own autotuner, and the simulator is too slow to stand in for one.
    was_tuned = files[0].launch.inputs == "device"
    method: Method = "first"
    if all_configs:
        method = "all"
    elif measurer.estimates and not was_tuned and len(files) > 1:
        method, files = "fastest", _compiled_differently(files)

    tried = {0: measure(files[0])}
    while (index := _NEXT_CONFIG[method](files, tried)) is not None:
        tried[index] = measure(files[index])

    # No search is complete. A kernel is slower only if no config that it may run with keeps up.
    if old := _in_baseline(files, baseline):
        rest = _spread(files) if method == "first" and not was_tuned else []
        for index in (*_find_config(files, old.config), *rest):
            if index not in tried and _is_slower(tried, old):
                tried[index] = measure(files[index])
    # A device's autotuner runs every config, so a hazard in any of them does harm.
    in_order = tuple(check(tried[index], launch, measurer) for index in sorted(tried))
    return ConfigChoice(launch, method, in_order, _pick(in_order, method), len(files))


def check(measurement: Measurement, launch: DistinctLaunch, measurer: Measurer) -> Measurement:
    return measurer.with_hazards(
        measurement, launch.recorded.empties, is_real=not launch.is_widened
    )


def _is_doubtful(recorded: RecordedLaunch, measurer: Measurer) -> bool:
    if recorded.guess:
        return True
    # An estimate sees where made-up values steer the kernel. A real run just follows them.
    kinds = {doubt.kind for doubt in recorded.doubts}
    return not measurer.estimates and {MADE_UP_INPUTS, UNCOMPUTED_INPUTS} <= kinds


def _in_baseline(
    files: Sequence[LaunchFile], baseline: Sequence[BaselineConfig]
) -> BaselineConfig | None:
    """The baseline's launch on the same tensors, if there are configs to choose from."""
    if len(files) < 2:
        return None
    tensors = files[0].tensors
    alike = (old for old in baseline if are_same_tensors(old.tensors, tensors))
    return next((old for old in alike if old.cycles is not None), None)


def _find_config(files: Sequence[LaunchFile], config: Config | None) -> list[int]:
    """The index of the file that has a config, or nothing if the config is gone."""
    # A config names only the options in which the kernel's configs differ. So a new config may
    # add a name to the others, or take one away.
    for matches in (operator.eq, operator.le, operator.ge):
        for index, file in enumerate(files):
            if matches(settings_of(config), settings_of(file.launch.config)):
                return [index]
    return []


def _is_slower(tried: Tried, old: BaselineConfig) -> bool:
    """Whether no config so far is as fast as the baseline's, and another may be."""
    if any(each.status == "timeout" for each in tried.values()):
        return False
    best = min(tried.values(), key=merit)
    if best.cycles is None:
        return _another_config_may_work(best)
    return best.cycles > (old.cycles or 0)


def _compiled_differently(files: Sequence[LaunchFile]) -> list[LaunchFile]:
    """Drops the configs that differ from an earlier one only in options for GPUs."""
    firsts: dict[str, LaunchFile] = {}
    for file in files:
        compiled = replace(file.launch, options=file.launch.compiler_options, config=None)
        firsts.setdefault(compiled.digest(), file)
    return list(firsts.values())


def _next_of_all(files: Sequence[LaunchFile], tried: Tried) -> int | None:
    return len(tried) if len(tried) < len(files) else None


def _next_until_one_compiles(files: Sequence[LaunchFile], tried: Tried) -> int | None:
    if not _another_config_may_work(tried[max(tried)]):
        return None
    return _next_of_spread(files, tried)


def _next_toward_fastest(files: Sequence[LaunchFile], tried: Tried) -> int | None:
    """First a spread of the configs, and then those most like the best so far.

    Past the limit, the search goes on only until one config works.
    """
    waiting = [index for index in range(len(files)) if index not in tried]
    best = min(tried, key=lambda index: merit(tried[index]))
    one_works = tried[best].profile is not None
    if not waiting or any(each.status == "timeout" for each in tried.values()):
        return None
    if one_works and len(tried) >= LIMITS.estimated_configs:
        return None
    if (index := _next_of_spread(files, tried)) is not None:
        return index
    if not one_works:
        return waiting[0]

    def distance(index: int) -> tuple[int, int]:
        differing = settings_of(files[best].launch.config) ^ settings_of(files[index].launch.config)
        return len(differing), abs(index - best)

    return min(waiting, key=distance)


def _next_of_spread(files: Sequence[LaunchFile], tried: Tried) -> int | None:
    return next((index for index in _spread(files) if index not in tried), None)


def _spread(files: Sequence[LaunchFile]) -> list[int]:
    """The indices of a few configs, spread evenly from the first to the last."""
    gaps = LIMITS.spread_configs - 1
    return [round(step * (len(files) - 1) / gaps) for step in range(gaps + 1)]


_NEXT_CONFIG: dict[Method, Callable[[Sequence[LaunchFile], Tried], int | None]] = {
    "all": _next_of_all,
    "fastest": _next_toward_fastest,
    "first": _next_until_one_compiles,
}


def _another_config_may_work(measurement: Measurement) -> bool:
    """Whether it failed in a way that depends on the config. Other failures would meet them all."""
    failure = measurement.failure
    return failure is not None and (failure.is_compile_error or failure.refused_grid is not None)


def _pick(tried: Sequence[Measurement], method: Method) -> Measurement:
    """The best measurement. If all failed, the failure that tells most."""
    best = min(tried, key=merit)
    if best.profile or method == "all":
        return best
    if method == "first" and not _another_config_may_work(tried[-1]):
        return tried[-1]
    for each in tried:
        if each.status == "timeout":
            return each
    blocked = [(found.value or 0, each) for each in tried if (found := blocker(each))]
    # The one that came nearest to fitting.
    return min(blocked, key=lambda pair: pair[0])[1] if blocked else tried[0]
