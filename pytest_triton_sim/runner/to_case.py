"""Builds the report's `Case` from what the runner chose. Here its facts become sentences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_triton_sim.diagnosis import configs, diagnose, rules, wording
from pytest_triton_sim.diagnosis.cases import hazards
from pytest_triton_sim.diagnosis.notes import word_failure, word_note
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.launch import values
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.model import Attempt, Case, Finding, LaunchCost, Note, Spent
from pytest_triton_sim.recording.steps import UNCOMPUTED_INPUTS
from pytest_triton_sim.runner import recompiles
from pytest_triton_sim.runner.autotune import ConfigChoice
from pytest_triton_sim.runner.choose import Choice, Try
from pytest_triton_sim.tuner.tune import Tuning

#: Gives a case its verdict, given the measurement of its launch.
Verify = Callable[[Case, Measurement | None], Case]


def to_case(
    choice: Choice,
    number: int = 1,
    tuning: Tuning | None = None,
    run_notes: Sequence[Note] = (),
    verify: Verify | None = None,
) -> Case:
    """The case of a choice. It is the `number`th of its kernel that has this run's id.

    `run_notes` hold for every case of the pytest run.
    """

    def case_of(measurement: Measurement | None) -> Case:
        own_tuning = tuning if measurement is choice.shown.best else None
        case = _case(choice, measurement, number, own_tuning, run_notes)
        return verify(case, measurement) if verify else case

    shown = choice.shown.configs
    if shown is None or shown.method != "all":
        return case_of(choice.shown.best)
    return configs.ranked([case_of(each) for each in shown.tried])


def _case(
    choice: Choice,
    measurement: Measurement | None,
    number: int,
    tuning: Tuning | None,
    run_notes: Sequence[Note],
) -> Case:
    """The case under one autotune config."""
    run, shown = choice.shown.run, choice.shown.configs
    if measurement is choice.shown.best:
        reason, attempts = _reason(choice), _attempts(choice)
    else:
        reason = word_failure(measurement.failure) if measurement and measurement.failure else ""
        attempts = _attempts_at_larger(choice) if choice.is_shrunk else ()
    notes = _notes(choice, measurement)
    tuned = tuning.best if tuning else None
    if tuning and tuned:
        tuned = replace(tuned, notes=_word_each_once(tuning.notes))
    elif tuning:
        notes += tuning.notes
    case = Case(
        id=f"{run.id}#{number}" if number > 1 else run.id,
        numbered_from=run.id if number > 1 else None,
        status=measurement.status if measurement else run.no_launch[0],
        reason=reason,
        shape=run.shape,
        max_cycles=run.max_cycles,
        driver=run.driver,
        launches=shown.launch.same_signature if shown else 0,
        shrunk=choice.is_shrunk,
        attempts=attempts,
        spent=_spent(choice),
        tuned=tuned,
        notes=_word_each_once([*notes, *run_notes]),
    )
    if measurement is None:
        return case
    case = _with_measurement(case, measurement)
    if measurement is choice.shown.best:
        case = _with_findings_of_run(case, choice)
    return case if measurement.is_explained else _without_diagnosis(case)


def _with_findings_of_run(case: Case, choice: Choice) -> Case:
    """Adds the hazards of the driver's other launches and configs, and what they show together."""
    distinct = {(found.rule, found.file, found.line): found for found in hazards(case)}
    notes = []
    for chosen in choice.summed:
        # With all configs, each is a case of its own.
        is_shown_whole = chosen is choice.shown.configs and chosen.method == "all"
        for other in () if is_shown_whole else chosen.tried:
            for found in hazards(other):
                if (key := (found.rule, found.file, found.line)) not in distinct:
                    distinct[key] = worded(found)
                    notes.append(word_note(_note_on_other_launch(found, other)))
    findings = [*distinct.values(), *(x for x in case.findings if x.rule not in rules.HAZARDS)]
    launches = choice.shown.run.launches
    if len({each.recorded.specialization for each in launches}) >= recompiles.LEAST_VALUES:
        found_too = recompiles.find([each.files[0].launch for each in launches])
        if found_too and found_too.file:
            findings.append(worded(replace(found_too, file=choice.measurer.shown(found_too.file))))
    return replace(case, findings=tuple(findings), notes=(*case.notes, *notes))


def _note_on_other_launch(found: Finding, other: Measurement) -> Note:
    grid = "x".join(map(str, other.launch.grid))
    settings = wording.assignments(_constexprs(other.launch) | {"grid": grid})
    return Note("other-launch", {"rule": found.rule, "settings": settings}, found.file, found.line)


def _without_diagnosis(case: Case) -> Case:
    """Drops what only a diagnosis needs. A kernel may have hundreds of such cases."""
    kept = (*rules.FAULTS, *rules.WARNINGS, "degenerate-launch")
    findings = tuple(found for found in case.findings if found.rule in kept)
    rates = replace(case.throughput, peaks={}) if case.throughput else None
    return replace(
        case,
        explained=False,
        bound=None,
        cube=None,
        vector=None,
        hot_lines=(),
        ub_map=None,
        hand_offs=(),
        throughput=rates,
        findings=findings,
    )


def _with_measurement(case: Case, measurement: Measurement) -> Case:
    launch = measurement.launch
    return replace(
        diagnose.with_figures(case, measurement.outcome, measurement.diagnosis),
        reliable=measurement.reliable,
        tensors=measurement.file.tensors,
        grid=launch.grid,
        constexprs=_constexprs(launch),
        config=_config_label(launch),
        config_settings=launch.config,
        inputs=launch.inputs,
        hazard_search=measurement.hazard_search,
    )


