"""Tunes one case: searches on estimates, and has the real tool confirm the best."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.diagnosis.cases import blocker, why_unusable
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.launch import host_table, spec
from pytest_triton_sim.launch.knobs import knobs
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Case, Note, Schedule, Tuned
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.warm import WarmTree
from pytest_triton_sim.tuner import same_job
from pytest_triton_sim.tuner.same_job import Interpreted, Sameness
from pytest_triton_sim.tuner.search import MAX_COMPILES, Search, Trial
from pytest_triton_sim.tuner.space import Space
from pytest_triton_sim.workspace import cache

#: Gives the case of the launch in a file.
Measure = Callable[[Path], Case]


@dataclass(frozen=True)
class _Timed:
    """A schedule with its `case` from the run's own back end."""

    trial: Trial
    sameness: Sameness
    case: Case

    def schedule(self, space: Space) -> Schedule:
        settings, grid = space.settings(self.trial.point), self.trial.launch.grid
        evidence = self.case.evidence or "estimate"
        return Schedule(settings, grid, self.case.cycles or 0, evidence, self.sameness.extent)


@dataclass(frozen=True)
class Tuner:
    """`estimate` measures with the `offline` back end, and `confirm` with the real tool, if any."""

    offline: OfflineBackend
    estimate: Measure
    confirm: Measure | None
    cache_folder: Path | None
    timeout: float

    def tune(self, case: Case, path: Path) -> Case:
        """The case of the launch in a file, with its best schedule or a note on why it has none."""
        space = _space(path)
        start = Trial(space.origin, space.launch, self.estimate(path) if self.confirm else case)
        start = replace(start, allowed=start.lowering)
        if math.isinf(start.cycles) and not blocker(start.case):
            why = why_unusable(start.case) or "it goes outside a tensor"
            return _noted(case, Note("not-tuned", {"why": why}))
        cores = CHIPS[self.offline.soc].cores_for(space.launch.multiplies)
        with self._comparing(space, start, path) as (compare, refused):
            search = Search(space, start, cores, lambda x: self.estimate(_saved(x, path)), compare)
            finalists = search.finalists()
        notes = [Note("other-job", {"count": len(refused), "why": refused[0]})] if refused else []
        notes += [Note("no-knobs")] * (not space.origin)
        timed = [_Timed(start, Sameness(True, "unchanged"), case)]
        for trial, sameness in finalists:
            measured = self.confirm(_saved(trial.launch, path)) if self.confirm else trial.case
            timed.append(_Timed(trial, sameness, measured))
            if failure := why_unusable(measured):
                notes.append(Note("not-confirmed", {"why": measured.reason or failure}))
        usable = (each for each in timed if not why_unusable(each.case))
        if not (ranked := sorted(usable, key=lambda each: each.case.cycles or 0)):
            why = f"none of {len(search.trials)} other schedules runs and does the same job"
            return _noted(case, Note("not-tuned", {"why": why}), *notes)
        return replace(case, tuned=_tuned(case, search, ranked, notes))

    @contextlib.contextmanager
    def _comparing(
        self, space: Space, start: Trial, path: Path
    ) -> Iterator[tuple[Callable[[Trial], Sameness], list[str]]]:
        """A function that compares a trial's job with the start's, and its reasons for refusals."""
        variables = {same_job.LAUNCH_VARIABLE: str(path.absolute())}
        tree = self.offline.warm_tree(f"{__package__}.child", variables)
        interpreted = functools.cache(functools.partial(self._interpreted, tree, start.launch))
        refused: list[str] = []
        verdicts: dict[int, Sameness] = {}

        def compare(trial: Trial) -> Sameness:
            if id(trial) not in verdicts:
                # The interpreter knows no options.
                plain = _saved(replace(trial.launch, options=start.launch.options), path)
                moves_cuts = any(trial.point[n] != start.point[n] for n in space.knobs.cuts)
                found = same_job.judge(
                    interpreted(plain), start.case.work, trial.case.work, moves_cuts
                )
                refused.extend([found.why] * (not found.is_same))
                verdicts[id(trial)] = found
            return verdicts[id(trial)]

        with contextlib.closing(tree):
            yield compare, refused

    def _interpreted(self, tree: WarmTree, start: Launch, path: Path) -> Interpreted:
        key = hashlib.sha256(
            f"{start.digest()} {path.stem} {cache.own_code()}".encode()
        ).hexdigest()
        if self.cache_folder and (known := cache.read(self.cache_folder, key)):
            return codec.loads(Interpreted, known)
        result = path.with_name(f"{key}-{same_job.FILE}")
        order = str(path.absolute()), str(result.absolute())
        ended = tree.run(order, timeout=self.timeout, log=result.with_suffix(".log"))
        if not result.exists():
            return Interpreted(obstacle=f"the interpreter's process {ended.describe()}")
        if self.cache_folder:
            cache.write(self.cache_folder, key, result.read_bytes())
        return codec.loads(Interpreted, result.read_bytes())


def _tuned(case: Case, search: Search, ranked: list[_Timed], notes: list[Note]) -> Tuned:
    space, winner = search.space, ranked[0]
    best, *others = (each.schedule(space) for each in ranked)
    notes = [*notes, *[Note("other-lowering")] * bool(winner.trial.lowering)]
    if why := winner.sameness.why:
        notes.append(Note("values-not-compared", {"why": why}))
    changed = [name for name, value in space.origin.items() if winner.trial.point[name] != value]
    if names := [name for name in space.table.heuristic if name in changed]:
        notes.append(Note("by-heuristic", {"names": ", ".join(names)}))
    is_comparable = not why_unusable(case) and case.evidence == best.evidence
    return Tuned(
        **vars(best),
        gain=round((case.cycles or 0) / best.cycles, 3) if is_comparable else None,
        fraction=winner.case.bound.fraction if winner.case.bound else None,
        compiles=len(search.trials),
        max_compiles=MAX_COMPILES,
        others=tuple(each for each in others if each.same_job != "unchanged"),
        notes=tuple(dict.fromkeys(map(word_note, notes))),
    )


def _space(path: Path) -> Space:
    launch, table = spec.load(path), host_table.load(path)
    own = table.answer(launch.scalars)
    if own is None or own.grid not in (None, launch.grid):  # It is of another autotune config.
        return Space(launch, knobs(launch), host_table.SILENT)
    return Space(launch, knobs(launch, own.derived), table)


def _saved(launch: Launch, original: Path) -> Path:
    """Saves a launch below the original's folder, whose tensors it shares."""
    storages = tuple(
        replace(each, blob=each.blob and f"../{each.blob}") for each in launch.storages
    )
    launch = replace(launch, storages=storages, config=None)
    spec.save(launch, path := original.parent / "tuning" / f"{launch.digest()}.json")
    return path


def _noted(case: Case, *notes: Note) -> Case:
    return replace(case, notes=(*case.notes, *map(word_note, notes)))
