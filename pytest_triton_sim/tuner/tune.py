"""Tunes one launch: searches on estimates, and has the real tool confirm the best schedules."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.diagnosis.cases import blocker, hazards, why_untrusted
from pytest_triton_sim.diagnosis.notes import word_failure
from pytest_triton_sim.launch import knobs
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Autotuning, EmptyStorage, Note, Schedule, Tuned
from pytest_triton_sim.tuner.comparer import Comparer, Recorded
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.sameness import Sameness
from pytest_triton_sim.tuner.search import Search, Trial
from pytest_triton_sim.tuner.space import Space, space_of


@dataclass(frozen=True)
class Tuning:
    """What a search found."""

    best: Tuned | None
    #: What limited the search, or why it found nothing.
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class _Finalist:
    trial: Trial
    sameness: Sameness
    #: From the run's own back end, whereas the trial has an estimate.
    measurement: Measurement


def tune(
    own: Measurement,
    empties: Sequence[EmptyStorage],
    others: Sequence[Recorded],
    measurer: Measurer,
    offline: OfflineBackend,
) -> Tuning:
    """Searches for a faster schedule of the launch that `measurer` measured as `own`.

    It must do the same job for the `others` that the same call has made.
    """
    measurer = _announcing_tuning(measurer)
    estimator = replace(measurer, backend=offline, explains=True)
    space = space_of(own.file)

    def estimate(launch: Launch) -> Measurement:
        measured = estimator.measure(space.save(launch))
        return estimator.with_hazards(measured, empties, own.file.path.parent)

    first = own if measurer.estimates else estimator.measure(own.file, is_doubtful=own.is_doubtful)
    start = Trial(space.origin, space.launch, first)
    if hazards(own) or (math.isinf(start.cycles) and not blocker(first)):
        why = why_untrusted(first) or "it has a hazard"
        return Tuning(None, (Note("not-tuned", {"why": why}),))

    cores = CHIPS[offline.soc].cores_for(space.launch.multiplies)
    with contextlib.closing(Comparer(space, start, others, estimator)) as comparer:
        search = Search(
            space, start, cores, estimate, comparer.at_own_shape, comparer.at_every_shape
        )
        found = search.finalists()
    finalists = [_Finalist(start, Sameness(True, "unchanged"), own)]
    for trial, sameness in found:
        measured = trial.measurement
        if not measurer.estimates:
            measured = measurer.measure(measured.file)
        finalists.append(_Finalist(trial, sameness, measured))
    refusals = [*comparer.refusals, *_hazards_of(search)]
    return _conclude(search, finalists, _notes_on_search(space, refusals, finalists), len(others))


def _hazards_of(search: Search) -> list[str]:
    """Why each trial that is faster than the start, and has a hazard, was left out."""
    return [
        f"it has a hazard: {found[0].rule}"
        for trial in search.trials
        if (found := hazards(trial.measurement))
        and (trial.measurement.cycles or 0) < search.start.cycles
    ]


def _announcing_tuning(measurer: Measurer) -> Measurer:
    return replace(measurer, announce=lambda _: measurer.announce("tuning"))


def _notes_on_search(
    space: Space, refusals: Sequence[str], finalists: Sequence[_Finalist]
) -> list[Note]:
    notes = []
    if refusals:
        notes.append(Note("other-job", {"count": len(refusals), "why": refusals[0]}))
    if not space.origin:
        notes.append(Note("no-knobs"))
    for each in finalists[1:]:
        failure = each.measurement.failure
        why = word_failure(failure) if failure else why_untrusted(each.measurement)
        if why:
            notes.append(Note("not-confirmed", {"why": why}))
    return notes


def _conclude(
    search: Search, finalists: Sequence[_Finalist], notes: list[Note], other_shapes: int
) -> Tuning:
    """Ranks the finalists, of which the first is the launch's own schedule."""
    usable = [each for each in finalists if not why_untrusted(each.measurement)]
    if not usable:
        why = f"none of {len(search.trials)} other schedules runs and does the same job"
        return Tuning(None, (Note("not-tuned", {"why": why}), *notes))
    usable.sort(key=lambda each: each.measurement.cycles or 0)
    own, winner = finalists[0].measurement, usable[0]
    best, *others = (_schedule(search.space, each) for each in usable)
    bound = winner.measurement.diagnosis.bound
    tuned = Tuned(
        **vars(best),
        gain=None if why_untrusted(own) else round((own.cycles or 0) / best.cycles, 3),
        fraction=bound.fraction if bound else None,
        compiles=len(search.trials),
        max_compiles=LIMITS.compiles,
        others=tuple(each for each in others if each.same_job != "unchanged"),
        other_shapes=other_shapes,
        autotuning=_autotuning(search.space, [each.trial for each in usable]),
    )
    return Tuning(tuned, (*notes, *_notes_on_winner(search.space, winner)))


def _autotuning(space: Space, trials: Sequence[Trial]) -> Autotuning:
    """What `triton.autotune` needs to choose among these schedules, and do no harm."""
    launch, does = space.launch, space.launch.facts.effects
    read = {tensor.storage for name, tensor in launch.tensors.items() if name in does.reads}
    # Another integer, such as a seed, could have the autotuner start again at every call.
    lengths = {n for x in launch.tensors.values() for n in knobs.lengths_of(x.shape)}
    sizes = (
        name for name, value in launch.scalars.items() if type(value) is int and value in lengths
    )
    return Autotuning(
        key=tuple(name for name in sizes if name not in launch.constexprs),
        restore_value=tuple(
            name for name, x in launch.tensors.items() if name in does.writes and x.storage in read
        ),
        grid_follows=space.has_grid_function or all(x.launch.grid == launch.grid for x in trials),
    )


def _schedule(space: Space, finalist: _Finalist) -> Schedule:
    trial, profile = finalist.trial, finalist.measurement.profile
    return Schedule(
        space.settings(trial.point),
        trial.launch.grid,
        finalist.measurement.cycles or 0,
        profile.evidence if profile else "estimate",
        finalist.sameness.extent,
    )


def _notes_on_winner(space: Space, winner: _Finalist) -> list[Note]:
    notes = []
    changed = [name for name, value in space.origin.items() if winner.trial.point[name] != value]
    if names := [name for name in space.table.heuristic if name in changed]:
        notes.append(Note("by-heuristic", {"names": ", ".join(names)}))
    return notes