def _notes(choice: Choice, measurement: Measurement | None) -> list[Note]:
    """The notes of recording, then of the back end, and then of choosing."""
    notes, shown = list(choice.shown.run.notes), choice.shown.configs
    if shown and measurement:
        recorded = shown.launch.recorded
        notes += recorded.notes
        # The back end tells whether uncomputed inputs matter to this kernel.
        notes += [doubt for doubt in recorded.doubts if doubt.kind != UNCOMPUTED_INPUTS]
        notes += measurement.diagnosis.notes
        if shown.method == "fastest" and shown.count > 1 and measurement.profile:
            kind = "best-config" if len(shown.tried) == shown.count else "best-of-some-configs"
            notes.append(Note(kind, {"tried": len(shown.tried), "count": shown.count}))
    if larger := choice.left_out:
        why = _reason_of_try(larger) or "its estimate is unreliable"
        notes.append(Note("largest-left-out", {"case": larger.run.id, "why": why}))
    if failure := choice.simulator_failure:
        notes.append(Note("measured-on-board", {"failure": _reason_of_try(failure)}))
    if choice.follows_baseline:
        notes.append(Note("board-as-baseline"))
    return notes


def _reason(choice: Choice) -> str:
    """Why the case has no profile, with all that was tried. It is empty if it has one."""
    if choice.shown.is_measured:
        return ""
    reason = _reason_of_try(choice.shown)
    for retry in choice.too_large[1:]:
        size = wording.assignments(retry.run.shape, ",") or "a smaller launch"
        reason += f"; then {size}: {_reason_of_try(retry)}"
    if choice.simulator_failure:
        return f"{_reason_of_try(choice.simulator_failure)}; then on the device, {reason}"
    return reason


def _reason_of_try(tried: Try) -> str:
    return _reason_of_configs(tried.configs) if tried.configs else tried.run.no_launch[1]


def _reason_of_configs(chosen: ConfigChoice) -> str:
    if chosen.best.failure is None:
        return ""
    reason, tried = word_failure(chosen.best.failure), len(chosen.tried)
    if not chosen.all_failed:
        return reason
    which = f"{tried} of {chosen.count}" if chosen.count > tried else f"all {tried}"
    return f"{reason} ({which} autotune configs failed)"


def _attempts(choice: Choice) -> tuple[Attempt, ...]:
    """Every try that gave no profile, in order."""
    attempts = [_attempt(choice.simulator_failure)] if choice.simulator_failure else []
    attempts += _attempts_at_larger(choice)
    if choice.is_shrunk or not choice.too_large:
        attempts += _refused_configs(choice.shown)
    return tuple(attempts)


def _attempts_at_larger(choice: Choice) -> tuple[Attempt, ...]:
    if not choice.too_large:
        return ()
    return (*_refused_configs(choice.too_large[0]), *map(_attempt, choice.too_large))


def _attempt(tried: Try) -> Attempt:
    if tried.best is None:
        return Attempt(*tried.run.no_launch, tried.run.shape)
    config = _config_label(tried.best.launch)
    return Attempt(tried.best.status, _reason_of_try(tried), tried.run.shape, config)


def _refused_configs(tried: Try) -> list[Attempt]:
    """The configs that failed beside the best one. With `all`, each is a case instead."""
    if tried.configs is None or tried.configs.method == "all":
        return []
    return [
        Attempt(
            each.status, word_failure(each.failure), tried.run.shape, _config_label(each.launch)
        )
        for each in tried.configs.tried
        if each.failure and each is not tried.best
    ]


def _spent(choice: Choice) -> Spent | None:
    """The sum of the driver's launches of the kernel."""
    if not choice.summed:
        return None
    total, distinct = choice.shown.run.total, tuple(map(launch_cost, choice.summed))
    for each in distinct:
        if each.cycles is None:
            return Spent(total, None, each.reason, distinct)
    if choice.gap:
        return Spent(total, None, word_note(choice.gap), distinct)
    return Spent(total, sum(each.count * (each.cycles or 0) for each in distinct), "", distinct)


def launch_cost(chosen: ConfigChoice) -> LaunchCost:
    best, profile = chosen.best, chosen.best.profile
    reason = ""
    if profile is None:
        reason = _reason_of_configs(chosen).partition("\n")[0]
    elif not best.reliable:
        reason = "a launch rests on unreliable inputs or samples"
    elif best.cycles is None:
        reason = "a launch has no elapsed cycles"
    return LaunchCost(
        count=chosen.launch.count,
        cycles=None if reason else best.cycles,
        reason=reason,
        evidence=profile.evidence if profile else None,
        tensors=best.file.tensors,
        grid=best.launch.grid,
        constexprs=_constexprs(best.launch),
        config=_config_label(best.launch),
        config_settings=best.launch.config,
        spread=profile.timing.spread if profile and profile.timing else None,
        rejected=best.is_rejected,
    )


def _constexprs(launch: Launch) -> dict[str, object]:
    return {name: values.display(launch.scalars[name]) for name in launch.constexprs}


def _config_label(launch: Launch) -> str | None:
    return None if launch.config is None else configs.label(launch.config)


def _word_each_once(notes: Sequence[Note]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(word_note, notes)))
