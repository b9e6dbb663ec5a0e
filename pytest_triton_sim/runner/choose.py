"""Chooses the launch that shows a case, and measures the others that its driver makes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.diagnosis.cases import blocker, fault
from pytest_triton_sim.measure.measurement import Measurement
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import Note, Reason
from pytest_triton_sim.recording.driver_runs import DistinctLaunch, DriverRun
from pytest_triton_sim.runner.autotune import ConfigChoice, check, choose_config
from pytest_triton_sim.runner.limits import LIMITS


@dataclass(frozen=True)
class Try:
    """One launch of a driver's run, measured."""

    run: DriverRun
    #: None if the run did not launch the kernel.
    configs: ConfigChoice | None

    @property
    def best(self) -> Measurement | None:
        return self.configs.best if self.configs else None

    @property
    def failure(self) -> Reason | None:
        return self.best.failure if self.best else None

    @property
    def is_measured(self) -> bool:
        return self.best is not None and self.best.profile is not None

    @property
    def is_reliable(self) -> bool:
        return self.best is not None and self.best.profile is not None and self.best.reliable

    @property
    def timed_out(self) -> bool:
        """Whether profiling timed out, or the driver did before it made the launch."""
        return (self.best.status if self.best else self.run.no_launch[0]) == "timeout"

    @property
    def is_too_large(self) -> bool:
        """Whether it timed out, or crashed the simulator with more programs than cores."""
        return self.defeats_simulator and not (self.failure and self.failure.deadlocked)

    @property
    def defeats_simulator(self) -> bool:
        """Whether it is too large, or deadlocked msprof's parser. A device may still time it."""
        return self.timed_out or (self.failure is not None and self.failure.cores is not None)

    @property
    def is_beyond_the_tools(self) -> bool:
        """Whether it has no figure to trust, through no fault of the kernel."""
        if self.failure:
            is_limit = self.failure.kind == "tool-limit" or self.failure.stage == "estimating"
            return (is_limit or self.defeats_simulator) and not (self.best and fault(self.best))
        return self.best is not None and not self.best.reliable and not fault(self.best)

    @property
    def size(self) -> int:
        return self.configs.launch.recorded.elements if self.configs else 0


@dataclass(frozen=True)
class Choice:
    """The launch that shows a case, and how it came to be chosen."""

    shown: Try
    #: The back end that measured it.
    measurer: Measurer
    #: The tries that were too large, and the failed tries at smaller launches, in order.
    too_large: tuple[Try, ...] = ()
    #: A larger launch that was beyond the tools, so that this one took its place.
    left_out: Try | None = None
    #: Each distinct launch of the run, if they were summed, and why some may be missing.
    summed: tuple[ConfigChoice, ...] = ()
    gap: Note | None = None
    #: The simulator's failure, if the device took over because of it.
    simulator_failure: Try | None = None
    #: Whether the device took over because the baseline was timed there.
    follows_baseline: bool = False

    @property
    def is_shrunk(self) -> bool:
        return bool(self.too_large) and self.shown.is_measured

    @property
    def cycles(self) -> int:
        """The cycles of all the run's launches that were measured."""
        return sum(each.launch.count * (each.best.cycles or 0) for each in self.summed)


def choose(
    runs: Iterable[DriverRun],
    measurer: Measurer,
    board: Measurer | None = None,
    all_configs: bool = False,
) -> Choice:
    """Measures the first of `runs`, and goes on to the smaller ones only if that gives no figure.

    With a `board`, what is too large to simulate is timed on the device instead. The device then
    takes the whole run, since its cycles and the simulator's do not add up.
    """
    runs = iter(runs)
    first = next(runs)
    board = board if first.launches else None
    if board and first.baseline_is_from_board:
        return replace(choose([first], board, None, all_configs), follows_baseline=True)

    tries: list[Try] = []
    run: DriverRun | None = first
    while run:
        tries.append(_measure(run, next(iter(run.launches), None), measurer, all_configs))
        run = _next_smaller(runs, tries[-1]) if _wants_smaller(tries, board) else None
    choice = _settle(tries, measurer)

    failure = tries[0] if tries[0].defeats_simulator else None
    if choice.shown.configs and not failure:
        choice, failure = _add_other_launches(choice, all_configs, can_fall_back=bool(board))
    if board and failure:
        return replace(choose([failure.run], board, None, all_configs), simulator_failure=failure)
    return choice


