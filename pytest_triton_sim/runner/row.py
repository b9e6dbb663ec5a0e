"""Measures one kernel: chooses each case, tunes it if that is asked for, and builds the row."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.diagnosis.cases import fault, worst_case
from pytest_triton_sim.diagnosis.configs import map_configs
from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Case, Cause, KernelResult, Note, Source
from pytest_triton_sim.recording.driver_runs import DistinctLaunch, DriverRun
from pytest_triton_sim.recording.policy.launches import kind_of
from pytest_triton_sim.runner.ahead import measuring_ahead
from pytest_triton_sim.runner.choose import Choice, choose, explain
from pytest_triton_sim.runner.to_case import Verify, to_case
from pytest_triton_sim.tuner.comparer import Recorded
from pytest_triton_sim.tuner.tune import Tuning, tune


@dataclass(frozen=True)
class RowOptions:
    """What the user asked for, beyond one measurement for each case."""

    #: The device, which takes over what is too large to simulate.
    board: Backend | None = None
    #: Whether every autotune config of the cases that are shown is measured and ranked.
    all_configs: bool = False
    #: The back end on whose estimates the cases that are shown are tuned.
    tune_on: OfflineBackend | None = None
    #: Every recorded launch of the kernel. A tuned schedule must suit all those of its call.
    recorded: Sequence[DistinctLaunch] = ()
    #: Notes that hold for every case.
    notes: Sequence[Note] = ()
    #: Whether a case of each specialization is shown, and not only the largest and the troubled.
    shows_each_kind: bool = False
    #: Whether every case needs its findings, as the gate may fail on them.
    explains_all: bool = False
    #: Gives a case its verdict on the kernel's results.
    verify: Verify | None = None
    #: How many more cores than one may estimate the cases.
    spare_cores: int = 0


def measure_kernel(
    cases: Iterable[Iterable[DriverRun]], measurer: Measurer, options: RowOptions
) -> KernelResult:
    """The kernel's row. Each of the `cases` is a driver's run, followed by smaller ones to try.

    There must be at least one case. Those of the tests' queues come with the largest first.
    """
    every = [(next(runs), runs) for runs in map(iter, cases)]
    wanted = _shown_in_any_event([first for first, _ in every], options)
    others = [first for index, (first, _) in enumerate(every) if index not in wanted]
    with measuring_ahead(others, measurer, options.spare_cores):
        measured = dict(sorted(_choose_each(every, wanted, measurer, options), key=lambda x: x[0]))
    choices = list(measured.values())
    shown = {id(measured[index]) for index in wanted if index in measured}
    shown |= set(map(id, _most_telling(choices)))
    is_any_measured = any(choice.shown.is_measured for choice in choices)

    built: list[tuple[Case, Choice]] = []
    # Two markers of one test may give the same shape, and so the same id.
    numbers: Counter[str] = Counter()
    endings: set[object] = set()
    for choice in choices:
        is_shown = id(choice) in shown
        if is_shown or options.explains_all:
            choice = _with_larger_left_out(explain(choice), choices)
        numbers[choice.shown.run.id] += 1
        tuning = _tune(choice, options) if is_shown else None
        case = to_case(choice, numbers[choice.shown.run.id], tuning, options.notes, options.verify)
        set_aside = is_any_measured and _may_set_aside(choice)
        is_other = not is_shown and _ending(choice) in endings
        endings.add(_ending(choice))
        mark = functools.partial(replace, set_aside=set_aside, is_other=is_other)
        built.append((map_configs(mark, case), choice))

    worst = worst_case([case for case, _ in built])
    its_choice = next(choice for case, choice in built if case is worst)
    row = KernelResult.of(measurer.kernel, worst.status, worst.reason, _cause(its_choice))
    return replace(
        row,
        cases=tuple(case for case, _ in built),
        sources=_sources([choice for _, choice in built], measurer),
        unchecked=len(every) - len(built) + sum(case.set_aside for case, _ in built),
    )


def _shown_in_any_event(runs: Sequence[DriverRun], options: RowOptions) -> set[int]:
    """The indices of the runs whose cases are shown, whatever their results."""
    firsts: dict[object, int] = {}
    for index, run in enumerate(runs):
        if run.is_queued and run.launches:
            kind = kind_of(run.launches[0].recorded) if options.shows_each_kind else None
            firsts.setdefault(kind, index)
    return {*firsts.values(), *(index for index, run in enumerate(runs) if not run.is_queued)}


def _choose_each(
    every: Sequence[tuple[DriverRun, Iterator[DriverRun]]],
    shown: set[int],
    measurer: Measurer,
    options: RowOptions,
) -> Iterator[tuple[int, Choice]]:
    """Measures each case, and yields it with its index.

    After a timeout the queued cases go on from the smallest. After a second one they stop, but for
    those that a baseline holds.
    """
    waiting, timeouts = list(range(len(every))), 0
    while waiting:
        index = waiting.pop(-1 if timeouts else 0)
        first, smaller = every[index]
        if timeouts > 1 and first.is_queued and not first.needs_total:
            continue
        is_shown = index in shown
        own = replace(measurer, explains=is_shown)
        board = replace(own, backend=options.board) if options.board else None
        runs = itertools.chain([first], smaller)
        choice = choose(runs, own, board, options.all_configs and is_shown)
        timeouts += first.is_queued and choice.shown.timed_out
        yield index, choice


def _most_telling(choices: Sequence[Choice]) -> Iterator[Choice]:
    """Yields the cases that a user will look at: those in trouble, the most slowed, the largest."""
    launched = [(each, best) for each in choices if (best := each.shown.best)]
    yield from [each for each, best in launched if best.is_rejected][:1]
    for rule in (*rules.FAULTS, *rules.WARNINGS):
        yield from [each for each, best in launched if rule in {x.rule for x in best.findings}][:1]
    slowdowns = [
        (each.cycles / before, each)
        for each in choices
        if (before := each.shown.run.baseline_total) and each.cycles > before
    ]
    if slowdowns:
        yield max(slowdowns, key=lambda pair: pair[0])[1]
    if measured := [each for each in choices if each.shown.is_measured]:
        yield max(measured, key=lambda each: (each.shown.is_reliable, each.shown.size, each.cycles))


def _may_set_aside(choice: Choice) -> bool:
    """Whether a queued case has no profile, and that says nothing against the kernel."""
    tried = choice.shown
    went_elsewhere = tried.configs is None and tried.run.no_launch[0] == "not-triggered"
    is_excused = tried.is_beyond_the_tools or went_elsewhere or tried.run.expects_failure
    return tried.run.is_queued and not tried.is_measured and is_excused


def _with_larger_left_out(choice: Choice, choices: Sequence[Choice]) -> Choice:
    """Names a launch that is beyond the tools, if this is the largest that is not."""
    larger = [each.shown for each in choices if each.shown.size > choice.shown.size]
    is_largest_left = larger and all(each.is_beyond_the_tools for each in larger)
    if is_largest_left and choice.shown.run.is_queued and choice.shown.is_reliable:
        return replace(choice, left_out=larger[0])
    return choice


def _ending(choice: Choice) -> object:
    """What two cases share if the second tells nothing new: their specialization and outcome."""
    if choice.shown.configs is None:
        return choice.shown.run.id
    best = choice.shown.configs.best
    return kind_of(choice.shown.configs.launch.recorded), best.status, fault(best) is None


def _tune(choice: Choice, options: RowOptions) -> Tuning | None:
    if options.tune_on is None or choice.shown.configs is None:
        return None
    launch, best = choice.shown.configs.launch, choice.shown.configs.best
    # An autotuner's configs serve every call of its kernel.
    is_autotuned = launch.recorded.config is not None
    others = {
        each.files[0].launch.digest(): Recorded(each.files[0], each.recorded.empties)
        for each in options.recorded
        if is_autotuned or each.recorded.callers[:1] == launch.recorded.callers[:1]
    }
    others.pop(launch.files[0].launch.digest(), None)
    measurer = replace(choice.measurer, timeout=choice.shown.run.timeout or choice.measurer.timeout)
    return tune(best, launch.recorded.empties, [*others.values()], measurer, options.tune_on)


def _cause(choice: Choice) -> Cause | None:
    """The cause of a failure that is the offline tools' and not the kernel's."""
    failure = choice.shown.failure
    if failure and failure.kind == "tool-limit" and choice.measurer.estimates:
        return Cause("tool-limit", word_reason(failure))
    return None


def _sources(choices: Sequence[Choice], measurer: Measurer) -> tuple[Source, ...]:
    """The text of each jit function that a case's launch runs."""
    launches = [best.launch for choice in choices if (best := choice.shown.best)]
    found = [
        Source(measurer.shown(function.file), function.line, function.source)
        for launch in launches
        for function in launch.functions
    ]
    return tuple(dict.fromkeys(found))
