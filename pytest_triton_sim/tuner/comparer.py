"""Runs the interpreter on a trial and on the launch it started from, to compare their results."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.system import codec
from pytest_triton_sim.tuner import same_job
from pytest_triton_sim.tuner.same_job import Interpreted, Sameness
from pytest_triton_sim.tuner.search import Trial
from pytest_triton_sim.tuner.space import Space
from pytest_triton_sim.workspace import cache


class Comparer:
    """Says whether a trial does the same job as the `start`. Close it to end its processes."""

    def __init__(
        self, space: Space, start: Trial, offline: OfflineBackend, measurer: Measurer
    ) -> None:
        #: Why each trial that does another job was refused.
        self.refusals: list[str] = []
        self._space = space
        self._start = start
        self._timeout = measurer.timeout
        self._cache_folder = measurer.workspace.cache if measurer.use_cache else None
        variables = {same_job.LAUNCH_VARIABLE: str(space.file.path.absolute())}
        self._tree = offline.warm_tree(f"{__package__}.child", variables)
        self._verdicts: dict[Path, Sameness] = {}
        self._interpreted: dict[Path, Interpreted] = {}

    def close(self) -> None:
        self._tree.close()

    def compare(self, trial: Trial) -> Sameness:
        path = trial.measurement.file.path
        if path not in self._verdicts:
            self._verdicts[path] = verdict = self._judge(trial)
            if not verdict.is_same:
                self.refusals.append(verdict.why)
        return self._verdicts[path]

    def _judge(self, trial: Trial) -> Sameness:
        start = self._start
        # The interpreter knows no options, so trials that differ only in those share one run.
        path = self._space.save(replace(trial.launch, options=start.launch.options)).path
        if path not in self._interpreted:
            self._interpreted[path] = self._interpret(path)
        moves_cuts = any(trial.point[name] != start.point[name] for name in self._space.knobs.cuts)
        before, after = start.measurement.work, trial.measurement.work
        return same_job.judge(self._interpreted[path], before, after, moves_cuts)

    def _interpret(self, path: Path) -> Interpreted:
        identity = f"{self._start.launch.digest()} {path.stem} {cache.own_code()}"
        key = hashlib.sha256(identity.encode()).hexdigest()
        if self._cache_folder and (known := cache.read(self._cache_folder, key)):
            return codec.loads(Interpreted, known)
        result = path.with_name(f"{key}-{same_job.FILE}")
        order = str(path.absolute()), str(result.absolute())
        ended = self._tree.run(order, timeout=self._timeout, log=result.with_suffix(".log"))
        if not result.exists():
            return Interpreted(obstacle=f"the interpreter's process {ended.describe()}")
        if self._cache_folder:
            cache.write(self._cache_folder, key, result.read_bytes())
        return codec.loads(Interpreted, result.read_bytes())