def explain(choice: Choice) -> Choice:
    """The choice, with the causes of its shown launch. That launch is not compiled again."""
    run, configs = choice.shown.run, choice.shown.configs
    if configs is None or configs.best.is_explained or choice.shown.timed_out:
        return choice
    timeout = run.timeout or choice.measurer.timeout
    measurer = replace(choice.measurer, timeout=timeout, explains=True)
    best = measurer.measure(configs.best.file, is_doubtful=configs.best.is_doubtful)
    if best.status != configs.best.status:  # The causes took too long. The cycles still stand.
        return choice
    return replace(choice, shown=Try(run, configs.with_best(check(best, configs.launch, measurer))))


def _measure(
    run: DriverRun, launch: DistinctLaunch | None, measurer: Measurer, all_configs: bool
) -> Try:
    if launch is None:
        return Try(run, None)
    measurer = replace(measurer, timeout=run.timeout or measurer.timeout)
    return Try(run, choose_config(launch, measurer, run.baseline_configs, all_configs))


def _wants_smaller(tries: Sequence[Try], board: Measurer | None) -> bool:
    is_unsolved = tries[0].is_too_large and tries[-1].defeats_simulator
    return len(tries) <= LIMITS.retries and board is None and is_unsolved


def _next_smaller(runs: Iterator[DriverRun], failed: Try) -> DriverRun | None:
    """The next smaller run. After a crash of the simulator, the next whose grid fits its cores."""
    if failed.timed_out or failed.failure is None or failed.failure.cores is None:
        return next(runs, None)
    for run in itertools.islice(runs, LIMITS.halvings):
        if not run.launches:
            return run
        if math.prod(run.launches[0].files[0].launch.grid) <= failed.failure.cores:
            return run
    return None


def _settle(tries: Sequence[Try], measurer: Measurer) -> Choice:
    """The last try if it gave what the first one lacks, and else the first."""
    first, last = tries[0], tries[-1]
    if first.is_too_large and last.is_measured:
        return Choice(last, measurer, too_large=tuple(tries[:-1]))
    if first.is_too_large:
        return Choice(first, measurer, too_large=tuple(tries))
    return Choice(first, measurer)


def _add_other_launches(
    choice: Choice, all_configs: bool, can_fall_back: bool
) -> tuple[Choice, Try | None]:
    """Measures the run's other launches. Also returns the one that was too large, if any."""
    run, gap = choice.shown.run, choice.shown.run.gap
    own, *others = run.launches
    profile = choice.shown.best and choice.shown.best.profile
    if profile and profile.evidence == "simulator" and not run.needs_total:
        affordable = [each for each in others if each.recorded.elements <= own.recorded.elements]
        if len(affordable) < len(others):
            others, gap = affordable, Note("larger-not-simulated")
    if not (profile or choice.measurer.estimates):
        others = []  # The case has failed, and each launch is dear.
    tries, too_large = [choice.shown], None
    measurer = replace(choice.measurer, explains=all_configs and choice.measurer.explains)
    for launch in others:
        tries.append(_measure(run, launch, measurer, all_configs))
        if tries[-1].defeats_simulator:
            too_large = tries[-1]
            if can_fall_back or too_large.timed_out:
                break  # The rest are no smaller.
    summed = tuple(each.configs for each in tries if each.configs)
    shown = _most_telling(tries)
    is_replaced = shown is not choice.shown and shown.is_reliable and not choice.shown.is_reliable
    left_out = choice.shown if is_replaced and choice.shown.is_beyond_the_tools else None
    return replace(choice, shown=shown, summed=summed, gap=gap, left_out=left_out), too_large


def _most_telling(tries: Sequence[Try]) -> Try:
    """The launch to show: under a budget the worst, and else the first unless one cannot work."""
    run = tries[0].run
    launches = [
        (each, each.configs.best)
        for each in tries
        if each.configs and not each.configs.launch.has_own_case
    ]
    if run.max_cycles is not None:
        return max(launches, key=lambda pair: _badness(pair[1]))[0]
    for is_telling in (blocker, lambda best: best.is_rejected, fault):
        for each, best in launches:
            if is_telling(best):
                return each
    if run.is_queued and tries[0].is_beyond_the_tools:
        reliable = (each for each, _ in launches if each.is_reliable)
        return max(reliable, key=lambda each: each.size, default=tries[0])
    return tries[0]


def _badness(measurement: Measurement) -> tuple[bool, bool, int]:
    is_uncounted = measurement.cycles is None or not measurement.reliable
    return blocker(measurement) is not None, is_uncounted, measurement.cycles or 0
