"""Tunes one launch: searches on estimates, and has the real tool confirm the best schedules."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.chips import CHIPS
from pytest_triton_sim.diagnosis.cases import blocker, why_untrusted
from pytest_triton_sim.diagnosis.notes import word_failure
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Note, Schedule, Tuned
from pytest_triton_sim.tuner.comparer import Comparer
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.same_job import Sameness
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


def tune(own: Measurement, measurer: Measurer, offline: OfflineBackend) -> Tuning:
    """Searches for a faster schedule of the launch that `measurer` measured as `own`."""
    measurer = _announcing_tuning(measurer)
    estimator = replace(measurer, backend=offline)
    space = space_of(own.file)

    def estimate(launch: Launch) -> Measurement:
        return estimator.measure(space.save(launch))

    first = own if measurer.estimates else estimator.measure(own.file, is_doubtful=own.is_doubtful)
    start = Trial(space.origin, space.launch, first)
    start = replace(start, allowed_lowering=start.lowering)
    if math.isinf(start.cycles) and not blocker(first):
        why = why_untrusted(first) or "it goes outside a tensor"
        return Tuning(None, (Note("not-tuned", {"why": why}),))

    cores = CHIPS[offline.soc].cores_for(space.launch.multiplies)
    with contextlib.closing(Comparer(space, start, offline, measurer)) as comparer:
        search = Search(space, start, cores, estimate, comparer.compare)
        found = search.finalists()
    finalists = [_Finalist(start, Sameness(True, "unchanged"), own)]
    for trial, sameness in found:
        measured = trial.measurement
        if not measurer.estimates:
            measured = measurer.measure(measured.file)
        finalists.append(_Finalist(trial, sameness, measured))
    return _conclude(search, finalists, _notes_on_search(space, comparer.refusals, finalists))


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


def _conclude(search: Search, finalists: Sequence[_Finalist], notes: list[Note]) -> Tuning:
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
    )
    return Tuning(tuned, (*notes, *_notes_on_winner(search.space, winner)))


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
    if winner.trial.lowering:
        notes.append(Note("other-lowering"))
    if winner.sameness.why:
        notes.append(Note("values-not-compared", {"why": winner.sameness.why}))
    changed = [name for name, value in space.origin.items() if winner.trial.point[name] != value]
    if names := [name for name in space.table.heuristic if name in changed]:
        notes.append(Note("by-heuristic", {"names": ", ".join(names)}))
    return notes
