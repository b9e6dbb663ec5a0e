"""Says whether a trial does the same job as the launch it started from, at each recorded shape."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import fault
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.measurement import LaunchFile, Measurement
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import EmptyStorage
from pytest_triton_sim.system import codec
from pytest_triton_sim.tuner.sameness import Sameness
from pytest_triton_sim.tuner.search import Trial
from pytest_triton_sim.tuner.space import Space, space_of
from pytest_triton_sim.workspace import cache


@dataclass(frozen=True)
class Recorded:
    """A launch as a driver made it."""

    file: LaunchFile
    empties: Sequence[EmptyStorage] = ()


class Comparer:
    """Compares trials with the `start`. Close it to end its processes."""

    def __init__(
        self, space: Space, start: Trial, others: Sequence[Recorded], estimator: Measurer
    ) -> None:
        #: Why each trial that may do another job was refused.
        self.refusals: list[str] = []
        #: The other launches of the same call. The last to refuse a trial is tried first.
        self._others = list(others)
        self._space, self._start = space, start
        self._estimator = replace(estimator, explains=False)
        assert isinstance(estimator.backend, OfflineBackend)
        self._tree = estimator.backend.warm_tree(f"{__package__}.child")
        self._verdicts: dict[tuple[Path, bool], Sameness] = {}

    def close(self) -> None:
        self._tree.close()

    def at_own_shape(self, trial: Trial) -> Sameness:
        return self._once(trial, False, lambda: self._compare(self._space, trial.measurement))

    def at_every_shape(self, trial: Trial) -> Sameness:
        own = self.at_own_shape(trial)
        return self._once(trial, True, lambda: self._at_others(trial, own)) if own.is_same else own

    def _once(self, trial: Trial, is_everywhere: bool, judge: Callable[[], Sameness]) -> Sameness:
        key = trial.measurement.file.path, is_everywhere
        if key not in self._verdicts:
            self._verdicts[key] = verdict = judge()
            if not verdict.is_same:
                self.refusals.append(verdict.why)
        return self._verdicts[key]

    def _at_others(self, trial: Trial, own: Sameness) -> Sameness:
        settings = self._space.changed(trial.point)
        axes = {
            x: n for x, n in trial.point.items() if type(x) is int and n != self._start.point[x]
        }
        for other in self._others:
            # A small launch's table lacks the sizes that suit a large one.
            space = space_of(other.file).with_known_grids()
            verdict = self._at_other(space, space.launch_with(settings, axes), other)
            if not verdict.is_same:
                self._others.remove(other)
                self._others.insert(0, other)
                tensors = other.file.tensors.items()
                shape = wording.tensor(*max(tensors, key=lambda item: math.prod(item[1].shape)))
                return Sameness(False, why=f"at {shape}, {verdict.why}")
        return own

    def _at_other(self, space: Space, launch: Launch | None, other: Recorded) -> Sameness:
        if launch is None:
            return Sameness(False, why="its grid is not known")
        if launch == space.launch:
            return Sameness(True)
        estimate = self._estimator.measure(space.save(launch))
        if estimate.is_rejected:
            return Sameness(False, why="it does not compile or launch")
        folder = other.file.path.parent
        return self._compare(space, self._estimator.with_hazards(estimate, other.empties, folder))

    def _compare(self, space: Space, trial: Measurement) -> Sameness:
        if found := fault(trial):
            return Sameness(False, why=f"it has a hazard: {found.rule}")
        if trial.checked is None:
            return Sameness(False, why="its hazards could not be looked for")
        # Options change no value, so trials that differ only in those share one comparison.
        plain = replace(trial.launch, options=space.launch.options, storages=space.launch.storages)
        path, estimator = space.save(plain).path, self._estimator
        identity = f"{space.launch.digest()} {path.stem} {cache.own_code()}"
        key, workspace = hashlib.sha256(identity.encode()).hexdigest(), estimator.workspace
        store = workspace.entries(estimator.use_cache)
        if known := cache.read(store, key):
            return codec.loads(Sameness, known)
        result = path.with_name(f"{key}-sameness.json")
        paths = (workspace.compiled, space.file.path, path, result)
        order = estimator.backend.soc, *(str(each.absolute()) for each in paths)
        ended = self._tree.run(order, timeout=estimator.timeout, log=result.with_suffix(".log"))
        if not result.exists():
            why = f"its values could not be compared, as that process {ended.describe()}"
            return Sameness(False, why=why)
        cache.write(store, key, result.read_bytes())
        return codec.loads(Sameness, result.read_bytes())
